"""What was spent, by day and by channel, person, model or purpose."""

import calendar
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

from sqlalchemy import text

from hearth.governance import limits
from hearth.storage.database import Queries

Dimension = Literal["channel", "person", "model", "purpose"]
MOST_NAMED, MOST_CHARTED = 25, 5
PACE_OVER = 7  # days

WITHIN = "dimension = :by AND day >= :first AND workspace_id = coalesce(:workspace, workspace_id)"
SUMS = "sum(calls)::bigint, sum(tokens)::bigint, sum(cost)::float8"
LARGEST = text(f"SELECT name, {SUMS} FROM usage WHERE {WITHIN} GROUP BY name ORDER BY 3 DESC, 1 LIMIT {MOST_NAMED}")
DAILY = text(f"SELECT day, {SUMS} FROM usage WHERE {WITHIN} GROUP BY day")
DAILY_OF = text(f"SELECT name, day, {SUMS} FROM usage WHERE {WITHIN} AND name = ANY(:names) GROUP BY name, day")


@dataclass(frozen=True)
class Amount:
    calls: int = 0
    tokens: int = 0
    usd: float = 0

    def __add__(self, other: Amount) -> Amount:
        return Amount(self.calls + other.calls, self.tokens + other.tokens, self.usd + other.usd)

    def __mul__(self, times: float) -> Amount:
        return Amount(round(self.calls * times), round(self.tokens * times), self.usd * times)


@dataclass(frozen=True)
class Share:
    key: str
    name: str
    total: Amount
    daily: dict[date, Amount]  # of the largest few only


async def daily(queries: Queries, workspace_id: int | None, days: int) -> dict[date, Amount]:
    """Up to today, with the days on which nothing was spent."""
    first = limits.today() - timedelta(days - 1)
    rows = await queries.run(DAILY, by="purpose", first=first, workspace=workspace_id)
    return {first + timedelta(step): Amount() for step in range(days)} | {day: Amount(*sums) for day, *sums in rows}


async def shares(queries: Queries, workspace_id: int | None, by: Dimension, days: int) -> list[Share]:
    """The largest first."""
    within = {"by": by, "first": limits.today() - timedelta(days - 1), "workspace": workspace_id}
    totals = {key: Amount(*sums) for key, *sums in await queries.run(LARGEST, **within)}
    names = await limits.names(queries, totals) if by in ("channel", "person") else list(totals)
    found = {key: Share(key, name, totals[key], {}) for key, name in zip(totals, names, strict=True)}
    for key, day, *sums in await queries.run(DAILY_OF, **within, names=list(totals)[:MOST_CHARTED]):
        found[key].daily[day] = Amount(*sums)
    return list(found.values())


async def month(queries: Queries, workspace_id: int | None) -> tuple[Amount, Amount]:
    """So far, and by its end at the pace of the last week: or of the days since anything was first spent."""
    today, spent = limits.today(), await daily(queries, workspace_id, 38)
    so_far = sum((amount for day, amount in spent.items() if day >= today.replace(day=1)), Amount())
    first = min((day for day, amount in spent.items() if amount.calls), default=today)
    whole_days = [amount for day, amount in spent.items() if first <= day < today][-PACE_OVER:] or [spent[today]]
    pace = sum(whole_days, Amount()) * (1 / len(whole_days))
    rest_of_today = pace + spent[today] * -1 if pace.tokens > spent[today].tokens else Amount()
    return so_far, so_far + rest_of_today + pace * (calendar.monthrange(today.year, today.month)[1] - today.day)
