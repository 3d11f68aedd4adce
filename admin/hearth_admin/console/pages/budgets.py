"""What was spent, what the month will come to, and the limits."""

from typing import get_args

from fastapi import Response

from hearth.actions import budgeting
from hearth.actions.granting import person_called
from hearth.governance import limits, tuples, usage
from hearth.governance.limits import Period, Unit
from hearth_admin.console import charts
from hearth_admin.console.visit import Page, Visit, one_of

SPANS = ("30", "7", "90")  # days
MEASURES: dict[str, tuple[Period, Unit]] = {
    "tokens a day": ("day", "tokens"),
    "tokens a month": ("month", "tokens"),
    "dollars a day": ("day", "usd"),
    "dollars a month": ("month", "usd"),
    "questions a minute": ("minute", "questions"),
}
MOST_LISTED = 100
router = Page()


@router.shows("/budgets")
async def show(visit: Visit) -> Response:
    caller, database, workspace = visit.caller, visit.caller.database, visit.caller.workspace_id
    await caller.require_oversight("can_read_audit")
    by, days = one_of(visit.get("by") or "channel", get_args(usage.Dimension)), int(visit.get("days", SPANS))
    shares, daily = await usage.shares(database, workspace, by, days), await usage.daily(database, workspace, days)
    standing = sorted(await budgeting.standing(caller), key=lambda one: -one.share)
    shown = [*standing[:MOST_LISTED], *await budgeting.defaults(caller)]
    return await visit.page(
        "budgets",
        by=by,
        dimensions=get_args(usage.Dimension),
        days=days,
        shares=shares,
        total=sum(daily.values(), usage.Amount()),
        today=daily[limits.today()],
        month=await usage.month(database, workspace),
        chart=charts.bars(daily, shares, visit.get("unit", ("tokens", "usd"))),
        limits=list(zip(await limits.names(database, [one.account for one in shown]), shown, strict=True)),
        unlisted=max(0, len(standing) - MOST_LISTED),
        workspaces=await caller.workspaces(),
        measures=list(MEASURES),
        measure_of={kind: name for name, kind in MEASURES.items()},
        changing=next((one for one in shown if f"{one.account} {one.period} {one.unit}" == visit.get("change")), None),
    )


@router.takes("/budgets/limit")
async def set_limit(visit: Visit) -> Response:
    caller, account, name = visit.caller, visit.field("account"), visit.field("name").strip()
    await caller.require_oversight("can_change_budget")
    period, unit = MEASURES[one_of(visit.field("measure"), list(MEASURES))]
    if account == "person":
        account = tuples.person(await person_called(caller, name))
    elif account in budgeting.OF_A_CHANNEL:
        account = f"{account}:{(await caller.one_known(name)).key}"
    amount = limits.amount_in(visit.field("amount"), unit)
    await budgeting.set_limits(caller, account, {(period, unit): amount})
    return visit.done(
        "Its own limit is lifted." if amount is None else "The limit holds from now on.", visit.url(change=None)
    )
