"""A task in the hands of one process: claiming it, committing a step, and letting go."""

import json
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

from sqlalchemy import text

from hearth.agent.citations import Sources
from hearth.memory import recall
from hearth.storage.database import Database, Queries
from hearth.storage.presence import OWNER_IS_GONE
from hearth.tasks import reports, steps
from hearth.tasks.jobs import selecting
from hearth.tasks.records import Task
from hearth.tasks.reports import Report
from hearth.tasks.steps import TaskStep

# A workflow that has been silent for this long past its time is signalled, or started again if Temporal has lost it.
WATCHDOG = "interval '60 seconds'"

CLAIM = text(f"""
    WITH claimed AS (
        UPDATE tasks SET owner = :owner, setbacks = setbacks + (owner IS NOT NULL)::int
        WHERE id = :id AND (owner IS NULL OR owner = :owner OR {OWNER_IS_GONE}) RETURNING *
    ) {selecting("claimed")}
""")
EXISTS = text("SELECT 1 FROM tasks WHERE id = :id")
LOCK = text("""
    SELECT cardinality(steers) AS steers FROM tasks
    WHERE id = :id AND owner = :owner AND state = :state AND erasures = :erasures
      AND waits_until IS NOT DISTINCT FROM :waits_until FOR NO KEY UPDATE
""")
SAVE = text("""
    UPDATE tasks SET state = :state, awaits = :awaits, waits_until = :waits_until, setbacks = :setbacks, heard = :heard,
        sources = :sources, opening = :opening, written = :written, plan = CAST(CAST(:plan AS text) AS jsonb),
        changes = changes + :changes
    WHERE id = :id
""")
COUNT = text("""
    UPDATE tasks SET leg = CAST(CAST(:leg AS text) AS jsonb), spent = CAST(CAST(:spent AS text) AS jsonb)
    WHERE id = :id AND owner = :owner
""")
RELEASE = text(f"""
    UPDATE tasks SET owner = NULL,
        wake_at = coalesce(waits_until, CASE state WHEN 'running' THEN now() END) + {WATCHDOG}
    WHERE id = :id AND owner = :owner RETURNING state, waits_until
""")
GIVE_UP = text("UPDATE tasks SET owner = NULL, setbacks = setbacks + 1 WHERE id = :id AND owner = :owner")


class Ledger:
    """Change `task`, and then commit."""

    def __init__(self, database: Database, task: Task, owner: int) -> None:
        self.task = task
        self._database = database
        self._key = {"id": task.id, "owner": owner}
        self._claimed_as = {"state": task.state, "erasures": task.erasures, "waits_until": task.waits_until}
        self._counted_until = time.monotonic()
        self.is_steered = False  # someone has spoken since the claim

    def wait(self, state: str, lasts: timedelta | None) -> None:
        self.task.state, self.task.waits_until = state, datetime.now(UTC) + lasts if lasts else None

    @asynccontextmanager
    async def committing(self, shown: Sources | None = None) -> AsyncIterator[tuple[Queries, bool]]:
        """The flag says whether the step still stands: nothing behind it was erased, and nobody stopped the task."""
        now = time.monotonic()
        self.task.leg.seconds, self._counted_until = self.task.leg.seconds + now - self._counted_until, now
        async with self._database.transaction() as transaction:
            changed = await recall.changed_since_read(transaction, shown) if shown else []
            rows = await transaction.run(LOCK, **self._key, **self._claimed_as)
            self.is_steered = any(row.steers > len(self.task.steers) for row in rows)
            used = {"leg": self.task.leg.model_dump_json(), "spent": self.task.spent.model_dump_json()}
            await transaction.run(COUNT, **self._key, **used)
            if shown:
                self.task.sources = [entry.key for entry in shown]
            yield transaction, bool(rows) and not any(gone or not entry.is_bot for entry, gone in changed)

    async def save(self, transaction: Queries, changed: Sequence[TaskStep] = (), report: Report | None = None) -> None:
        task = self.task
        for step in changed:
            await steps.save(transaction, task.id, step)
        fields = {"state", "awaits", "waits_until", "setbacks", "heard", "sources", "opening", "written"}
        plan = json.dumps([item.model_dump() for item in task.plan]) if task.plan else None
        await transaction.run(SAVE, id=task.id, plan=plan, changes=len(changed), **task.model_dump(include=fields))
        self._claimed_as |= {"state": task.state, "waits_until": task.waits_until}
        if report:
            thread = task.thread if report.kind in ("question", "approval") else task.home
            await reports.add(transaction, task, thread, report)

    async def commit(
        self, changed: Sequence[TaskStep] = (), report: Report | None = None, shown: Sources | None = None
    ) -> None:
        """Unless it no longer stands, or would wait for an answer that has just come."""
        async with self.committing(shown) as (transaction, stands):
            if stands and not (self.is_steered and self.task.state == "waiting"):
                await self.save(transaction, changed, report)

    async def release(self) -> float | None:
        """Return the seconds until its next step, or None if there is none."""
        for row in await self._database.run(RELEASE, **self._key):
            if row.waits_until is None:
                return 0 if row.state == "running" else None
            return max(0, float((row.waits_until - datetime.now(UTC)).total_seconds()))
        return 0


async def claim(database: Database, task_id: int, owner: int) -> Ledger | None:
    rows = await database.run(CLAIM, id=task_id, owner=owner)
    return Ledger(database, Task.of(rows[0]), owner) if rows else None


async def give_up(queries: Queries, task_id: int, owner: int) -> None:
    """Let go of a step that was cut off. It is a setback, as when its process dies."""
    await queries.run(GIVE_UP, id=task_id, owner=owner)


async def exists(queries: Queries, task_id: int) -> bool:
    return bool(await queries.run(EXISTS, id=task_id))
