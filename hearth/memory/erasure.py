"""Forgetting. Each function leaves tombstones, and the database withdraws all that was derived from them."""

import asyncio
from collections.abc import Iterable
from datetime import datetime, timedelta

import structlog
from sqlalchemy import text

from hearth.errors import HearthError
from hearth.governance.audit import HEARTH, Audit
from hearth.governance.policy import Scope
from hearth.memory import terms
from hearth.memory.recall import ENTRIES, Remembered, remembered_from
from hearth.storage.database import Database, DatabaseDown, Queries

log = structlog.get_logger()

BATCH = 2000
RETENTION_EVERY = 600  # seconds

# A passage goes with its whole file, and a note with the command that made it: both hold the same words.
FORGET = text("""
    UPDATE entries SET deleted = true WHERE channel_id + 0 = :channel AND NOT deleted AND kind <> 'passage'
    AND id = ANY(
        CAST(:keys AS bigint[]) || ARRAY(
            SELECT source.id FROM entries m, entries source WHERE m.id = ANY(:keys) AND source.id = ANY(m.sources)
              AND (m.kind = 'passage' OR m.kind = 'memory' AND source.addressed AND source.terms IS NULL))
    ) RETURNING external_id
""")
CONTAINING = text(f"""
    {ENTRIES} WHERE m.terms @> :terms AND m.channel_id + 0 = :channel
      AND (CAST(:person AS text) IS NULL OR p.external_id = :person)
    ORDER BY m.sent_at DESC, m.id DESC LIMIT :limit
""")
BY_OTHERS = text(f"{ENTRIES} WHERE m.id = ANY(:keys) AND p.external_id <> :person LIMIT 1")
SAID_BY = "channel_id = :channel AND NOT deleted AND author_id = (SELECT id FROM people WHERE external_id = :person)"
COUNT_SAID = text(f"SELECT count(*) FROM entries WHERE {SAID_BY} AND kind NOT IN ('passage', 'report')")
FORGET_SAID = text(f"""
    UPDATE entries SET deleted = true WHERE {SAID_BY} AND kind <> 'passage' AND id <> :keep RETURNING external_id
""")
# Those that made a note go with the note.
COMMANDS = text(f"""
    {ENTRIES} WHERE m.channel_id = :channel AND m.kind = 'message' AND m.addressed AND m.terms IS NULL AND m.text <> ''
      AND (CAST(:person AS text) IS NULL OR p.external_id = :person)
      AND NOT EXISTS (SELECT FROM entries note WHERE note.kind = 'memory' AND note.sources @> ARRAY[m.id])
    ORDER BY m.sent_at DESC
""")
RELEASE_FROM_COMMAND = text("""
    UPDATE entries m SET sources = nullif(array_remove(m.sources, command.id), '{}') FROM entries command
    WHERE m.id = :key AND m.channel_id = :channel AND command.id = ANY(m.sources)
      AND command.addressed AND command.terms IS NULL
    RETURNING command.id
""")
PEOPLE = text("""
    SELECT id, external_id, name FROM people WHERE external_id = :who OR lower(name) = lower(ltrim(:who, '@'))
    ORDER BY external_id <> :who
""")
BAR_PERSON = text("""
    WITH untied AS (DELETE FROM identities WHERE person = (SELECT external_id FROM people WHERE id = :id))
    UPDATE people SET name = NULL, time_zone = NULL, forgotten_until = now() WHERE id = :id
""")
FORGET_PERSON = text("""
    UPDATE entries SET deleted = true WHERE author_id = :id AND NOT deleted AND kind <> 'passage' RETURNING 1
""")
SET_RETENTION = text("UPDATE channels SET retention = :period WHERE id = :channel AND (retention IS NULL OR :always)")
# A task or a routine lives in the message that asked for it, until it has said all that it has to.
EXPIRED = text(f"""
    SELECT e.id FROM channels c, LATERAL (
        SELECT id FROM entries WHERE channel_id = c.id AND kind IN ('message', 'document') AND NOT deleted
          AND sent_at < now() - c.retention AND NOT (addressed AND EXISTS (
            SELECT FROM routines WHERE request_id = entries.id AND (
                state IN ('active', 'paused') OR EXISTS (SELECT FROM reports WHERE routine_id = routines.id))
            UNION ALL
            SELECT FROM tasks WHERE request_id = entries.id AND (
                state IN ('new', 'running', 'waiting') OR EXISTS (SELECT FROM reports WHERE task_id = tasks.id))
          )) LIMIT {BATCH}
    ) e WHERE c.retention IS NOT NULL LIMIT {BATCH}
""")
# A person's note never ages out, so it lets go of its sources first.
RELEASE_NOTES = text("""
    UPDATE entries m SET sources = (SELECT array_agg(one) FROM unnest(m.sources) AS one WHERE one <> ALL(:keys))
    WHERE sources && CAST(:keys AS bigint[]) AND kind = 'memory'
      AND NOT (SELECT is_bot FROM people WHERE id = m.author_id)
""")
EXPIRE = text("UPDATE entries SET deleted = true WHERE id = ANY(:keys)")
NEWEST = text("SELECT coalesce(max(id), 0) FROM entries")
VANISHED = text("""
    UPDATE entries SET deleted = true
    WHERE channel_id = :channel AND coalesce(thread, '') = :thread AND sent_at >= :since AND id <= :newest
      AND kind = 'message' AND NOT deleted AND external_id <> ALL(:present) AND external_id ~ :id_pattern
    RETURNING 1
""")


