"""Brings each mirror up to date with Postgres. Nothing else waits for this."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta

import structlog
from sqlalchemy import text

from hearth.concurrency import backoff
from hearth.errors import HearthError
from hearth.events import Channel
from hearth.governance.audit import HEARTH
from hearth.governance.bundle import Governance
from hearth.governance.policy import Scope
from hearth.letta import contents
from hearth.letta.mirrors import HAS_LAPSED, IS_DUE
from hearth.letta.passages import Passages
from hearth.letta.server import Server
from hearth.memory.directory import Directory
from hearth.storage.database import Database, Row
from hearth.storage.presence import OWNER_IS_GONE

log = structlog.get_logger()

LOOKS_EVERY = 2.0  # seconds
WHILE_IN_DOUBT, AT_REST = timedelta(seconds=30), timedelta(minutes=10)

DUE = text(f"SELECT channel_id FROM letta_mirrors m WHERE {IS_DUE} ORDER BY due_at")
EXISTS = text("SELECT 1 FROM letta_mirrors WHERE channel_id = :channel")
# It stays due until it is released, in case this process dies. A change made from here on makes it due again.
CLAIM = text(f"""
    WITH claimed AS (
        UPDATE letta_mirrors m SET owner = :owner, due_at = now() FROM channels c
        WHERE m.channel_id = :channel AND c.id = :channel AND (owner IS NULL OR owner = :owner OR {OWNER_IS_GONE})
        RETURNING m.*, {HAS_LAPSED} AS has_lapsed
    ), taken AS (DELETE FROM letta_changes WHERE channel_id = (SELECT channel_id FROM claimed))
    SELECT * FROM claimed
""")
RELEASE = text("""
    UPDATE letta_mirrors SET owner = NULL, due_at = now() + CAST(:rest AS interval), problem = :problem,
        failures = :failures, synced_at = CASE WHEN :failures = 0 THEN now() ELSE synced_at END
    WHERE channel_id = :channel AND owner = :owner
""")
NOTE_BLOCK = text("UPDATE letta_mirrors SET block_id = :block WHERE channel_id = :channel")
NOTE_ARCHIVE = text("""
    WITH lost AS (DELETE FROM letta_passages WHERE channel_id = :channel)
    UPDATE letta_mirrors SET archive_id = :archive WHERE channel_id = :channel
""")
END = text("DELETE FROM letta_mirrors WHERE channel_id = :channel AND NOT wanted")


@dataclass(frozen=True)
class Syncer:
    governance: Governance
    server: Server

    async def run(self, owner: int) -> None:
        """With nothing to do, a round is one query and no request."""
        while True:
            try:
                is_busy = await self.round(owner)
            except Exception as error:  # whatever it is, answers go on
                is_busy = False
                log.warning("letta.failed", error=error)
            await asyncio.sleep(0 if is_busy else LOOKS_EVERY)

    async def round(self, owner: int) -> bool:
        """Return whether there is more to send."""
        is_busy = False
        for [key] in await self.governance.database.run(DUE):
            try:
                is_busy |= bool(await self._turn(key, owner, Counter(), thorough=False))
            except HearthError as error:
                log.warning("letta.behind", channel=key, error=error)
        return is_busy

    async def finish(self, key: int, owner: int) -> Counter[str]:
        """For a command: wait for whoever has the mirror, check all of its passages, and send all that is missing."""
        counts, thorough = Counter[str](), True
        while await self.governance.database.run(EXISTS, channel=key):
            has_more = await self._turn(key, owner, counts, thorough=thorough)
            if has_more is None:
                await asyncio.sleep(0.2)
            elif has_more:
                thorough = False
            else:
                break
        return counts

    async def _turn(self, key: int, owner: int, counts: Counter[str], *, thorough: bool) -> bool | None:
        """Return whether there is more to send, or None if another process has the mirror."""
        database, before = self.governance.database, counts.copy()
        if not (claimed := await database.run(CLAIM, channel=key, owner=owner)):
            return None
        [mirror], (channel, scope) = claimed, await Directory(database).with_key(key)
        work = _Turn(database, self.server, mirror, channel, scope, counts)
        try:
            rest = await (work.update(thorough=thorough) if mirror.wanted else work.take_down())
        except Exception as error:
            failures = mirror.failures + 1
            problem = str(error) if isinstance(error, HearthError) else type(error).__name__
            rest = timedelta(seconds=backoff(failures))
            await database.run(RELEASE, channel=key, owner=owner, rest=rest, problem=problem, failures=failures)
            raise
        finally:
            if done := counts - before:
                await self.governance.audit.record(database, "letta.update", channel, HEARTH, None, None, **done)
        await database.run(RELEASE, channel=key, owner=owner, rest=rest, problem=None, failures=0)
        return not rest


@dataclass(frozen=True)
class _Turn:
    """One process's hold on a mirror. Each way through it returns how long the mirror may rest."""

    database: Database
    server: Server
    mirror: Row
    channel: Channel
    scope: Scope
    counts: Counter[str]

    async def update(self, *, thorough: bool) -> timedelta:
        """Removals come before additions, which need Letta's embedding model and so fail more often."""
        await self._update_block()
        passages = self._passages(await self._archive())
        await (passages.compare_all() if thorough else passages.settle_doubts())
        wanted = {} if self.mirror.has_lapsed else await contents.memories(self.database, self.scope)
        await passages.remove_all_but(wanted)
        if await passages.add_missing(wanted):
            return timedelta()
        return WHILE_IN_DOUBT if await passages.has_doubts() else AT_REST

    async def take_down(self) -> timedelta:
        """An agent saves its own memories in the archive that it is attached to. Those are not hearth's to erase."""
        for block in await self.server.blocks(self.mirror.name, self.mirror.block_id):
            await self.server.delete_block(block)
            self.counts["summaries"] += 1
        for archive in await self.server.archives(self.mirror.name, self.mirror.archive_id):
            passages = self._passages(archive)
            is_shared = await passages.compare_all()
            await passages.remove_all_but({})
            if not is_shared:
                await self.server.delete_archive(archive)
            elif await passages.has_doubts():
                return WHILE_IN_DOUBT
        await self.database.run(END, channel=self.scope.channel_id)
        return timedelta()  # it may be wanted again by now

    async def _update_block(self) -> None:
        name, about = self.mirror.name, f"hearth's summary of {self.channel.title}."
        found = await self.server.blocks(name, self.mirror.block_id)
        block, *twins = found or [await self.server.make_block(name, about)]
        if block.id != self.mirror.block_id:
            await self.database.run(NOTE_BLOCK, channel=self.scope.channel_id, block=block.id)
        for twin in twins:
            await self.server.delete_block(twin)
        summary = "" if self.mirror.has_lapsed else await contents.summary(self.database, self.scope)
        self.counts["summaries"] += await self.server.fill_block(block, summary)

    async def _archive(self) -> str:
        name, about = self.mirror.name, f"hearth's memories of {self.channel.title}."
        found = await self.server.archives(name, self.mirror.archive_id)
        archive, *twins = found or [await self.server.make_archive(name, about)]
        if archive != self.mirror.archive_id:
            await self.database.run(NOTE_ARCHIVE, channel=self.scope.channel_id, archive=archive)
        for twin in twins:
            if not await self.server.passages(twin):
                await self.server.delete_archive(twin)
        return archive

    def _passages(self, archive: str) -> Passages:
        return Passages(self.database, self.server, self.scope, archive, self.counts)
