"""The spending of one piece of work: each model call is reserved first, and settled afterwards."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal

from sqlalchemy import text

from hearth.concurrency import KeyedLimit
from hearth.errors import HearthError
from hearth.governance import tuples
from hearth.governance.limits import Price, Standing, Tariff, today
from hearth.governance.policy import NOWHERE, Scope
from hearth.storage.database import Database, Queries

LEAST_OUTPUT = 48  # tokens; fewer would not make a sentence
LEAST_REQUEST = 1600  # tokens; with less room than this, hardly a question fits
ASK_AGAIN = 0.03  # seconds
# Embedding a large import must not leave nothing for answers.
SHARES = {"embedding": Decimal("0.8")}
WHOSE = {
    "workspace": "this workspace's",
    "channel": "this channel's",
    "person": "your",
    "task": "this task's",
    "ambient": "ambient mode's",
    "dream": "consolidation's",
}

MODEL = text("SELECT model FROM channels WHERE id = :channel")
RESERVE = text("""
    SELECT * FROM reserve(:id, :accounts, :today, :daily_tokens, :share, :asker, :purpose, :model, :owner,
                          :input, :output, :least_output, :input_price, :output_price)
""")
# Continues a statement that has `closed` charges. The order keeps two of these from deadlocking.
ADD_TO_SPEND = """
    INSERT INTO spend AS s
    SELECT account, day, sum(tokens), coalesce(sum(cost), 0) FROM closed, unnest(accounts) account
    GROUP BY account, day ORDER BY account, day
    ON CONFLICT (account, day) DO UPDATE SET tokens = s.tokens + excluded.tokens, cost = s.cost + excluded.cost
"""
SETTLE = text(f"""
    WITH closed AS (
        UPDATE charges c SET (tokens, cost, state) = (given.tokens, given.cost, given.state) FROM unnest(
            CAST(:ids AS uuid[]), CAST(:tokens AS bigint[]), CAST(:costs AS numeric[]), CAST(:states AS text[])
        ) AS given (id, tokens, cost, state)
        WHERE c.id = ANY(:ids) AND c.id = given.id AND c.state = 'open' RETURNING c.*
    ) {ADD_TO_SPEND} RETURNING 1
