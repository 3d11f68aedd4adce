"""What tasks and routines have to say. Each is a duty in the inbox, so a process with a token posts it exactly once."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import text

from hearth.storage.database import Queries
from hearth.tasks.jobs import Job

OfTask = Literal["result", "limit", "failure", "question", "approval", "note"]
OfRoutine = Literal["due", "run", "edited", "orphaned"]

ADD = text("SELECT add_report(:request, :thread, :kind, :task, :routine, :body, :note, :due)")
GET = text("SELECT kind, task_id, routine_id, body, note, due_at FROM reports WHERE entry_id = :key")


@dataclass(frozen=True)
class Report:
    kind: OfTask | OfRoutine
    task_id: int | None = None
    routine_id: int | None = None
    body: str | None = None  # None once erased
    note: str = ""
    due_at: datetime | None = None


async def add(queries: Queries, job: Job, thread: str | None, report: Report) -> None:
    about = {"kind": report.kind, "task": report.task_id, "routine": report.routine_id, "due": report.due_at}
    await queries.run(ADD, request=job.request.key, thread=thread or "", body=report.body, note=report.note, **about)


async def get(queries: Queries, entry_key: int) -> Report:
    return Report(*(await queries.run(GET, key=entry_key))[0])
