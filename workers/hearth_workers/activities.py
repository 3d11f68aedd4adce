"""The activities."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

import structlog
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from hearth.concurrency import cancel
from hearth.dreaming.dreamer import Dreamer
from hearth.storage.database import Database
from hearth.tasks import routines
from hearth.tasks.stepper import Stepper
from hearth_workers.workflows import ADVANCE, DREAM, FIRE

log = structlog.get_logger()


class Activities:
    def __init__(self, database: Database, stepper: Stepper, dreamer: Dreamer) -> None:
        self._database = database
        self._stepper = stepper
        self._dreamer = dreamer

    @activity.defn(name=ADVANCE)
    async def advance(self, task_id: int) -> float | None:
        return await _with_heartbeat(self._stepper.advance(task_id))

    @activity.defn(name=DREAM)
    async def dream(self, channel_id: int) -> bool:
        """True if there is more to do."""
        return (await _with_heartbeat(self._dreamer.step(channel_id))).has_more

    @activity.defn(name=FIRE)
    async def fire(self, routine_id: int) -> None:
        with _without_words():
            await routines.fire(self._database, routine_id)


async def _with_heartbeat[Result](work: Coroutine[Any, Any, Result]) -> Result:
    step = asyncio.create_task(work)
    try:
        with _without_words():
            while not (await asyncio.wait([step], timeout=1))[0]:
                activity.heartbeat()
            return step.result()
    finally:
        await cancel([step])


@contextmanager
def _without_words() -> Iterator[None]:
    """Temporal would keep an error's message, which may quote someone."""
    try:
        yield
    except Exception as error:
        log.warning("step.retrying", error=error)
        raise ApplicationError(type(error).__name__, category=ApplicationErrorCategory.BENIGN) from None
