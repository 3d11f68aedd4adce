"""Takes consolidation's next step in a channel. What is to do is read from the records, so any step can be cut off."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import structlog

from hearth.concurrency import KeyedLimit
from hearth.dreaming import digesting, extracting, linking, progress
from hearth.dreaming.work import Dream, Harvest, Step
from hearth.errors import HearthError
from hearth.events import Channel
from hearth.governance.audit import HEARTH
from hearth.governance.bundle import Governance
from hearth.memory import recall, store
from hearth.memory.directory import Directory
from hearth.settings import Settings
from hearth.storage.database import DatabaseDown, Queries

if TYPE_CHECKING:
    from hearth.agent.calls import Calls

log = structlog.get_logger()

STEPS: list[Step] = [extracting.extract, linking.link, digesting.summarise_a_topic, digesting.reflect]
LOOK_EVERY = 600  # seconds
BUSY = "Another process is consolidating this channel."


@dataclass(frozen=True)
class Outcome:
    has_more: bool
    counts: Counter[str] = field(default_factory=Counter)
    problem: str | None = None  # that ends this run early


class Dreamer:
    def __init__(
        self, governance: Governance, calls: Calls | None, settings: Settings, may_say: Callable[[str], bool]
    ) -> None:
        self._governance = governance
        self._database = governance.database
        self._directory = Directory(governance.database)
        self._calls = calls
        self._settings = settings
        self._may_say = may_say
        self._one_at_a_time = KeyedLimit()

    async def keep_queueing(self) -> None:
        """Temporal takes it from there."""
        while True:
            try:
                if self._calls:
                    await progress.queue_the_night(self._database, datetime.now(UTC))
                await asyncio.sleep(LOOK_EVERY)
            except DatabaseDown:
                await asyncio.sleep(5)

    async def step(self, channel_id: int) -> Outcome:
        async with self._one_at_a_time(channel_id):
            (channel, scope), now = await self._directory.with_key(channel_id), datetime.now(UTC)
            owner = self._governance.budgets.owner
            if owner is None or (so_far := await progress.claim(self._database, scope, owner, now)) is None:
                return Outcome(False, problem=BUSY)
            try:
                async with self._governance.budgets.meter(scope, "dream", accounts=[f"dream:{channel_id}"]) as meter:
                    dream = Dream(self._database, self._settings, self._calls, self._may_say, scope, meter, so_far, now)
                    outcome = await self._take(dream, channel, owner)
            except Exception:
                await progress.release(self._database, scope, owner, finished=False)  # the next try may be elsewhere
                raise
            await progress.release(self._database, scope, owner, finished=not outcome.has_more)
            return outcome

    async def _take(self, dream: Dream, channel: Channel, owner: int) -> Outcome:
        harvest, problem = None, None
        try:
            for step in STEPS:
                if harvest := await step(dream):
                    break
        except DatabaseDown:
            raise
        except HearthError as error:
            log.warning("dream.stopped", channel=channel.id, error=error)
            problem = str(error)
        if harvest is None and not dream.meter.charges:
            return Outcome(False, problem=problem)
        prepared = await store.prepare(self._directory, dream.scope, harvest.entries if harvest else [])
        async with self._database.transaction() as transaction:
            stands = harvest is not None and await self._commit(transaction, dream, owner, harvest, prepared)
            counts = +harvest.counts if harvest and stands else Counter[str]()
            detail = {"step": harvest.name if harvest else "failed", "kept": stands, **counts, **dream.meter.record()}
            await self._governance.audit.record(transaction, "dream.step", channel, HEARTH, None, None, **detail)
            await dream.meter.settle(transaction)
        if harvest and harvest.name == "malformed" and dream.progress.failures:
            problem = "The model's reply could not be used. The next run tries again."
        spent = Counter(calls=len(dream.meter.charges), tokens=dream.meter.tokens)
        return Outcome(problem is None, counts + spent, problem)

    async def _commit(self, transaction: Queries, dream: Dream, owner: int, harvest: Harvest, prepared: str) -> bool:
        scope = dream.scope
        if await recall.changed_since_read(transaction, harvest.rests_on):
            return False
        if not await progress.save(transaction, scope, owner, dream.progress):
            return False
        await harvest.commit(transaction, scope, prepared)
        await progress.mark_read(transaction, harvest.read)
        return True
