"""Tasks, the approvals that they wait for, and routines."""

from typing import get_args

from fastapi import Response

from hearth.actions import overseeing
from hearth.chat.tasks import checklist
from hearth.tasks import routines, steps
from hearth.tasks.records import Task
from hearth.tools.use import shown
from hearth_admin.console.visit import Page, Visit, one_of, whole_number

ROWS = 20
TABS = ("open", "ended", "routines")
MARKS = {checklist.DONE: "done", checklist.NOW: "now", checklist.LATER: "later", checklist.NOT_DONE: "not done"}
router = Page()


@router.shows("/tasks")
async def show(visit: Visit) -> Response:
    caller, tab, before = visit.caller, visit.get("tab", TABS), visit.number("before")
    room, known = await visit.named_room() if visit.get("channel") else None, await visit.known()
    keys = [room.scope.channel_id] if room else [one.key for one in known if one.is_open]
    if tab == "routines":
        tasks, standing = [], await overseeing.standing_routines(caller, keys, ROWS + 1, before)
    else:
        tasks, standing = await overseeing.tasks(caller, keys, ROWS + 1, are_open=tab == "open", before=before), []
    ids = [one.id for one in tasks] or [one.id for one in standing]
    approvals = [(one, shown(one.call.arguments)) for one in await overseeing.waiting(caller, keys)]
    listed = [(one, await _items(visit, one), overseeing.may_resume(caller, one)) for one in tasks[:ROWS]]
    return await visit.live_page(
        "tasks",
        state=([one.code for one, _ in approvals], listed),
        room=room,
        tab=tab,
        approvals=approvals,
        tasks=listed,
        routines=standing[:ROWS],
        older=len(ids) > ROWS and visit.url(before=ids[ROWS - 1]),
        newer=before and visit.url(before=None),
    )


async def _items(visit: Visit, task: Task) -> list[tuple[str, str]]:
    so_far = await steps.of(visit.caller.database, task.id, with_content=False)
    may_see = await overseeing.may_see_plan(visit.caller, task)
    items = checklist.items_of(task, so_far, lambda plan: may_see and visit.site.kit.conduct.passes(plan))
    return [(MARKS[mark], words.replace("`", "")) for mark, words in items]


@router.takes("/tasks/steer")
async def steer(visit: Visit) -> Response:
    number, is_stop = whole_number(visit.field("task")), visit.field("action") != "resume"
    await (overseeing.stop_task if is_stop else overseeing.resume_task)(visit.caller, number)
    return visit.done(f"Task {number} {'is stopped' if is_stop else 'goes on'}.")


@router.takes("/tasks/decide")
async def decide(visit: Visit) -> Response:
    approve = one_of(visit.field("action"), ("approve", "deny")) == "approve"
    await overseeing.decide(await visit.caller.room(visit.field("channel")), visit.field("code"), approve=approve)
    return visit.done(f"Your {'approval' if approve else 'denial'} is on its way. hearth answers in the channel.")


@router.takes("/tasks/routine")
async def manage(visit: Visit) -> Response:
    action = one_of(visit.field("action"), get_args(routines.Action))
    return visit.done(await overseeing.manage_routine(visit.caller, whole_number(visit.field("routine")), action))
