"""Stores the new messages that come at the same moment in one statement, which Postgres commits once."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from asyncpg import PostgresError

from hearth.governance.policy import Scope
from hearth.memory import store
from hearth.storage.database import Database

MOST = 16  # so that in a rush the next are made ready while Postgres writes these
PATIENCE = 10  # seconds; one silent connection must not hold up every channel


@dataclass
class _Batch:
    messages: list[tuple[Scope, str]]
    is_stored: bool = False
    tried: asyncio.Event = field(default_factory=asyncio.Event)


class Together:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._open: _Batch | None = None
        self._writing = asyncio.Lock()

    async def save(self, scope: Scope, prepared: str) -> None:
        """The first of a batch writes for all. If that fails, each tries alone, and meets only its own error."""
        if (batch := self._open) and len(batch.messages) < MOST:
            batch.messages.append((scope, prepared))
            await batch.tried.wait()
        else:
            batch = self._open = _Batch([(scope, prepared)])
            await self._write(batch)
        if not batch.is_stored:
            await store.save(self._database, scope, prepared)

    async def _write(self, batch: _Batch) -> None:
        try:
            async with self._writing:
                self._close(batch)
                with suppress(PostgresError, TimeoutError):
                    async with asyncio.timeout(PATIENCE):
                        await store.save_each(self._database, batch.messages)
                    batch.is_stored = True
        finally:
            self._close(batch)
            batch.tried.set()

    def _close(self, batch: _Batch) -> None:
        if self._open is batch:
            self._open = None
