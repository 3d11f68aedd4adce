"""Limits on spending, the prices that money limits need, and where each account stands.

An account is `workspace:ID`, `channel:ID`, `person:ID`, `task:ID`, `ambient:CHANNEL` or `dream:CHANNEL`. A limit on
`KIND:*` holds for each account of that kind that has none of its own.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Literal, NamedTuple

from sqlalchemy import text

from hearth.amounts import quantity
from hearth.errors import HearthError
from hearth.governance import grants
from hearth.storage.database import Queries

Period = Literal["minute", "day", "month"]
Unit = Literal["tokens", "usd", "questions"]

MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}
_AMOUNT = re.compile(r"\$?\s*([1-9]\d{0,2}(?:[,_ ]\d{3}){1,4}|\d{0,15})(\.\d{1,12})?\s*([kmb]?)", re.ASCII)

SET = text("""
    INSERT INTO limits VALUES (:account, :period, :unit, :amount)
    ON CONFLICT (account, period, unit) DO UPDATE SET amount = excluded.amount
""")
LIFT = text("DELETE FROM limits WHERE account = :account AND period = :period AND unit = :unit")
LIMITS = text("SELECT * FROM limits ORDER BY account, period, unit")
STANDING = text("SELECT * FROM standing(:accounts, :today, :daily_tokens)")
SPEND = text("""
    SELECT account, coalesce(sum(tokens) FILTER (WHERE day = :today), 0)::bigint AS tokens_today,
           coalesce(sum(cost) FILTER (WHERE day = :today), 0) AS usd_today,
           sum(tokens)::bigint AS tokens_this_month, sum(cost) AS usd_this_month
    FROM spend WHERE day >= :first GROUP BY account ORDER BY sum(tokens) DESC
""")
SET_PRICE = text("""
    INSERT INTO prices VALUES (:model, :input, :output)
    ON CONFLICT (model) DO UPDATE SET input = excluded.input, output = excluded.output
""")
PRICE = text("SELECT input, output FROM prices WHERE model = :model")


class Price(NamedTuple):
    """In US dollars a token."""

    input: Decimal
    output: Decimal

    def of(self, input_tokens: int, output_tokens: int) -> Decimal:
        return self.input * input_tokens + self.output * output_tokens


@dataclass(frozen=True)
class Tariff:
    """What a model is listed at. A price that the operator set for its name comes first."""

    model: str
    dearest: Price | None = None  # of all that may answer for it; None if any has no known price
    by_answerer: Mapping[str, Price] = field(default_factory=dict)


@dataclass(frozen=True)
class Standing:
    account: str
    period: Period
    unit: Unit
    amount: Decimal
    spent: Decimal = Decimal(0)
    held: Decimal = Decimal(0)  # by calls under way

    @property
    def share(self) -> float:
        """Of the limit, that is spent."""
        return float(self.spent / self.amount) if self.amount else 1

    @property
    def resets(self) -> str:
        if self.period == "month":
            return f"on {(today().replace(day=1) + timedelta(days=31)):%B} 1 at 00:00 UTC"
        return "at midnight UTC" if self.period == "day" else "within a minute"

    @property
    def key(self) -> str:
        """The same for as long as there is nothing new to say about the limit."""
        form = {"minute": "%F %R", "day": "%F", "month": "%Y-%m"}[self.period]
        return f"{self.account} {self.unit} {self.amount} {datetime.now(UTC):{form}}"

    def __str__(self) -> str:
        return f"{quantity(self.amount, self.unit)} a {self.period}"


def amount_in(written: str, unit: str) -> Decimal | None:
    if (word := written.strip().lower()) in ("none", "off", "unlimited"):
        return None
    if (found := _AMOUNT.fullmatch(word)) and (found[1] or found[2]):
        amount = Decimal(re.sub("[,_ ]", "", found[1]) + (found[2] or "")) * MULTIPLES[found[3]]
        # 10.000 is ten thousand to some, and ten to others.
        if unit == "usd" or (amount == int(amount) and "$" not in word and (found[3] or not found[2])):
            return amount if unit == "usd" else Decimal(int(amount))
    example = "2.50" if unit == "usd" else "500000 or 500k"
    raise HearthError(f"{written!r} is not an amount of {unit}.", f"Write it like {example}, or none to lift a limit.")


def today() -> date:
    return datetime.now(UTC).date()


async def names(queries: Queries, accounts: Iterable[str]) -> list[str]:
    """As people would say them."""
    named = (
        one.replace("ambient:", "ambient mode in channel:").replace("dream:", "consolidation in channel:")
        for one in accounts
    )
    general = [re.sub(r"(\w+):\*", r"each \1", one) for one in named]
    return await grants.in_words(queries, general)


async def set_limit(queries: Queries, account: str, period: Period, unit: Unit, amount: Decimal | None) -> None:
    where = {"account": account, "period": period, "unit": unit}
    await (queries.run(LIFT, **where) if amount is None else queries.run(SET, **where, amount=amount))


async def limits(queries: Queries) -> list[Standing]:
    return [Standing(*row) for row in await queries.run(LIMITS)]


async def standing(queries: Queries, accounts: Iterable[str], daily_tokens: int) -> list[Standing]:
    rows = await queries.run(STANDING, accounts=list(accounts), today=today(), daily_tokens=daily_tokens)
    return [Standing(*row) for row in rows]


async def spend(queries: Queries) -> dict[str, dict[str, Decimal | int]]:
    """By account, the largest first."""
    rows = await queries.run(SPEND, today=today(), first=today().replace(day=1))
    return {row.account: dict(list(row.items())[1:]) for row in rows}


async def set_price(queries: Queries, model: str, price: Price) -> None:
    await queries.run(SET_PRICE, model=model, input=price.input, output=price.output)


async def price_of(queries: Queries, tariff: Tariff) -> Price | None:
    return next((Price(*row) for row in await queries.run(PRICE, model=tariff.model)), tariff.dearest)
