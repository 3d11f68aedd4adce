"""How a task's progress reads."""

from collections import Counter
from collections.abc import Callable, Sequence

from hearth.chat.markup import escape
from hearth.tasks.records import Task
from hearth.tasks.steps import OVER, TaskStep

DONE, NOW, LATER, NOT_DONE = "✅", "⏳", "⬜", "✖"
ACTIVITIES = {
    "search_channel": "Search the channel",
    "read_channel": "Read earlier talk",
    "ask_person": "Ask a question",
}
READ, WRITE = "Read the request and the channel", "Write the result"


def first_checklist(task_id: int, routine_id: int | None) -> str:
    return _written(task_id, routine_id, "working", [(NOW, READ), (LATER, WRITE)])


def checklist(
    task: Task, steps: Sequence[TaskStep], may_show: Callable[[str], bool], for_edit: Callable[[str], str] = str
) -> str:
    items = items_of(task, steps, may_show, lambda words: escape(for_edit(words)))
    return _written(task.id, task.routine_id, task.standing, items)


def items_of(
    task: Task, steps: Sequence[TaskStep], may_show: Callable[[str], bool], quoted: Callable[[str], str] = str
) -> list[tuple[str, str]]:
    """The model's own list if it keeps one, and otherwise what it has done."""
    current = NOW if task.is_under_way else LATER
    if task.plan and may_show("\n".join(item.text for item in task.plan)):
        items = [(DONE if item.done else LATER, quoted(item.text)) for item in task.plan]
        items = [(DONE, words) for _, words in items] if task.state == "done" else items
    else:
        made = Counter((_mark(step), step.tool) for step in steps if step.tool != "update_checklist")
        items = [(DONE if task.leg.steps or steps or task.state == "done" else LATER, READ)]
        items += [
            (mark, ACTIVITIES.get(tool, f"Run `{tool}`") + f" ({count} times)" * (count > 1))
            for (mark, tool), count in list(made.items())[-10:]
        ]
        items += [(DONE if task.state == "done" else LATER, WRITE)]
    coming = next((place for place, (mark, _) in enumerate(items) if mark == LATER), None)
    if coming is not None:
        items[coming] = current, items[coming][1]
    return items


def _mark(step: TaskStep) -> str:
    return DONE if step.outcome == "ran" else NOT_DONE if step.outcome in OVER else LATER


def _written(task_id: int, routine_id: int | None, standing: str, items: list[tuple[str, str]]) -> str:
    name = f"**Task {task_id}**" + f" (routine {routine_id})" * bool(routine_id)
    return "\n".join([f"{name}: {standing}", *(f"{mark} {words}" for mark, words in items)])
