"""The daily token cap of a workspace."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, date, datetime

from sqlalchemy import text

from hearth.errors import HearthError
from hearth.governance.policy import Scope
from hearth.storage.database import Database, Queries

# The row lock decides races: of two calls that fit only one at a time, one gets no row back.
RESERVE = text("""
    INSERT INTO spend AS s (workspace_id, day, tokens)
    SELECT :workspace, :day, :tokens WHERE CAST(:tokens AS bigint) <= CAST(:cap AS bigint)
    ON CONFLICT (workspace_id, day) DO UPDATE SET tokens = s.tokens + excluded.tokens
    WHERE s.tokens + excluded.tokens <= :cap
    RETURNING 1
""")
REFUND = text("UPDATE spend SET tokens = tokens - :tokens WHERE workspace_id = :workspace AND day = :day")


class BudgetSpent(HearthError):
    def __init__(self) -> None:
        super().__init__(
            "What is left of this workspace's daily token budget is too little for an answer.",
            "It resets at midnight UTC, and an admin can raise HEARTH_DAILY_TOKENS.",
        )


@dataclass(frozen=True)
class Reservation:
    day: date
    tokens: int


class Meter:
    """The spending of one piece of work.

    A reservation is charged in full when it is made, and the unused part comes back at settlement. So a call that a
    crash cuts off is never free.
    """

    def __init__(self, database: Database, scope: Scope, daily_tokens: int) -> None:
        self._database = database
        self._workspace = scope.workspace_id
        self._cap = daily_tokens
        self._unused: Counter[date] = Counter()
        self.calls = 0
        self.tokens = 0

    async def reserve(self, tokens: int) -> Reservation:
        day = datetime.now(UTC).date()
        if not await self._database.run(RESERVE, workspace=self._workspace, day=day, tokens=tokens, cap=self._cap):
            raise BudgetSpent
        self.calls += 1
        self.tokens += tokens
        return Reservation(day, tokens)

    def used(self, reservation: Reservation, tokens: int) -> None:
        self._unused[reservation.day] += reservation.tokens - tokens
        self.tokens -= reservation.tokens - tokens

    async def settle(self, transaction: Queries) -> None:
        """Call it last in a transaction: it locks a row that the whole workspace shares."""
        for day, tokens in self._unused.items():
            await transaction.run(REFUND, workspace=self._workspace, day=day, tokens=tokens)
