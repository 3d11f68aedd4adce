"""Tells Temporal what Postgres says: wakes or starts each task's workflow, and writes each routine's schedule."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime, timedelta
from itertools import islice

from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleCalendarSpec,
    ScheduleRange,
    ScheduleSpec,
    ScheduleState,
    ScheduleUpdate,
)
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from hearth.concurrency import Bell, until_first_ends
from hearth.storage.database import Database, DatabaseDown
from hearth.tasks import agenda
from hearth.tasks.routines import Routine
from hearth_workers.connection import PATIENCE
from hearth_workers.workflows import HEARTBEAT, WAKE, DreamWorkflow, RoutineWorkflow, TaskWorkflow

RUNS_AHEAD = 5
LAST_YEAR = 2100  # Temporal refuses a schedule that names a later one


def routines_queue(queue: str) -> str:
    """Apart from the tasks', whose every slot may be held by a long model call."""
    return f"{queue}-routines"


class Launcher:
    def __init__(self, client: Client, database: Database, queue: str) -> None:
        self._client = client
        self._database = database
        self._queue = queue

    async def run(self, bells: Mapping[str, Bell]) -> None:
        await agenda.retell(self._database)
        tellers = {"tasks": self._wake_tasks, "routines": self._sync_routines, "dreams": self._start_dreams}
        await until_first_ends(*(self._keep(table, tell, bells[table]) for table, tell in tellers.items()))

    async def _keep(self, table: str, tell: Callable[[], Awaitable[int]], bell: Bell) -> None:
        while True:
            try:
                if await tell() < agenda.BATCH:
                    await bell.wait(await agenda.seconds_to_next(self._database, table))
            except DatabaseDown:
                await asyncio.sleep(0.5)

    async def _wake_tasks(self) -> int:
        due = await agenda.tasks_to_wake(self._database)
        await asyncio.gather(*map(self._wake, due))
        return len(due)

    async def _wake(self, task_id: int) -> None:
        await self._client.start_workflow(
            TaskWorkflow.run,
            task_id,
            id=f"{self._queue}-task-{task_id}",
            task_queue=self._queue,
            task_timeout=HEARTBEAT,
            start_signal=WAKE,
            rpc_timeout=PATIENCE,
        )

    async def _start_dreams(self) -> int:
        for channel_id in await agenda.channels_to_consolidate(self._database):
            await self._client.start_workflow(
                DreamWorkflow.run,
                channel_id,
                id=f"{self._queue}-dream-{channel_id}",
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                task_queue=self._queue,
                task_timeout=HEARTBEAT,
                rpc_timeout=PATIENCE,
            )
        return 0

    async def _sync_routines(self) -> int:
        due = await agenda.routines_to_sync(self._database)
        for routine in due:
            await self._sync(routine)
            await agenda.synced(self._database, routine)
        return len(due)

    async def _sync(self, routine: Routine) -> None:
        name = f"{self._queue}-routine-{routine.id}"
        handle = self._client.get_schedule_handle(name)
        if not routine.stands:
            try:
                await handle.delete(rpc_timeout=PATIENCE)
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
            return
        action = ScheduleActionStartWorkflow(
            RoutineWorkflow.run, routine.id, id=name, task_queue=routines_queue(self._queue), task_timeout=HEARTBEAT
        )
        schedule = Schedule(action, _spec(routine), state=ScheduleState(paused=routine.state == "paused"))
        try:
            await self._client.create_schedule(name, schedule, rpc_timeout=PATIENCE)
        except ScheduleAlreadyRunningError:
            await handle.update(lambda _: ScheduleUpdate(schedule), rpc_timeout=PATIENCE)
        if routine.next_at and routine.next_at <= datetime.now(UTC):
            await handle.trigger(rpc_timeout=PATIENCE)


def _spec(routine: Routine) -> ScheduleSpec:
    """The coming runs in UTC. Given a zone, Temporal drops a run that the clocks skip, and doubles one they repeat."""
    coming = [routine.next_at, *islice(routine.rule.after(routine.next_at), RUNS_AHEAD - 1)] if routine.next_at else []
    rounded_up = (run + timedelta(microseconds=999_999) for run in coming)
    return ScheduleSpec(calendars=[_moment(run) for run in rounded_up if run.year <= LAST_YEAR])


def _moment(moment: datetime) -> ScheduleCalendarSpec:
    at = moment.astimezone(UTC)
    second, minute, hour, day, month, year = (
        [ScheduleRange(value)] for value in (at.second, at.minute, at.hour, at.day, at.month, at.year)
    )
    return ScheduleCalendarSpec(second=second, minute=minute, hour=hour, day_of_month=day, month=month, year=year)
