"""Stores imported records in batches, preparing each while the one before is being written."""

import asyncio
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import datetime, timedelta

from hearth.concurrency import cancel
from hearth.governance.policy import Scope
from hearth.memory import erasure, memories, recall, store, summary
from hearth.memory.directory import Directory
from hearth.resonance import sessions
from hearth.storage.database import Database
from hearth.transfer.records import Record
from hearth.vocabulary import Relation

BATCH, BATCH_CHARACTERS = 2000, 2**21


class RecordWriter:
    def __init__(self, database: Database, directory: Directory) -> None:
        self._database = database
        self._directory = directory
        self._waiting: dict[Scope, list[Record]] = defaultdict(list)
        self._count = self._characters = 0
        self._saving: asyncio.Task[None] | None = None
        self._linked: list[tuple[Scope, str, Relation, str]] = []  # a link may point at a later line
        self._summarised: list[Scope] = []
        self._incomplete: set[Scope] = set()
        self._retention: dict[Scope, int] = {}
        self.read = self.stored = 0
        self.stored_in = Counter[Scope]()  # without what is derived

    async def add(self, record: Record) -> None:
        scope = await self._directory.scope(record.channel)
        self.read += 1
        if record.entry.resonance and not await sessions.keeps_resonance(self._database, scope):
            record = replace(record, entry=replace(record.entry, resonance=None))
        if self.read % 20 == 0:
            await asyncio.sleep(0)  # the batch being written needs the event loop between its statements
        if record.retention_days:
            self._retention[scope] = record.retention_days
        self._linked += [(scope, record.entry.id, *link) for link in record.links]
        if record.entry.kind == "summary":
            await self._restore_summary(scope, record)
        else:
            self._waiting[scope].append(record)
            self._count, self._characters = self._count + 1, self._characters + len(record.entry.text)
        if self._count >= BATCH or self._characters >= BATCH_CHARACTERS:
            await self._flush()

    async def finish(self) -> None:
        await self._flush()
        await self._saved()
        for link in self._linked:
            await memories.link(self._database, *link)
        for scope in self._summarised:
            await summary.cover_all(self._database, scope)
        for scope, days in self._retention.items():
            await erasure.set_retention(self._database, scope, timedelta(days=days), only_if_unset=True)

    async def abandon(self) -> None:
        await cancel([self._saving] if self._saving else [])

    async def _restore_summary(self, scope: Scope, record: Record) -> None:
        await self._flush()
        await self._saved()
        if scope in self._incomplete:
            return
        # Nor where something has been erased or edited since: the summary may tell of it.
        if not await recall.has(self._database, scope, recall.SUMMARY_ID) and await summary.may_restore(
            self._database, scope
        ):
            async with self._database.transaction() as transaction:
                await summary.restore(transaction, scope, record.entry.text, record.entry.sent_at)
            self._summarised.append(scope)
            self.stored += 1

    async def _note_refusal(self, scope: Scope) -> None:
        """Something was left out because it is erased here, and the summary that came with it may tell of it."""
        self._incomplete.add(scope)
        if scope in self._summarised:
            await store.delete(self._database, scope, [recall.SUMMARY_ID])

    async def _flush(self) -> None:
        waiting, self._waiting, self._count, self._characters = self._waiting, defaultdict(list), 0, 0
        batches = []
        for scope, read in waiting.items():
            records = await self._without_known_turns(scope, read)
            plain = [record.entry for record in records if not (record.sources or record.deleted)]
            batches.append((scope, await store.prepare(self._directory, scope, plain), records))
            await asyncio.sleep(0)
        await self._saved()
        self._saving = asyncio.create_task(self._save(batches))

    async def _without_known_turns(self, scope: Scope, records: list[Record]) -> list[Record]:
        """Transcripts are imported again and again and their turns never change, so the known need no preparing."""
        turns = [record.entry.id for record in records if record.folder is not None]
        known = await recall.versions(self._database, scope, turns) if turns else {}
        return [record for record in records if record.folder is None or record.entry.id not in known]

    async def _saved(self) -> None:
        if self._saving:
            await self._saving

    async def _save(self, batches: list[tuple[Scope, str, list[Record]]]) -> None:
        for scope, prepared, records in batches:
            saved = {row.id for row in await store.save(self._database, scope, prepared)}
            self.stored += len(saved)
            self.stored_in[scope] += len(saved)
            unsaved = {record.entry.id for record in records if not (record.sources or record.deleted)} - saved
            if unsaved and len(await recall.versions(self._database, scope, unsaved)) < len(unsaved):
                await self._note_refusal(scope)
            if erased := [record.entry.id for record in records if record.deleted]:
                await store.delete(self._database, scope, erased)
            await self._save_derived(scope, [record for record in records if record.sources and not record.deleted])

    async def _save_derived(self, scope: Scope, records: list[Record]) -> None:
        """Each only if all its sources are here and unchanged: a second import must not bring back what went."""
        while records:
            waiting = {record.entry.id for record in records}
            ready = [record for record in records if waiting.isdisjoint(record.sources)]
            wanted = {source for record in ready for source in record.sources}
            found = await recall.versions(self._database, scope, wanted)
            entries = [
                replace(record.entry, sources=tuple(found[source][0] for source in record.sources))
                for record in ready
                if all(source in found and _is_known_to(record, found[source][1]) for source in record.sources)
            ]
            self.stored += len(
                await store.save(self._database, scope, await store.prepare(self._directory, scope, entries))
            )
            records = [record for record in records if not waiting.isdisjoint(record.sources)] if ready else []


def _is_known_to(record: Record, edited_at: datetime | None) -> bool:
    return edited_at is None or (record.sources_edited is not None and edited_at <= record.sources_edited)
