"""Which files are still to be read, and the passages of those that have been."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import text

from hearth.events import Channel, File
from hearth.governance.policy import Scope
from hearth.memory.directory import CHANNEL_COLUMNS, channel_from
from hearth.memory.recall import ENTRIES, ENTRY_COLUMNS, Remembered, in_strand, remembered_from
from hearth.memory.store import Entry
from hearth.storage.database import Queries

# Taking a file puts it off for others, so a reader that dies holds it up for a while and no more.
TAKE_NEXT = text(f"""
    WITH taken AS (
        UPDATE files SET not_before = now() + interval '10 minutes', attempts = attempts + 1
        WHERE (entry_id, file_id) = (
            SELECT entry_id, file_id FROM files f JOIN entries m ON m.id = entry_id JOIN channels c ON c.id = channel_id
            WHERE NOT done AND not_before <= now() AND c.platform = :platform AND NOT c.imported AND m.kind = 'message'
            ORDER BY entry_id DESC LIMIT 1 FOR UPDATE OF f SKIP LOCKED
        ) RETURNING *
    )
    SELECT {ENTRY_COLUMNS}, m.live, file_id, attempts FROM taken, entries m JOIN people p ON p.id = m.author_id
    WHERE m.id = entry_id
""")
CHANNEL_OF = text(f"SELECT {CHANNEL_COLUMNS} FROM channels c JOIN workspaces w ON w.id = workspace_id WHERE c.id = :id")
SHARED_IN = text("""
    SELECT c.external_id AS channel, m.external_id AS message
    FROM files JOIN entries m ON m.id = entry_id JOIN channels c ON c.id = channel_id
    WHERE file_id = :file AND c.platform = :platform
""")
STATE = text("""
    SELECT done, problem FROM files JOIN entries m ON m.id = entry_id
    WHERE entry_id = :key AND file_id = :file AND m.channel_id = :channel
""")
IN_CHANNEL = text(f"""
    SELECT {ENTRY_COLUMNS}, m.edited_at, file_id, done, problem
    FROM entries m JOIN people p ON p.id = m.author_id JOIN files ON entry_id = m.id
    WHERE m.channel_id = :channel AND m.files <> '[]' ORDER BY m.id, file_id
""")
FINISH = text("UPDATE files SET done = true, problem = :problem WHERE entry_id = :key AND file_id = :file")
PUT_OFF = text(
    "UPDATE files SET not_before = now() + CAST(:wait AS interval) WHERE entry_id = :key AND file_id = :file"
)
PASSAGES = text(f"""
    {ENTRIES} WHERE {in_strand(":channel", ":thread", "ASC", ":limit")} AND m.kind = 'passage' ORDER BY m.sent_at, m.id
""")


async def take_next(queries: Queries, platform: str) -> tuple[Channel, Remembered, File, bool, int] | None:
    """The newest file waiting on a platform: its channel and message, whether that came live, and the tries so far."""
    for row in await queries.run(TAKE_NEXT, platform=platform):
        message = remembered_from(row)
        [channel] = await queries.run(CHANNEL_OF, id=message.channel_id)
        file = next(file for file in message.files if file.id == row.file_id)
        return channel_from(channel), message, file, row.live, row.attempts
    return None


async def shared_in(queries: Queries, platform: str, file_id: str) -> list[tuple[str, str]]:
    """The ids of each channel and message that has it."""
    return [(row.channel, row.message) for row in await queries.run(SHARED_IN, platform=platform, file=file_id)]


async def in_channel(
    queries: Queries, scope: Scope
) -> list[tuple[Remembered, File, datetime | None, bool, str | None]]:
    """Oldest first: each with what holds it, when that was last edited, and its `state`."""
    rows = [(remembered_from(row), row) for row in await queries.run(IN_CHANNEL, channel=scope.channel_id)]
    return [
        (holder, next(file for file in holder.files if file.id == row.file_id), row.edited_at, row.done, row.problem)
        for holder, row in rows
    ]


async def state(queries: Queries, scope: Scope, message: Remembered, file: File) -> tuple[bool, str | None]:
    """Whether it is dealt with, and what kept it from being read if anything did."""
    rows = await queries.run(STATE, channel=scope.channel_id, key=message.key, file=file.id)
    return (rows[0].done, rows[0].problem) if rows else (True, "it has been removed")


async def finish(queries: Queries, key: int, file: File, problem: str | None = None) -> None:
    await queries.run(FINISH, key=key, file=file.id, problem=problem)


async def put_off(queries: Queries, key: int, file: File, wait: timedelta) -> None:
    await queries.run(PUT_OFF, key=key, file=file.id, wait=wait)


async def passages(queries: Queries, scope: Scope, holder: Remembered, file: File, limit: int) -> list[Remembered]:
    rows = await queries.run(PASSAGES, channel=scope.channel_id, thread=_strand(holder, file), limit=limit)
    return [remembered_from(row) for row in rows]


def passage_entries(holder: Remembered, file: File, texts: Sequence[str]) -> list[Entry]:
    """A file's passages are a thread of their own, so that search sees each beside its neighbours."""
    strand, origin = _strand(holder, file), holder.said_at
    first = Entry(
        "", holder.speaker, "", holder.sent_at, "passage", strand, title=file.name, sources=(holder.key,), origin=origin
    )
    return [replace(first, id=f"{strand}/{number}", text=passage) for number, passage in enumerate(texts, 1)]


def _strand(holder: Remembered, file: File) -> str:
    return f"{holder.id}/{file.id}"
