"""Lets processes that share a database tell which of them are alive.

Each holds an advisory lock on a random number, its owner id. Postgres frees the lock the moment the process dies, and
after ten silent seconds if its machine vanishes. So work is taken over at once, with no lease to wait out.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from sqlalchemy import text

from hearth.concurrency import until_first_ends
from hearth.storage.database import Database, DatabaseDown, Queries

ANNOUNCE = text("SELECT pg_advisory_lock(:owner), set_config('idle_session_timeout', '10s', false)")
HOLD = text("SELECT pg_advisory_lock(:owner)")
PING = text("SELECT 1")
# An SQL condition on a row with an `owner` column.
OWNER_IS_GONE = "pg_try_advisory_xact_lock_shared(owner)"


async def while_present(
    database: Database, work: Callable[[int], Coroutine[Any, Any, None]], hear: Callable[[str], None] | None = None
) -> None:
    """Run `work(owner id)`. If the lock is lost, others may take over, so stop it and raise DatabaseDown.

    Meanwhile `hear` is given the name of whatever a trigger says has changed.
    """
    owner = secrets.randbits(63)
    async with database.session() as session:
        await session.run(ANNOUNCE, owner=owner)
        if hear:
            await session.listen("hearth", hear)
        await until_first_ends(work(owner), _keep_alive(session))


@asynccontextmanager
async def held(database: Database) -> AsyncIterator[int]:
    """For a command, which has no work for others to take over, and so need not prove that it is alive."""
    async with database.session() as session:
        await session.run(HOLD, owner=(owner := secrets.randbits(63)))
        yield owner


async def _keep_alive(session: Queries) -> None:
    while True:
        await asyncio.sleep(0.5)
        await ping(session, seconds=8)


async def ping(database: Queries, seconds: float) -> None:
    try:
        async with asyncio.timeout(seconds):
            await database.run(PING)
    except TimeoutError:
        raise DatabaseDown("it does not answer") from None
