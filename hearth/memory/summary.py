"""Keeps a channel's rolling summary, and knows which messages it covers."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from sqlalchemy import text

from hearth.events import Person
from hearth.governance.policy import Scope
from hearth.memory.recall import ENTRIES, SUMMARY_ID, Remembered, changed_since_read, remembered_from
from hearth.memory.text import redacted
from hearth.storage.database import Queries

LEAST_NEW = 50
MOST_NEW = 200
HEARTH_ID = "hearth:self"  # the author of what hearth derives
HEARTH = Person(HEARTH_ID, "hearth", is_bot=True)

IS_TALK = "m.channel_id = :channel AND m.kind = 'message' AND m.terms IS NOT NULL"
UNCOVERED = text(f"""
    {ENTRIES} WHERE m.id = ANY(ARRAY(
        SELECT id FROM (
            SELECT id, live FROM entries m WHERE {IS_TALK} ORDER BY sent_at DESC LIMIT {MOST_NEW}
        ) latest
        WHERE live AND id >= coalesce((SELECT upper(summary_covers) FROM channels WHERE id = :channel), 0)
    )) ORDER BY m.sent_at, m.id
""")
HISTORY = text(f"""
    {ENTRIES} WHERE {IS_TALK} AND (CAST(:after AS bigint) IS NULL OR (m.sent_at, m.id) > (:after_time, :after))
    ORDER BY m.sent_at, m.id LIMIT {MOST_NEW}
""")
HISTORY_SIZE = text(f"SELECT count(*), coalesce(sum(octet_length(text)), 0) FROM entries m WHERE {IS_TALK}")
# It lapses by itself, which also spaces out tries while the model is down.
CLAIM = text("""
    UPDATE channels SET summarising_until = now() + interval '10 minutes'
    WHERE id = :channel AND coalesce(summarising_until < now(), true) RETURNING 1
""")
RELEASE = text("UPDATE channels SET summarising_until = now() + CAST(:rest AS interval) WHERE id = :channel")
COVER = text("""
    UPDATE channels SET summary_covers = range_merge(coalesce(summary_covers, 'empty'), int8range(:first, :last, '[]'))
    WHERE id = :channel
""")
SAVE = text(f"""
    WITH hearth AS (
        INSERT INTO people (external_id, name, is_bot) VALUES ('{HEARTH_ID}', 'hearth', true)
        ON CONFLICT (external_id) DO UPDATE SET is_bot = true RETURNING id
    )
    INSERT INTO entries (channel_id, external_id, kind, author_id, text, own, sent_at)
    SELECT :channel, '{SUMMARY_ID}', 'summary', id, :text, true, :at FROM hearth
    ON CONFLICT (channel_id, external_id) DO UPDATE SET text = excluded.text, deleted = false, sent_at = :at
""")
COVER_ALL = text("""
    UPDATE channels SET summary_covers = int8range(0, (SELECT max(id) FROM entries), '[]')
    WHERE id = :channel AND summary_covers IS NOT NULL
""")
EVER_REVISED = text("SELECT 1 FROM entries WHERE channel_id = :channel AND revision > 0 LIMIT 1")


async def due(queries: Queries, scope: Scope) -> list[Remembered]:
    """New talk that hearth was there for, if there is enough and nobody else is summarising it. Then `release`."""
    rows = await queries.run(UNCOVERED, channel=scope.channel_id)
    if len(rows) < LEAST_NEW or not await queries.run(CLAIM, channel=scope.channel_id):
        return []
    return [remembered_from(row) for row in await queries.run(UNCOVERED, channel=scope.channel_id)]


async def release(queries: Queries, scope: Scope, *, rebuilt: bool) -> None:
    """A rebuild needs no new talk, so a run of edits could otherwise spend without end."""
    await queries.run(RELEASE, channel=scope.channel_id, rest=timedelta(hours=rebuilt))


async def history(queries: Queries, scope: Scope, after: Remembered | None) -> list[Remembered]:
    position = {"after": after and after.key, "after_time": after and after.sent_at}
    return [remembered_from(row) for row in await queries.run(HISTORY, channel=scope.channel_id, **position)]


async def history_size(queries: Queries, scope: Scope) -> tuple[int, int]:
    """In messages and in bytes."""
    [[messages, size]] = await queries.run(HISTORY_SIZE, channel=scope.channel_id)
    return messages, size


async def save(
    transaction: Queries, scope: Scope, summary: str, messages: Sequence[Remembered], earlier: Remembered | None
) -> bool:
    """False, with nothing saved, if something that went into it has been edited or erased since."""
    if await changed_since_read(transaction, [*messages, *([earlier] if earlier else [])]):
        return False
    keys = [message.key for message in messages]
    await transaction.run(COVER, channel=scope.channel_id, first=min(keys), last=max(keys))
    await transaction.run(SAVE, channel=scope.channel_id, text=redacted(summary), at=datetime.now(UTC))
    return True


async def may_restore(queries: Queries, scope: Scope) -> bool:
    return not await queries.run(EVER_REVISED, channel=scope.channel_id)


async def restore(transaction: Queries, scope: Scope, summary: str, written_at: datetime) -> None:
    """From an export, which does not say what it covered. Until `cover_all`, any erasure withdraws it."""
    await transaction.run(COVER, channel=scope.channel_id, first=0, last=2**62)
    await transaction.run(SAVE, channel=scope.channel_id, text=redacted(summary), at=written_at)


async def cover_all(queries: Queries, scope: Scope) -> None:
    await queries.run(COVER_ALL, channel=scope.channel_id)
