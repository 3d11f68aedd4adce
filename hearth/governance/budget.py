"""Hands out meters, closes the reservations that nobody else will, and warns admins."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import structlog
from sqlalchemy import text

from hearth.governance import grants, limits, notices
from hearth.governance.audit import HEARTH, Audit
from hearth.governance.meter import ADD_TO_SPEND, Charge, Meter, Till, settle
from hearth.governance.policy import NOWHERE, Scope
from hearth.storage.database import Database, DatabaseDown
from hearth.storage.presence import OWNER_IS_GONE

log = structlog.get_logger()

WARN_AT = 0.8
# A command's charges have no owner to watch.
ORPHANED = f"state = 'open' AND coalesce({OWNER_IS_GONE}, at < now() - interval '10 minutes')"
ANY_ORPHAN = text(f"SELECT 1 FROM charges WHERE {ORPHANED} LIMIT 1")
CUT_OFF = text(f"""
    WITH closed AS (UPDATE charges SET state = 'cut_off' WHERE {ORPHANED} RETURNING *), added AS ({ADD_TO_SPEND})
    SELECT purpose, model, tokens, CAST(cost AS float8), accounts FROM closed
""")


class Budgets:
    def __init__(self, database: Database, audit: Audit, daily_tokens: int) -> None:
        self._database = database
        self._audit = audit
        self._till = Till(database, daily_tokens)
        self._left_open: list[Charge] = []
        self._charged: dict[str, int] = {}  # accounts to look at, each with a channel whose admins to warn
        self._stopping: set[str] = set()

    @asynccontextmanager
    async def meter(
        self, scope: Scope, purpose: str, person: str | None = None, accounts: Sequence[str] = ()
    ) -> AsyncIterator[Meter]:
        """`accounts` are those that pay besides the workspace, the channel and the person."""
        meter = Meter(self._till, scope, purpose, person, accounts)
        try:
            yield meter
            await meter.settle(self._database)
        except BaseException as error:
            # The transaction that settled them may have been rolled back.
            self._left_open += [*meter.charges, *(one for one in meter.unsettled if one not in meter.charges)]
            if isinstance(error, Exception) and not isinstance(error, DatabaseDown):
                with suppress(DatabaseDown):
                    await self._settle_left_open()
            raise
        finally:
            if scope != NOWHERE and (meter.charges or meter.stopped_by):
                self._charged |= dict.fromkeys(meter.accounts, scope.channel_id)
                self._stopping |= {meter.stopped_by.key} if meter.stopped_by else set()

    def answer_to(self, owner: int) -> None:
        """If this process's presence ends, its open reservations are charged in full."""
        self._till.owner = owner

    async def keep_tidy(self) -> None:
        while True:
            await self.tidy()
            await asyncio.sleep(1)

    async def tidy(self) -> None:
        await self._settle_left_open()
        if await self._database.run(ANY_ORPHAN):
            async with self._database.transaction() as transaction:
                for row in await transaction.run(CUT_OFF):
                    detail = row._asdict() | {
                        "accounts": await grants.in_words(transaction, row.accounts, people=False)
                    }
                    await self._audit.record(transaction, "budget.cut_off", None, HEARTH, None, None, **detail)
        await self._warn()

    async def _settle_left_open(self) -> None:
        charges = list(self._left_open)
        await settle(self._database, charges)
        self._left_open = [charge for charge in self._left_open if charge not in charges]

    async def _warn(self) -> None:
        """A small limit can stop calls before it is 80% spent, and that is news too."""
        charged, stopping, self._charged, self._stopping = self._charged, self._stopping, {}, set()
        for limit in await limits.standing(self._database, charged, self._till.daily_tokens) if charged else []:
            if limit.unit != "questions" and (
                float(limit.spent) >= WARN_AT * float(limit.amount) or limit.key in stopping
            ):
                [name] = await grants.in_words(
                    self._database, [limit.account.replace("ambient:", "ambient mode in channel:")]
                )
                warning = (
                    f"A budget is nearly spent: {name} has used {limits.quantity(limit.spent, limit.unit)} of {limit}. "
                    f"It resets {limit.resets}, and `hearth budget set` changes it."
                )
                if await notices.add(self._database, f"warning {limit.key}", charged[limit.account], warning):
                    log.warning("budget.nearly_spent", account=limit.account, limit=str(limit))
