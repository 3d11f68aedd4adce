"""Following and steering tasks, routines and approvals."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import text

from hearth.actions.caller import Caller, Room
from hearth.chat.intake import store_press
from hearth.errors import HearthError, Missing
from hearth.events import Pressed
from hearth.governance import tuples
from hearth.governance.fga.evaluator import Fact, Verdict
from hearth.governance.policy import Denied
from hearth.memory import recall
from hearth.memory.recall import LAST_KEY, Remembered
from hearth.memory.text import storable
from hearth.tasks import records, reports, routines, steps
from hearth.tasks.jobs import Job
from hearth.tasks.records import Task
from hearth.tasks.reports import Report
from hearth.tasks.routines import Routine
from hearth.tools import approvals
from hearth.tools.toolbox import Step

MOST_WAITING = 20

PAGE = "t.channel_id + 0 = ANY(CAST(:channels AS bigint[])) AND t.id < :before ORDER BY t.id DESC LIMIT :limit"
TASKS = {
    None: text(f"{records.TASKS} WHERE {PAGE}"),
    True: text(f"{records.TASKS} WHERE {records.OPEN} AND {PAGE}"),
    False: text(f"{records.TASKS} WHERE NOT {records.OPEN} AND {PAGE}"),
}
ROUTINES = text(f"{routines.ROUTINES} WHERE {routines.STANDING} AND {PAGE}")
# Those that the channel has been shown, and nobody has answered yet.
WAITING = text(f"""
    SELECT code, a.channel_id, expires_at FROM approvals a JOIN inbox i ON i.message_id = asked_in
    WHERE NOT closed AND state = 'pending' AND expires_at > now() AND i.finished AND a.channel_id + 0 = ANY(:channels)
      AND EXISTS (SELECT FROM outbox WHERE reply_to = asked_in AND posted_id IS NOT NULL)
    ORDER BY expires_at LIMIT {MOST_WAITING}
""")
SOURCE_CHANNELS = text("SELECT DISTINCT channel_id FROM entries WHERE id = ANY(:keys)")
RING = text("SELECT pg_notify('hearth', 'inbox')")


@dataclass(frozen=True)
class Waiting:
    room: Room
    code: str
    question: Remembered
    call: Step
    task_id: int | None
    expires_at: datetime
    verdict: Verdict  # whether the caller may decide


async def tasks(
    caller: Caller, keys: list[int], limit: int, *, are_open: bool | None = None, before: int | None = None
) -> list[Task]:
    """Newest first, in those of these channels that the caller may read."""
    rows = await caller.database.run(TASKS[are_open], channels=keys, before=before or LAST_KEY, limit=limit)
    return await _readable(caller, list(map(Task.of, rows)))


async def standing_routines(caller: Caller, keys: list[int], limit: int, before: int | None = None) -> list[Routine]:
    rows = await caller.database.run(ROUTINES, channels=keys, before=before or LAST_KEY, limit=limit)
    return await _readable(caller, list(map(Routine.of, rows)))


async def _readable[AnyJob: Job](caller: Caller, jobs: Sequence[AnyJob]) -> list[AnyJob]:
    rooms = await caller.rooms({job.channel_id for job in jobs})
    return [job for job in jobs if job.channel_id in rooms]


async def _with_room[AnyJob: Job](caller: Caller, job: AnyJob | None, missing: Missing) -> tuple[Room, AnyJob]:
    if job and (rooms := await caller.enter([(job.channel, job.scope)])):
        return rooms[0], job
    raise missing


async def task(caller: Caller, number: int) -> tuple[Room, Task]:
    missing = Missing(f"There is no task {number}.", "`hearth tasks` lists them." * caller.is_operator)
    return await _with_room(caller, await records.get(caller.database, number, None), missing)


async def may_see_plan(caller: Caller, one: Task) -> bool:
    """The model wrote it from all that the task has read."""
    rows = await caller.database.run(SOURCE_CHANNELS, keys=one.sources or []) if one.plan else []
    others = {row.channel_id for row in rows} - {one.channel_id}
    return bool(rows) and (not others or len(await caller.rooms(others)) == len(others))


async def _require(room: Room, job: Job, *relations: str) -> Verdict:
    """Whoever asked for it needs only to be there still."""
    return await room.require(*relations, *["can_ask"] * (job.person_id == room.caller.person.id))


async def stop_task(caller: Caller, number: int) -> None:
    room, found = await task(caller, number)
    verdict = await _require(room, found, "can_stop_task")
    async with caller.database.transaction() as transaction:
        if not await records.stop(transaction, found):
            raise HearthError(f"Task {number} has already ended.")
        said = f"Task {number} was stopped {'by an operator' if caller.is_operator else 'from outside the chat'}."
        await reports.add(transaction, found, found.home, Report("note", number, note=said))
        await caller.record(transaction, "task.stop", verdict, found.place, task=number)


async def resume_task(caller: Caller, number: int) -> None:
    """It goes on in its owner's name, and only chat can ask the platform whether another is still there."""
    room, found = await task(caller, number)
    verdict = await room.require("can_start_task")
    if not may_resume(caller, found):
        raise HearthError("Only whoever asked for a task resumes it here.", f"In chat, say `go on with task {number}`.")
    async with caller.database.transaction() as transaction:
        if not await records.go_on(transaction, found):
            raise HearthError(f"Task {number} ({found.standing}) is not waiting to be told to go on.")
        await caller.record(transaction, "task.go_on", verdict, found.place, task=number)


