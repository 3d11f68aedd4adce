"""Carries one duty from its question to its posted answer."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta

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
from hearth.chat.roster import Roster
from hearth.chat.turn import Turn
from hearth.errors import HearthError
from hearth.governance import notices
from hearth.governance.access import Access
from hearth.governance.bundle import Governance
from hearth.memory import recall, vitality
from hearth.memory.directory import Directory
from hearth.memory.recall import Remembered
from hearth.resonance import sessions
from hearth.settings import Settings
from hearth.storage.database import Queries
from hearth.tracing import span

log = structlog.get_logger()

MOST_REWRITES = 5  # a question that crashes hearth must not do so forever
REWRITES_FOR_EDITS = 2
# For the audit log, by outcome. An outcome with a dot in it is an action of its own.
ACTIONS = {"denied": "refusal", "over_budget": "refusal", "held": "approval.request"}
# How much each adds to a session. A task is one by itself.
TURNS = {"answered": 1, "task.result": sessions.WORTH_A_CALL, "task.limit": sessions.WORTH_A_CALL}


class Responder:
    def __init__(
        self,
        governance: Governance,
        directory: Directory,
        adapter: Adapter,
        history: History,
        roster: Roster,
        composer: Composer,
        pacing: Pacing,
        notify: Callable[[], None],
        settings: Settings,
    ) -> None:
        self._governance = governance
        self._database = governance.database
        self._directory = directory
        self._adapter = adapter
        self._history = history
        self._roster = roster
        self._composer = composer
        self._delivery = Delivery(governance, directory, adapter)
        self._notify = notify
        self._settings = settings
        self._pacing = pacing
        self.tidying: set[asyncio.Task[None]] = set()

    async def respond(self, duty: Duty) -> None:
        """Safe to call again, with a fresh claim, after it returned early, raised or was cut off at any point."""
        channel = duty.place.channel
        with span("reply", platform=channel.platform, channel=channel.id, message=duty.question.id):
            await self._respond(duty)

    async def _respond(self, duty: Duty) -> None:
        sign = WorkingSign(self._adapter, self._pacing, duty)
        try:
            if not duty.answered and not self._history.is_current(duty.place.channel):
                await self._history.wait_briefly(duty.place.channel)
                if await duties.give_way(self._database, duty):
                    return
                if duty.is_unasked and not self._history.is_current(duty.place.channel):
                    raise HearthError("Someone may have answered, or asked for quiet, in what is still to be read.")
            strays = await self._delivery.find_strays(duty) if duty.may_have_posted else Strays()
            if duty.resumed and duty.age > (duties.REPORT_LASTS if duty.is_report else self._settings.stale_after):
                await self._delivery.give_up(duty, strays, "It could not be delivered before it went stale.")
                return
            if strays.post and (duty.is_unasked or duty.is_result):  # it went out, whatever has changed since
                await self._delivery.deliver(duty, await outbox.unsent(self._database, duty) or [Part(1, "")], strays)
                return
            if duty.answered and duty.is_unasked and await duties.withdraw(self._database, duty):
                raise Withdrawn  # the moment may have passed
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
        asker = duty.question.author_id
        self._roster.meet(duty.place.channel, asker)
        rewrites = await duties.count_rewrite(self._database, duty) if duty.resumed and not duty.is_report else 0
        async with self._governance.budgets.meter(duty.scope, "reply", asker) as meter:
            meter.is_new_question, meter.models = not (duty.resumed or duty.is_report), [duty.model]
            turn = Turn(duty, meter, Access(self._governance.policy, duty.scope, asker), self._roster, self._directory)
            draft = Draft(self._database, self._adapter, self._pacing, turn, strays, self._composer.fit_to_show)
            try:
                if duty.withdrawn:
                    answer = Answer("", "withdrawn")
                else:
                    answer = BROKEN if rewrites > MOST_REWRITES else await self._composer.compose(turn, draft.show)
                await draft.close()
                parts = await self._commit(turn, answer, rewrites)
            except BaseException:
                await draft.abandon()
                raise
        if turn.effects or duty.has_grants or not parts:
            self._notify()
        if parts is None:
            await draft.abandon()
            raise Withdrawn
        log.info(
            "reply",
            channel=duty.place.channel.id,
            message=duty.question.id,
            outcome=answer.outcome,
            tokens=meter.tokens,
        )
        return parts

    async def _commit(self, turn: Turn, answer: Answer, rewrites: int) -> list[Part] | None:
        """None if it has to be written again."""
        duty, shown, parts = turn.duty, present(answer, self._adapter, turn), None
        drawn_on, may_show = (
            [*[duty.question] * (not duty.is_report), *answer.sources],
            await turn.may_still_show(answer.sources),
        )
        must_be_current = answer.effect and not answer.approval
        async with self._database.transaction() as transaction:
            changed = [] if duty.withdrawn else await recall.changed_since_read(transaction, drawn_on)
            # Bots edit their status messages all the time, and an answer cannot wait for them to stop.
            is_stale = any(
                gone or must_be_current or (not entry.is_bot and rewrites < REWRITES_FOR_EDITS)
                for entry, gone in changed
            )
            if answer is BROKEN or (may_show and not is_stale):
                await duties.mark_answered(transaction, duty, [entry.key for entry in drawn_on])
                parts = shown.parts if await self._is_for_the_thread(transaction, duty, answer) else []
                parts = [replace(part, remembered="") for part in parts] if changed else parts
                await outbox.add(transaction, duty, parts)
                for effect in filter(None, [answer.effect, *turn.effects]):
                    await effect(transaction)
                await self._note_use(transaction, duty, answer, shown.cited)
            await self._record(transaction, turn, answer, shown.cited, stands=parts is not None)
            await turn.meter.settle(transaction)
        return parts

    async def _note_use(self, transaction: Queries, duty: Duty, answer: Answer, cited: list[Remembered]) -> None:
        if answer.outcome in ("answered", "quoted", "task.result", "ambient.decide"):
            await vitality.use(transaction, cited, datetime.now(UTC))
        if turns := TURNS.get(answer.outcome):
            thread, quiet = duty.place.thread or "", timedelta(minutes=self._settings.session_minutes)
            await sessions.start(transaction, duty.scope, thread, duty.question.sent_at, quiet, turns=turns, used=cited)

    async def _is_for_the_thread(self, transaction: Queries, duty: Duty, answer: Answer) -> bool:
        """If it is for the asker alone, this sends it to them."""
        channel, asked = duty.place.channel, duty.question
        if duty.withdrawn or (duty.is_report and answer.audience == "nobody"):
            return False
        if answer.audience == "thread" or channel.kind == "direct" or duty.is_in_terminal:
            return True
        if answer.audience == "asker" and not asked.is_bot:
            key, here = f"answer {asked.key}", duty.scope.channel_id
            await notices.add(transaction, key, here, answer.markdown, thread=asked.thread, person=asked.author_id)
        return False

    async def _record(
        self, transaction: Queries, turn: Turn, answer: Answer, cited: list[Remembered], *, stands: bool
    ) -> None:
        def name(source: Remembered) -> str:
            there = turn.elsewhere.get(source.channel_id)
            return f"{there.id}/{source.id}" if there else source.id

        usual = answer.outcome if "." in answer.outcome else ACTIONS.get(answer.outcome, "reply")
        action = usual if stands else "reply.rewritten"
        detail = {"outcome": answer.outcome, **turn.meter.record(), **answer.detail}
        detail |= {"shown": list(map(name, answer.sources)), "cited": list(map(name, cited))}
        detail |= {"dropped": list(map(name, answer.dropped))} if answer.dropped else {}
        detail |= {"seconds": turn.duty.seconds} if action == "reply" else {}
        detail |= {"tools": [{"tool": step.tool, "outcome": step.outcome} for step in turn.steps]} if turn.steps else {}
        actor, message = answer.about or (turn.duty.question.author_id, turn.duty.question.id)
        await self._governance.audit.record(
            transaction, action, turn.duty.place, actor, message, turn.verdict, **detail
        )
