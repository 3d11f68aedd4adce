"""A visiting agent's sessions, its own report of their resonance, and the unfinished business that it keeps."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from hearth.actions.caller import Room
from hearth.errors import Conflict, HearthError, Missing
from hearth.memory import memories, recall, store
from hearth.memory.axes import Scores
from hearth.resonance import matters, sessions
from hearth.resonance.matters import Matter, Occasion, Update
from hearth.resonance.sessions import VISITING, Open, Session
from hearth.storage.database import Queries
from hearth.vocabulary import Relation

LONGEST_SUMMARY = 4000
NO_SUCH = "There is no such session, or it is one of hearth's own."


async def start(room: Room, topic: str = "") -> tuple[Open, bool]:
    """Or resume the one that is open on that topic, which the flag then says."""
    verdict, words = await room.require("can_write"), topic.strip().casefold()
    thread = VISITING + (words and room.caller.governance.audit.digest(words))
    async with room.database.transaction() as transaction:
        session, is_resumed = await sessions.start(transaction, room.scope, thread, datetime.now(UTC), None)
        if not is_resumed:
            await room.record(transaction, "session.start", verdict, session=session.name)
    return session, is_resumed


async def theirs(queries: Queries, room: Room, name: str) -> Open | Session:
    """An open one stays locked until the transaction ends."""
    found = await sessions.visiting(queries, room.scope, name) or await sessions.get(queries, room.scope, name)
    if found is None or (isinstance(found, Session) and not found.detail.get("visiting")):
        raise Missing(NO_SUCH)
    return found


async def _still_open(queries: Queries, room: Room, name: str) -> Open:
    if not isinstance(session := await theirs(queries, room, name), Open):
        raise Conflict("That session is closed already.", "Start another.")
    return session


async def note_memory(transaction: Queries, room: Room, name: str, memory: recall.Remembered) -> None:
    if isinstance(await theirs(transaction, room, name), Open):
        await sessions.note_memory(transaction, room.scope, name, memory)
    else:
        await memories.link(transaction, room.scope, name, Relation.ABOUT, memory.id)


async def close(room: Room, name: str, summary: str, scores: Scores | None) -> Session:
    """It is hearth's record, under no person's name, so that resonance cannot be told apart by person."""
    verdict, scope, directory = await room.require("can_write"), room.scope, room.caller.directory
    if not 0 < len(summary.strip()) <= LONGEST_SUMMARY:
        raise HearthError(f"A session's summary has 1 to {LONGEST_SUMMARY:,} characters.")
    session = await _still_open(room.database, room, name)
    entry = session.entry(summary.strip(), datetime.now(UTC), [], None)
    prepared = await store.prepare(
        directory, scope, [replace(entry, detail={**(entry.detail or {}), "visiting": True})]
    )
    async with room.database.transaction() as transaction:
        session = await _still_open(transaction, room, name)
        scores = scores or await sessions.held_scores(transaction, session)
        await sessions.end(transaction, session)
        await store.save(transaction, scope, prepared)
        for memory in await recall.by_key(transaction, scope, session.memories):
            await memories.link(transaction, scope, name, Relation.ABOUT, memory.id)
        if scores:
            await sessions.score(transaction, scope, name, scores)
        await room.record(transaction, "session.close", verdict, session=name)
        closed = await theirs(transaction, room, name)
    assert isinstance(closed, Session)
    return closed


async def score(room: Room, name: str, scores: Scores) -> None:
    """Before it closes or after."""
    verdict = await room.require("can_write")
    async with room.database.transaction() as transaction:
        await theirs(transaction, room, name)
        if not await sessions.keeps_resonance(transaction, room.scope, locked=True):
            raise Conflict("Resonance is off here.", "The session can be closed without scores.")
        await sessions.score(transaction, room.scope, name, scores)
        await room.record(transaction, "session.score", verdict, session=name)


async def reflect(room: Room, updates: Sequence[Update], session: str | None = None) -> list[Matter]:
    """All of them or none. Return the matters that they opened or changed."""
    verdict, database, scope = await room.require("can_write"), room.database, room.scope
    if session:
        await theirs(database, room, session)
    known = await matters.listed(database, scope, ["inquiry"], remarks=0)
    for update in (one for one in updates if one.id):
        if (matter := await matters.get(database, scope, update.id or "")) is None:
            raise Missing(f"There is no {update.kind} {(update.id or '')[:40]} here.")
        if update.text and update.text != matter.entry.text:
            raise HearthError(f"The text of {matter.entry.id} cannot be changed.", "Give a `remark` instead.")
        known.append(matter)
    for name in {one.inquiry for one in updates if one.inquiry}:  # it may be parked or resolved
        known += filter(None, [await matters.get(database, scope, name)])
    occasion = Occasion(room.caller.person, datetime.now(UTC), session)
    entries = matters.entries_for([(update, []) for update in updates], known, occasion)
    prepared = await store.prepare(room.caller.directory, scope, entries)
    names = list(dict.fromkeys(entry.thread or "" for entry in entries))
    async with database.transaction() as transaction:
        if await recall.changed_since_read(transaction, [one.entry for one in known if one.entry.id in names]):
            raise Conflict("One of these has just been erased.")
        await store.save(transaction, scope, prepared)
        await room.record(transaction, "matter.update", verdict, matters=names)
    return [matter for name in names if (matter := await matters.get(database, scope, name))]
