"""Turns a report into an answer, which is then posted like any other."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from hearth.agent.answer import Answer
from hearth.chat.approving import Approving
from hearth.chat.conduct import Conduct
from hearth.chat.delivery import Withdrawn
from hearth.chat.roster import Unconfirmable
from hearth.chat.tasks.running import KEEPS_FAILING, Running, paused, silence
from hearth.chat.turn import Turn
from hearth.settings import Settings
from hearth.storage.database import Database
from hearth.tasks import records, reports, routines, steps
from hearth.tasks.records import Task
from hearth.tasks.reports import Report

TRIES = 10  # over a few minutes, for the platform to say who someone is


class Reporting:
    def __init__(self, database: Database, approving: Approving, conduct: Conduct, settings: Settings) -> None:
        self._database = database
        self._approving = approving
        self._conduct = conduct
        self._running = Running(database, settings)

    async def compose(self, turn: Turn) -> Answer:
        """A failure is raised, so that the report is tried again and not lost."""
        report = await reports.get(self._database, turn.duty.question.key)
        if report.task_id:
            task = await records.get(self._database, report.task_id, turn.duty.scope)
            assert task
            return await self._of_task(turn, report, task)
        routine = await routines.get(self._database, report.routine_id or 0, turn.duty.scope)
        assert routine
        try:
            answer = await self._running.compose(turn, report, routine)
        except Unconfirmable:
            if turn.duty.attempt < TRIES:
                raise
            answer = paused(routine, "the platform will not tell me who its owner is")
        return replace(answer, about=(routine.person_id, routine.request.id))

    async def _of_task(self, turn: Turn, report: Report, task: Task) -> Answer:
        if not task.request.text:
            return silence("task.withdrawn", task=task.id)
        sources = await turn.drawn_on(task.sources or []) if report.body else None
        if report.body and sources is None:
            if turn.notes and turn.duty.attempt < TRIES:
                raise Unconfirmable
            turn.effects.append(partial(records.erase, task=task))
        written = Answer(report.body or "", "", sources) if sources else None
        if written is None and report.kind in ("result", "question", "approval"):
            turn.effects += [partial(records.redo, task=task)] * (report.kind == "result")
            return silence("task.withdrawn", task=task.id)
        if written and report.kind == "approval":
            written = await self._asking_approval(turn, task, written)
        answer = await self._conduct.reviewed(turn, written) if written else Answer("", "")
        if answer.outcome != "withheld":
            answer = _dressed(answer, report, task)
        answer.sources.consult(task.request)
        detail = {**answer.detail, "task": task.id, "spent": task.spent.model_dump()}
        answer = replace(
            answer,
            outcome=f"task.{report.kind}",
            mention=task.person_id,
            detail=detail,
            about=(task.person_id, task.request.id),
        )
        return await self._with_its_routine(turn, task, answer)

    async def _asking_approval(self, turn: Turn, task: Task, written: Answer) -> Answer:
        so_far = await steps.of(self._database, task.id)
        held = next((step for step in so_far if step.outcome == "held"), None)
        if held is None or task.waits_until is None:
            raise Withdrawn  # it has just moved on
        return self._approving.request_for_task(turn, task.id, held, written, task.waits_until - datetime.now(UTC))

    async def _with_its_routine(self, turn: Turn, task: Task, answer: Answer) -> Answer:
        routine = await routines.get(self._database, task.routine_id, task.scope) if task.routine_id else None
        if not (routine and routine.state == "active" and routine.failures >= routines.MOST_FAILURES):
            return answer
        pausing = paused(routine, KEEPS_FAILING)
        turn.effects += filter(None, [pausing.effect])
        return replace(answer, notes=[*answer.notes, pausing.markdown], detail={**answer.detail, "paused": routine.id})


def _dressed(answer: Answer, report: Report, task: Task) -> Answer:
    """With hearth's own words around the model's."""
    if report.kind == "result":
        # What came from another channel must not become searchable, and so shareable, from this one.
        is_local = all(source.channel_id == task.channel_id for source in answer.sources)
        title = f"the result of task {task.id}" if is_local else None
        return replace(answer, notes=[report.note] * bool(report.note), file=f"task-{task.id}.md", title=title)
    if report.kind == "question":
        return replace(answer, notes=[f"_Task {task.id} waits for this. Mention me with the answer._"])
    if report.kind == "approval":
        return replace(answer, notes=[*[report.note] * bool(report.note), *answer.notes])
    lead = {"limit": f"Task {task.id} is not finished.", "failure": f"Task {task.id} failed."}.get(report.kind, "")
    so_far = f"Here is what I have so far:\n\n{answer.markdown}" if answer.markdown else ""
    how = "go on" if task.thread == task.home else f"go on with task {task.id}"
    notes = [f"Say `@hearth {how}` to {'continue' if report.kind == 'limit' else 'try again from there'}."]
    markdown = f"{lead} {report.note} {so_far}".strip()
    return replace(answer, markdown=markdown, notes=notes * task.may_go_on, file=f"task-{task.id}.md")
