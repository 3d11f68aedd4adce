"""Keeps a process connected to Temporal, from when there is first work for it."""

import asyncio
import importlib
import time
from collections.abc import Awaitable, Callable

import structlog

from hearth.concurrency import Bell, backoff, until_first_ends
from hearth.dreaming.dreamer import Dreamer
from hearth.settings import Settings
from hearth.storage import programs
from hearth.storage.database import Database, DatabaseDown
from hearth.storage.embedded_temporal import EmbeddedTemporal
from hearth.tasks import agenda
from hearth.tasks.stepper import Stepper

log = structlog.get_logger()


class Service:
    def __init__(self, settings: Settings, database: Database, stepper: Stepper, dreamer: Dreamer) -> None:
        self._settings = settings
        self._database = database
        self._stepper = stepper
        self._dreamer = dreamer
        self._bells = {"tasks": Bell(), "routines": Bell(), "dreams": Bell()}
        self._any_bell = Bell()

    def hear(self, what: str) -> None:
        if what in self._bells:
            self._bells[what].ring()
            self._any_bell.ring()

    async def run(self, *, at_once: bool = False) -> None:
        while not (at_once or await self._has_work()):
            await self._any_bell.wait(None)
        if address := self._settings.temporal_address:
            return await _keep_trying(lambda: self._work(address), longest=3)
        return await _keep_trying(self._work_embedded, longest=60)

    async def _has_work(self) -> bool:
        try:
            return await agenda.has_work(self._database)
        except DatabaseDown:
            return False  # every bell rings when it is back

    async def _work_embedded(self) -> None:
        self._settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        server = EmbeddedTemporal(self._settings.home, await programs.temporal(self._settings.cache))

        async def until_it_moves(address: str) -> None:
            while server.address == address:  # noqa: ASYNC110 - another process may be the one that restarts it
                await asyncio.sleep(1)

        async with server.shared():
            await _keep_trying(
                lambda: until_first_ends(self._work(server.address), until_it_moves(server.address)), longest=3
            )

    async def _work(self, address: str) -> None:
        session = await asyncio.to_thread(importlib.import_module, "hearth_workers.session")  # the SDK takes a second
        await session.work(address, self._settings, self._database, self._stepper, self._dreamer, self._bells)


async def _keep_trying(attempt: Callable[[], Awaitable[None]], *, longest: float) -> None:
    """Nothing that goes wrong here may stop hearth from answering."""
    failures, reported = 0, float("-inf")
    while True:
        began = time.monotonic()
        try:
            await attempt()
        except Exception as error:
            failures = 1 if time.monotonic() > began + 60 else failures + 1
            if time.monotonic() > reported + 30:
                reported = time.monotonic()
                log.warning("temporal.unreachable", error=error)
            await asyncio.sleep(backoff(failures, longest))
