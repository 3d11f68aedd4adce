"""Decides when each channel's history is read, and knows whether it has a gap."""

import asyncio
import time
from contextlib import suppress

import structlog

from hearth.chat.adapter import Adapter, Frugal, PlatformError, Refused, patiently
from hearth.chat.reader import Reader
from hearth.chat.roster import Roster
from hearth.concurrency import backoff, cancel
from hearth.errors import HearthError
from hearth.events import Channel, Place
from hearth.memory.directory import Directory

log = structlog.get_logger()

ROUNDS_EVERY = 1800  # seconds; platforms can drop an event without dropping the connection
BRIEFLY = 4  # seconds that an answer waits for history
CHANNELS_AT_ONCE = 4


class History:
    def __init__(self, directory: Directory, adapter: Adapter, reader: Reader, roster: Roster) -> None:
        self._directory = directory
        self._adapter = adapter
        self._reader = reader
        self._roster = roster
        self._connection = 0  # counts the breaks in the stream of events
        self._read_during: dict[str, int] = {}
        self._reading: dict[str, tuple[asyncio.Task[None], float]] = {}
        self._round_due = asyncio.Event()
        self._checking: set[asyncio.Task[None]] = set()
        self._one_check_at_a_time = asyncio.Lock()

    def is_current(self, channel: Channel) -> bool:
        return self._read_during.get(channel.id) == self._connection

    def mind_the_gap(self) -> None:
        """Events may have been missed, in any channel."""
        self._connection += 1
        self._roster.mind_the_gap()
        self._round_due.set()

    def start_reading(self, channel: Channel) -> asyncio.Task[None]:
        if channel.id not in self._reading:
            self._read_during.setdefault(channel.id, -1)
            self._roster.read_ahead(channel)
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
                await self._reader.read_thread(place, None)
        except PlatformError, TimeoutError:
            return False
        return True

    async def run(self) -> None:
        try:
            await self._round_due.wait()
            while True:
                self._round_due.clear()
                try:
                    await self._round()
                    pause = self._adapter.rounds_every if isinstance(self._adapter, Frugal) else ROUNDS_EVERY
                except Exception as error:
                    log.warning("history.unlisted", platform=self._adapter.platform, error=error)
                    pause = 5
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self._round_due.wait()
        finally:
            await cancel([*self._checking, *(task for task, _ in self._reading.values())])

    async def _round(self) -> None:
        """Read every channel, the liveliest first, a few at a time."""
        listed = {channel.id: channel for channel in await patiently(self._adapter.channels)}
        for channel in listed.values():
            if self._adapter.serves(Place(channel)):
                await self._directory.observe(channel, surely=True)
        channels = {channel.id: channel for channel in await self._directory.channels(self._adapter.platform)} | listed
        under_way: set[asyncio.Task[None]] = set()
        for channel in channels.values():
            if self._adapter.serves(Place(channel)):
                under_way.add(self.start_reading(channel))
            if len(under_way) >= CHANNELS_AT_ONCE:
                _, under_way = await asyncio.wait(under_way, timeout=30, return_when=asyncio.FIRST_COMPLETED)

    async def _keep_trying(self, channel: Channel) -> None:
        failures, after_gap = 0, not self.is_current(channel)
        try:
            while True:
                connection = self._connection
                try:
                    after_gap &= await self._reader.read(channel)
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
                        if after_gap:
                            self._checking.add(task := asyncio.create_task(self._check_threads(channel)))
                            task.add_done_callback(self._checking.discard)
                        return
        finally:
            del self._reading[channel.id]

    async def _check_threads(self, channel: Channel) -> None:
        """It can wait, so it takes its turn, and leaves the platform's allowance to answers that are being resumed."""
        await asyncio.sleep(BRIEFLY)
        async with self._one_check_at_a_time:
            with suppress(HearthError):
                await self._reader.reread_latest_threads(channel)
