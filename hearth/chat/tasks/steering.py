"""`stop`, `status`, `go on` and `tasks`, and any other mention in the thread of a task."""

import re
from collections.abc import Awaitable, Callable, Sequence

from hearth.agent.answer import Answer
from hearth.agent.citations import Sources
from hearth.amounts import quantity
from hearth.chat.commands.grammar import asks_about_an_order, is_question
from hearth.chat.conduct import Conduct
from hearth.chat.delivery import Withdrawn
from hearth.chat.markup import escape
from hearth.chat.tasks import starting
from hearth.chat.tasks.checklist import checklist
from hearth.chat.turn import Turn
from hearth.storage.database import Database, Queries
from hearth.tasks import records, steps
from hearth.tasks.jobs import words_of
from hearth.tasks.records import Task

MOST_OPEN, MOST_OVER = 25, 5  # in a list
_URGING = re.compile(r"(?:please |ok(?:ay)?\W+)?(?:yes|go on|continue|carry on|keep going)\b", re.IGNORECASE)
_ASSENT = re.compile(r"(?:(?:yes|no|ok(?:ay)?|sure|please|thanks|thank you|do it|go ahead)\W*){1,4}", re.IGNORECASE)
_CANCEL = re.compile(r"cancel\W*", re.IGNORECASE)


class Steering:
    def __init__(self, database: Database, conduct: Conduct) -> None:
        self._database = database
        self._conduct = conduct

    async def stop(self, turn: Turn, number: str) -> Answer:
        found = await self._meant(turn, number)
        if not (tasks := [task for task in found if task.is_open]):
            hint = "No task is under way here. Say `stop task 12` for another thread's, or `delete routine` for that."
            return _already(found[0]) if found else _unknown(number) if number else Answer(hint, "refused")
        if len(tasks) > 1:
            return _which(tasks, "stop")
        [task] = tasks
        if turn.is_by_a_bot or task.person_id != turn.access.person_id:
            await turn.require_role("can_stop_task")
        said = f"Task {task.id} is stopped."
        so_far = await steps.of(self._database, task.id, with_content=False)
        said += "".join(
            f" A call of `{s.tool}` has begun, and may still finish." for s in so_far if s.outcome == "running"
        )
        return _changing(task, said, "task.stop", records.stop)

    async def go_on(self, turn: Turn, number: str) -> Answer | None:
        """None if no task here has stopped short: then "go on" is just something that someone said."""
        found = await self._meant(turn, number)
        if not (tasks := [task for task in found if task.may_go_on]):
            return (_already(found[0]) if found else _unknown(number)) if number else None
        await self._may_steer(turn, tasks[0])
        return _changing(tasks[0], f"Task {tasks[0].id} goes on.", "task.go_on", records.go_on)

    async def steer_by_number(self, turn: Turn, number: str) -> Answer | None:
        """None if there is no such task: people number their own."""
        if not (found := await self._meant(turn, number)):
            return None
        return await self._steer(turn, found[0]) if found[0].is_open else _already(found[0])

    async def steer(self, turn: Turn, *, answers_only: bool = False) -> Answer | None:
        """None if the message is a question after all. Outside a thread, only an awaited answer is for a task."""
        words = words_of(turn.duty.question)
        urges = bool(_URGING.match(words)) and not is_question(words)
        if not (turn.duty.may_steer or urges) or turn.is_by_a_bot or asks_about_an_order(words):
            return None

        def is_meant(task: Task) -> bool:
            is_theirs = bool(task.thread) or task.person_id == turn.access.person_id
            if task.awaits == "answer" or answers_only:
                return is_theirs and task.awaits == "answer"
            return bool(task.thread) and (task.is_under_way or (task.may_go_on and urges))

        tasks = list(filter(is_meant, await self._meant(turn, "")))
        if not (tasks and await starting.may_hand_off(turn, "task")):
            return None
        task = max(tasks, key=lambda task: task.awaits == "answer")
        if _CANCEL.fullmatch(words):
            return await self.stop(turn, str(task.id))
        if task.awaits == "approval" and _ASSENT.fullmatch(words):  # steering would withdraw the request
            return Answer(f"Task {task.id} waits for `approve` or `deny`.", "refused")
        return await self._steer(turn, task)

    async def status(self, turn: Turn, number: str) -> Answer:
        if not (found := await self._meant(turn, number)):
            return _unknown(number) if number else await self.listing(turn)
        if sum(task.is_open for task in found) > 1:
            return _listed([task for task in found if task.is_open])
        task, sources = found[0], Sources()
        if task.plan:  # so that this message goes when what the plan drew on does
            sources = await turn.drawn_on(task.sources or []) or Sources()
        so_far = await steps.of(self._database, task.id, with_content=False)
        shown = checklist(task, so_far, lambda plan: any(sources) and self._conduct.passes(plan))
        spent = f"_So far: {quantity(task.spent.calls, 'model calls')} and {quantity(task.spent.tokens, 'tokens')}._"
        return Answer(shown, "status", sources, notes=[spent])

    async def listing(self, turn: Turn) -> Answer:
        tasks = await records.latest(self._database, turn.duty.scope, still_open=MOST_OPEN, over=MOST_OVER)
        return (
            _listed(tasks) if tasks else Answer("This channel has had no task. Say `task: …` to start one.", "status")
        )

    async def _meant(self, turn: Turn, number: str) -> list[Task]:
        if not number:
            return await records.in_thread(self._database, turn.duty.scope, turn.duty.conversation)
        task = await records.get(self._database, int(number), turn.duty.scope)
        return [task] if task else []

    async def _steer(self, turn: Turn, task: Task) -> Answer:
        await self._may_steer(turn, task)
        was_held_up = task.awaits == "answer" or task.may_go_on
        said = f"Task {task.id} {'goes on with that' if was_held_up else 'will take that into account'}."
        key = turn.duty.question.key
        return _changing(task, said, "task.steer", lambda queries, task: records.steer(queries, task, key))

    async def _may_steer(self, turn: Turn, task: Task) -> None:
        """Whoever steers it must be someone who could have started it."""
        await turn.require_role("can_start_task", afresh=False)
        await turn.confirm_owner(task.person_id)


def _changing(task: Task, said: str, outcome: str, change: Callable[[Queries, Task], Awaitable[bool]]) -> Answer:
    async def save(transaction: Queries) -> None:
        if not await change(transaction, task):
            raise Withdrawn  # it has just ended, so the answer is worked out again

    return Answer(said, outcome, effect=save, detail={"task": task.id})


def _already(task: Task) -> Answer:
    return Answer(f"Task {task.id} {'has' if task.state == 'failed' else 'is'} {task.standing}.", "refused")


def _unknown(number: str) -> Answer:
    return Answer(f"This channel has no task {number}. `tasks` lists them.", "refused")


def _which(tasks: Sequence[Task], command: str) -> Answer:
    return _listed(tasks, f"More than one task is open here. Say which, like `{command} task {tasks[0].id}`.")


def _listed(tasks: Sequence[Task], lead: str = "") -> Answer:
    lines = [
        f"- **Task {task.id}**, {task.standing}: {escape(task.title)} ({escape(task.request.author)})" for task in tasks
    ]
    return Answer("\n".join([lead, *lines]), "status", Sources(task.request for task in tasks if task.request.text))
