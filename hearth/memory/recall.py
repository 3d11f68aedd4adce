"""Reads messages by their place and time."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Row, text

from hearth.events import File
from hearth.governance.policy import Scope
from hearth.storage.database import Queries

THREAD_LENGTH = 60
RECENT_LENGTH = 20

# For queries that join `messages m` and `people p`, and read the result with `remembered_from`.
MESSAGE_COLUMNS = """
    m.id AS key, m.external_id AS id, m.thread, p.external_id AS author_id, coalesce(p.name, p.external_id) AS author,
    p.is_bot, m.own, m.addressed, m.text, nullif(m.files, '[]') AS files, m.sent_at
"""
# Later questions to hearth are left out: each gets an answer of its own.
VISIBLE = "channel_id = :channel AND text <> '' AND NOT (addressed AND sent_at > :asked_at)"
SURROUNDINGS = text(f"""
    SELECT {MESSAGE_COLUMNS} FROM messages m JOIN people p ON p.id = m.author_id
    WHERE m.id = ANY(ARRAY(
        (SELECT id FROM messages WHERE {VISIBLE} AND external_id = :thread)
        UNION ALL
        (SELECT id FROM messages WHERE {VISIBLE} AND thread = :thread
         ORDER BY sent_at DESC, id DESC LIMIT {THREAD_LENGTH})
        UNION ALL
        (SELECT id FROM messages WHERE {VISIBLE} ORDER BY sent_at DESC, id DESC LIMIT {RECENT_LENGTH})
    ))
    ORDER BY m.sent_at, m.id
""")
LIVE_THREADS = text("""
    SELECT DISTINCT thread FROM messages WHERE channel_id = :channel AND sent_at > :since AND thread IS NOT NULL
""")


@dataclass(frozen=True, slots=True)
class Remembered:
    """A stored message. `key` is hearth's id for it, and the other ids are the platform's."""

    key: int
    id: str
    thread: str | None
    author_id: str
    author: str
    is_bot: bool
    own: bool
    addressed: bool
    text: str
    files: tuple[File, ...]
    sent_at: datetime


def remembered_from(row: Row[*tuple[Any, ...]]) -> Remembered:
    key, external_id, thread, author_id, author, is_bot, own, addressed, body, files, sent_at = row[:11]
    attached = tuple(File(**file) for file in files or ())
    return Remembered(key, external_id, thread, author_id, author, is_bot, own, addressed, body, attached, sent_at)


@dataclass(frozen=True)
class Surroundings:
    """Both oldest first, and without the question itself."""

    thread: list[Remembered]
    recent: list[Remembered]


async def surroundings(queries: Queries, scope: Scope, question: Remembered, thread: str | None) -> Surroundings:
    """The first and the latest posts of the question's thread, and the latest talk elsewhere in its channel."""
    rows = await queries.run(SURROUNDINGS, channel=scope.channel_id, thread=thread, asked_at=question.sent_at)
    found = Surroundings([], [])
    for message in map(remembered_from, rows):
        if message.key != question.key:
            (found.thread if thread and thread in (message.id, message.thread) else found.recent).append(message)
    return found


async def live_threads(queries: Queries, scope: Scope, since: datetime) -> list[str]:
    return [row.thread for row in await queries.run(LIVE_THREADS, channel=scope.channel_id, since=since)]
