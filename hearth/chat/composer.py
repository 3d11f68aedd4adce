"""Works out what to say to a question."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import structlog

from hearth.agent.answer import Answer, Answerer, Handoff
from hearth.agent.prompt import Question
from hearth.chat import refusals
from hearth.chat.ambient import posting
from hearth.chat.approving import Approving, Resumed
from hearth.chat.attachments import Attachments
from hearth.chat.commands.runner import Commands
from hearth.chat.conduct import Conduct
from hearth.chat.duties import Duty
from hearth.chat.history import History
from hearth.chat.markup import escape
from hearth.chat.tasks.desk import TaskDesk
from hearth.chat.tasks.starting import may_hand_off
from hearth.chat.turn import Turn
from hearth.errors import HearthError
from hearth.governance.bundle import Governance
from hearth.governance.meter import BudgetSpent
from hearth.governance.policy import Denied
from hearth.memory import recall
from hearth.memory.recall import Remembered
from hearth.memory.tracing import Tracer
from hearth.resonance.briefing import SHORT, briefing
from hearth.storage.database import DatabaseDown
from hearth.tools import catalog
from hearth.tools.toolbox import Step, Toolbox
from hearth.tools.use import ToolUse

log = structlog.get_logger()

BROKEN = Answer(
    "Something went wrong on my side, and I could not answer. An admin can find the cause in my log.", "failed"
)
GAP = "_I have not read all of this conversation's history yet, so I may have missed something._"
BY_THE_MODEL = ("answered", "caught_up", "held")


class Composer:
    def __init__(
        self,
        governance: Governance,
        history: History,
        commands: Commands,
        attachments: Attachments,
        answerer: Answerer,
        toolbox: Toolbox,
        approving: Approving,
        conduct: Conduct,
        desk: TaskDesk,
    ) -> None:
        self._governance = governance
        self._database = governance.database
        self._history = history
        self._commands = commands
        self._attachments = attachments
        self._answerer = answerer
        self._toolbox = toolbox
        self._approving = approving
        self._conduct = conduct
        self._desk = desk

    async def compose(self, turn: Turn, show: Callable[[Answer], None]) -> Answer:
        """A failure or a refusal becomes an answer that says so."""
        if turn.duty.is_unasked:
            return await posting.compose(self._database, self._toolbox.settings, turn)
        if turn.duty.is_report:
            return await self._desk.report(turn)
        try:
            await turn.admit()
            answer = await self._commands.run(turn) or await self._desk.run(turn)
            if not isinstance(answer, Answer):
                answer = await self._answer(turn, answer.question if isinstance(answer, Resumed) else None, show)
            if answer.outcome in BY_THE_MODEL and turn.meter.charges:
                answer = await self._conduct.reviewed(turn, answer)
        except DatabaseDown:
            raise
        except Denied as denial:
            answer = await refusals.denied(self._database, turn, denial.verdict)
        except BudgetSpent as spent:
            answer = await refusals.over_budget(self._database, turn, spent)
        except HearthError as error:
            answer = Answer(f"I could not answer. {error}", "failed" if turn.verdict else "denied")
        except Exception as error:
            log.error("reply.crashed", message=turn.duty.question.id, error=error)
            answer = BROKEN
        if used := _what_was_used(turn.steps):  # whatever else happened, people must hear that a tool ran
            return replace(answer, notes=[*answer.notes, *turn.notes, used], audience="thread")
        return replace(answer, notes=[*answer.notes, *turn.notes]) if turn.notes else answer

    async def fit_to_show(self, turn: Turn, draft: Answer) -> Answer:
        """As much of an unfinished answer as may be shown now."""
        allowed = await turn.may_still_show(draft.sources)
        return replace(draft, markdown=self._conduct.safe_part(draft.markdown) if allowed else "")

    async def _answer(self, turn: Turn, resumed: Remembered | None, show: Callable[[Answer], None]) -> Answer:
        duty = replace(turn.duty, question=resumed) if resumed else turn.duty
        question, complete = await self._gather(duty)
        question = await self._equip(turn, question)
        question = question if resumed else replace(question, allows=partial(may_hand_off, turn))
        brief = await briefing(self._database, duty.scope, datetime.now(UTC), SHORT) if duty.has_briefing else None
        question = replace(question, briefing=str(brief)) if brief else question
        try:
            answer = await self._answerer.answer(question, turn.meter, show)
        except Handoff as handoff:
            return await self._desk.take_over(turn, handoff)
        briefed = brief.entries if brief else []
        if briefed and answer.outcome != "held":  # a call that waits for approval has no words to trace
            briefed = Tracer(briefed).sources_of(answer.markdown, [duty.question, *answer.sources])
        for entry in briefed:
            answer.sources.consult(entry)
        if resumed:
            answer.sources.consult(resumed)
        if answer.outcome == "held":
            return self._approving.request(turn, duty.question, answer)
        unread = [file for file in question.files[: len(duty.question.files)] if file.problem]
        notes = [f"I could not read {escape(file.name)}: {file.problem}." for file in unread]
        return replace(answer, notes=[*answer.notes, *notes, *([] if complete else [GAP])])

    async def _equip(self, turn: Turn, question: Question) -> Question:
        """With the other channels and the tools that policy allows."""
        duty, scope, use = turn.duty, await turn.widest_scope(), None
        if duty.has_grants:
            await refusals.note_what_was_withheld(self._database, turn)
        names = await turn.access.tools() if duty.has_grants else []
        if names or turn.steps:
            offered = await self._toolbox.available(self._database, names)
            audit, asked = self._governance.audit, question.message.id
            use = ToolUse(self._toolbox, audit, turn.access, duty.place, asked, offered, turn.steps)
        return replace(
            question,
            scope=scope,
            elsewhere=turn.elsewhere_by_name,
            guidance=duty.guidance,
            access=turn.access,
            tools=use,
        )

    async def _gather(self, duty: Duty) -> tuple[Question, bool]:
        """The question with its context, and whether that is known to be whole."""
        channel, asked = duty.place.channel, duty.question
        complete = self._history.is_current(channel)
        around = await recall.surroundings(self._database, duty.scope, asked, duty.place.thread)
        if asked.thread not in (None, asked.id) and not await self._knows_first_post(duty, around):
            # The thread began before the history that hearth has read.
            complete &= await self._history.read_thread_briefly(duty.place)
            around = await recall.surroundings(self._database, duty.scope, asked, duty.place.thread)
        conversation = around.thread if duty.place.thread else around.recent[-4:]
        files = await self._attachments.for_question(channel, [asked, *reversed(conversation)])
        match asked.files, files:
            case [recording], [transcript, *_] if recording.media_type.startswith("audio/") and transcript.passages:
                # A voice message is the question, and not data that came with one.
                spoken = " ".join(passage.text for passage in transcript.passages[:3])
                asked = replace(asked, text=spoken) if asked.text == f"[file: {recording.name}]" else asked
        return Question(duty.scope, asked, channel.title, around, files), complete

    async def _knows_first_post(self, duty: Duty, around: recall.Surroundings) -> bool:
        thread = duty.question.thread or ""
        return any(one.id == thread for one in around.thread) or await recall.has(self._database, duty.scope, thread)


def _what_was_used(steps: list[Step]) -> str:
    web = (catalog.WEB_SEARCH.name, catalog.WEB_READ.name)
    used = dict.fromkeys(
        ("the web" if step.tool in web else f"`{step.tool}`") + " (it failed)" * (step.outcome == "failed")
        for step in steps
        if step.outcome in ("ran", "failed")
    )
    return f"_I used {', '.join(used)}._" if used else ""
