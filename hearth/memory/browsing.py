"""Reads a channel a page at a time, and an entry with all that is around it."""

from dataclasses import dataclass

from sqlalchemy import text

from hearth.governance.policy import Scope
from hearth.memory.recall import EARLIER, ENTRIES, ENTRY_COLUMNS, LAST_KEY, Remembered, remembered_from
from hearth.storage.database import Queries

MOST_RELATED = 50

MESSAGES = text(f"""
    {ENTRIES} WHERE m.channel_id = :channel AND m.kind = 'message' AND m.text <> '' AND {EARLIER}
    ORDER BY m.sent_at DESC, m.id DESC LIMIT :limit
""")
DOCUMENTS = text(f"""
    {ENTRIES} WHERE m.channel_id = :channel AND m.kind = 'document' AND NOT m.deleted AND m.id < :before
    ORDER BY m.id DESC LIMIT :limit
""")
IN_STRAND = "channel_id = :channel AND coalesce(thread, '') = :thread AND text <> '' AND kind = :kind"
AROUND = text(f"""
    {ENTRIES} WHERE m.text <> '' AND m.id = ANY(ARRAY(
        (SELECT id FROM entries WHERE {IN_STRAND} AND (sent_at, id) <= (:at, :key)
         ORDER BY sent_at DESC, id DESC LIMIT :each + 1) UNION ALL
        (SELECT id FROM entries WHERE {IN_STRAND} AND (sent_at, id) > (:at, :key) ORDER BY sent_at, id LIMIT :each)
        UNION ALL
        (SELECT id FROM entries WHERE channel_id = :channel AND coalesce(thread, '') = :id
         ORDER BY sent_at, id LIMIT :each) UNION ALL
        SELECT id FROM entries WHERE channel_id = :channel AND external_id = :thread
    )) ORDER BY m.sent_at, m.id
""")
RELATED = text(f"""
    SELECT {ENTRY_COLUMNS}, way, relation FROM (
        (SELECT unnest(sources) AS id, 'source' AS way, '' AS relation FROM entries
         WHERE id = :key LIMIT {MOST_RELATED}) UNION ALL
        (SELECT id, 'derived', '' FROM entries WHERE sources @> ARRAY[CAST(:key AS bigint)] AND NOT own
         LIMIT {MOST_RELATED}) UNION ALL
        (SELECT to_id, 'out', relation FROM links WHERE from_id = :key LIMIT {MOST_RELATED}) UNION ALL
        (SELECT from_id, 'in', relation FROM links WHERE to_id = :key LIMIT {MOST_RELATED})
    ) related, LATERAL (SELECT * FROM entries WHERE id = related.id OFFSET 0) m JOIN people p ON p.id = m.author_id
    WHERE m.channel_id = :channel AND m.text <> '' ORDER BY m.sent_at, m.id
""")


@dataclass(frozen=True)
class Related:
    entry: Remembered
    way: str  # source or derived; or out or in, for a link
    relation: str


async def messages(queries: Queries, scope: Scope, limit: int, before: int | None = None) -> list[Remembered]:
    """Newest first."""
    rows = await queries.run(MESSAGES, channel=scope.channel_id, before=before or LAST_KEY, limit=limit)
    return list(map(remembered_from, rows))


async def documents(queries: Queries, scope: Scope, limit: int, before: int | None = None) -> list[Remembered]:
    rows = await queries.run(DOCUMENTS, channel=scope.channel_id, before=before or LAST_KEY, limit=limit)
    return list(map(remembered_from, rows))


async def conversation(queries: Queries, scope: Scope, entry: Remembered, each: int) -> list[Remembered]:
    """It, with so many from before and after it, and from its own thread. Oldest first."""
    place = {"channel": scope.channel_id, "thread": entry.thread or "", "kind": entry.kind, "id": entry.id}
    return list(map(remembered_from, await queries.run(AROUND, **place, at=entry.sent_at, key=entry.key, each=each)))


async def related(queries: Queries, scope: Scope, entry: Remembered) -> list[Related]:
    """Within its own channel."""
    rows = await queries.run(RELATED, channel=scope.channel_id, key=entry.key)
    return [Related(remembered_from(row), row.way, row.relation) for row in rows]
