"""Searching across what a caller may read, and finding a record by its id alone."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import text

from hearth.actions.caller import Caller, Room
from hearth.errors import HearthError, Missing
from hearth.governance import policy
from hearth.memory.memories import gist
from hearth.memory.recall import ENTRIES, Remembered, remembered_from
from hearth.memory.search import Hit, Search

MOST_RECORDS = 2000

HOLDERS = text("""
    SELECT channel_id FROM entries WHERE external_id = :id AND NOT deleted
      AND kind IN ('memory', 'session', 'inquiry', 'tension', 'loop')
    UNION SELECT channel_id FROM open_sessions WHERE name = :id
""")
RECORDS = text(f"""
    {ENTRIES} WHERE m.id = ANY(ARRAY(
        (SELECT id FROM entries WHERE channel_id = ANY(:channels) AND kind = 'session' AND NOT deleted
         ORDER BY sent_at DESC LIMIT {MOST_RECORDS}) UNION ALL
        (SELECT id FROM entries WHERE channel_id = ANY(:channels) AND kind IN ('inquiry', 'tension', 'loop', 'remark')
           AND NOT deleted ORDER BY sent_at DESC LIMIT {MOST_RECORDS})))
""")


async def holder_of(caller: Caller, record_id: str) -> Room:
    """Of a memory, a session, or unfinished business."""
    rooms = await caller.rooms(row.channel_id for row in await caller.database.run(HOLDERS, id=record_id))
    if not rooms:
        raise Missing("Nothing that you may read has that id.", "For a message or a document, give its project too.")
    if len(rooms) > 1:
        raise HearthError("More than one project has a record with that id.", "Give its project too.")
    return next(iter(rooms.values()))


async def search(
    find: Search, rooms: Sequence[Room], query: str, limit: int, during: tuple[datetime, datetime] | None
) -> list[Hit]:
    if not rooms:
        return []
    return await find(policy.together(*(room.scope for room in rooms)), query, limit=limit, during=during)


async def records_about(rooms: Sequence[Room], query: str, limit: int) -> list[Remembered]:
    """Sessions and unfinished business are no evidence, so search has no index of them. The latest are read."""
    if not (rooms and (words := gist(query))):
        return []
    rows = await rooms[0].database.run(RECORDS, channels=[room.scope.channel_id for room in rooms])
    scored = [(len(words & gist(row.text)), row.sent_at, remembered_from(row)) for row in rows]
    return [entry for shared, _, entry in sorted(scored, key=lambda one: one[:2], reverse=True)[:limit] if shared]
