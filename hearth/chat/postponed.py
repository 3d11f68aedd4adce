"""Keeps what an event needs OpenFGA for until it answers, as waiting would hold up the events behind it."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

import structlog

from hearth.concurrency import Bell, backoff
from hearth.errors import PolicyUnreachable, Unavailable

log = structlog.get_logger()

MOST = 1000
Job = Callable[[], Awaitable[None]]


class Postponed:
    def __init__(self, platform: str) -> None:
        self._platform = platform
        self._jobs: deque[Job] = deque()
        self._bell = Bell()

    async def attempt(self, job: Job, *, in_turn: bool = False) -> None:
        """With `in_turn`, it overtakes none that wait."""
        if not (in_turn and 0 < len(self._jobs) < MOST):
            try:
                return await job()
            except PolicyUnreachable:
                if len(self._jobs) >= MOST:
                    raise
        self._jobs.append(job)
        return self._bell.ring()

    async def run(self) -> None:
        failures = 0
        while True:
            while not self._jobs:
                await self._bell.wait(None)
            try:
                await self._jobs[0]()
            except Unavailable:
                await asyncio.sleep(backoff(failures := failures + 1, longest=8))
                continue
            except Exception as error:
                log.error("event.failed", platform=self._platform, error=error)
            self._jobs.popleft()
            failures = 0
