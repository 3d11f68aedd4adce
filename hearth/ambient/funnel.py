"""Takes each live message of a channel that has opted in as far through the stages as it gets."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import structlog

from hearth.ambient import checks, control, drafts, queue, talk
from hearth.ambient.evidence import evidence_for
from hearth.ambient.judging import Case, Judgement
from hearth.ambient.queue import Queued, Waiting
from hearth.ambient.rules import Stage, Stop
from hearth.concurrency import Bell, cancel
from hearth.events import Channel
from hearth.governance.access import Access
from hearth.governance.audit import HEARTH
from hearth.governance.bundle import Governance
from hearth.governance.fga.evaluator import Verdict
from hearth.governance.policy import Scope
from hearth.memory import guidance, recall
from hearth.memory.directory import Directory
from hearth.memory.search import Search
from hearth.settings import Settings
from hearth.storage.database import Queries

if TYPE_CHECKING:
    from hearth.agent.judge import Judge

log = structlog.get_logger()

GATHER = 0.25  # seconds; a burst is screened as one, and after the mentions in it
MOST_ATTEMPTS = 2
MOST_LISTENERS = 200


@dataclass(frozen=True)
class Means:
    settings: Settings
    governance: Governance
    search: Search
    judge: Judge | None
    may_say: Callable[[str], bool]


class Funnel:
    """`is_current` says whether this process serves a channel, and has read all that was said in it."""

    def __init__(self, means: Means, platform: str, is_current: Callable[[Channel], bool]) -> None:
        self._means, self._platform, self._is_current = means, platform, is_current
        self._settings, self._audit = means.settings, means.governance.audit
        self._database = means.governance.database
        self._directory = Directory(self._database)
        self._listeners: dict[int, tuple[talk.Listener, talk.Position]] = {}
        self._judging: dict[str, asyncio.Task[None]] = {}
        self.bell = Bell()

    async def run(self, owner: int) -> None:
        try:
            while True:
                pause: float | None = 1
                try:
                    waiting = await queue.waiting(self._database, self._platform)
                    pause = min([await self._attend(one, owner) for one in waiting], default=None)
                except Exception as error:
                    log.warning("ambient.retrying", error=error)
                await self.bell.wait(pause)
                await asyncio.sleep(GATHER)
        finally:
            await cancel(self._judging.values())
            self._judging.clear()

    async def _attend(self, waiting: Waiting, owner: int) -> float:
        """Return the seconds until it needs another look."""
        channel = waiting.channel
        scope = await self._directory.scope(channel)
        if not self._is_current(channel):  # it may never be again
            async with self._database.transaction() as transaction:
                for one in await queue.expire(
                    transaction, scope.channel_id, checks.LATEST + self._settings.ambient_wait
                ):
                    await self._record(transaction, channel, one, Stop(Stage.HARD_GATES, "too late"))
            return 2
        if waiting.has_new:
            await self.screen(channel, scope)
            return 0
        if (waiting.seconds or 0) > 0:
            return waiting.seconds or 0
        if channel.id not in self._judging:  # a slow model holds up no other channel
            self._judging[channel.id] = asyncio.create_task(self._judge_all(channel, scope, owner))
        return 1

    async def screen(self, channel: Channel, scope: Scope) -> None:
        """Stages 1 and 2."""
        if not (batch := await queue.new(self._database, scope.channel_id)):
            return
        situation = await control.situation(self._database, scope, self._settings.daily_tokens)
        stops: dict[int, Stop] = {}
        if reason := situation.obstacle(to_spend=True):
            stops = dict.fromkeys((one.message.key for one in batch), Stop(Stage.HARD_GATES, reason))
        else:
            heard, decided = await self._hear(scope, batch), await talk.decisions(self._database, scope)
            opted_out = await control.opted_out(self._database)
            for message in (one.message for one in batch):
                one = heard.get(message.key)
                found = talk.screen(one, decided, opted_out=message.author_id in opted_out) if one else None
                if one is None or isinstance(found, Stop):
                    stops[message.key] = found if isinstance(found, Stop) else Stop(Stage.PEOPLE_FIRST, checks.DELETED)
                else:
                    await queue.let_wait(self._database, message.key, one.score, self._settings.ambient_wait)
        async with self._database.transaction() as transaction:
            ours = await queue.take_new(transaction, list(stops))
            for one_stopped in (one for one in batch if one.message.key in ours):
                await self._record(transaction, channel, one_stopped, stops[one_stopped.message.key])

    async def _hear(self, scope: Scope, batch: list[Queued]) -> dict[int, talk.Heard]:
        """Also whatever came between them, such as mentions, and what another process screened."""
        first, last = talk.position(batch[0].message), talk.position(batch[-1].message)
        listener, latest = self._listeners.pop(scope.channel_id, (None, first))
        is_recent = listener and first[0] - checks.LATEST < latest[0] and latest < first
        page = await talk.page_from(self._database, scope, latest) if is_recent else []
        if listener and page and talk.position(page[0]) == latest:
            page = page[1:]
        else:  # or the last that it heard has been erased
            listener = await talk.listener_at(self._database, scope, first)
            page = await talk.page_from(self._database, scope, first)
        heard: dict[int, talk.Heard] = {}
        while page := [one for one in page if talk.position(one) <= last]:
            heard |= {one.key: listener.hear(one) for one in page}
            at, key = latest = talk.position(page[-1])
            page = await talk.page_from(self._database, scope, (at, key + 1)) if latest < last else []
        self._listeners[scope.channel_id] = listener, latest
        if len(self._listeners) > MOST_LISTENERS:
            del self._listeners[next(iter(self._listeners))]
        return heard

    async def _judge_all(self, channel: Channel, scope: Scope, owner: int) -> None:
        try:
            while queued := await queue.claim(self._database, scope.channel_id, owner):
                verdict = await Access(self._means.governance.policy, scope, queued.message.author_id).may_ask()
                found = (
                    await self._prepare(scope, queued) if verdict else Stop(Stage.HARD_GATES, "policy", queued.score)
                )
                if isinstance(found, Case):
                    await self._judge(channel, scope, queued, found, verdict, owner)
                    continue
                async with self._database.transaction() as transaction:
                    if await queue.take_own(transaction, queued.message.key, owner):
                        await self._record(transaction, channel, queued, found, verdict)
        except Exception as error:
            log.warning("ambient.retrying", channel=channel.id, error=error)
        finally:
            self._judging.pop(channel.id, None)

    async def _prepare(self, scope: Scope, queued: Queued) -> Stop | Case:
        """Stages 3 and 4."""
        if queued.attempts > MOST_ATTEMPTS:
            return Stop(Stage.JUDGE, "it was cut off twice")
        heard, reason = await checks.since(self._database, scope, queued.message)
        if heard is None or reason:
            return Stop(Stage.PEOPLE_FIRST, reason or checks.DELETED, queued.score)
        situation = await control.situation(self._database, scope, self._settings.daily_tokens)
        if reason := await checks.obstacle(
            self._database, self._settings, scope, situation, queued.mode, heard.message
        ):
            return Stop(Stage.HARD_GATES, reason, queued.score)
        decision = talk.screen(heard, await talk.decisions(self._database, scope), opted_out=False)  # it may be edited
        if isinstance(decision, Stop):
            return decision
        evidence = await evidence_for(self._means.search, scope, heard.message, decision)
        if not evidence.is_enough:
            return Stop(Stage.EVIDENCE, "below the floor", evidence.strength)
        return Case(heard.message, evidence, opens=heard.opens)

    async def _judge(
        self, channel: Channel, scope: Scope, queued: Queued, case: Case, verdict: Verdict, owner: int
    ) -> None:
        """Stage 5, and in shadow mode stage 6."""
        means, told = self._means, await guidance.for_the_model(self._database, scope)
        async with means.governance.budgets.meter(scope, "ambient", accounts=[control.account(scope)]) as meter:
            judgement = await case.judged(means.judge, told, meter, means.may_say)
            _, taken_up = await checks.since(self._database, scope, case.message)
            async with self._database.transaction() as transaction:
                if not await queue.take_own(transaction, case.message.key, owner):
                    return
                draft_id, stop = await self._conclude(transaction, scope, queued, case, judgement, taken_up)
                detail: dict[str, Any] = {"draft": draft_id, **(meter.record() if meter.charges else {})}
                detail |= {"cited": [one.id for one in judgement.cited], "shown": [one.id for one in case.shown]}
                if draft_id and stop is None and queued.mode == "live":
                    await drafts.queue_post(
                        transaction,
                        draft_id,
                        place := channel.place_to_answer(case.message.id, case.message.thread),
                        meter.record(),
                    )
                    await self._audit.record(
                        transaction, "ambient.draft", place, HEARTH, case.message.id, verdict, **detail
                    )
                else:
                    detail |= queue.decided(queued.mode, case.message, stop, judgement.relevance)
                    await queue.record(transaction, self._audit, channel, case.message, verdict, **detail)
                await meter.settle(transaction)

    async def _conclude(
        self, transaction: Queries, scope: Scope, queued: Queued, case: Case, judgement: Judgement, taken_up: str | None
    ) -> tuple[int | None, Stop | None]:
        stop, score = None, case.evidence.strength if judgement.relevance is None else judgement.relevance
        if await recall.changed_since_read(transaction, case.shown):
            return None, Stop(Stage.GATES_AGAIN, checks.CHANGED, score)
        situation = await control.situation(transaction, scope, self._settings.daily_tokens, locked=True)
        obstacle = await checks.obstacle(transaction, self._settings, scope, situation, queued.mode, case.message, 0)
        if reason := judgement.objection(situation.rules.threshold):
            stop = Stop(Stage.JUDGE, reason, score)
        elif reason := taken_up or obstacle:
            stop = Stop(Stage.GATES_AGAIN, reason, score)
        draft_id = await drafts.add(transaction, scope, queued.mode, case, judgement, reason)
        if stop is None and queued.mode == "shadow":
            await drafts.conclude(transaction, draft_id, None)
        return draft_id, stop

    async def _record(
        self, queries: Queries, channel: Channel, queued: Queued, stop: Stop, verdict: Verdict | None = None
    ) -> None:
        await queue.record(
            queries, self._audit, channel, queued.message, verdict, **queue.decided(queued.mode, queued.message, stop)
        )
