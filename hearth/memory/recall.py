"""Reads entries by their place and time."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import text

from hearth.events import File, Person
from hearth.governance.policy import Scope
from hearth.storage.database import Queries, Row

THREAD_LENGTH = 60
RECENT_LENGTH = 20
SUMMARY_ID = "hearth:summary"
LAST_DAY, LAST_KEY = datetime(9999, 1, 1, tzinfo=UTC), 2**63 - 1

# For queries that join `entries m` and `people p`, and read the result with `remembered_from`.
ENTRY_COLUMNS = """
    m.id AS key, m.channel_id, m.revision, m.kind, m.external_id AS id, m.thread, p.external_id AS author_id,
    coalesce(p.name, p.external_id) AS author, p.is_bot, m.own, m.addressed, m.sent_at, m.text, m.title,
    m.origin, nullif(m.tags, '{}') AS tags, nullif(m.files, '[]') AS files
"""
ENTRIES = f"SELECT {ENTRY_COLUMNS} FROM entries m JOIN people p ON p.id = m.author_id"
# For paging by time: before the entry with a key, or with LAST_KEY all of them.
EARLIER = """(m.sent_at, m.id) < (
    coalesce((SELECT sent_at FROM entries WHERE id = :before AND channel_id + 0 = :channel), 'infinity'), :before)"""
# Later questions to hearth are left out: each gets an answer of its own.
VISIBLE = "channel_id = :channel AND text <> '' AND NOT (addressed AND sent_at > :asked_at)"
SURROUNDINGS = text(f"""
    {ENTRIES} WHERE m.text <> '' AND m.id = ANY(ARRAY(
        (SELECT id FROM entries WHERE channel_id = :channel AND external_id IN (:thread, '{SUMMARY_ID}'))
        UNION ALL
        (SELECT id FROM entries WHERE {VISIBLE} AND coalesce(thread, '') = :thread
         ORDER BY sent_at DESC, id DESC LIMIT {THREAD_LENGTH})
        UNION ALL
        (SELECT id FROM entries WHERE {VISIBLE} AND kind = 'message'
         ORDER BY sent_at DESC, id DESC LIMIT {RECENT_LENGTH})
    ))
    ORDER BY m.sent_at, m.id
""")
BY_ID = text(f"{ENTRIES} WHERE m.channel_id = :channel AND m.external_id = ANY(:ids) AND NOT m.deleted ORDER BY m.id")
BY_KEY = text(f"""
    {ENTRIES} WHERE m.id = ANY(:keys) AND m.channel_id + 0 = ANY(CAST(:channels AS bigint[])) AND NOT m.deleted
""")
ONE = text(f"{ENTRIES} WHERE m.id = :key AND m.channel_id = :channel")
VERSIONS = text("""
    SELECT external_id, id, edited_at FROM entries
    WHERE channel_id = :channel AND external_id = ANY(:ids) AND NOT deleted
""")
STORED = text("SELECT external_id FROM entries WHERE channel_id = :channel AND external_id = ANY(:ids)")
TALK = text(f"""
    {ENTRIES} WHERE m.channel_id = :channel AND m.kind = 'message' AND m.terms IS NOT NULL AND m.sent_at >= :since
      AND m.sent_at < :until AND (CAST(:thread AS text) IS NULL OR :thread IN (m.thread, m.external_id))
    ORDER BY m.sent_at DESC, m.id DESC LIMIT :limit
""")
LIVE_THREADS = text("""
    SELECT thread FROM entries
    WHERE channel_id = :channel AND sent_at > :since AND thread IS NOT NULL AND kind = 'message' AND NOT deleted
    GROUP BY thread ORDER BY max(sent_at) DESC
""")
HOLDINGS = text("""
    SELECT count(*) FILTER (WHERE kind = 'message') AS messages, count(*) FILTER (WHERE kind = 'memory') AS memories,
           count(DISTINCT thread) FILTER (WHERE kind = 'passage') AS files,
           (SELECT count(*) FROM embeddings e
            WHERE signs IS NULL AND e.channel_id = :channel) AS not_embedded,
           (SELECT extract(day FROM retention)::int FROM channels WHERE id = :channel) AS retention_days
    FROM entries WHERE channel_id = :channel AND text <> ''
