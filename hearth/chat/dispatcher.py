"""Decides what runs when: threads side by side, and each thread's questions in turn."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta

import structlog
from asyncpg import UniqueViolationError

from hearth.chat import duties
from hearth.chat.adapter import Adapter
from hearth.chat.duties import Duty
from hearth.concurrency import Bell, KeyedLimit, backoff, cancel
from hearth.events import Place
from hearth.memory.directory import Directory
from hearth.storage.database import Database

log = structlog.get_logger()

# There is no limit across channels, which one stalled channel could fill. The budget bounds the total.
AT_ONCE_IN_A_CHANNEL = 256

Lane = tuple[str, str | None]


class Dispatcher:
    def __init__(self, database: Database, directory: Directory, adapter: Adapter, stale_after: timedelta) -> None:
        self._database = database
        self._directory = directory
        self._adapter = adapter
        self._stale_after = stale_after
        self._channel_slots = KeyedLimit(AT_ONCE_IN_A_CHANNEL)
        self._lanes: dict[Lane, asyncio.Task[None]] = {}
        self._woken: set[Lane] = set()
        self.bell = Bell()  # for work that another process may have added
        self._shift: tuple[int, Callable[[Duty], Awaitable[None]]] | None = None

    def wake(self, place: Place) -> None:
        """There may be work here. Missing this call loses nothing but time: `run` sweeps the inbox too."""
        lane = place.channel.id, place.thread
        if self._shift:
            self._woken.add(lane)
            if lane not in self._lanes:
                self._lanes[lane] = asyncio.create_task(self._work(lane, place, *self._shift))

    async def run(self, owner: int, respond: Callable[[Duty], Awaitable[None]]) -> None:
        self._shift = owner, respond
        try:
            while True:
                for place in await duties.unattended(self._database, owner, self._stale_after):
                    ours = place.channel.platform == self._adapter.platform and self._adapter.serves(place)
                    if ours and (place.channel.id, place.thread) not in self._lanes:
                        self.wake(place)
                await self.bell.wait(1)
        finally:
            self._shift = None
            await cancel(self._lanes.values())
            self._lanes.clear()

    async def drain(self, seconds: float) -> None:
        """Take on no more threads, and give those under way some time."""
        self._shift = None
        if self._lanes:
            await asyncio.wait(self._lanes.values(), timeout=seconds)

    async def _work(self, lane: Lane, place: Place, owner: int, respond: Callable[[Duty], Awaitable[None]]) -> None:
        failures = 0
        while lane in self._woken:
            self._woken.remove(lane)
            try:
                scope = await self._directory.scope(place.channel)
                async with self._channel_slots(place.channel.id):
                    with suppress(duties.TakenOver, UniqueViolationError):  # another process has this thread
                        while duty := await duties.claim(self._database, owner, scope, place):
                            await respond(duty)
                            failures = 0
            except Exception as error:
                failures += 1
                log.warning("reply.retrying", channel=place.channel.id, thread=place.thread, error=error)
                await asyncio.sleep(backoff(failures))
                self._woken.add(lane)
        del self._lanes[lane]
