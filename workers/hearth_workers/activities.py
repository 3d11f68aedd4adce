"""The activities."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

import structlog
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from hearth.concurrency import cancel
from hearth.storage.database import Database
from hearth.tasks import routines
from hearth.tasks.stepper import Stepper
from hearth_workers.workflows import ADVANCE, FIRE

log = structlog.get_logger()


class Activities:
    def __init__(self, database: Database, stepper: Stepper) -> None:
        self._database = database
        self._stepper = stepper

    @activity.defn(name=ADVANCE)
    async def advance(self, task_id: int) -> float | None:
        step = asyncio.create_task(self._stepper.advance(task_id))
        try:
            with _without_words():
                while not (await asyncio.wait([step], timeout=1))[0]:
                    activity.heartbeat()
                return step.result()
        finally:
            await cancel([step])

    @activity.defn(name=FIRE)
    async def fire(self, routine_id: int) -> None:
        with _without_words():
            await routines.fire(self._database, routine_id)


@contextmanager
def _without_words() -> Iterator[None]:
    """Temporal would keep an error's message, which may quote someone."""
    try:
        yield
    except Exception as error:
        log.warning("step.retrying", error=error)
        raise ApplicationError(type(error).__name__, category=ApplicationErrorCategory.BENIGN) from None
