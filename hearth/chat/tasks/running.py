"""Begins a routine's run, once the platform has confirmed that its owner is still there."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

from hearth.agent.answer import Answer
from hearth.agent.citations import Sources
from hearth.chat.commands import briefing
from hearth.chat.commands.grammar import parse
from hearth.chat.markup import escape
from hearth.chat.tasks import starting
from hearth.chat.tasks.scheduling import confirmation
from hearth.chat.turn import Turn
from hearth.dreaming.digesting import was_posted
from hearth.settings import Settings
from hearth.storage.database import Database, Queries
from hearth.tasks import records, routines
from hearth.tasks.jobs import words_of
from hearth.tasks.reports import Report
from hearth.tasks.routines import Routine
from hearth.timing.requests import request_in
from hearth.timing.wish import Unclear

LATE = timedelta(minutes=2)
KEEPS_FAILING = f"its last {routines.MOST_FAILURES} runs did not finish"


def silence(outcome: str, **detail: object) -> Answer:
    return Answer("", outcome, audience="nobody", detail=detail)


def paused(routine: Routine, reason: str) -> Answer:
    return Answer(
        f"{routine.name} is paused, as {reason}. Say `resume {routine.name.lower()}` once that is put right.",
        "routine.pause",
        effect=partial(routines.act, routine=routine, action="pause", reason=reason),
        detail={"routine": routine.id, "reason": reason},
        mention=routine.person_id,
    )


class Running:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings

    async def compose(self, turn: Turn, report: Report, routine: Routine) -> Answer:
        if report.kind == "orphaned":
            said = f"{routine.name} is deleted, as the message that asked for it is gone."
            return Answer(said, "routine.delete", detail={"routine": routine.id})
        if routine.state == "deleted" or not routine.request.text or (routine.state, report.kind) == ("paused", "due"):
            return silence("routine.skip", routine=routine.id, reason=routine.state)
        if report.kind == "edited":
            return await self._retime(turn, routine)
        if reason := await self._obstacle(turn, routine):
            answer = paused(routine, reason)
            return replace(answer, mention=None) if "owner" in reason else answer
        request = request_in(words_of(routine.request))
        if routine.kind == "reminder":
            answer = _reminder(routine)
        elif request and (command := parse(request.job)) and command.name == "reflection":
            answer = await briefing.reflection(self._database, turn, command.argument)  # it is written already
            if not (latest := next(iter(answer.sources), None)) or await was_posted(self._database, latest):
                return silence("routine.skip", routine=routine.id, reason="no new reflection")
        else:
            answer = await self._begin(turn, report, routine)
        if report.due_at and datetime.now(UTC) - report.due_at > LATE:
            return replace(
                answer, notes=[*answer.notes, f"_This is late: it was due on {routine.rule.local(report.due_at)}._"]
            )
        return answer

    async def _obstacle(self, turn: Turn, routine: Routine) -> str | None:
        await turn.confirm_role(afresh=False)
        if not await turn.roster.is_in(routine.channel, routine.person_id):
            return "its owner is no longer in this channel"
        turn.verdict = await turn.access.may_ask()
        if turn.verdict and routine.kind == "task":
            turn.verdict = await turn.access.may("can_start_task")
        if not turn.verdict:
            return "policy no longer lets its owner run it here"
        return "no model is set" if routine.kind == "task" and not self._settings.model else None

    async def _begin(self, turn: Turn, report: Report, routine: Routine) -> Answer:
        earlier = await records.open_for(self._database, routine.request.key)
        if busy := next((task for task in earlier if task.is_under_way), None):
            said = f"{routine.name} does not run now, as its last run, task {busy.id}, is still {busy.standing}."
            skipped = silence("routine.skip", routine=routine.id, task=busy.id)
            return (
                replace(skipped, markdown=said, audience="thread")
                if report.kind == "run" or not routine.stands
                else skipped
            )
        if routine.failures >= routines.MOST_FAILURES and report.kind == "due":
            return paused(routine, KEEPS_FAILING)

        async def supersede(transaction: Queries) -> None:
            for task in earlier:  # or `go on` could make two runs overlap
                await records.stop(transaction, task)

        turn.effects.append(supersede)
        return await starting.start(self._database, turn, self._settings, routine)

    async def _retime(self, turn: Turn, routine: Routine) -> Answer:
        """What it does follows its message by itself. When it does it is read again here."""
        request = request_in(words_of(routine.request))
        try:
            rule = (
                request.wish.rule(routine.request.sent_at, routine.rule.zone)
                if request and request.kind == routine.kind
                else None
            )
        except Unclear:
            rule = None
        if rule == routine.rule:
            return silence("routine.skip", routine=routine.id, reason="edited")
        if rule is None or (next_at := rule.next_after(datetime.now(UTC))) is None:
            said = (
                f"{routine.name} follows your edit, but is still a {routine.kind} at the same time: {routine.standing}."
            )
            return Answer(said, "routine.skip", detail={"routine": routine.id, "reason": "edited"})
        return Answer(
            f"{routine.name} follows your edit. "
            + (confirmation(routine.kind, rule, next_at) if routine.state == "active" else "It is still paused."),
            "routine.retime",
            effect=partial(routines.retime, routine=routine, rule=rule, next_at=next_at),
            detail={"routine": routine.id},
        )


def _reminder(routine: Routine) -> Answer:
    words = words_of(routine.request)
    request = request_in(words)
    said = f"You asked me to remind you {escape(request.job)}".strip() if request else f"You asked: {escape(words)}"
    detail = {"routine": routine.id}
    return Answer(
        f"{said} [m1]", "routine.remind", Sources([routine.request]), detail=detail, mention=routine.person_id
    )
