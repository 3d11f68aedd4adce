"""Puts the parts together."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

import structlog

from hearth.actions.kit import Kit
from hearth.actions.reception import Reception
from hearth.agent.answer import Answerer, Quoter
from hearth.ambient.funnel import Funnel, Means
from hearth.chat.adapter import Adapter, KeepsNotes
from hearth.chat.approving import Approving
from hearth.chat.attachments import Attachments
from hearth.chat.commands.runner import Commands
from hearth.chat.composer import Composer
from hearth.chat.conduct import Conduct
from hearth.chat.dispatcher import Dispatcher
from hearth.chat.history import History
from hearth.chat.intake import Intake
from hearth.chat.notebook import StoredNotebook
from hearth.chat.notifier import Notifier
from hearth.chat.progress import Pacing
from hearth.chat.reader import Reader
from hearth.chat.responder import Responder
from hearth.chat.roster import Roster
from hearth.chat.summariser import Summariser
from hearth.chat.tasks.desk import TaskDesk
from hearth.chat.tasks.editing import Editor
from hearth.concurrency import cancel, until_first_ends
from hearth.documents.converter import Converter
from hearth.dreaming.dreamer import Dreamer
from hearth.events import Place
from hearth.governance.bundle import Governance, open_governance
from hearth.governance.chain import keep_extending
from hearth.governance.constitution import load_constitution
from hearth.letta.connecting import server_for
from hearth.memory.directory import Directory
from hearth.memory.embedder import Embedder, embedder_for
from hearth.memory.erasure import keep_applying_retention
from hearth.memory.indexer import keep_embedding
from hearth.memory.search import Search
from hearth.plugins import platforms
from hearth.resonance.closing import Closer
from hearth.settings import Settings
from hearth.storage import presence
from hearth.storage.database import Database, DatabaseDown, open_database
from hearth.tasks.stepper import Stepper
from hearth.tools.toolbox import Toolbox
from hearth.tools.web import Network
from hearth.tracing import traced
from hearth_admin.chat import ConsoleChat, ConsoleRoster
from hearth_admin.site import Site
from hearth_workers.service import Service

if TYPE_CHECKING:
    from hearth.agent.writer import Writer
    from hearth.letta.syncing import Syncer

log = structlog.get_logger()

FAILED_PLATFORM_REST = 300  # seconds


def configured_adapters() -> list[Adapter]:
    return [adapter for platform in platforms().values() if (adapter := platform.configured_adapter())]


async def reach_temporal(address: str, settings: Settings) -> None:
    from hearth_workers.connection import connect

    await connect(address, settings)


@dataclass(frozen=True)
class Parts:
    """What every platform shares."""

    settings: Settings
    database: Database
    governance: Governance
    embedder: Embedder
    search: Search
    converter: Converter
    answerer: Answerer
    writer: Writer | None
    summariser: Summariser
    toolbox: Toolbox
    conduct: Conduct
    stepper: Stepper
    ambient: Means
    closer: Closer
    dreamer: Dreamer
    letta: Syncer | None


@asynccontextmanager
async def open_parts(settings: Settings, network: Network | None = None) -> AsyncIterator[Parts]:
    async with AsyncExitStack() as stack:
        stack.enter_context(traced(settings))
        constitution = load_constitution(settings)
        # Pydantic AI takes a second to import, in which Postgres can start.
        importing = settings.model and asyncio.create_task(asyncio.to_thread(import_module, "hearth.agent.gateway"))
        database = await stack.enter_async_context(open_database(settings))
        if importing:
            await importing
        governance = await stack.enter_async_context(open_governance(database, settings))
        embedder, converter = embedder_for(settings, governance.budgets), Converter(settings)
        stack.push_async_callback(converter.close)
        toolbox = Toolbox(settings, converter, network or Network())
        stack.push_async_callback(toolbox.aclose)
        search = Search(database, embedder)
        answerer: Answerer = Quoter(search)
        calls, writer, task_agent, judge = None, None, None, None
        if settings.model:
            from hearth.agent.assistant import Assistant
            from hearth.agent.gateway import open_calls
            from hearth.agent.judge import Judge
            from hearth.agent.working import TaskAgent
            from hearth.agent.writer import Writer

            calls = await stack.enter_async_context(open_calls(settings))
            answerer, writer = Assistant(calls, search, settings), Writer(calls, settings)
            task_agent, judge = TaskAgent(calls, settings), Judge(calls, settings)
        summariser, conduct = Summariser(governance, writer), Conduct(governance, constitution, writer)
        stepper = Stepper(settings, governance, search, toolbox, task_agent)
        letta = None
        if settings.letta_url:
            server = await stack.enter_async_context(server_for(settings))
            from hearth.letta.syncing import Syncer  # it needs the extra

            letta = Syncer(governance, server)
        yield Parts(
            settings,
            database,
            governance,
            embedder,
            search,
            converter,
            answerer,
            writer,
            summariser,
            toolbox,
            conduct,
            stepper,
            Means(settings, governance, search, judge, conduct.passes),
            Closer(governance, calls, settings, conduct.passes),
            Dreamer(governance, calls, settings, conduct.passes),
            letta,
        )


class Pipeline:
    """One platform's way from event to answer."""

    def __init__(self, parts: Parts, adapter: Adapter, roster: Roster | None = None) -> None:
        database, settings, directory = parts.database, parts.settings, Directory(parts.database)
        self.adapter = adapter
        if isinstance(adapter, KeepsNotes):
            adapter.take_notebook(StoredNotebook(database, adapter.platform))
        self.dispatcher = Dispatcher(database, directory, adapter, settings.stale_after)
        wake, governance, stirred = self.dispatcher.wake, parts.governance, parts.summariser.stirred
        self.roster = roster = roster or Roster(database, directory, adapter)
        self._history = history = History(
            directory, adapter, Reader(governance, directory, adapter, settings, wake), roster
        )
        self._intake = Intake(
            governance, directory, adapter, history, roster, wake, stirred, parts.embedder, settings.stale_after
        )
        self._attachments = Attachments(governance, directory, adapter, parts.converter, parts.writer, settings)
        self._notifier = Notifier(governance, directory, adapter)
        approving = Approving(governance, parts.toolbox, has_buttons=adapter.has_buttons)
        commands = Commands(governance, parts.search, parts.writer, approving, settings)
        desk, pacing = TaskDesk(database, approving, parts.conduct, settings), Pacing(adapter.edits_per_minute)
        self.funnel = Funnel(
            parts.ambient,
            adapter.platform,
            lambda channel: history.is_current(channel) and adapter.serves(Place(channel)),
        )
        self.editor = Editor(database, adapter, pacing, parts.conduct)
        composer = Composer(
            governance,
            history,
            commands,
            self._attachments,
            parts.answerer,
            parts.toolbox,
            approving,
            parts.conduct,
            desk,
        )
        self._responder = Responder(
            governance, directory, adapter, history, roster, composer, pacing, self._notifier.bell.ring, settings
        )

    async def listen(self) -> None:
        try:
            beside = self._history.run(), self._attachments.run(), self.roster.run(), self._notifier.run()
            receiving = self.adapter.run(self._intake.receive), self._intake.postponed.run()
            await until_first_ends(*receiving, self.editor.run(), *beside)
            await self.drain(seconds=5)  # the last answer may be shown but not yet recorded
        finally:
            await cancel(self._responder.tidying)

    async def drain(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        await self.dispatcher.drain(seconds)
        if self._responder.tidying:  # no later process would clear the sign on a question that has its answer
            await asyncio.wait(self._responder.tidying, timeout=deadline - time.monotonic())

    async def work(self, owner: int) -> None:
        await until_first_ends(self.dispatcher.run(owner, self._responder.respond), self.funnel.run(owner))


class Hearth:
    def __init__(self, parts: Parts, adapters: Sequence[Adapter], *, with_console: bool = False) -> None:
        self.parts = parts
        self._platforms = [Pipeline(parts, adapter) for adapter in adapters]
        rosters = {one.adapter.platform: one.roster for one in self._platforms}
        self._reception, self._chat = Reception(parts.governance, parts.settings, rosters), ConsoleChat(parts.database)
        self._pipelines = list(self._platforms)
        if with_console:
            self._pipelines.append(Pipeline(parts, self._chat, ConsoleRoster(self._reception, self._chat)))
        self._failed: set[Pipeline] = set()
        self._service = Service(parts.settings, parts.database, parts.stepper, parts.dreamer)

    def site(self, *, is_demo: bool = False) -> Site:
        parts = self.parts
        adapters = {one.adapter.platform: one.adapter for one in self._platforms}
        kit = Kit(parts.search, parts.embedder, parts.converter, parts.conduct, adapters, self.readiness)
        return Site(parts.settings, parts.governance, kit, parts.answerer, self._reception, self._chat, is_demo)

    async def run(self) -> None:
        """Serve until cancelled, until an adapter ends, or until every platform has failed."""
        database, audit = self.parts.database, self.parts.governance.audit
        upkeep = self.parts.summariser.run(), keep_applying_retention(database, audit), keep_extending(database, audit)
        await until_first_ends(
            self._work(),
            self._service.run(),
            self.parts.closer.run(),
            self.parts.dreamer.keep_queueing(),
            *upkeep,
            *map(self._listen, self._pipelines),
        )

    async def run_as_worker(self) -> None:
        chaining = keep_extending(self.parts.database, self.parts.governance.audit)
        await until_first_ends(self._work(), self._service.run(at_once=True), chaining)

    async def drain(self, seconds: float) -> None:
        """Let answers and steps under way finish. What does not is resumed by the next process."""
        await asyncio.gather(
            self.parts.stepper.drain(seconds), *(pipeline.drain(seconds) for pipeline in self._pipelines)
        )

    async def readiness(self) -> dict[str, bool]:
        parts = {pipeline.adapter.platform: await pipeline.adapter.is_connected() for pipeline in self._platforms}
        try:
            await presence.ping(self.parts.database, seconds=2)
        except DatabaseDown:
            return {"database": False, **parts}
        return {"database": True, **parts}

    async def _listen(self, pipeline: Pipeline) -> None:
        """One platform's trouble does not stop the others."""
        while True:
            try:
                return await pipeline.listen()
            except Exception as error:
                self._failed.add(pipeline)
                if self._failed.issuperset(self._platforms):
                    raise
                log.error("platform.failed", platform=pipeline.adapter.platform, error=error)
            await asyncio.sleep(FAILED_PLATFORM_REST)
            self._failed.remove(pipeline)

    def _hear(self, what: str) -> None:
        self._service.hear(what)
        if what == "sessions":
            self.parts.closer.bell.ring()
        for pipeline in self._pipelines:
            bells = {
                "inbox": pipeline.dispatcher.bell,
                "checklists": pipeline.editor.bell,
                "ambient": pipeline.funnel.bell,
            }
            if bell := bells.get(what):
                bell.ring()

    async def _work(self) -> None:
        async def shift(owner: int) -> None:
            embedding = keep_embedding(self.parts.database, self.parts.embedder, owner)
            (budgets := self.parts.governance.budgets).answer_to(owner)
            for what in ("tasks", "routines", "dreams", "checklists"):  # it may have missed a change
                self._hear(what)
            await until_first_ends(
                embedding,
                budgets.keep_tidy(),
                self.parts.stepper.run(owner),
                *([self.parts.letta.run(owner)] if self.parts.letta else []),
                *(pipeline.work(owner) for pipeline in self._pipelines),
            )

        reported = float("-inf")
        while True:
            try:
                await presence.while_present(self.parts.database, shift, self._hear)
            except (DatabaseDown, OSError) as error:  # such as a full disk, which passes too
                if (now := asyncio.get_running_loop().time()) > reported + 30:
                    reported = now
                    log.warning("database.lost" if isinstance(error, DatabaseDown) else "work.paused", error=error)
                await asyncio.sleep(0.5)


@asynccontextmanager
async def open_hearth(
    settings: Settings, adapters: Sequence[Adapter], network: Network | None = None, *, with_console: bool = False
) -> AsyncIterator[Hearth]:
    async with open_parts(settings, network) as parts:
        yield Hearth(parts, adapters, with_console=with_console)
