"""The channels, and one channel's settings and reach."""

from fastapi import Response

from hearth.actions import channels, granting, projects
from hearth.errors import HearthError
from hearth.governance import grants
from hearth.memory import erasure
from hearth.tools import catalog
from hearth_admin.console.templating import label, link_to
from hearth_admin.console.visit import Page, Visit, whole_number

ROWS = 50
RIGHTS = ("can_manage", "can_erase_others", "can_share", "can_stop_sharing")
router = Page()


@router.shows("/channels")
async def listing(visit: Visit) -> Response:
    words = visit.get("q").casefold()
    found = [one for one in await visit.known() if words in f"{label(one.channel)} {one.channel.id}".casefold()]
    shown, pager = visit.paged(found, ROWS)
    rooms = await visit.caller.rooms(one.key for one in shown)
    return await visit.page(
        "channels", shown=shown, setups=await channels.setups(visit.caller, rooms.values()), **pager
    )


@router.shows("/channel")
async def show(visit: Visit) -> Response:
    room, database = await visit.named_room(), visit.caller.database
    reader = await visit.caller.room(name) if (name := visit.get("share_with")) else None
    return await visit.page(
        "channel",
        room=room,
        setup=await channels.setup_of(room),
        reach=await granting.reach(room),
        tools=await catalog.find(database, visit.settings),
        safe=await catalog.safe(database),
        may={right: await room.may(right) for right in RIGHTS},
        reader=reader,
        readers=[one for one in await visit.readers() if one.channel != room.channel],
        members=await granting.members(room),
        audience=reader and await grants.audience(database, reader.channel, reader.scope, by_name=True),
    )


@router.takes("/channel/guidance")
async def guide(visit: Visit) -> Response:
    model = visit.field("model") if "model" in visit.form else None
    words = visit.field("instructions"), visit.field("tone")
    await channels.change(await visit.named_room(), {"instructions": words[0], "tone": words[1]}, model)
    return visit.done("Saved. It holds from the next answer on.")


@router.takes("/channel/retention")
async def retain(visit: Visit) -> Response:
    room, days = await visit.named_room(), whole_number(visit.field("days").strip() or "0")
    if days and not visit.field("sure"):
        raise HearthError("Older messages would be erased for good.", "Tick the box to go ahead.")
    await channels.set_retention(room, days)
    visit.site.start(erasure.apply_retention(room.database, visit.site.governance.audit))
    return visit.done(f"What is older than {days:,} days is being erased." if days else "Everything is kept.")


@router.takes("/channel/tool")
async def switch_tool(visit: Visit) -> Response:
    giving = visit.field("turn") == "on"
    await granting.grant_tools(await visit.named_room(), [visit.field("tool")], giving=giving)
    return visit.done(f"The tool is {'on' if giving else 'off'} here.")


@router.takes("/channel/share")
async def share(visit: Visit) -> Response:
    room, reader = await visit.named_room(), await visit.caller.room(visit.get("share_with"))
    if reader.channel.kind != visit.field("kind"):
        raise HearthError("Who can see that channel has just changed.", "Read this again before you share.")
    await granting.share(room, reader)
    return visit.done("Shared.", visit.url(share_with=None))


@router.takes("/channel/unshare")
async def stop_sharing(visit: Visit) -> Response:
    reader = whole_number(key) if (key := visit.field("reader")) else None
    await granting.stop_sharing(await visit.named_room(), reader)
    return visit.done("It is no longer shared there.")


@router.takes("/channel/member")
async def admit(visit: Visit) -> Response:
    giving = visit.field("action") != "remove"
    await granting.admit(await visit.named_room(), visit.field("who"), giving=giving)
    return visit.done("Added." if giving else "Removed.")


@router.takes("/channels/project")
async def make_project(visit: Visit) -> Response:
    room = await projects.create(visit.caller, visit.field("name"))
    return visit.done(
        "The project is made. A token under Access opens it to an agent.", link_to("/channel", room.channel)
    )
