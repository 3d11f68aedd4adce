"""Reads what hearth did not see live: a channel's recent past when it joins, and the gap after an outage."""

from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from sqlalchemy import text

from hearth.chat import duties
from hearth.chat.adapter import Adapter, NoThread, Refused
from hearth.chat.ambient import muting
from hearth.chat.commands.remembering import renew_notes
from hearth.chat.entries import entry_of
from hearth.events import Channel, Message, Place
from hearth.governance.bundle import Governance
from hearth.governance.policy import Scope
from hearth.memory import erasure, recall, store
from hearth.memory.directory import Directory
from hearth.settings import Settings

CLOCK_SLACK = timedelta(minutes=5)  # the platform's clock is not ours
LOOK_BEHIND = 100  # messages before a gap that are read again, for edits, deletions and new replies under them
RECENT = timedelta(days=7)
THREADS_REREAD = 5

READ_UNTIL = text("SELECT read_until FROM channels WHERE id = :channel")
ADVANCE = text("UPDATE channels SET read_until = greatest(read_until, :until) WHERE id = :channel")


@dataclass
class _Found:
    mentions: list[Message] = field(default_factory=list)
    threads: dict[str, datetime] = field(default_factory=dict)


class Reader:
    """Live messages never move a channel's watermark. Only a finished read does, so a crash cannot hide a gap."""

    def __init__(
        self,
        governance: Governance,
        directory: Directory,
        adapter: Adapter,
        settings: Settings,
        wake: Callable[[Place], None],
    ) -> None:
        self._governance = governance
        self._database = governance.database
        self._directory = directory
        self._adapter = adapter
        self._settings = settings
        self._wake = wake

    async def read(self, channel: Channel) -> bool:
        """True if the channel had been read before."""
        scope, began = await self._directory.scope(channel), datetime.now(UTC)
        [[read_until]] = await self._database.run(READ_UNTIL, channel=scope.channel_id)
        since: datetime | None = read_until and read_until - CLOCK_SLACK
        found = await self._read_place(
            Place(channel), since, LOOK_BEHIND if since else self._settings.backfill_messages
        )
        if since:
            # Slack lists a thread under its first post, which may lie further back than was read.
            for thread in await recall.live_threads(self._database, scope, since - RECENT):
                found.threads.setdefault(thread, began)
        # Missed mentions need not wait for threads that are too old to hold one.
        stale = began - self._settings.stale_after
        for thread, last_reply_at in sorted(found.threads.items(), key=lambda entry: entry[1], reverse=True):
            if last_reply_at < stale:
                await self._take_on(scope, found.mentions)
            if since is None or last_reply_at >= since:
                with suppress(Refused):  # deleted meanwhile
                    found.mentions += await self.read_thread(Place(channel, thread), since)
        await self._take_on(scope, found.mentions)
        await self._database.run(ADVANCE, channel=scope.channel_id, until=began)
        return since is not None

    async def read_thread(self, place: Place, since: datetime | None) -> list[Message]:
        """Return the mentions in it that are owed an answer."""
        newest = await erasure.newest_key(self._database)
        try:
            return (await self._read_place(place, since, None)).mentions
        except NoThread:
            await self._forget_vanished(place, datetime.fromtimestamp(0, UTC), newest, set())
            return []

    async def reread_latest_threads(self, channel: Channel) -> None:
        """Nothing but reading a thread shows that a reply in it was edited or deleted."""
        scope, since = await self._directory.scope(channel), datetime.now(UTC) - RECENT
        for thread in (await recall.live_threads(self._database, scope, since))[:THREADS_REREAD]:
            with suppress(Refused):
                await self.read_thread(Place(channel, thread), since)

    async def _read_place(self, place: Place, since: datetime | None, wanted: int | None) -> _Found:
        """Stop once `wanted` messages from before `since` have been read."""
        scope, newest = await self._directory.scope(place.channel), await erasure.newest_key(self._database)
        found, present = _Found(), set[str]()
        # All that the platform has from this time on has been seen.
        whole_from = since if place.thread else datetime.now(UTC) - RECENT
        async with aclosing(self._adapter.history(place, since)) as pages:
            async for page in pages:
                messages = page.messages if since else page.messages[:wanted]
                if page.deleted:
                    await store.delete(self._database, scope, page.deleted)
                await self._save(scope, messages)
                found.mentions += [one for one in messages if duties.is_owed(one, self._settings.stale_after)]
                for one in (one for one in messages if since and one.addressed and one.sent_at >= since):
                    async with self._database.transaction() as transaction:  # a mute does not go stale
                        await muting.heed(transaction, self._governance, scope, one)
                found.threads |= page.threads
                present.update(page.ids)
                if wanted is not None:
                    wanted -= sum(since is None or message.sent_at < since for message in messages)
                    if wanted <= 0:
                        whole_from = min((message.sent_at for message in messages), default=None)
                        break
        if since and whole_from:
            await self._forget_vanished(place, whole_from, newest, present)
        return found

    async def _forget_vanished(self, place: Place, since: datetime, newest: int, present: set[str]) -> None:
        if pattern := self._adapter.message_ids:
            scope = await self._directory.scope(place.channel)
            await erasure.forget_vanished(self._database, scope, place.thread, since, newest, present, pattern)

    async def _save(self, scope: Scope, messages: list[Message]) -> None:
        if messages:
            # Pages come newest first, and a stable sort keeps that order among messages of the same millisecond.
            newest_first = sorted(messages, key=lambda message: message.sent_at, reverse=True)
            entries = [entry_of(message) for message in reversed(newest_first)]
            await store.save(self._database, scope, await store.prepare(self._directory, scope, entries))
            await renew_notes(self._governance, self._directory, scope, messages)

    async def _take_on(self, scope: Scope, mentions: list[Message]) -> None:
        """Only now, when what surrounds them is stored too."""
        if not mentions:
            return
        mentions.sort(key=lambda message: message.sent_at)
        async with self._database.transaction() as transaction:
            places = [m.answer_place for m in mentions if await muting.take_on(transaction, self._governance, scope, m)]
        for place in places:
            self._wake(place)
        mentions.clear()
