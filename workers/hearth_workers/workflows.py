"""The workflows. Their histories hold an id and some numbers of seconds, and nothing that anyone said.

Running workflows are replayed against this code. Change the order of what they do only behind `workflow.patched`, and
add a history of the new way to tests/histories.
"""

from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

ADVANCE, FIRE, DREAM, WAKE = "advance_task", "fire_routine", "dream_step", "wake"
HEARTBEAT = timedelta(seconds=5)  # after which a dead worker's step goes to another
FOREVER = RetryPolicy(initial_interval=timedelta(seconds=0.5), maximum_interval=timedelta(seconds=2))


@workflow.defn(name="Task")
class TaskWorkflow:
    def __init__(self) -> None:
        self._woken = False

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        self._woken = True

    @workflow.run
    async def run(self, task_id: int) -> None:
        while not workflow.info().is_continue_as_new_suggested():
            self._woken = False
            seconds: float | None = await workflow.execute_activity(
                ADVANCE,
                task_id,
                start_to_close_timeout=timedelta(days=1),  # a step has limits of its own
                heartbeat_timeout=HEARTBEAT,
                retry_policy=FOREVER,
            )
            if seconds is None and not self._woken:
                return
            if seconds and not self._woken:
                with suppress(TimeoutError):
                    await workflow.wait_condition(lambda: self._woken, timeout=seconds)
        workflow.continue_as_new(task_id)


@workflow.defn(name="Routine")
class RoutineWorkflow:
    @workflow.run
    async def run(self, routine_id: int) -> None:
        await workflow.execute_activity(FIRE, routine_id, start_to_close_timeout=HEARTBEAT, retry_policy=FOREVER)


@workflow.defn(name="Dream")
class DreamWorkflow:
    @workflow.run
    async def run(self, channel_id: int) -> None:
        while await workflow.execute_activity(
            DREAM,
            channel_id,
            start_to_close_timeout=timedelta(days=1),
            heartbeat_timeout=6 * HEARTBEAT,  # nobody waits for it, and a step that is tried again is paid for again
            retry_policy=RetryPolicy(maximum_interval=timedelta(minutes=10)),
        ):
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(channel_id)


WORKFLOWS = [TaskWorkflow, RoutineWorkflow, DreamWorkflow]
