"""Stores the new messages that come at the same moment in one statement, which Postgres commits once."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from asyncpg import PostgresError

from hearth.governance.policy import Scope
from hearth.memory import store
from hearth.storage.database import Database

PATIENCE = 10  # seconds; one silent connection must not hold up every channel


@dataclass(eq=False)
class _Rider:
    scope: Scope
    prepared: str
    is_stored: bool = False


class Together:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: list[_Rider] = []
        self._writing = asyncio.Lock()

    async def save(self, scope: Scope, prepared: str) -> None:
        """Whoever is next writes for all who wait. If that fails, each tries alone, and meets only its own error."""
        self._waiting.append(mine := _Rider(scope, prepared))
        async with self._writing:
            if mine in self._waiting:
                riders, self._waiting = self._waiting, []
                with suppress(PostgresError, TimeoutError):
                    async with asyncio.timeout(PATIENCE):
                        await store.save_each(self._database, [(one.scope, one.prepared) for one in riders])
                    for one in riders:
                        one.is_stored = True
        if not mine.is_stored:
            await store.save(self._database, scope, prepared)
