"""Opens hearth's database and governance for the length of one command."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from hearth import logs
from hearth.actions.caller import Operator
from hearth.cli import loop
from hearth.governance.bundle import Governance, open_governance
from hearth.memory.erasure import apply_retention
from hearth.settings import Settings, read
from hearth.storage.database import open_database


@asynccontextmanager
async def open_for_a_command(settings: Settings) -> AsyncIterator[Governance]:
    async with open_database(settings) as database, open_governance(database, settings) as governance:
        await apply_retention(database, governance.audit)  # no server may have run since it was due
        async with governance.budgets.for_a_command():
            yield governance


def with_governance(job: Callable[[Governance, Settings], Awaitable[None]]) -> None:
    async def run() -> None:
        async with open_for_a_command(settings) as governance:
            await job(governance, settings)

    settings = read(Settings)
    logs.configure("error")
    loop.run(run())


def as_operator(job: Callable[[Operator], Awaitable[None]]) -> None:
    with_governance(lambda governance, settings: job(Operator(governance, settings)))
