"""Projects, and what is said of one as a whole."""

import io
from datetime import UTC, datetime
from importlib.metadata import version

from hearth.actions import projects, transferring
from hearth.actions.caller import Room
from hearth.memory import axes, recall
from hearth.memory.directory import PROJECT
from hearth.resonance import briefing, sessions
from hearth.transfer import exporter
from hearth_admin.api import operations, shapes
from hearth_admin.api.desk import MOST_NAMED, Desk, handles, page_of

GUIDE = (
    "When a session ends, report how the collaboration went from your own side, from -1 to 1 on each axis that you "
    f"have a view on. The first word of its name is enough. Never rate a person.\n{axes.GUIDE}"
)


async def _shown(desk: Desk, rooms: list[Room]) -> dict[int, shapes.Project]:
    about = await projects.about(desk.caller, (room.scope.channel_id for room in rooms))
    return {
        key: shapes.Project(
            id=channel.id,
            name=channel.title,
            platform=channel.platform,
            kind=channel.kind,
            description=about[key].description,
            archived=about[key].is_archived,
        )
        for key, channel in sorted((room.scope.channel_id, room.channel) for room in rooms)
    }


async def _one(desk: Desk, room: Room) -> shapes.Project:
    return (await _shown(desk, [room]))[room.scope.channel_id]


async def _counted(desk: Desk, room: Room) -> shapes.Counted:
    counts = await recall.holdings(room.database, room.scope) | await briefing.counts(room.database, room.scope)
    return shapes.Counted(**dict(await _one(desk, room)), counts={k: n for k, n in counts.items() if n is not None})


async def _page(
    asked: operations.ListChannels | operations.ListProjects, desk: Desk, rooms: list[Room]
) -> shapes.Page[shapes.Project]:
    shown = await _shown(desk, rooms)
    keys = [key for key in shown if key > (asked.key or 0) and (asked.include_archived or not shown[key].archived)]
    return page_of(keys, asked.limit, shown.__getitem__, int)


@handles
async def list_channels(asked: operations.ListChannels, desk: Desk) -> shapes.Page[shapes.Project]:
    return await _page(asked, desk, await desk.caller.every_room())


@handles
async def list_projects(asked: operations.ListProjects, desk: Desk) -> shapes.Page[shapes.Project]:
    return await _page(
        asked, desk, [room for room in await desk.caller.every_room() if room.channel.platform == PROJECT]
    )


@handles
async def create(asked: operations.CreateProject, desk: Desk) -> shapes.Project:
    return await _one(desk, await projects.create(desk.caller, asked.name, asked.description))


@handles
async def get(asked: operations.GetProject, desk: Desk) -> shapes.Counted:
    return await _counted(desk, await desk.room(asked.project))


@handles
async def update(asked: operations.UpdateProject, desk: Desk) -> shapes.Project:
    room, changes = await desk.room(asked.project), asked.model_dump(exclude={"project"})
    return await _one(desk, await projects.update(room, **changes))


@handles
async def archive(asked: operations.ArchiveProject, desk: Desk) -> shapes.Project:
    return await _one(desk, await projects.update(await desk.room(asked.project), archived=True))


@handles
async def brief(asked: operations.Brief, desk: Desk) -> shapes.Briefing:
    room = await desk.room(asked.project)
    told = str(await briefing.briefing(room.database, room.scope, datetime.now(UTC), asked.tokens))
    return shapes.Briefing(
        project=room.channel.id,
        description=(await _one(desk, room)).description,
        briefing=told or "Nothing has been recorded here yet.",
        scoring_guide=GUIDE if await sessions.keeps_resonance(room.database, room.scope) else None,
    )


@handles
async def status(asked: operations.GetStatus, desk: Desk) -> shapes.Status:
    rooms = await desk.rooms(asked.project)
    return shapes.Status(
        version=version("hearth"),
        health=await desk.kit.readiness(),
        model=desk.caller.settings.model,
        projects=[await _counted(desk, room) for room in rooms[:MOST_NAMED]],
        more_projects=len(rooms[MOST_NAMED:]),
    )


@handles
async def export(asked: operations.ExportAll, desk: Desk) -> shapes.Export:
    lines, last = await transferring.export_page(await desk.room(asked.project), asked.limit, int(asked.cursor or 0))
    cursor = None if last is None else str(last)
    if asked.format == "json":
        return shapes.Export(records=lines, csv=None, next_cursor=cursor)
    write = exporter.csv_writer(out := io.StringIO())
    for line in lines:
        write(line)
    return shapes.Export(records=None, csv=out.getvalue(), next_cursor=cursor)
