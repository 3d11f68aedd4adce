"""Carries one duty from its question to its posted answer."""

import asyncio
from dataclasses import replace

import structlog

from hearth.agent.answer import Answer, Answerer
from hearth.agent.prompt import Question
from hearth.chat import duties, outbox
from hearth.chat.adapter import Adapter
from hearth.chat.attachments import read_files
from hearth.chat.commands import run_command
from hearth.chat.delivery import Delivery, Stray
from hearth.chat.duties import Duty
from hearth.chat.history import History
from hearth.chat.markup import escape
from hearth.chat.outbox import Part
from hearth.chat.presentation import present
from hearth.chat.progress import Draft, Pacing, WorkingSign
from hearth.errors import HearthError
from hearth.governance import audit
from hearth.governance.budget import BudgetSpent, Meter
from hearth.memory import recall
from hearth.memory.text import storable
from hearth.settings import Settings
from hearth.storage.database import Database, DatabaseDown

log = structlog.get_logger()

MOST_ATTEMPTS = 6  # at composing: a question that crashes hearth must not do so forever
BROKEN = "Something went wrong on my side, and I could not answer. An admin can find the cause in my log."
GAP = "_I have not read all of this conversation's history yet, so I may have missed something._"


class Responder:
    def __init__(
        self,
        database: Database,
        adapter: Adapter,
        history: History,
        delivery: Delivery,
        answerer: Answerer,
        settings: Settings,
    ) -> None:
        self._database = database
        self._adapter = adapter
        self._history = history
        self._delivery = delivery
        self._answerer = answerer
        self._settings = settings
        self._pacing = Pacing(adapter.edits_per_minute)
        self.tidying: set[asyncio.Task[None]] = set()

    async def respond(self, duty: Duty) -> None:
        """Safe to call again, with a fresh claim, after it raised or was cut off at any point."""
        if duty.resumed and duty.age > self._settings.stale_after:
            return await self._delivery.give_up(duty, "It could not be delivered before it went stale.")
        sign = WorkingSign(self._adapter, self._pacing, duty)
        try:
            if not duty.answered and not self._history.is_current(duty.place.channel):
                await self._history.wait_briefly(duty.place.channel)
                if await duties.give_way(self._database, duty):
                    return None
            stray = await self._delivery.find_stray(duty) if duty.resumed else Stray()
            parts = await outbox.unsent(self._database, duty) if duty.answered else await self._answer(duty, stray)
            sign.stop()
            await self._delivery.deliver(duty, parts, stray)
        finally:
            if sign.stop():
                self.tidying.add(task := asyncio.create_task(sign.clear()))
                task.add_done_callback(self.tidying.discard)

    async def _answer(self, duty: Duty, stray: Stray) -> list[Part]:
        meter = Meter(self._database, duty.scope, self._settings.daily_tokens)
        draft = Draft(self._adapter, self._pacing, duty, stray)
        try:
            answer = await self._compose(duty, meter, draft)
            await draft.close()
        finally:
            await draft.abandon()
        return await self._commit(duty, answer, meter)

    async def _compose(self, duty: Duty, meter: Meter, draft: Draft) -> Answer:
        if duty.withdrawn:
            return Answer("", "withdrawn")
        if command := run_command(duty.question.text):
            return command
        if duty.attempt > MOST_ATTEMPTS:
            return Answer(BROKEN, "failed")
        try:
            question, complete = await self._gather(duty)
            answer = await self._answerer.answer(question, meter, draft.show)
        except DatabaseDown:
            raise
        except HearthError as error:
            outcome = "over_budget" if isinstance(error, BudgetSpent) else "model_failed"
            return Answer(f"I could not answer. {error}", outcome)
        except Exception as error:
            log.error("reply.crashed", message=duty.question.id, error=error)
            return Answer(BROKEN, "failed")
        attached = {file.name for file in duty.question.files}
        unread = [file for file in question.files if file.name in attached and not file.readable]
        notes = [f"I could not read {escape(file.name)}: {file.text}." for file in unread]
        return replace(answer, notes=[*answer.notes, *notes, *([] if complete else [GAP])])

    async def _gather(self, duty: Duty) -> tuple[Question, bool]:
        """The question with its context, and whether that is known to be whole."""
        channel, asked = duty.place.channel, duty.question
        complete = self._history.is_current(channel)
        around = await recall.surroundings(self._database, duty.scope, asked, duty.place.thread)
        if asked.thread not in (None, asked.id) and all(message.id != asked.thread for message in around.thread):
            # The thread began before the history that hearth has read.
            complete &= await self._history.read_thread_briefly(duty.place)
            around = await recall.surroundings(self._database, duty.scope, asked, duty.place.thread)
        conversation = around.thread if duty.place.thread else around.recent[-4:]
        files = await read_files(self._adapter, channel, [asked, *reversed(conversation)])
        name = "a direct message" if channel.kind == "direct" else channel.name or channel.id
        return Question(duty.scope, asked, name, around, files), complete

    async def _commit(self, duty: Duty, answer: Answer, meter: Meter) -> list[Part]:
        shown = present(answer, self._adapter, duty.place.channel)
        async with self._database.transaction() as transaction:
            wanted = await duties.mark_answered(transaction, duty)
            outcome = answer.outcome if wanted else "withdrawn"
            parts = await outbox.add(transaction, duty, shown.messages if wanted else [], storable(shown.remembered))
            await audit.record(
                transaction,
                "reply",
                duty.place.channel,
                duty.question.author_id,
                duty.question.id,
                outcome=outcome,
                model=self._answerer.name if meter.calls else None,
                calls=meter.calls,
                tokens=meter.tokens,
                shown=[source.id for source in answer.sources],
                cited=[source.id for source in shown.cited],
            )
            await meter.settle(transaction)
        log.info("reply", channel=duty.place.channel.id, message=duty.question.id, outcome=outcome, tokens=meter.tokens)
        return parts
