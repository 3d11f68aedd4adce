"""Works out what to say to a question."""

from collections.abc import Callable
from dataclasses import replace

import structlog

from hearth.agent.answer import Answer, Answerer
from hearth.agent.prompt import Question
from hearth.chat.attachments import Attachments
from hearth.chat.commands.runner import Commands
from hearth.chat.duties import Duty
from hearth.chat.history import History
from hearth.chat.markup import escape
from hearth.errors import HearthError
from hearth.governance.budget import BudgetSpent, Meter
from hearth.memory import recall
from hearth.storage.database import Database, DatabaseDown

log = structlog.get_logger()

BROKEN = Answer(
    "Something went wrong on my side, and I could not answer. An admin can find the cause in my log.", "failed"
)
GAP = "_I have not read all of this conversation's history yet, so I may have missed something._"


class Composer:
    def __init__(
        self, database: Database, history: History, commands: Commands, attachments: Attachments, answerer: Answerer
    ) -> None:
        self._database = database
        self._history = history
        self._commands = commands
        self._attachments = attachments
        self._answerer = answerer
        self.model_name = answerer.name

    async def compose(self, duty: Duty, meter: Meter, show: Callable[[Answer], None]) -> Answer:
        """A failure becomes an answer that says so."""
        try:
            return await self._commands.run(duty, meter) or await self._answer(duty, meter, show)
        except DatabaseDown:
            raise
        except HearthError as error:
            return Answer(f"I could not answer. {error}", "over_budget" if isinstance(error, BudgetSpent) else "failed")
        except Exception as error:
            log.error("reply.crashed", message=duty.question.id, error=error)
            return BROKEN

    async def _answer(self, duty: Duty, meter: Meter, show: Callable[[Answer], None]) -> Answer:
        question, complete = await self._gather(duty)
        answer = await self._answerer.answer(question, meter, show)
        unread = [file for file in question.files[: len(duty.question.files)] if file.problem]
        notes = [f"I could not read {escape(file.name)}: {file.problem}." for file in unread]
        return replace(answer, notes=[*answer.notes, *notes, *([] if complete else [GAP])])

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
        name = "a direct message" if channel.kind == "direct" else channel.name or channel.id
        return Question(duty.scope, asked, name, around, files), complete

    async def _knows_first_post(self, duty: Duty, around: recall.Surroundings) -> bool:
        thread = duty.question.thread or ""
        return any(one.id == thread for one in around.thread) or await recall.has(self._database, duty.scope, thread)
