"""Reads what hearth did not see live: a channel's recent past when it joins, and the gap after an outage."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing, suppress
from datetime import UTC, datetime, timedelta

import structlog
from sqlalchemy import text

from hearth.chat import duties
from hearth.chat.adapter import Adapter, PlatformError, Refused, patiently
from hearth.concurrency import backoff, cancel
from hearth.events import Channel, Message, Place
from hearth.governance.policy import Scope
from hearth.memory import recall, store
from hearth.memory.directory import Directory
from hearth.settings import Settings
from hearth.storage.database import Database

log = structlog.get_logger()

CLOCK_SLACK = timedelta(minutes=5)  # the platform's clock is not ours
LOOK_BEHIND = 100  # messages before a gap that are read again, for their edits and for new replies under them
LIVE_THREAD = timedelta(days=7)
ROUNDS_EVERY = 1800  # seconds; platforms can drop an event without dropping the connection
BRIEFLY = 4  # seconds that an answer waits for history
CHANNELS_AT_ONCE = 4

READ_UNTIL = text("SELECT read_until FROM channels WHERE id = :channel")
ADVANCE = text("UPDATE channels SET read_until = greatest(read_until, :until) WHERE id = :channel")


class History:
    """Live messages never move a channel's watermark. Only a finished read does, so a crash cannot hide a gap."""

    def __init__(
        self,
        database: Database,
        directory: Directory,
        adapter: Adapter,
        settings: Settings,
        wake: Callable[[Place], None],
    ) -> None:
        self._database = database
        self._directory = directory
        self._adapter = adapter
        self._settings = settings
        self._wake = wake
        self._connection = 0  # counts the breaks in the stream of events
        self._read_during: dict[str, int] = {}
        self._reading: dict[str, tuple[asyncio.Task[None], float]] = {}
        self._round_due = asyncio.Event()

    def is_current(self, channel: Channel) -> bool:
        return self._read_during.get(channel.id) == self._connection

    def mind_the_gap(self) -> None:
        """Events may have been missed, in any channel."""
        self._connection += 1
        self._round_due.set()

    def start_reading(self, channel: Channel) -> asyncio.Task[None]:
        if channel.id not in self._reading:
            self._read_during.setdefault(channel.id, -1)
            self._reading[channel.id] = asyncio.create_task(self._keep_trying(channel)), time.monotonic()
        return self._reading[channel.id][0]

    def notice(self, channel: Channel, *, joined: bool = False) -> None:
        if joined or channel.id not in self._read_during:
            self._read_during[channel.id] = -1
            self.start_reading(channel)

    async def wait_briefly(self, channel: Channel) -> None:
        """A long read holds up only the questions that come as it begins."""
        reading = self.start_reading(channel)
        await asyncio.wait([reading], timeout=max(0, self._reading[channel.id][1] + BRIEFLY - time.monotonic()))

    async def read_thread_briefly(self, place: Place) -> bool:
        try:
            async with asyncio.timeout(BRIEFLY):
                await self._read_thread(await self._directory.scope(place.channel), place, None)
        except (PlatformError, TimeoutError):
            return False
        return True

    async def run(self) -> None:
        try:
            await self._round_due.wait()
            while True:
                self._round_due.clear()
                try:
                    await self._round()
                    pause = ROUNDS_EVERY
                except Exception as error:
                    log.warning("history.unlisted", platform=self._adapter.platform, error=error)
                    pause = 5
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._round_due.wait(), pause)
        finally:
            await cancel([task for task, _ in self._reading.values()])

    async def _round(self) -> None:
        """Read every channel, the liveliest first, a few at a time."""
        listed = {channel.id: channel for channel in await patiently(self._adapter.channels)}
        channels = {channel.id: channel for channel in await self._directory.channels(self._adapter.platform)} | listed
        under_way: set[asyncio.Task[None]] = set()
        for channel in channels.values():
            if self._adapter.serves(Place(channel)):
                under_way.add(self.start_reading(channel))
            if len(under_way) >= CHANNELS_AT_ONCE:
                _, under_way = await asyncio.wait(under_way, timeout=30, return_when=asyncio.FIRST_COMPLETED)

    async def _keep_trying(self, channel: Channel) -> None:
        failures = 0
        try:
            while True:
                connection = self._connection
                try:
                    await self._read(channel)
                except Refused as error:  # usually hearth has left it
                    log.debug("history.refused", channel=channel.id, error=error)
                    return
                except Exception as error:
                    failures += 1
                    log.warning("history.retrying", channel=channel.id, error=error)
                    await asyncio.sleep(backoff(failures))
                else:
                    self._read_during[channel.id] = connection
                    if self.is_current(channel):
                        return
        finally:
            del self._reading[channel.id]

    async def _read(self, channel: Channel) -> None:
        scope, began = await self._directory.scope(channel), datetime.now(UTC)
        [[read_until]] = await self._database.run(READ_UNTIL, channel=scope.channel_id)
        since: datetime | None = read_until and read_until - CLOCK_SLACK
        mentions, threads = await self._read_top_level(scope, channel, since)
        if since:
            # Slack lists a thread under its first post, which may lie further back than was read.
            for thread in await recall.live_threads(self._database, scope, since - LIVE_THREAD):
                threads.setdefault(thread, began)
        # Missed mentions need not wait for threads that are too old to hold one.
        stale = began - self._settings.stale_after
        for thread, last_reply_at in sorted(threads.items(), key=lambda entry: entry[1], reverse=True):
            if last_reply_at < stale:
                await self._take_on(scope, mentions)
            if since is None or last_reply_at >= since:
                with suppress(Refused):  # deleted meanwhile
                    mentions += await self._read_thread(scope, Place(channel, thread), since)
        await self._take_on(scope, mentions)
        await self._database.run(ADVANCE, channel=scope.channel_id, until=began)

    async def _read_top_level(
        self, scope: Scope, channel: Channel, since: datetime | None
    ) -> tuple[list[Message], dict[str, datetime]]:
        mentions: list[Message] = []
        threads: dict[str, datetime] = {}
        wanted = LOOK_BEHIND if since else self._settings.backfill_messages
        async with aclosing(self._adapter.history(Place(channel), since)) as pages:
            async for page in pages:
                messages = page.messages if since else page.messages[:wanted]
                mentions += await self._save(scope, messages)
                threads |= page.threads
                wanted -= sum(since is None or message.sent_at < since for message in messages)
                if wanted <= 0:
                    break
        return mentions, threads

    async def _read_thread(self, scope: Scope, place: Place, since: datetime | None) -> list[Message]:
        mentions = []
        async with aclosing(self._adapter.history(place, since)) as pages:
            async for page in pages:
                mentions += await self._save(scope, page.messages)
        return mentions

    async def _save(self, scope: Scope, messages: list[Message]) -> list[Message]:
        """Return those that are owed an answer."""
        if messages:
            await store.save(self._database, scope, await store.prepare(self._directory, scope, messages))
        return [message for message in messages if duties.is_owed(message, self._settings.stale_after)]

    async def _take_on(self, scope: Scope, mentions: list[Message]) -> None:
        """Only now, when what surrounds them is stored too."""
        mentions.sort(key=lambda message: message.sent_at)
        for place in [m.answer_place for m in mentions if await duties.add(self._database, scope, m)]:
            self._wake(place)
        mentions.clear()
