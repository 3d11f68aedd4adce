"""Takes a task's next step, whichever that is. Asking twice, or from two processes, does no harm."""

import asyncio
import time
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

import structlog

from hearth.concurrency import cancel
from hearth.errors import HearthError
from hearth.governance.access import Access
from hearth.governance.audit import HEARTH
from hearth.governance.bundle import Governance
from hearth.memory.search import Search
from hearth.settings import Settings
from hearth.storage.database import DatabaseDown
from hearth.tasks import acting, ledger, records, steps
from hearth.tasks.briefing import Briefing, NotReady
from hearth.tasks.ledger import Ledger
from hearth.tasks.reports import Report
from hearth.tasks.stage import Stage
from hearth.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from hearth.agent.working import TaskAgent

log = structlog.get_logger()

MOST_SETBACKS = 20  # a step that crashes hearth must not do so forever
SOON = 1.0  # seconds
WAIT_FOR_A_MODEL = 60.0  # seconds; a process that has one may be busy, or restarting
TAKEN_AFTER = 15.0  # seconds; a step that nobody takes is offered every second
BROKEN = "Something went wrong on my side. An admin can find the cause in my log."
NO_MODEL = "No model is set (`HEARTH_MODEL`), and a task needs one."
NOT_ALLOWED = "This workspace's policy no longer lets the person who asked run tasks here."


class _Passes(NamedTuple):
    first: float
    last: float


class Stepper:
    def __init__(
        self, settings: Settings, governance: Governance, search: Search, toolbox: Toolbox, agent: TaskAgent | None
    ) -> None:
        self._settings = settings
        self._governance = governance
        self._database = governance.database
        self._search = search
        self._toolbox = toolbox
        self._agent = agent
        self._owner: int | None = None
        self._under_way: dict[int, asyncio.Task[float | None]] = {}
        self._passed_over: dict[tuple[int, int, int], _Passes] = {}  # by the task, and how far it had got

    async def run(self, owner: int) -> None:
        """Steps are taken while this runs, and end with it: others may take over from then on."""
        self._owner = owner
        try:
            await asyncio.Event().wait()
        finally:
            self._owner = None
            await cancel(list(self._under_way.values()))

    async def drain(self, seconds: float) -> None:
        self._owner = None
        if self._under_way:
            await asyncio.wait(self._under_way.values(), timeout=seconds)

    async def advance(self, task_id: int) -> float | None:
        """Return the seconds until the next step, or None if there is none.

        The step outlives its caller, and a second caller joins it. So Temporal can lose track of an activity without
        a model call being thrown away.
        """
        if (step := self._under_way.get(task_id)) is None:
            if self._owner is None:
                return SOON
            step = self._under_way[task_id] = asyncio.create_task(self._claim_and_step(task_id, self._owner))
        await asyncio.wait([step])
        return SOON if step.cancelled() else step.result()

    async def _claim_and_step(self, task_id: int, owner: int) -> float | None:
        try:
            if (held := await ledger.claim(self._database, task_id, owner)) is None:
                return SOON if await ledger.exists(self._database, task_id) else None
            try:
                await self._step(held)
            except NotReady:
                return SOON if await held.release() is not None else None
            except DatabaseDown:
                raise
            except Exception as error:
                log.error("task.failed", task=task_id, error=error)
                if fresh := await ledger.claim(self._database, task_id, owner):
                    await self._fail(fresh, str(error) if isinstance(error, HearthError) else BROKEN)
            return await held.release()
        except DatabaseDown:
            await self._give_up(task_id, owner)
            return SOON
        finally:
            del self._under_way[task_id]

    async def _give_up(self, task_id: int, owner: int) -> None:
        """No other worker can claim what a living process holds, and Temporal need never ask this one again."""
        while True:
            try:
                return await ledger.give_up(self._database, task_id, owner)
            except DatabaseDown:
                await asyncio.sleep(SOON)

    async def _step(self, held: Ledger) -> None:
        task = held.task
        if task.waits_until and task.waits_until > datetime.now(UTC):
            return
        if task.state == "running":
            task.waits_until = None
            await self._work(held)
        elif task.waits_until:
            await self._expire(held)

    async def _work(self, held: Ledger) -> None:
        if self._agent is None:
            return await self._pass_over(held)
        from hearth.tasks.thinking import think  # a process with no model never imports Pydantic AI

        task = held.task
        if task.setbacks > MOST_SETBACKS:
            return await self._fail(held, BROKEN)
        access = Access(self._governance.policy, task.scope, task.person_id, True, task.their_channels)
        if not (verdict := await access.may_ask() and await access.may("can_start_task")):
            await self._governance.audit.record(
                self._database, "refusal", task.place, task.person_id, task.request.id, verdict, task=task.id
            )
            return await self._fail(held, NOT_ALLOWED)
        briefing = Briefing(self._database, self._search, task, await access.scope())
        if not await briefing.restore():
            return await records.erase(self._database, task)
        so_far = await steps.of(self._database, task.id) if task.spent.calls else []
        stage = Stage(self._settings, self._governance, self._toolbox, held, access, verdict, briefing, so_far)
        step = next((step for step in so_far if step.outcome not in steps.OVER), None)
        return await (acting.act(stage, step) if step else think(stage, self._agent))

    async def _pass_over(self, held: Ledger) -> None:
        """A terminal with no model may share a server's queue. The task fails only if nobody gets on with it."""
        task, now = held.task, time.monotonic()
        self._passed_over = {key: one for key, one in self._passed_over.items() if now < one.last + TAKEN_AFTER}
        key = task.id, task.spent.calls, task.changes
        first = self._passed_over[key].first if key in self._passed_over else now
        if now > first + WAIT_FOR_A_MODEL:
            del self._passed_over[key]
            return await self._fail(held, NO_MODEL)
        self._passed_over[key] = _Passes(first, now)
        raise NotReady

    async def _fail(self, held: Ledger, cause: str) -> None:
        if held.task.state == "running":
            held.wait("failed", timedelta(days=self._settings.task_wait_days))
            await held.commit(report=Report("failure", held.task.id, note=cause))

    async def _expire(self, held: Ledger) -> None:
        task, days = held.task, self._settings.task_wait_days
        unheard = Report("failure", task.id, note=f"No {task.awaits} came within {days:g} days.")
        report = unheard if task.state == "waiting" else None
        held.wait("stopped" if task.state == "paused" else "failed", None)
        async with held.committing() as (transaction, stands):
            if stands:
                await held.save(transaction, report=report)
                await self._governance.audit.record(transaction, "task.expire", task.place, HEARTH, None, task=task.id)
