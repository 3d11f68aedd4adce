"""`hearth tasks` and `hearth routines`. They change Postgres alone, and a running server or worker follows."""

from typing import cast

from hearth.cli.session import say, say_json, with_governance
from hearth.errors import HearthError
from hearth.governance.audit import OPERATOR
from hearth.governance.bundle import Governance
from hearth.governance.limits import quantity
from hearth.governance.policy import Scope
from hearth.memory.directory import Directory
from hearth.settings import Settings
from hearth.storage.database import Database
from hearth.tasks import records, reports, routines, steps
from hearth.tasks.jobs import Job, words_of
from hearth.tasks.records import Task
from hearth.tasks.reports import Report


def list_tasks(channel: str | None, ended: int, as_json: bool) -> None:
    async def job(governance: Governance, _: Settings) -> None:
        database, found = governance.database, list[Task]()
        for scope in await _scopes(database, channel):
            found += await records.latest(database, scope, still_open=10**9, over=ended)
        for task in sorted(found, key=lambda task: task.id):
            say_json(_task_line(task)) if as_json else say(_in_words(task, task.standing))
        if not (found or as_json):
            say("There are no tasks. Start one in chat with `@hearth task: ...`.")

    with_governance(job)


def show_task(number: int, as_json: bool) -> None:
    async def job(governance: Governance, _: Settings) -> None:
        task = await _task(governance.database, number)
        so_far = await steps.of(governance.database, number, with_content=False)
        if as_json:
            say_json(_task_line(task) | {"calls": [{"tool": step.tool, "outcome": step.outcome} for step in so_far]})
            return
        say(_in_words(task, task.standing))
        for line in [
            *(f"[{'x' if item.done else ' '}] {item.text}" for item in task.plan or []),
            *(f"{step.tool}: {step.outcome}" for step in so_far),
        ]:
            say(f"  {line}")
        say(f"  {quantity(task.spent.calls, 'model calls')}, {quantity(task.spent.tokens, 'tokens')}")

    with_governance(job)


def stop_task(number: int) -> None:
    async def job(governance: Governance, _: Settings) -> None:
        task = await _task(governance.database, number)
        async with governance.database.transaction() as transaction:
            if not await records.stop(transaction, task):
                raise HearthError(f"Task {number} has already ended.")
            said = f"Task {number} was stopped by an operator."
            await reports.add(transaction, task, task.home, Report("note", number, note=said))
            await governance.audit.record(transaction, "task.stop", task.place, OPERATOR, None, task=number)
        say(f"Task {number} is stopped.")

    with_governance(job)


def resume_task(number: int) -> None:
    async def job(governance: Governance, _: Settings) -> None:
        task = await _task(governance.database, number)
        async with governance.database.transaction() as transaction:
            if not await records.go_on(transaction, task):
                raise HearthError(f"Task {number} ({task.standing}) is not waiting to be told to go on.")
            await governance.audit.record(transaction, "task.go_on", task.place, OPERATOR, None, task=number)
        say(f"Task {number} goes on.")

    with_governance(job)


def list_routines(channel: str | None, as_json: bool) -> None:
    async def job(governance: Governance, _: Settings) -> None:
        database = governance.database
        found = [
            one for scope in await _scopes(database, channel) for one in await routines.in_channel(database, scope)
        ]
        for one in sorted(found, key=lambda one: one.id):
            timing = {"kind": one.kind, "repeats": one.rule.words or None, "zone": one.rule.zone, "reason": one.reason}
            if as_json:
                say_json(_line(one) | timing | {"next": one.next_at and one.next_at.isoformat()})
            else:
                say(_in_words(one, ", ".join(filter(None, [one.rule.words, one.standing]))))
        if not (found or as_json):
            say("Nothing is scheduled. In chat, try `@hearth remind me tomorrow at 9 to ...`.")

    with_governance(job)


def manage_routine(number: int, command: str) -> None:
    async def job(governance: Governance, _: Settings) -> None:
        routine, action = await routines.get(governance.database, number, None), cast(routines.Action, command)
        if not (routine and routine.stands):
            raise HearthError(f"There is no routine {number}.", "`hearth routines` lists them.")
        async with governance.database.transaction() as transaction:
            await routines.act(transaction, routine, action)
            await governance.audit.record(
                transaction, f"routine.{action}", routine.place, OPERATOR, None, routine=number
            )
        say(routine.once_done(action))

    with_governance(job)


async def _scopes(database: Database, channel: str | None) -> list[Scope]:
    directory = Directory(database)
    return [
        scope
        for _, scope in ([await directory.one_for_operator(channel)] if channel else await directory.for_operator())
    ]


async def _task(database: Database, number: int) -> Task:
    if task := await records.get(database, number, None):
        return task
    raise HearthError(f"There is no task {number}.", "`hearth tasks` lists them.")


def _in_words(job: Job, standing: str) -> str:
    return f"{job.id:>4}  {job.channel.title}  {job.request.author}  {standing}: {job.title}"


def _line(job: Job) -> dict[str, object]:
    where = {"platform": job.channel.platform, "channel": job.channel.id, "thread": job.thread or None}
    return {"id": job.id, **where, "user": job.person_id, "state": job.state, "request": words_of(job.request)}


def _task_line(task: Task) -> dict[str, object]:
    about = {"awaits": task.awaits, "routine": task.routine_id, "began": task.began_at.isoformat()}
    return _line(task) | about | {"spent": task.spent.model_dump()}
