"""Rolls each channel's summary on when enough has been said. Only new talk sets it off, never a timer."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

import structlog

from hearth.concurrency import Courtesy
from hearth.events import Channel
from hearth.governance.audit import HEARTH
from hearth.governance.bundle import Governance
from hearth.governance.policy import Scope
from hearth.memory import recall, summary
from hearth.memory.directory import Directory
from hearth.memory.recall import Remembered

if TYPE_CHECKING:
    from hearth.agent.writer import Writer

log = structlog.get_logger()

GATHER = 3  # seconds; a burst of messages makes one update


class Summariser:
    def __init__(self, governance: Governance, writer: Writer | None) -> None:
        self._governance = governance
        self._database = governance.database
        self._directory = Directory(governance.database)
        self._writer = writer
        self._stirred: asyncio.Queue[Channel] = asyncio.Queue()
        self._waiting: set[Channel] = set()

    def stirred(self, channel: Channel) -> None:
        if self._writer and channel not in self._waiting:
            self._waiting.add(channel)
            asyncio.get_running_loop().call_later(GATHER, self._stirred.put_nowait, channel)

    async def run(self) -> None:
        courtesy = Courtesy()
        while True:
            channel = await self._stirred.get()
            self._waiting.remove(channel)
            try:
                scope = await self._directory.scope(channel)
                if messages := await summary.due(self._database, scope):
                    standing = await recall.by_id(self._database, scope, [recall.SUMMARY_ID])
                    rebuilt = not standing and await recall.has(self._database, scope, recall.SUMMARY_ID)
                    await self.take_in(channel, scope, messages)
                    await summary.release(self._database, scope, rebuilt=rebuilt)
                    await courtesy.give_way()
            except Exception as error:
                log.warning("summary.failed", channel=channel.id, error=error)

    async def take_in(
        self, channel: Channel, scope: Scope, messages: Sequence[Remembered], *, afresh: bool = False
    ) -> int:
        """Return the tokens spent."""
        assert self._writer
        earlier = None if afresh else next(iter(await recall.by_id(self._database, scope, [recall.SUMMARY_ID])), None)
        written = None
        async with self._governance.budgets.meter(scope, "summary") as meter:
            try:
                written = await self._writer.summarise(earlier.text if earlier else "", messages, meter)
            finally:
                if meter.charges:
                    async with self._database.transaction() as transaction:
                        kept = bool(written and await summary.save(transaction, scope, written, messages, earlier))
                        detail = {**meter.record(), "messages": len(messages), "kept": kept}
                        await self._governance.audit.record(
                            transaction, "summary", channel, HEARTH, None, None, **detail
                        )
                        await meter.settle(transaction)
        return meter.tokens
