"""Puts the parts together."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

import structlog

from hearth.agent.answer import Answerer, Quoter
from hearth.chat.adapter import Adapter
from hearth.chat.delivery import Delivery
from hearth.chat.dispatcher import Dispatcher
from hearth.chat.history import History
from hearth.chat.intake import Intake
from hearth.chat.responder import Responder
from hearth.concurrency import cancel, until_first_ends
from hearth.memory.directory import Directory
from hearth.memory.embedder import Embedder
from hearth.memory.indexer import keep_embedding
from hearth.memory.search import Search
from hearth.plugins import platforms
from hearth.settings import Settings
from hearth.storage import presence
from hearth.storage.database import Database, DatabaseDown, open_database

log = structlog.get_logger()


def configured_adapters() -> list[Adapter]:
    return [adapter for platform in platforms().values() if (adapter := platform.configured_adapter())]


class Pipeline:
    """One platform's way from event to answer."""

    def __init__(self, database: Database, adapter: Adapter, answerer: Answerer, settings: Settings) -> None:
        directory = Directory(database)
        self.adapter = adapter
        self.dispatcher = Dispatcher(database, directory, adapter, settings.stale_after)
        self.history = History(database, directory, adapter, settings, self.dispatcher.wake)
        self.intake = Intake(database, directory, adapter, self.history, self.dispatcher.wake, settings.stale_after)
        delivery = Delivery(database, directory, adapter)
        self.responder = Responder(database, adapter, self.history, delivery, answerer, settings)

    async def listen(self) -> None:
        try:
            await until_first_ends(self.adapter.run(self.intake.receive), self.history.run())
        finally:
            await cancel(self.responder.tidying)

    async def work(self, owner: int) -> None:
        await self.dispatcher.run(owner, self.responder.respond)


class Hearth:
    def __init__(self, database: Database, embedder: Embedder, pipelines: list[Pipeline]) -> None:
        self.database = database
        self.embedder = embedder
        self._pipelines = pipelines

    async def run(self) -> None:
        """Serve until cancelled, or until an adapter ends."""
        listening = (pipeline.listen() for pipeline in self._pipelines)
        await until_first_ends(self._work(), keep_embedding(self.database, self.embedder), *listening)

    async def drain(self, seconds: float) -> None:
        """Let answers under way finish. What does not is resumed by the next process."""
        await asyncio.gather(*(pipeline.dispatcher.drain(seconds) for pipeline in self._pipelines))

    async def readiness(self) -> dict[str, bool]:
        parts = {pipeline.adapter.platform: await pipeline.adapter.is_connected() for pipeline in self._pipelines}
        try:
            await presence.ping(self.database, seconds=2)
        except DatabaseDown:
            return {"database": False, **parts}
        return {"database": True, **parts}

    async def _work(self) -> None:
        async def shift(owner: int) -> None:
            await until_first_ends(asyncio.Event().wait(), *(pipeline.work(owner) for pipeline in self._pipelines))

        reported = float("-inf")
        while True:
            try:
                await presence.while_present(self.database, shift)
            except DatabaseDown as error:
                if (now := asyncio.get_running_loop().time()) > reported + 30:
                    reported = now
                    log.warning("database.lost", error=error)
                await asyncio.sleep(0.5)


@asynccontextmanager
async def open_hearth(settings: Settings, adapters: Sequence[Adapter]) -> AsyncIterator[Hearth]:
    async with AsyncExitStack() as stack:
        database = await stack.enter_async_context(open_database(settings))
        embedder = Embedder(settings.cache)
        search = Search(database, embedder)
        answerer: Answerer = Quoter(search)
        if settings.model:
            from hearth.agent.assistant import Assistant  # Pydantic AI takes a second to import
            from hearth.agent.gateway import open_model

            answerer = Assistant(await stack.enter_async_context(open_model(settings)), search, settings)
        yield Hearth(database, embedder, [Pipeline(database, adapter, answerer, settings) for adapter in adapters])