async def forget(queries: Queries, scope: Scope, keys: Iterable[int]) -> list[str]:
    """Return the ids of what went."""
    return [row.external_id for row in await queries.run(FORGET, channel=scope.channel_id, keys=list(keys))]


async def containing(queries: Queries, scope: Scope, words: str, person: str | None, limit: int) -> list[Remembered]:
    """Entries with every one of the words, newest first. Search is too generous a way to pick what to erase."""
    wanted = terms.hashed(scope.channel_id, terms.terms_of(words))
    if not wanted:
        return []
    rows = await queries.run(CONTAINING, channel=scope.channel_id, terms=wanted, person=person, limit=limit)
    return [remembered_from(row) for row in rows]


async def any_by_others(queries: Queries, keys: list[int], person: str) -> bool:
    return bool(await queries.run(BY_OTHERS, keys=keys, person=person))


async def count_said(queries: Queries, scope: Scope, person: str) -> int:
    return int((await queries.run(COUNT_SAID, channel=scope.channel_id, person=person))[0][0])


async def forget_said(queries: Queries, scope: Scope, person: str, keep: int) -> list[str]:
    rows = await queries.run(FORGET_SAID, channel=scope.channel_id, person=person, keep=keep)
    return [row.external_id for row in rows]


async def commands_containing(queries: Queries, scope: Scope, words: str, person: str | None) -> list[Remembered]:
    """Commands to hearth are not searched, but "forget X" holds X as much as what it names does."""
    wanted = set(terms.terms_of(words))
    rows = await queries.run(COMMANDS, channel=scope.channel_id, person=person) if wanted else []
    return [remembered_from(row) for row in rows if wanted <= set(terms.terms_of(row.text))]


async def forget_old_wording(transaction: Queries, scope: Scope, note: Remembered) -> None:
    """A note that is being reworded keeps living, but the command that made it has the old words."""
    commands = await transaction.run(RELEASE_FROM_COMMAND, channel=scope.channel_id, key=note.key)
    await forget(transaction, scope, [command.id for command in commands])


async def find_person(queries: Queries, who: str) -> tuple[int, str]:
    rows = await queries.run(PEOPLE, who=who)
    if not rows:
        raise HearthError(f"hearth knows nobody called {who}.", "Give the platform's id for them, or their name.")
    if len(rows) > 1 and rows[0].external_id != who:
        ids = ", ".join(row.external_id for row in rows)
        raise HearthError(f"More than one person is called {who}.", f"Give one of these ids: {ids}.")
    return rows[0].id, rows[0].external_id


async def forget_person(transaction: Queries, person_key: int) -> int:
    """In every channel, so it is for the operator alone."""
    await transaction.run(BAR_PERSON, id=person_key)
    return len(await transaction.run(FORGET_PERSON, id=person_key))


async def newest_key(queries: Queries) -> int:
    return int((await queries.run(NEWEST))[0][0])


async def forget_vanished(
    queries: Queries, scope: Scope, thread: str | None, since: datetime, newest: int, present: set[str], id_pattern: str
) -> int:
    """Erase the messages from `since` on that a platform no longer shows, of those stored before it was asked."""
    where = {"channel": scope.channel_id, "thread": thread or "", "since": since, "newest": newest}
    return len(await queries.run(VANISHED, **where, present=list(present), id_pattern=f"^(?:{id_pattern})$"))


async def set_retention(
    queries: Queries, scope: Scope, period: timedelta | None, *, only_if_unset: bool = False
) -> None:
    await queries.run(SET_RETENTION, channel=scope.channel_id, period=period, always=not only_if_unset)


async def apply_retention(database: Database, audit: Audit) -> int:
    erased = 0
    while keys := [row.id for row in await database.run(EXPIRED)]:
        async with database.transaction() as transaction:
            await transaction.run(RELEASE_NOTES, keys=keys)
            await transaction.run(EXPIRE, keys=keys)
            await audit.record(transaction, "memory.expire", None, HEARTH, None, entries=len(keys))
        erased += len(keys)
    return erased


async def keep_applying_retention(database: Database, audit: Audit) -> None:
    while True:
        try:
            if erased := await apply_retention(database, audit):
                log.info("retention.applied", entries=erased)
            await asyncio.sleep(RETENTION_EVERY)
        except DatabaseDown:
            await asyncio.sleep(5)
