"""Policy, budgets and audit, as the rest of hearth holds them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from hearth.errors import HearthError
from hearth.governance import chain
from hearth.governance.audit import Audit
from hearth.governance.budget import Budgets
from hearth.governance.policy import Policy
from hearth.settings import Settings
from hearth.storage.database import Database


@dataclass(frozen=True)
class Governance:
    database: Database
    policy: Policy
    budgets: Budgets
    audit: Audit


@asynccontextmanager
async def open_governance(database: Database, settings: Settings) -> AsyncIterator[Governance]:
    audit = Audit(settings)
    audit.key  # noqa: B018 - a key that cannot be read should stop hearth now, and not at its first answer
    policy, budgets = Policy(database, settings), Budgets(database, audit, settings.daily_tokens)
    try:
        yield Governance(database, policy, budgets, audit)
    finally:
        await policy.close()
        with suppress(HearthError, OSError):  # a server does it, or says why it cannot
            await budgets.tidy()
            await chain.extend(database, audit)
