"""Carries one duty from its question to its posted answer."""

import asyncio

import structlog

from hearth.agent.answer import Answer
from hearth.chat import duties, outbox
from hearth.chat.adapter import Adapter
from hearth.chat.composer import BROKEN, Composer
from hearth.chat.delivery import Delivery, Strays, Withdrawn
from hearth.chat.duties import Duty
from hearth.chat.history import History
from hearth.chat.outbox import Part
from hearth.chat.presentation import present
from hearth.chat.progress import Draft, Pacing, WorkingSign
from hearth.governance import audit
from hearth.governance.budget import Meter
from hearth.memory import recall
from hearth.memory.text import redacted
from hearth.settings import Settings
from hearth.storage.database import Database

log = structlog.get_logger()

MOST_REWRITES = 5  # a question that crashes hearth must not do so forever
REWRITES_FOR_EDITS = 2


class Responder:
    def __init__(
        self,
        database: Database,
        adapter: Adapter,
        history: History,
        composer: Composer,
        delivery: Delivery,
        settings: Settings,
    ) -> None:
        self._database = database
        self._adapter = adapter
        self._history = history
        self._composer = composer
        self._delivery = delivery
        self._settings = settings
        self._pacing = Pacing(adapter.edits_per_minute)
        self.tidying: set[asyncio.Task[None]] = set()

    async def respond(self, duty: Duty) -> None:
        """Safe to call again, with a fresh claim, after it returned early, raised or was cut off at any point."""
        sign = WorkingSign(self._adapter, self._pacing, duty)
        try:
            if not duty.answered and not self._history.is_current(duty.place.channel):
                await self._history.wait_briefly(duty.place.channel)
                if await duties.give_way(self._database, duty):
                    return
            strays = await self._delivery.find_strays(duty) if duty.may_have_posted else Strays()
            if duty.resumed and duty.age > self._settings.stale_after:
                await self._delivery.give_up(duty, strays, "It could not be delivered before it went stale.")
                return
            parts = await outbox.unsent(self._database, duty) if duty.answered else await self._answer(duty, strays)
            sign.stop()
            await self._delivery.deliver(duty, parts, strays)
        except Withdrawn:
            log.info("reply.withdrawn", channel=duty.place.channel.id, message=duty.question.id)
        finally:
            if sign.stop():
                self.tidying.add(task := asyncio.create_task(sign.clear()))
                task.add_done_callback(self.tidying.discard)

    async def _answer(self, duty: Duty, strays: Strays) -> list[Part]:
        meter = Meter(self._database, duty.scope, self._settings.daily_tokens)
        draft = Draft(self._database, self._adapter, self._pacing, duty, strays)
        rewrites = await duties.count_rewrite(self._database, duty) if duty.resumed else 0
        try:
            if duty.withdrawn:
                answer = Answer("", "withdrawn")
            else:
                answer = BROKEN if rewrites > MOST_REWRITES else await self._composer.compose(duty, meter, draft.show)
            await draft.close()
            return await self._commit(duty, answer, meter, rewrites)
        except BaseException:
            await draft.abandon()
            raise

    async def _commit(self, duty: Duty, answer: Answer, meter: Meter, rewrites: int) -> list[Part]:
        shown, question, parts = present(answer, self._adapter, duty), duty.question, None
        drawn_on = [question, *answer.sources]
        async with self._database.transaction() as transaction:
            changed = [] if duty.withdrawn else await recall.changed_since_read(transaction, drawn_on)
            # Bots edit their status messages all the time, and an answer cannot wait for them to stop.
            if answer is BROKEN or not any(
                gone or answer.effect or (not entry.is_bot and rewrites < REWRITES_FOR_EDITS) for entry, gone in changed
            ):
                await duties.mark_answered(transaction, duty, [entry.key for entry in drawn_on])
                bodies = [] if duty.withdrawn else shown.messages
                parts = await outbox.add(transaction, duty, bodies, "" if changed else redacted(shown.remembered))
                if answer.effect:
                    await answer.effect(transaction)
            await audit.record(
                transaction,
                "reply" if parts is not None else "reply.rewritten",
                duty.place.channel,
                question.author_id,
                question.id,
                outcome=answer.outcome,
                model=self._composer.model_name if meter.calls else None,
                calls=meter.calls,
                tokens=meter.tokens,
                shown=[source.id for source in answer.sources],
                cited=[source.id for source in shown.cited],
            )
            await meter.settle(transaction)
        if parts is None:
            raise Withdrawn
        log.info(
            "reply", channel=duty.place.channel.id, message=question.id, outcome=answer.outcome, tokens=meter.tokens
        )
        return parts
