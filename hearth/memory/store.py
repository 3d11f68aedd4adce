"""Writes messages, their edits and their deletions."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from sqlalchemy import text

from hearth.events import Message
from hearth.governance.policy import Scope
from hearth.memory.directory import Directory
from hearth.memory.text import storable
from hearth.storage.database import Queries

# Copies arrive twice and out of order, so the latest edit wins and a tombstone beats everything. Of hearth's own
# messages, only delivery has the say: history shows them in the platform's markup, or as unfinished drafts.
SAVE = text("""
    INSERT INTO messages AS m
        (channel_id, external_id, thread, author_id, text, files, addressed, own, sent_at, edited_at)
    SELECT :channel, id, thread, author, text, files, addressed, own, sent_at, edited_at
    FROM jsonb_to_recordset(:rows) AS given (
        id text, thread text, author bigint, text text, files jsonb, addressed boolean, own boolean,
        sent_at timestamptz, edited_at timestamptz
    )
    ON CONFLICT (channel_id, external_id) DO UPDATE
    SET text = excluded.text, files = excluded.files, addressed = excluded.addressed, edited_at = excluded.edited_at
    WHERE NOT m.deleted
      AND CASE WHEN m.own THEN :delivered ELSE excluded.edited_at > coalesce(m.edited_at, '-infinity') END
""")
ERASED = "deleted = true, text = '', files = '[]'"
DELETE = text(f"""
    INSERT INTO messages (channel_id, external_id, deleted, sent_at)
    SELECT DISTINCT CAST(:channel AS bigint), id, true, now() FROM unnest(CAST(:ids AS text[])) AS id
    ON CONFLICT (channel_id, external_id) DO UPDATE SET {ERASED}
""")
DELETE_PLACE = text(f"""
    UPDATE messages SET {ERASED}
    WHERE channel_id = :channel AND (CAST(:thread AS text) IS NULL OR thread = :thread) AND NOT deleted
""")


async def prepare(directory: Directory, scope: Scope, messages: Sequence[Message]) -> str:
    """The argument of `save`. It may write to the directory, so call it before opening a transaction."""
    rows = {
        message.id: {
            "id": message.id,
            "thread": message.thread,
            "author": await directory.person_id(scope, message.author),
            "text": storable(" ".join([message.text, *(f"[file: {file.name}]" for file in message.files)]).strip()),
            "files": [{**asdict(file), "name": storable(file.name)} for file in message.files],
            "addressed": message.addressed,
            "own": message.own,
            "sent_at": message.sent_at.isoformat(),
            "edited_at": message.edited_at and message.edited_at.isoformat(),
        }
        for message in messages
    }
    return json.dumps([rows[key] for key in sorted(rows)])  # one locking order for every writer


async def save(queries: Queries, scope: Scope, prepared: str, *, delivered: bool = False) -> None:
    await queries.run(SAVE, channel=scope.channel_id, rows=prepared, delivered=delivered)


async def delete(queries: Queries, scope: Scope, ids: Sequence[str]) -> None:
    await queries.run(DELETE, channel=scope.channel_id, ids=list(ids))


async def delete_place(queries: Queries, scope: Scope, thread: str | None) -> None:
    await queries.run(DELETE_PLACE, channel=scope.channel_id, thread=thread)
