"""Tasks, ambient decisions, budgets and the audit log."""

from hearth.actions import auditing, budgeting, overseeing, tuning
from hearth.governance import trail
from hearth.tasks.jobs import words_of
from hearth.tasks.records import Task
from hearth.timing.moments import period_in
from hearth_admin.api import operations, shapes
from hearth_admin.api.desk import Desk, handles, page_of


def _task(task: Task) -> shapes.Task:
    return shapes.Task(
        id=task.id,
        project=task.channel.id,
        request=words_of(task.request),
        requester=task.request.author,
        state=task.state,
        awaits=task.awaits,
        began=task.began_at,
        tokens=task.spent.tokens,
    )


def _rows(lines: list[trail.Line], limit: int) -> shapes.Page[shapes.AuditRow]:
    return page_of(lines, limit, shapes.AuditRow.model_validate, lambda line: line["id"])


@handles
async def tasks(asked: operations.ListTasks, desk: Desk) -> shapes.Page[shapes.Task]:
    keys = [room.scope.channel_id for room in await desk.rooms(asked.project)]
    found = await overseeing.tasks(desk.caller, keys, asked.limit + 1, are_open=asked.open, before=asked.key)
    return page_of(found, asked.limit, _task, lambda one: one.id)


@handles
async def task(asked: operations.GetTask, desk: Desk) -> shapes.Task:
    room, found = await overseeing.task(desk.caller, asked.task_id)
    await desk.room(room.channel.ref)  # which puts the read on the record
    return _task(found)


@handles
async def stop(asked: operations.StopTask, desk: Desk) -> shapes.Task:
    await overseeing.stop_task(desk.caller, asked.task_id)
    return _task((await overseeing.task(desk.caller, asked.task_id))[1])


@handles
async def decisions(asked: operations.ListDecisions, desk: Desk) -> shapes.Page[shapes.AuditRow]:
    return _rows(await tuning.decisions(await desk.room(asked.project), asked.limit + 1, asked.key), asked.limit)


@handles
async def budgets(asked: operations.GetBudgets, desk: Desk) -> shapes.Limits:
    return shapes.Limits(
        limits=[
            shapes.Limit(
                on=one.account.partition(":")[0],
                period=one.period,
                unit=one.unit,
                limit=float(one.amount),
                spent=float(one.spent),
            )
            for one in await budgeting.in_room(await desk.room(asked.project))
        ]
    )


@handles
async def audit(asked: operations.ListAudit, desk: Desk) -> shapes.Page[shapes.AuditRow]:
    since, until = period_in(asked.since, asked.until) or (None, None)
    wanted, room = trail.Filter(since, until, actor=asked.actor, action=asked.action), await desk.room(asked.project)
    return _rows(await auditing.of_room(room, wanted, asked.limit + 1, asked.key), asked.limit)
