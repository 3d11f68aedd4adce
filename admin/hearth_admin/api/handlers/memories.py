"""Storing, finding and changing memories."""

from hearth.actions import finding, remembering
from hearth.actions.caller import Room
from hearth.actions.remembering import Change
from hearth.errors import HearthError
from hearth.memory import browsing, indexer, memories
from hearth.memory.memories import Memory
from hearth.memory.search import Hit
from hearth.timing.moments import period_in
from hearth_admin.api import operations, shapes
from hearth_admin.api.desk import Desk, handles, page_of

AROUND = 5  # on each side


def _shown(desk: Desk, memory: Memory, *, whole: bool = False) -> shapes.Memory:
    return shapes.Memory(
        **desk.fields_of(memory.entry, whole=whole),
        sources=memory.sources,
        links=[shapes.Link(relation=relation, to=target) for relation, target in memory.links],
        superseded=memory.superseded,
        archived=memory.archived,
    )


async def _saved(desk: Desk, room: Room, memory: Memory) -> shapes.Memory:
    await indexer.embed_now(room.database, desk.kit.embedder, room.scope, memory.entry.key)
    return _shown(desk, memory)


def _hit(desk: Desk, hit: Hit) -> shapes.Hit:
    newer, reply = hit.superseded_by.id if hit.superseded_by else None, hit.answer and desk.record(hit.answer)
    return shapes.Hit(**desk.fields_of(hit.entry), score=hit.score, superseded_by=newer, reply=reply)


@handles
async def store(asked: operations.Store, desk: Desk) -> shapes.Memory:
    session, change = asked.session_id, Change(asked.content, asked.category, asked.tags)
    room = await (desk.holder(session, asked.project) if session else desk.room(asked.project))
    if asked.source_key:
        return await _saved(desk, room, await remembering.put(room, change, asked.source_key, session))
    return await _saved(desk, room, await remembering.add(room, change, session=session))


@handles
async def search(asked: operations.Search, desk: Desk) -> shapes.Hits:
    during, rooms = period_in(asked.since, asked.until), await desk.rooms(asked.project)
    hits = await finding.search(desk.kit.search, rooms, asked.query, asked.limit, during)
    return shapes.Hits(hits=[_hit(desk, hit) for hit in hits])


@handles
async def find_all(asked: operations.FindAll, desk: Desk) -> shapes.Context:
    rooms = await desk.rooms(asked.project)
    hits = await finding.search(desk.kit.search, rooms, asked.query, asked.limit, None)
    records = await finding.records_about(rooms, asked.query, asked.limit)
    return shapes.Context(hits=[_hit(desk, hit) for hit in hits], records=list(map(desk.record, records)))


@handles
async def listed(asked: operations.ListMemories, desk: Desk) -> shapes.Page[shapes.Memory]:
    room, tags = await desk.room(asked.project), remembering.tidy_tags(asked.tags)
    found = await memories.listed(
        room.database,
        room.scope,
        category=asked.category,
        tags=tags,
        limit=asked.limit + 1,
        archived=asked.archived,
        before=asked.key,
    )
    return page_of(found, asked.limit, lambda one: _shown(desk, one), lambda one: one.entry.key)


@handles
async def get(asked: operations.GetMemory, desk: Desk) -> shapes.InContext:
    room = await desk.holder(asked.memory_id, asked.project)
    [entry] = await remembering.existing(room, [asked.memory_id])
    memory = await remembering.get(room, entry.id) if entry.kind == "memory" else Memory(entry, [], [], False)
    in_talk = entry.kind in ("message", "passage")
    around = await browsing.conversation(room.database, room.scope, entry, AROUND) if in_talk else []
    return shapes.InContext(**dict(_shown(desk, memory, whole=True)), around=list(map(desk.record, around)))


@handles
async def update(asked: operations.UpdateMemory, desk: Desk) -> shapes.Memory:
    room, change = await desk.holder(asked.memory_id, asked.project), Change(asked.content, asked.category, asked.tags)
    if change == Change() and asked.archived is None:
        raise HearthError("There is nothing to change.", "Give `content`, `category`, `tags` or `archived`.")
    if change != Change():
        await remembering.edit(room, asked.memory_id, change)
    if asked.archived is not None:
        await remembering.shelve(room, [asked.memory_id], "archive" if asked.archived else "restore")
    return await _saved(desk, room, await remembering.get(room, asked.memory_id))


@handles
async def archive(asked: operations.Archive, desk: Desk) -> shapes.Memory:
    await remembering.shelve(room := await desk.holder(asked.memory_id, asked.project), [asked.memory_id], "archive")
    return _shown(desk, await remembering.get(room, asked.memory_id))


@handles
async def link(asked: operations.LinkMemory, desk: Desk) -> shapes.Memory:
    room, change = await desk.holder(asked.memory_id, asked.project), Change(links=[(asked.relation, asked.to)])
    return _shown(desk, await remembering.edit(room, asked.memory_id, change))


@handles
async def unlink(asked: operations.Unlink, desk: Desk) -> shapes.Memory:
    room = await desk.holder(asked.memory_id, asked.project)
    return _shown(desk, await remembering.edit(room, asked.memory_id, Change(unlinks=[asked.to])))


@handles
async def forget(asked: operations.Forget, desk: Desk) -> shapes.Forgotten:
    room = await desk.holder(asked.memory_id, asked.project)
    return shapes.Forgotten(forgotten=await remembering.forget(room, [asked.memory_id], may_return=True))
