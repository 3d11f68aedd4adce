"""Small asyncio helpers."""

import asyncio
import time
from collections.abc import Coroutine, Hashable, Iterable
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary


class KeyedLimit:
    """A first-come, first-served semaphore for each key: `async with limit(key)`."""

    def __init__(self, at_once: int = 1) -> None:
        self._at_once = at_once
        self._semaphores: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()

    def __call__(self, key: Hashable) -> asyncio.Semaphore:
        return self._semaphores.setdefault(key, asyncio.Semaphore(self._at_once))


class Bell:
    """Wakes one waiter. A ring while it is busy is kept for its next wait."""

    def __init__(self) -> None:
        self._rung = asyncio.Event()

    def ring(self) -> None:
        self._rung.set()

    async def wait(self, seconds: float | None) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._rung.wait(), seconds)
        self._rung.clear()


class Courtesy:
    """Holds background work back while the event loop is busy, as it is in a rush of messages or questions."""

    BUSY = 0.3  # the share of its time; on a crowded machine it may get no more than half
    LONGEST_PAUSE = 8  # seconds, when it has no rest at all

    def __init__(self) -> None:
        self._since, self._worked = time.monotonic(), time.thread_time()

    async def give_way(self) -> None:
        if (span := time.monotonic() - self._since) < 0.5:  # too short a time to tell by
            return
        share = (time.thread_time() - self._worked) / span
        self._since, self._worked = time.monotonic(), time.thread_time()
        if share > self.BUSY:
            await asyncio.sleep(self.LONGEST_PAUSE * share**2)


async def cancel(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Cancel the tasks and wait until they have cleaned up."""
    cancelled = [task for task in tasks if task.cancel()]
    await asyncio.gather(*cancelled, return_exceptions=True)


async def until_first_ends(*jobs: Coroutine[Any, Any, object]) -> None:
    """Run the jobs together. When one returns or raises, stop the rest and do as it did."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel(tasks)
    for task in done:
        task.result()


def backoff(failures: int, longest: float = 60) -> float:
    """Seconds to wait after so many failures in a row: 0.5, 1, 2 and so on."""
    return min(longest, 0.25 * 2.0 ** min(failures, 16))
