"""Reads the files that are shared in chat into memory: in the background, or at once when a question needs them."""

import asyncio
from datetime import timedelta
from typing import TYPE_CHECKING

import structlog

from hearth.agent.prompt import MOST_FILES, SharedFile
from hearth.chat.adapter import Adapter, Refused, patiently
from hearth.concurrency import KeyedLimit
from hearth.documents.converter import Converter
from hearth.documents.kinds import LARGEST_FILE, Unreadable, check_size, kind_of
from hearth.documents.passages import passages_of
from hearth.errors import HearthError
from hearth.events import Channel, File, Place
from hearth.governance.access import Access
from hearth.governance.bundle import Governance
from hearth.governance.meter import Meter
from hearth.governance.policy import Scope
from hearth.memory import files, recall, store
from hearth.memory.directory import Directory
from hearth.memory.recall import Remembered
from hearth.settings import Settings
from hearth.storage.database import DatabaseDown

if TYPE_CHECKING:
    from hearth.agent.writer import Writer

log = structlog.get_logger()

PATIENCE = 90  # seconds that a question waits for a file
TRIES = 4
LATER = "it has not been read yet"
NO_EYES = "no model is set that may look at images"
NOT_FETCHED = "it could not be downloaded"
WORTH_ANOTHER_TRY = (LATER, NO_EYES, NOT_FETCHED)  # when a question needs the file


class Attachments:
    def __init__(
        self,
        governance: Governance,
        directory: Directory,
        adapter: Adapter,
        converter: Converter,
        writer: Writer | None,
        settings: Settings,
    ) -> None:
        self._governance = governance
        self._database = governance.database
        self._directory = directory
        self._adapter = adapter
        self._converter = converter
        self._writer = writer if settings.describe_images else None
        self._settings = settings
        self._one_reader = KeyedLimit()

    async def for_question(self, channel: Channel, newest_first: list[Remembered]) -> list[SharedFile]:
        shared = [(message, file) for message in newest_first for file in message.files][:MOST_FILES]
        return await asyncio.gather(*(self._shared_file(channel, message, file) for message, file in shared))

    async def run(self) -> None:
        while True:
            try:
                taken = await self._adapter.is_connected() and await files.take_next(
                    self._database, self._adapter.platform
                )
                if taken:
                    await self._read_in_background(*taken)
                    continue
            except Exception as error:
                log.warning("file.retrying", error=error)
            await asyncio.sleep(2)

    async def _read_in_background(
        self, channel: Channel, message: Remembered, file: File, live: bool, tries: int
    ) -> None:
        """An old image waits until a question needs it: describing it costs tokens."""
        if tries > TRIES or not self._adapter.serves(Place(channel)):
            await files.finish(self._database, message.key, file, LATER)
            return
        try:
            await self._read(await self._directory.scope(channel), channel, message, file, may_spend=live)
        except HearthError:
            await files.put_off(self._database, message.key, file, timedelta(minutes=tries**3))

    async def _shared_file(self, channel: Channel, message: Remembered, file: File) -> SharedFile:
        scope = await self._directory.scope(channel)
        try:
            async with asyncio.timeout(PATIENCE):
                problem = await self._read(scope, channel, message, file, may_spend=True)
        except DatabaseDown:
            raise
        except TimeoutError:
            problem = "it is taking long, so ask me again in a few minutes"
        except HearthError as error:
            problem = error.cause.removesuffix(".")
        passages = (
            []
            if problem
            else await files.passages(self._database, scope, message, file, self._settings.context_tokens // 100)
        )
        return SharedFile(file.name, passages, problem)

    async def _read(
        self, scope: Scope, channel: Channel, message: Remembered, file: File, *, may_spend: bool
    ) -> str | None:
        """Return what keeps it from being read for good. A HearthError is a failure that may pass."""
        async with self._one_reader((message.key, file.id)):
            done, problem = await files.state(self._database, scope, message, file)
            if done and problem not in WORTH_ANOTHER_TRY:
                return problem
            texts, problem, place = [], None, Place(channel, message.thread)
            verdict = await Access(self._governance.policy, scope, message.author_id).may("can_ask")
            async with self._governance.budgets.meter(scope, "image", message.author_id) as meter:
                try:
                    text = await self._text(place, message, file, meter if may_spend and verdict else None)
                    texts = await asyncio.to_thread(passages_of, file.name, text)
                except Unreadable as unreadable:
                    problem = unreadable.cause
                finally:
                    if meter.charges:
                        await meter.settle(self._database)
                        await self._governance.audit.record(
                            self._database,
                            "file.describe",
                            place,
                            message.author_id,
                            message.id,
                            verdict,
                            **meter.record(),
                        )
            prepared = await store.prepare(self._directory, scope, files.passage_entries(message, file, texts))
            async with self._database.transaction() as transaction:
                if await recall.changed_since_read(transaction, [message]):
                    return "it has just been changed"  # if it is still there, it is waiting again
                await store.save(transaction, scope, prepared)
                await files.finish(transaction, message.key, file, problem)
            return problem

    async def _text(self, place: Place, message: Remembered, file: File, meter: Meter | None) -> str:
        kind = kind_of(file.name, file.media_type, file.size)
        if kind == "image" and not (self._writer and meter):
            raise Unreadable(LATER if self._writer else NO_EYES)
        try:
            content = await patiently(
                lambda: self._adapter.download(place, message.id, file, LARGEST_FILE + 1), retries=1
            )
        except Refused:
            raise Unreadable(NOT_FETCHED) from None
        check_size(len(content))
        if kind == "image" and self._writer and meter:
            return await self._writer.describe(await self._converter.small_jpeg(content), meter)
        return await self._converter.text(kind, content)
