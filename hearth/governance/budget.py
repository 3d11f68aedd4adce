"""Hands out meters, closes the reservations that nobody else will, and warns admins."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import structlog
from sqlalchemy import text

from hearth.amounts import quantity
from hearth.events import Channel
from hearth.governance import limits, notices, tuples
from hearth.governance.audit import HEARTH, Audit
from hearth.governance.meter import ADD_TO_SPEND, Meter, Till, settle
from hearth.governance.policy import NOWHERE, Scope
from hearth.storage import presence
from hearth.storage.database import Database, DatabaseDown, Queries
from hearth.storage.presence import OWNER_IS_GONE

log = structlog.get_logger()

WARN_AT = 0.8
# A server's first calls may come before it has a presence.
ORPHANED = f"state = 'open' AND coalesce({OWNER_IS_GONE}, at < now() - interval '10 minutes')"
ANY_ORPHAN = text(f"SELECT 1 FROM charges WHERE {ORPHANED} LIMIT 1")
CUT_OFF = text(f"""
    WITH closed AS (UPDATE charges SET state = 'cut_off' WHERE {ORPHANED} RETURNING *), added AS ({ADD_TO_SPEND})
    SELECT purpose, model, tokens, CAST(cost AS float8), accounts FROM closed
""")
CHANNEL = text("""
    SELECT c.platform, w.external_id, c.external_id, name, kind, threaded
    FROM channels c JOIN workspaces w ON w.id = c.workspace_id WHERE c.id = :id
""")


class Budgets:
    def __init__(self, database: Database, audit: Audit, daily_tokens: int) -> None:
        self._database = database
        self._audit = audit
        self._till = Till(database, daily_tokens, self._close_orphans)
        self._interrupted: list[Meter] = []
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
            self._interrupted += [meter] * bool(meter.charges or meter.unsettled)
            if isinstance(error, Exception) and not isinstance(error, DatabaseDown):
                with suppress(DatabaseDown):
                    await self._close_interrupted()
            raise
        finally:
            if scope != NOWHERE and (meter.charges or meter.stopped_by):
                self._charged |= dict.fromkeys(meter.accounts, scope.channel_id)
                self._stopping |= {meter.stopped_by.key} if meter.stopped_by else set()

    @property
    def owner(self) -> int | None:
        return self._till.owner

    def answer_to(self, owner: int) -> None:
        """If this process's presence ends, its open reservations are charged in full."""
        self._till.owner = owner

    @asynccontextmanager
    async def for_a_command(self) -> AsyncIterator[None]:
        async with presence.held(self._database) as owner:
            self.answer_to(owner)
            yield

    async def keep_tidy(self) -> None:
        while True:
            try:
                await self.tidy()
            except Exception as error:
                log.warning("budget.retrying", error=error)
            await asyncio.sleep(1)

    async def tidy(self) -> None:
        await self._close_interrupted()
        await self._close_orphans()
        await self._warn()

    async def _close_orphans(self) -> None:
        if await self._database.run(ANY_ORPHAN):
            async with self._database.transaction() as transaction:
                for row in await transaction.run(CUT_OFF):
                    detail = {"model": row.model, "calls": 1, "tokens": row.tokens, "cost": row.cost}
                    await self._record(transaction, row.accounts, row.purpose, detail)

    async def _close_interrupted(self) -> None:
        """The transaction that settled and recorded its calls may have been rolled back, or never begun."""
        for meter in list(self._interrupted):
            async with self._database.transaction() as transaction:
                was_open = await settle(
                    transaction, list({one.id: one for one in meter.charges + meter.unsettled}.values())
                )
                if meter.tokens and (was_open or not meter.is_recorded):
                    await self._record(transaction, meter.accounts, meter.purpose, meter.record())
            self._interrupted = [other for other in self._interrupted if other is not meter]

    async def _record(self, transaction: Queries, accounts: list[str], purpose: str, spent: dict[str, object]) -> None:
        ids = {account.partition(":")[0]: tuples.id_in(account) for account in accounts}
        channel = next((Channel(*row) for row in await transaction.run(CHANNEL, id=int(ids.get("channel", 0)))), None)
        actor = ids.get("person", HEARTH)
        await self._audit.record(transaction, "budget.cut_off", channel, actor, None, None, purpose=purpose, **spent)

    async def _warn(self) -> None:
        """A small limit can stop calls before it is 80% spent, and that is news too."""
        charged, stopping, self._charged, self._stopping = self._charged, self._stopping, {}, set()
        for limit in await limits.standing(self._database, charged, self._till.daily_tokens) if charged else []:
            is_meant_to_stop = limit.unit == "questions" or not limit.amount
            if not is_meant_to_stop and (limit.share >= WARN_AT or limit.key in stopping):
                [name] = await limits.names(self._database, [limit.account])
                warning = (
                    f"A budget is nearly spent: {name} has used {quantity(limit.spent, limit.unit)} of {limit}. "
                    f"It resets {limit.resets}, and `hearth budget set` changes it."
                )
                if await notices.add(self._database, f"warning {limit.key}", charged[limit.account], warning):
                    log.warning("budget.nearly_spent", account=limit.account, limit=str(limit))
