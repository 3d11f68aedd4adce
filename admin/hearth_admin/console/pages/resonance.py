"""How a channel's sessions went, how that has drifted, and what is unfinished."""

from fastapi import Response

from hearth.actions import channels
from hearth.memory import axes
from hearth.resonance import matters, sessions
from hearth.resonance.drift import drift_of
from hearth_admin.console import charts
from hearth_admin.console.visit import Page, Visit, one_of

DRIFT_OVER, SHOWN, MOST_MATTERS = 24, 6, 20
SWITCHED = {"on": "Resonance is on.", "off": "Resonance is off.", "delete": "Resonance is off, and its scores deleted."}
router = Page()


@router.shows("/resonance")
async def show(visit: Visit) -> Response:
    if (room := await visit.room()) is None:
        return await visit.page("resonance")
    database, scope = room.database, room.scope
    found = await sessions.latest(database, scope, DRIFT_OVER, visit.number("before"))
    return await visit.page(
        "resonance",
        room=room,
        sessions=found[::-1][:SHOWN],
        drift=drift_of(found),
        matters=await matters.listed(database, scope, which="newest", limit=MOST_MATTERS, remarks=3),
        is_on=await sessions.keeps_resonance(database, scope),
        may_manage=await room.may("can_manage"),
        older=len(found) > SHOWN and visit.url(before=found[-SHOWN].entry.key),
        newer=visit.number("before") and visit.url(before=None),
        axes=axes,
        charts=charts,
    )


@router.takes("/resonance/switch")
async def switch(visit: Visit) -> Response:
    await channels.switch_resonance(await visit.named_room(), action := one_of(visit.field("action"), list(SWITCHED)))
    return visit.done(SWITCHED[action])
