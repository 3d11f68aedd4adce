"""How hearth is doing, and what waits for the visitor."""

from datetime import timedelta
from typing import Any

from fastapi import Response

from hearth.actions import auditing, budgeting, health, overseeing, signing_in, tuning
from hearth.governance import limits, usage
from hearth_admin.console import charts
from hearth_admin.console.visit import Page, Visit
from hearth_admin.cookies import set_cookie

DAYS, MOST_SHOWN = 14, 5
router = Page()


@router.shows("/")
async def show(visit: Visit) -> Response:
    caller, database = visit.caller, visit.caller.database
    keys = [one.key for one in await visit.known() if one.is_open]
    tasks = await overseeing.tasks(caller, keys, 50, are_open=True)
    held_up = [one for one in tasks if (one.awaits == "answer" or one.may_go_on) and overseeing.may_resume(caller, one)]
    caps = [one for one in await budgeting.standing(caller) if one.unit != "questions"]
    caps = sorted(caps, key=lambda one: -one.share)[:MOST_SHOWN]
    context: dict[str, Any] = {
        "health": await visit.site.kit.readiness(),
        "approvals": [one for one in await overseeing.waiting(caller, keys) if one.verdict][:MOST_SHOWN],
        "held_up": held_up[:MOST_SHOWN],
        "unrated": await tuning.unrated(caller, keys),
        "caps": list(zip(await limits.names(database, [one.account for one in caps]), caps, strict=True)),
    }
    if await caller.oversees("can_read_audit"):
        daily = await usage.daily(database, caller.workspace_id, DAYS)
        context |= {
            "activity": await auditing.activity(caller, timedelta(days=1)),
            "most_counted": auditing.MOST_COUNTED,
            "queues": await health.queues(database) if caller.is_operator else {},
            "today": daily[limits.today()],
            "chart": charts.bars(daily, await usage.shares(database, caller.workspace_id, "purpose", DAYS), "tokens"),
        }
    return await visit.page("overview", **context)


@router.takes("/logout")
async def sign_out(visit: Visit) -> Response:
    await signing_in.end(visit.caller, number=visit.sign_in.id)
    set_cookie(response := visit.done(url="/"), visit.site, "", "", 0)
    return response
