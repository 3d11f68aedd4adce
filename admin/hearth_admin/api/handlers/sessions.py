"""Sessions, their resonance, and unfinished business."""

from hearth.actions import reflecting
from hearth.actions.caller import Room
from hearth.errors import HearthError
from hearth.governance import policy
from hearth.memory import axes
from hearth.resonance import matters, sessions
from hearth.resonance.matters import Matter, Update
from hearth.resonance.sessions import Session
from hearth_admin.api import operations, shapes
from hearth_admin.api.desk import Desk, handles, page_of

Listing = operations.ListThreads | operations.ListTensions | operations.ListLoops


def _session(room: Room, session: Session) -> shapes.Session:
    entry, scores = session.entry, axes.named(session.scores) if session.scores else None
    return shapes.Session(
        session_id=entry.id, project=room.channel.id, summary=entry.text, ended=entry.sent_at, resonance=scores
    )


def _matter(desk: Desk, matter: Matter) -> shapes.Matter:
    entry = matter.entry
    return shapes.Matter(
        id=entry.id,
        project=desk.entered[entry.channel_id].channel.id,
        kind=entry.kind,
        text=entry.text,
        status=matter.status,
        opened=entry.sent_at,
        remarks=[remark.text for remark, _ in matter.remarks if remark.text],
        sessions=matter.sessions,
        thread=matter.detail.get("inquiry"),
        **{name: matter.detail.get(name) for name in ("sort", "owner", "target")},
    )


async def _room(desk: Desk, session_id: str | None, project: str | None) -> Room:
    return await (desk.holder(session_id, project) if session_id else desk.room(project))


@handles
async def start(asked: operations.StartSession, desk: Desk) -> shapes.Started:
    session, is_resumed = await reflecting.start(room := await desk.room(asked.project), asked.topic)
    return shapes.Started(session_id=session.name, resumed=is_resumed, project=room.channel.id, began=session.began_at)


@handles
async def close(asked: operations.CloseSession, desk: Desk) -> shapes.Session:
    room, scores = await desk.holder(asked.session_id), axes.scores_from(asked.resonance) if asked.resonance else None
    return _session(room, await reflecting.close(room, asked.session_id, asked.summary, scores))


@handles
async def score(asked: operations.ScoreSession, desk: Desk) -> shapes.Scored:
    room, scores = await desk.holder(asked.session_id), axes.scores_from(asked.resonance)
    await reflecting.score(room, asked.session_id, scores)
    return shapes.Scored(session_id=asked.session_id, resonance=axes.named(scores))


@handles
async def history(asked: operations.History, desk: Desk) -> shapes.Page[shapes.Session]:
    room = await desk.room(asked.project)
    found = await sessions.latest(room.database, room.scope, asked.limit + 1, asked.key)
    return page_of(found[::-1], asked.limit, lambda one: _session(room, one), lambda one: one.entry.key)


@handles
async def alike(asked: operations.Alike, desk: Desk) -> shapes.Sessions:
    room, name = await _room(desk, asked.session_id, asked.project), asked.session_id or ""
    other = await sessions.get(room.database, room.scope, name)
    if not (scores := axes.scores_from(asked.resonance) if asked.resonance else other and other.scores):
        raise HearthError("There are no scores to compare with.", "Give `resonance`, or a closed and scored session.")
    found = await sessions.alike(room.database, room.scope, scores, asked.limit, besides=name)
    return shapes.Sessions(sessions=[_session(room, one) for one in found])


@handles
async def reflect(asked: operations.Reflect, desk: Desk) -> shapes.Matters:
    updates = [Update(kind="inquiry", **dict(one)) for one in asked.threads]
    updates += [
        Update(kind="tension", inquiry=one.thread, **one.model_dump(exclude={"thread"})) for one in asked.tensions
    ]
    room = await _room(desk, asked.session_id, asked.project)
    if not updates:
        raise HearthError("There is nothing to record.", "Give `threads` or `tensions`.")
    return shapes.Matters(
        updated=[_matter(desk, one) for one in await reflecting.reflect(room, updates, asked.session_id)]
    )


async def _listed(
    asked: Listing, desk: Desk, kind: matters.Kind, target: str | None = None
) -> shapes.Page[shapes.Matter]:
    found = []
    if rooms := await desk.rooms(asked.project):
        scope = policy.together(*(room.scope for room in rooms))
        found = await matters.page(desk.caller.database, scope, kind, asked.status, target, asked.limit + 1, asked.key)
    return page_of(found, asked.limit, lambda one: _matter(desk, one), lambda one: one.entry.key)


@handles
async def threads(asked: operations.ListThreads, desk: Desk) -> shapes.Page[shapes.Matter]:
    return await _listed(asked, desk, "inquiry")


@handles
async def tensions(asked: operations.ListTensions, desk: Desk) -> shapes.Page[shapes.Matter]:
    return await _listed(asked, desk, "tension")


@handles
async def loops(asked: operations.ListLoops, desk: Desk) -> shapes.Page[shapes.Matter]:
    return await _listed(asked, desk, "loop", asked.target)


@handles
async def open_loop(asked: operations.OpenLoop, desk: Desk) -> shapes.Matter:
    room = await _room(desk, asked.session_id, asked.project)
    update = Update(kind="loop", **asked.model_dump(exclude={"project", "session_id"}))
    return _matter(desk, *await reflecting.reflect(room, [update], asked.session_id))


@handles
async def update_loop(asked: operations.UpdateLoop, desk: Desk) -> shapes.Matter:
    update = Update(kind="loop", id=asked.loop_id, status=asked.status, remark=asked.remark)
    return _matter(desk, *await reflecting.reflect(await desk.holder(asked.loop_id, asked.project), [update]))
