"""The tasks table, as people read and change it. A trigger wakes whoever has to act on a change."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import text

from hearth.governance.policy import Scope
from hearth.storage.database import Queries
from hearth.tasks.jobs import Job, selecting

MOST_UNDER_WAY = 2000  # in a channel
UNDER_WAY = "state IN ('new', 'running', 'waiting')"
OPEN = "(state IN ('new', 'running') OR waits_until IS NOT NULL)"  # or it can still be told to go on
# An SQL condition, so that the reply path can learn in passing that a mention steers nothing.
MAY_STEER = f"EXISTS (SELECT FROM tasks WHERE channel_id = :channel AND thread IN (:thread, '') AND {UNDER_WAY})"

NEXT_ID = text(f"""
    SELECT nextval('tasks_id_seq') FROM (SELECT count(*) FROM tasks WHERE channel_id = :channel AND {UNDER_WAY}) others
    WHERE count < {MOST_UNDER_WAY}
""")
ADD = text("""
    INSERT INTO tasks (id, channel_id, request_id, asked_in, routine_id, home, thread, zone, their_channels)
    VALUES (:id, :channel, :request, :duty, :routine, :home, :thread, :zone, :their_channels)
    ON CONFLICT (asked_in) DO NOTHING
""")
TASKS = selecting("tasks")
BY_ID = text(f"{TASKS} WHERE t.id = :id AND t.channel_id = coalesce(:channel, t.channel_id)")
IN_THREAD = text(f"""
    {TASKS} WHERE t.channel_id = :channel AND t.thread = :thread ORDER BY {OPEN} DESC, t.id DESC LIMIT 20
""")
# A range of one channel: given `=`, Postgres walks every channel's tasks by id if most of them are in a few.
_IN_CHANNEL = "SELECT id FROM tasks WHERE channel_id BETWEEN :channel AND :channel"
LATEST = text(f"""
    {TASKS} WHERE t.id = ANY(ARRAY(
        ({_IN_CHANNEL} AND {OPEN} ORDER BY channel_id DESC, id DESC LIMIT :open) UNION ALL
        ({_IN_CHANNEL} AND NOT {OPEN} ORDER BY channel_id DESC, id DESC LIMIT :over)
    )) ORDER BY t.id
""")
OF_REQUEST = text(f"{TASKS} WHERE t.request_id = :request AND {OPEN}")
RUN = "state = 'running', waits_until = NULL, wake_at = now()"
STOP = text(f"""
    UPDATE tasks SET state = CASE state WHEN 'failed' THEN state ELSE 'stopped' END, waits_until = NULL, wake_at = now()
    WHERE id = :id AND {OPEN} RETURNING 1
""")
STEER = text(f"""
    UPDATE tasks SET steers = array_remove(steers, :entry) || CAST(:entry AS bigint), waits_until = NULL,
        state = CASE state WHEN 'new' THEN state ELSE 'running' END, wake_at = CASE WHEN state <> 'new' THEN now() END,
        leg = CASE WHEN {UNDER_WAY} THEN leg ELSE '{{}}' END, setbacks = 0
    WHERE id = :id AND {OPEN} RETURNING 1
""")
GO_ON = text(f"""
    UPDATE tasks SET {RUN}, leg = '{{}}', setbacks = 0
    WHERE id = :id AND state IN ('paused', 'failed') AND waits_until IS NOT NULL RETURNING 1
""")
REDO = text(f"UPDATE tasks SET {RUN} WHERE id = :id AND state = 'done'")
DECIDE = text(f"""
    WITH task AS (UPDATE tasks SET {RUN} WHERE id = :id AND awaits = 'approval' RETURNING id)
    UPDATE task_steps SET outcome = :outcome WHERE task_id = (TABLE task) AND outcome = 'held'
""")
IS_BUSY = text("""
    SELECT 1 FROM tasks WHERE channel_id = :channel AND state IN ('new', 'running')
    UNION ALL SELECT 1 FROM inbox WHERE channel_id = :channel AND thread = '' AND NOT finished
""")
ERASE = text("SELECT erase_task(:id)")


class Item(BaseModel):
    text: str
    done: bool = False


class Leg(BaseModel):
    steps: int = 0
    seconds: float = 0
    tokens: int = 0


class Spent(BaseModel):
    model: str | None = None
    calls: int = 0
    tokens: int = 0
    cost: float | None = 0


class Task(Job):
    routine_id: int | None
    home: str
    zone: str
    their_channels: tuple[int, ...]
    awaits: Literal["answer", "approval"] | None
    waits_until: datetime | None
    setbacks: int
    steers: list[int]
    heard: int
    sources: list[int] | None
    erasures: int
    opening: str | None
    written: str | None
    plan: list[Item] | None
    leg: Leg
    spent: Spent
    checklist: str | None
    changes: int
    began_at: datetime

    @property
    def is_under_way(self) -> bool:
        return self.state in ("new", "running", "waiting")

    @property
    def may_go_on(self) -> bool:
        return self.state in ("paused", "failed") and self.waits_until is not None

    @property
    def is_open(self) -> bool:
        return self.is_under_way or self.may_go_on

    @property
    def standing(self) -> str:
        if self.state in ("new", "running"):
            return "waiting for the model" if self.waits_until else "working"
        return {"waiting": f"waiting for an {self.awaits}", "paused": "paused at a limit"}.get(self.state, self.state)


async def next_id(queries: Queries, scope: Scope) -> int | None:
    """None if the channel has as many as it may."""
    return next((row[0] for row in await queries.run(NEXT_ID, channel=scope.channel_id)), None)


async def get(queries: Queries, task_id: int, scope: Scope | None) -> Task | None:
    """With no scope it is for the operator."""
    return next(map(Task.of, await queries.run(BY_ID, id=task_id, channel=scope and scope.channel_id)), None)


async def in_thread(queries: Queries, scope: Scope, thread: str) -> list[Task]:
    """The open ones first, and among equals the newest."""
    return list(map(Task.of, await queries.run(IN_THREAD, channel=scope.channel_id, thread=thread)))


async def latest(queries: Queries, scope: Scope, *, still_open: int, over: int) -> list[Task]:
    return list(map(Task.of, await queries.run(LATEST, channel=scope.channel_id, open=still_open, over=over)))


async def open_for(queries: Queries, request_key: int) -> list[Task]:
    return list(map(Task.of, await queries.run(OF_REQUEST, request=request_key)))


async def is_busy(queries: Queries, scope: Scope) -> bool:
    """Whether a task is at work in the channel, or has a report waiting outside any thread."""
    return bool(await queries.run(IS_BUSY, channel=scope.channel_id))


async def stop(queries: Queries, task: Task) -> bool:
    return bool(await queries.run(STOP, id=task.id))


async def steer(queries: Queries, task: Task, entry_key: int) -> bool:
    return bool(await queries.run(STEER, id=task.id, entry=entry_key))


async def go_on(queries: Queries, task: Task) -> bool:
    return bool(await queries.run(GO_ON, id=task.id))


async def redo(queries: Queries, task: Task) -> None:
    await queries.run(REDO, id=task.id)


async def decide(queries: Queries, task_id: int, *, approved: bool) -> None:
    await queries.run(DECIDE, id=task_id, outcome="approved" if approved else "denied")


async def erase(queries: Queries, task: Task) -> None:
    await queries.run(ERASE, id=task.id)