def may_resume(caller: Caller, one: Task) -> bool:
    return caller.is_operator or one.person_id == caller.person.id


async def manage_routine(caller: Caller, number: int, action: routines.Action) -> str:
    found = await routines.get(caller.database, number, None)
    missing = Missing(f"There is no routine {number}.", "`hearth routines` lists them." * caller.is_operator)
    room, routine = await _with_room(caller, found if found and found.stands else None, missing)
    verdict = await _require(room, routine, "can_stop_task" if action == "pause" else "can_manage")
    async with caller.database.transaction() as transaction:
        await routines.act(transaction, routine, action)
        await caller.record(transaction, f"routine.{action}", verdict, routine.place, routine=number)
    return routine.once_done(action)


async def waiting(caller: Caller, keys: list[int]) -> list[Waiting]:
    rows = await caller.database.run(WAITING, channels=keys)
    rooms = await caller.rooms({row.channel_id for row in rows})
    found = [await _waiting(rooms[key], code, until) for code, key, until in rows if key in rooms]
    return [one for one in found if one]


async def _waiting(room: Room, code: str, expires_at: datetime) -> Waiting | None:
    for approval in await approvals.find(room.database, room.scope, code):
        so_far = await steps.of(room.database, approval.task_id) if approval.task_id else approval.steps[-1:]
        held = [step for step in so_far if step.outcome == "held" or not approval.task_id]
        asked = await recall.by_id(room.database, room.scope, [approval.question_id])
        if held and asked and approval.state == "pending":
            verdict = await _may_decide(room, code, asked[0])
            return Waiting(room, code, asked[0], held[0], approval.task_id, expires_at, verdict)
    return None


async def _may_decide(room: Room, code: str, asked: Remembered) -> Verdict:
    caller, name = room.caller, f"approval:{code}"
    if caller.is_operator or not (inside := await room.may("can_ask")):
        return room.verdict if caller.is_operator else inside._replace(question=Fact("", "can_approve", name))
    about = approvals.facts_about(name, room.scope, asked.author_id)
    question = Fact(tuples.person(caller.person.id), "can_approve", name)
    return (await caller.governance.policy.check([question], about))[0]


async def decide(room: Room, code: str, *, approve: bool) -> None:
    """As a press of its button, which is checked again, audited and answered in the channel."""
    now = datetime.now(UTC)
    if not code or (found := await _waiting(room, storable(code), now)) is None:
        raise Missing("That request is no longer waiting.")
    if not found.verdict:
        raise Denied(found.verdict)
    press = Pressed(room.channel, secrets.token_hex(8), room.caller.person, now, code, approve)
    await store_press(room.database, room.caller.directory, press)
    await room.database.run(RING)
