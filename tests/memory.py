"""A store to fill and search directly."""

import itertools
from datetime import UTC, datetime, timedelta

from sqlalchemy import text as sql

from hearth.events import Person
from hearth.memory import store
from hearth.memory.directory import Directory, local_channel
from hearth.memory.indexer import wait_until_embedded
from hearth.memory.search import Search


class Memory:
    def __init__(self, governance, embedder):
        database = governance.database
        self.governance, self.database, self.embedder = governance, database, embedder
        self.directory, self.search = Directory(database), Search(database, embedder)
        self._ids = itertools.count()
        self._start = datetime.now(UTC) - timedelta(hours=20)

    async def scope(self, channel="general"):
        return await self.directory.scope(local_channel(channel))

    def entry(self, text, by="ann", at=None, **fields):
        number = next(self._ids)
        sent_at = at or self._start + timedelta(seconds=number)
        return store.Entry(fields.pop("id", f"e{number}"), Person(by, by), text, sent_at, **fields)

    async def add(self, *entries, channel="general"):
        scope = await self.scope(channel)
        entries = [self.entry(entry) if isinstance(entry, str) else entry for entry in entries]
        return await store.save(self.database, scope, await store.prepare(self.directory, scope, entries))

    async def embed(self):
        await wait_until_embedded(self.database, self.embedder)

    async def find(self, query, channel="general", **options):
        return [hit.entry.text for hit in await self.search(await self.scope(channel), query, **options)]


async def stored(memory, columns="m.text"):
    query = f"SELECT {columns} FROM entries m JOIN channels c ON c.id = channel_id JOIN people p ON p.id = author_id"
    rows = await memory.database.run(sql(f"{query} WHERE m.text <> '' ORDER BY m.id"))
    return [tuple(row) if len(row) > 1 else row[0] for row in rows]