""")
# The locks hold off an erasure until the transaction ends, by when it can see what was derived.
REVISIONS = text("SELECT id, revision, deleted FROM entries WHERE id = ANY(:keys) ORDER BY id FOR SHARE")


def in_strand(channel: str, thread: str, order: str, limit: str) -> str:
    """An SQL condition on `m`. Given any other beside it, Postgres may read the whole channel if threads are rare."""
    return f"""m.id = ANY(ARRAY(
        SELECT id FROM entries WHERE channel_id = {channel} AND coalesce(thread, '') = {thread} AND NOT deleted
        ORDER BY sent_at {order}, id {order} LIMIT {limit}))"""


@dataclass(frozen=True, slots=True)
class Remembered:
    """A stored entry. `key` and `channel_id` are hearth's ids, and the others are the platform's."""

    key: int
    channel_id: int
    revision: int
    kind: str  # message, document, passage, memory, summary or report
    id: str
    thread: str | None
    author_id: str
    author: str
    is_bot: bool
    own: bool
    addressed: bool
    sent_at: datetime
    text: str
    title: str | None = None  # a passage's file, or a memory's category
    origin: list[str | None] | None = None  # the thread and id of the message that it came from
    tags: tuple[str, ...] = ()
    files: tuple[File, ...] = ()

    @property
    def said_at(self) -> tuple[str | None, str] | None:
        """The thread and id of the message that a citation of it links to."""
        if self.kind == "message":
            return self.thread, self.id
        return (self.origin[0], str(self.origin[1])) if self.origin else None

    @property
    def speaker(self) -> Person:
        return Person(self.author_id, self.author if self.author != self.author_id else None, self.is_bot)


def remembered_from(row: Row) -> Remembered:
    return Remembered(*row[:15], tuple(row.tags or ()), tuple(File(**file) for file in row.files or ()))  # type: ignore[call-arg]


@dataclass
class Surroundings:
    """The lists are oldest first, and without the question itself."""

    thread: list[Remembered]
    recent: list[Remembered]
    summary: Remembered | None = None


async def surroundings(queries: Queries, scope: Scope, question: Remembered, thread: str | None) -> Surroundings:
    """The first and the latest posts of the question's thread, the latest other talk, and the channel's summary."""
    rows = await queries.run(SURROUNDINGS, channel=scope.channel_id, thread=thread, asked_at=question.sent_at)
    found = Surroundings([], [])
    for entry in map(remembered_from, rows):
        if entry.kind == "summary":
            found.summary = entry
        elif entry.key != question.key:
            (found.thread if thread and thread in (entry.id, entry.thread) else found.recent).append(entry)
    return found


async def by_id(queries: Queries, scope: Scope, ids: Iterable[str]) -> list[Remembered]:
    return [remembered_from(row) for row in await queries.run(BY_ID, channel=scope.channel_id, ids=list(ids))]


async def by_key(queries: Queries, scope: Scope, keys: list[int]) -> list[Remembered]:
    """Those that are still there and that the scope reads, in the order given."""
    rows = await queries.run(BY_KEY, channels=list(scope.readable), keys=keys) if keys else []
    found = {row.key: remembered_from(row) for row in rows}
    return [found[key] for key in keys if key in found]


async def whether_or_not_erased(queries: Queries, scope: Scope, key: int) -> list[Remembered]:
    return [remembered_from(row) for row in await queries.run(ONE, channel=scope.channel_id, key=key)]


async def versions(queries: Queries, scope: Scope, ids: Iterable[str]) -> dict[str, tuple[int, datetime | None]]:
    """The key and last edit of each of these that is stored."""
    rows = await queries.run(VERSIONS, channel=scope.channel_id, ids=list(ids))
    return {row.external_id: (row.id, row.edited_at) for row in rows}


async def has(queries: Queries, scope: Scope, entry_id: str) -> bool:
    """Whether it is stored, or has been erased."""
    return not await never_stored(queries, scope, [entry_id])


async def never_stored(queries: Queries, scope: Scope, ids: Collection[str]) -> set[str]:
    return set(ids) - {row.external_id for row in await queries.run(STORED, channel=scope.channel_id, ids=list(ids))}


async def talk(
    queries: Queries, scope: Scope, since: datetime, thread: str | None, limit: int, until: datetime = LAST_DAY
) -> list[Remembered]:
    """The latest of what people said in a thread, or anywhere that the scope reads, oldest first."""
    found: list[Remembered] = []
    for channel in [scope.channel_id] if thread else scope.readable:
        found += map(
            remembered_from,
            await queries.run(TALK, channel=channel, since=since, until=until, thread=thread, limit=limit),
        )
    return sorted(found, key=lambda message: (message.sent_at, message.key))[-limit:]


async def live_threads(queries: Queries, scope: Scope, since: datetime) -> list[str]:
    """The liveliest first."""
    return [row.thread for row in await queries.run(LIVE_THREADS, channel=scope.channel_id, since=since)]


async def holdings(queries: Queries, scope: Scope) -> dict[str, int | None]:
    return dict((await queries.run(HOLDINGS, channel=scope.channel_id))[0])


async def changed_since_read(transaction: Queries, entries: Iterable[Remembered]) -> list[tuple[Remembered, bool]]:
    """Call it in the transaction that stores something derived from these. Each comes with whether it is gone."""
    by_key = {entry.key: entry for entry in entries}
    now = {row.id: row for row in await transaction.run(REVISIONS, keys=list(by_key))}
    return [
        (entry, key not in now or now[key].deleted)
        for key, entry in by_key.items()
        if key not in now or now[key].revision != entry.revision
    ]
