"""`hearth tasks` and `hearth routines`. They change Postgres alone, and a running server or worker follows."""

from typing import cast

from hearth.actions import overseeing
from hearth.actions.caller import Operator
from hearth.amounts import quantity
from hearth.cli.naming import rooms_called
from hearth.cli.session import as_operator
from hearth.cli.terminal import say, say_json
from hearth.tasks import records, routines, steps
from hearth.tasks.jobs import Job, words_of
from hearth.tasks.records import Task


def list_tasks(channel: str | None, ended: int, as_json: bool) -> None:
    async def job(operator: Operator) -> None:
        database, found = operator.database, list[Task]()
        for room in await rooms_called(operator, channel):
            found += await records.latest(database, room.scope, still_open=10**9, over=ended)
        for task in sorted(found, key=lambda task: task.id):
            say_json(_task_line(task)) if as_json else say(_in_words(task, task.standing))
        if not (found or as_json):
            say("There are no tasks. Start one in chat with `@hearth task: ...`.")

    as_operator(job)


def show_task(number: int, as_json: bool) -> None:
    async def job(operator: Operator) -> None:
        _, task = await overseeing.task(operator, number)
        so_far = await steps.of(operator.database, number, with_content=False)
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

    as_operator(job)


def stop_task(number: int) -> None:
    as_operator(lambda operator: overseeing.stop_task(operator, number))
    say(f"Task {number} is stopped.")


def resume_task(number: int) -> None:
    as_operator(lambda operator: overseeing.resume_task(operator, number))
    say(f"Task {number} goes on.")


def list_routines(channel: str | None, as_json: bool) -> None:
    async def job(operator: Operator) -> None:
        database = operator.database
        found = [
            one
            for room in await rooms_called(operator, channel)
            for one in await routines.in_channel(database, room.scope)
        ]
        for one in sorted(found, key=lambda one: one.id):
            timing = {"kind": one.kind, "repeats": one.rule.words or None, "zone": one.rule.zone, "reason": one.reason}
            if as_json:
                say_json(_line(one) | timing | {"next": one.next_at and one.next_at.isoformat()})
            else:
                say(_in_words(one, ", ".join(filter(None, [one.rule.words, one.standing]))))
        if not (found or as_json):
            say("Nothing is scheduled. In chat, try `@hearth remind me tomorrow at 9 to ...`.")

    as_operator(job)


def manage_routine(number: int, command: str) -> None:
    async def job(operator: Operator) -> None:
        say(await overseeing.manage_routine(operator, number, cast(routines.Action, command)))

    as_operator(job)


def _in_words(job: Job, standing: str) -> str:
    return f"{job.id:>4}  {job.channel.title}  {job.request.author}  {standing}: {job.title}"


def _line(job: Job) -> dict[str, object]:
    where = {"platform": job.channel.platform, "channel": job.channel.id, "thread": job.thread or None}
    return {"id": job.id, **where, "user": job.person_id, "state": job.state, "request": words_of(job.request)}


def _task_line(task: Task) -> dict[str, object]:
    about = {"awaits": task.awaits, "routine": task.routine_id, "began": task.began_at.isoformat()}
    return _line(task) | about | {"spent": task.spent.model_dump()}