""")


class BudgetSpent(HearthError):
    def __init__(self, limit: Standing, room: int) -> None:
        whose = WHOSE[limit.account.partition(":")[0]]
        cause = f"Too little is left of {whose} budget of {limit}."
        super().__init__(
            f"You have reached your limit of {limit}." if limit.unit == "questions" else cause,
            f"It resets {limit.resets}.",
        )
        self.limit = limit
        self.room = room  # the most tokens of input that would still fit
        self.is_exhausted = room < LEAST_REQUEST  # and it is not only this request that is too large


class Unpriced(HearthError):
    def __init__(self, model: str) -> None:
        super().__init__(
            f"A money limit cannot be kept, because {model} has no known price.", "Set one with `hearth budget price`."
        )


@dataclass
class Charge:
    """Until it is told otherwise, it stands as a call that broke off, at the full reservation."""

    tariff: Tariff
    price: Price | None = None
    most_output: int = 0
    tokens: int = 0
    output: int = 0  # of those
    cost: Decimal | None = None
    state: Literal["cut_off", "settled", "estimated"] = "cut_off"
    id: uuid.UUID = field(default_factory=uuid.uuid4)

    def used(self, input_tokens: int, output_tokens: int, *, estimated: bool = False, answerer: str = "") -> None:
        is_listed = self.price == self.tariff.dearest
        price = self.tariff.by_answerer.get(answerer, self.price) if is_listed else self.price
        self.tokens, self.cost = input_tokens + output_tokens, price and price.of(input_tokens, output_tokens)
        self.output, self.state = output_tokens, "estimated" if estimated else "settled"


async def model_of(queries: Queries, scope: Scope) -> str | None:
    """If the channel has one of its own."""
    return next((row.model for row in await queries.run(MODEL, channel=scope.channel_id)), None)


@dataclass
class Till:
    """What the meters of one process share."""

    database: Database
    daily_tokens: int
    close_orphans: Callable[[], Awaitable[None]]
    owner: int | None = None  # see storage.presence
    waiting: KeyedLimit = field(default_factory=KeyedLimit)


async def settle(queries: Queries, charges: Sequence[Charge]) -> bool:
    """False if none was open: settling twice changes nothing."""
    if not charges:
        return False
    ids, tokens, costs, states = zip(*((c.id, c.tokens, c.cost, c.state) for c in charges), strict=True)
    return bool(await queries.run(SETTLE, ids=ids, tokens=tokens, costs=costs, states=states))


class Meter:
    """Made by `Budgets.meter`."""

    def __init__(self, till: Till, scope: Scope, purpose: str, person: str | None, accounts: Sequence[str]) -> None:
        self._till, self._scope, self.purpose, self._others = till, scope, purpose, accounts
        self.person = person  # who pays
        self.is_new_question = False  # then its first call counts toward the person's rate
        self.is_recorded = False
        self.charges: list[Charge] = []
        self.unsettled: list[Charge] = []
        self.stopped_by: Standing | None = None
        self.shortened = False  # the latest call got less output than it asked for
        self.models: list[str | None] | None = None  # the channel's own, once it has been read

    async def channels_model(self) -> str | None:
        """It is the same for the whole piece of work."""
        if self.models is None:
            self.models = [await model_of(self._till.database, self._scope)]
        return next(iter(self.models), None)

    @property
    def accounts(self) -> list[str]:
        person = [tuples.person(self.person)] if self.person else []
        channel = [self._scope.channel] * (self._scope != NOWHERE)
        return [self._scope.workspace, *channel, *person, *self._others]

    @property
    def tokens(self) -> int:
        return sum(charge.tokens for charge in self.charges)

    @property
    def cost(self) -> float | None:
        """None if a model has no known price."""
        costs = [charge.cost for charge in self.charges]
        return None if None in costs else float(sum(filter(None, costs)))

    def record(self) -> dict[str, object]:
        """For the audit log."""
        self.is_recorded = True
        marks = sorted({charge.state for charge in self.charges} - {"settled"})
        return {
            "model": self.charges[0].tariff.model if self.charges else None,
            "calls": len(self.charges),
            "tokens": self.tokens,
            "cost": self.cost,
        } | ({"charged_as": marks} if marks else {})

    async def reserve(self, tariff: Tariff, input_tokens: int, output_tokens: int) -> Charge:
        """The call may ask for `most_output`, which is less than it wanted if a limit is near."""
        await self.settle(self._till.database)  # or two runs could each wait for what the other holds
        self.unsettled.append(charge := Charge(tariff, state="settled"))  # in case the reservation's response is lost
        async with AsyncExitStack() as queue:
            is_next = False
            while True:
                [row] = await self._till.database.run(RESERVE, **self._request(charge, input_tokens, output_tokens))
                if row.outcome != "wait":
                    break
                if is_next:
                    await asyncio.sleep(ASK_AGAIN)
                    await self._till.close_orphans()
                else:  # one waiter keeps asking, and the others queue behind it
                    await queue.enter_async_context(self._till.waiting(row.account))
                    is_next = True
        if row.outcome != "reserved":
            self.unsettled.remove(charge)
            if row.outcome == "unpriced":
                raise Unpriced(tariff.model)
            spent = BudgetSpent(Standing(row.account, row.period, row.unit, row.amount, row.spent), row.room)
            self.stopped_by = spent.limit if spent.is_exhausted else None
            raise spent
        charge.price = None if row.input_price is None else Price(row.input_price, row.output_price)
        charge.used(input_tokens, row.output)
        charge.most_output, charge.state = row.output, "cut_off"
        self.shortened = row.output < output_tokens
        self.charges.append(charge)
        self.stopped_by = None
        return charge

    def _request(self, charge: Charge, input_tokens: int, output_tokens: int) -> dict[str, object]:
        listed, is_question = charge.tariff.dearest, self.is_new_question and not self.charges
        return {
            "id": charge.id,
            "accounts": self.accounts,
            "today": today(),
            "daily_tokens": self._till.daily_tokens,
            "share": SHARES.get(self.purpose, 1),
            "asker": tuples.person(self.person) if self.person and is_question else None,
            "purpose": self.purpose,
            "model": charge.tariff.model,
            "owner": self._till.owner,
            "input": input_tokens,
            "output": output_tokens,
            "least_output": min(LEAST_OUTPUT, output_tokens),
            "input_price": listed and listed.input,
            "output_price": listed and listed.output,
        }

    async def settle(self, queries: Queries) -> None:
        """In a transaction, call it last: it locks a row that the whole workspace shares."""
        await settle(queries, self.unsettled)
        self.unsettled.clear()
