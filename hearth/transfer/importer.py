"""`hearth import`: works out what it has been given, and streams it into memory. It calls no model."""

import asyncio
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from hearth.archive import READ_ERRORS, Archive, open_archive
from hearth.concurrency import until_first_ends
from hearth.documents.converter import Converter
from hearth.documents.kinds import Unreadable, kind_of
from hearth.documents.passages import passages_of
from hearth.events import Channel, File, Person
from hearth.governance import audit
from hearth.memory import erasure, files, indexer, recall, store
from hearth.memory.directory import DEFAULT_CHANNEL, Directory, local_channel, only_one
from hearth.memory.embedder import Embedder
from hearth.memory.store import Entry
from hearth.memory.text import storable
from hearth.settings import Settings
from hearth.storage import presence
from hearth.storage.database import Database
from hearth.transfer.reading import contents_of
from hearth.transfer.records import Record
from hearth.transfer.writer import RecordWriter

OPERATOR = Person(audit.OPERATOR, "the operator")


@dataclass
class Tally:
    read: int = 0
    stored: int = 0  # new, or newer than what was there
    documents: int = 0
    documents_stored: int = 0
    documents_forgotten: int = 0  # and so not read again
    problems: int = 0


class Importer:
    """Every batch commits by itself and storing twice changes nothing, so an import is resumed by running it again."""

    def __init__(
        self,
        database: Database,
        settings: Settings,
        report: Callable[[str], None] = print,
        progress: Callable[[Tally], None] = lambda _: None,
    ) -> None:
        self._database = database
        self._directory = Directory(database, importing=True)
        self._converter = Converter(settings)
        self._writer = RecordWriter(database, self._directory)
        self._report, self._progress = report, progress
        self._tally = Tally()
        self._audit = audit.Audit(settings)

    async def run(self, path: Path, documents_to: str | None = None) -> Tally:
        try:
            with open_archive(path, self._problem) as archive:
                if not archive.names and not self._tally.problems:
                    self._problem(f"{path}: there is nothing in it.")
                for found in contents_of(archive, self._problem):
                    await (self._file(archive, found, documents_to) if isinstance(found, str) else self._store(found))
            await self._writer.finish()
        finally:
            await self._writer.abandon()
            await self._converter.close()
        self._count()
        await erasure.apply_retention(self._database, self._audit)
        await indexer.tidy(self._database, after=self._tally.stored)
        return self._tally

    def _problem(self, message: str) -> None:
        self._tally.problems += 1
        self._report(message)

    def _count(self) -> None:
        self._tally.read, self._tally.stored = self._writer.read, self._writer.stored
        self._progress(self._tally)

    async def _file(self, archive: Archive, name: str, documents_to: str | None) -> None:
        try:
            await self._document(archive, name, documents_to)
        except Unreadable as error:
            archive.problem(name, "", error.cause)
        except READ_ERRORS as error:
            archive.unreadable(name, "", error)

    async def _store(self, record: Record) -> None:
        await self._writer.add(record)
        if self._writer.read % 1000 == 0:
            self._count()

    async def _document(self, archive: Archive, name: str, channel_name: str | None) -> None:
        self._tally.documents += 1
        kind = kind_of(name, size=archive.size(name))
        if kind == "image":
            raise Unreadable("an image needs a model, and importing calls none; share it in chat instead")
        content = archive.read(name)
        file = File(hashlib.sha256(content).hexdigest()[:16], storable(name), "", len(content))
        scope = await self._directory.scope(await self._channel(channel_name))
        # By its whole path, so that another folder's README.md is another document.
        entry_id = "file-" + hashlib.sha256(bytes(archive.where(name).resolve())).hexdigest()[:16]
        known = await recall.by_id(self._database, scope, [entry_id])
        was_forgotten = not known and await recall.has(self._database, scope, entry_id)
        self._tally.documents_forgotten += was_forgotten
        if was_forgotten or (known and known[0].files[0].id == file.id):
            return
        texts = await asyncio.to_thread(passages_of, name, await self._converter.text(kind, content))
        now = datetime.now(UTC)
        entry = Entry(entry_id, OPERATOR, file.name, now, "document", edited_at=now, files=(file,), is_evidence=False)
        prepared = await store.prepare(self._directory, scope, [entry])
        async with self._database.transaction() as transaction:
            await store.save(transaction, scope, prepared)
            for holder in await recall.by_id(transaction, scope, [entry_id]):
                passages = files.passage_entries(holder, file, texts)
                await store.save(transaction, scope, await store.prepare(self._directory, scope, passages))
                await files.finish(transaction, holder.key, file)
        self._tally.documents_stored += 1
        self._count()

    async def _channel(self, name: str | None) -> Channel:
        found = await self._directory.for_operator(name) if name else []
        return only_one(name, found)[0] if name and found else local_channel(name or DEFAULT_CHANNEL)


async def wait_until_embedded(
    database: Database, embedder: Embedder, progress: Callable[[indexer.Progress], None] = lambda _: None
) -> None:
    """Do the embedding, unless a running server is doing it."""

    async def watch(mine: int) -> None:
        await asyncio.sleep(0.3)  # for the indexer to take charge, if nobody has
        while (state := await indexer.progress(database)).waiting or (
            state.owner == mine and state.model != embedder.name
        ):
            progress(state)
            await asyncio.sleep(0.3)
        await indexer.tidy(database, after=state.embedded)

    await embedder.load()
    await presence.while_present(
        database,
        lambda owner: until_first_ends(indexer.keep_embedding(database, embedder, owner, give_up=True), watch(owner)),
    )
