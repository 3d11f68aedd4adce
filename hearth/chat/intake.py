"""Commits each event, so that the adapter can acknowledge it."""

import asyncio
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import replace
from datetime import timedelta
from functools import partial

import structlog
from sqlalchemy import text

from hearth.agent.answer import as_query
from hearth.chat import duties
from hearth.chat.adapter import Adapter, PlatformError
from hearth.chat.ambient import muting
from hearth.chat.commands.remembering import renew_notes
from hearth.chat.entries import entry_of, without_file
from hearth.chat.history import History
from hearth.chat.postponed import Postponed
from hearth.chat.roster import Roster
from hearth.concurrency import KeyedLimit, backoff
from hearth.errors import Unavailable
from hearth.events import (
    SELF_MENTION,
    Channel,
    ChannelChanged,
    ChannelIdChanged,
    Connected,
    Event,
    FileDeleted,
    Joined,
    MemberChanged,
    Message,
    MessagesDeleted,
    Place,
    PlaceDeleted,
    Pressed,
    Reacted,
    RoleChanged,
    SharedExternally,
)
from hearth.governance.bundle import Governance
from hearth.memory import files, recall, store
from hearth.memory.directory import Directory
from hearth.memory.embedder import Embedder
from hearth.memory.together import Together
from hearth.storage.database import Database
from hearth.tools import approvals

log = structlog.get_logger()

TRIES = 8  # about half a minute: enough for a database restart, which Discord would not redeliver across
MENTIONS_KEPT = 100
NOT_APPROVED = "I am not set up for this server, so I store nothing here and will not answer. Ask whoever runs me."

DECLINE = text("INSERT INTO declined_workspaces VALUES (:platform, :id) ON CONFLICT DO NOTHING RETURNING 1")
UNDO_DECLINE = text("DELETE FROM declined_workspaces WHERE platform = :platform AND external_id = :id")


async def store_press(database: Database, directory: Directory, press: Pressed) -> Place | None:
    """As the reply that says the same, so that it is stored, checked and answered once like any other."""
    scope = await directory.scope(press.channel)
    for approval in await approvals.find(database, scope, press.code):
        said = f"{SELF_MENTION} {'approve' if press.approve else 'deny'} {approval.code}"
        channel = replace(press.channel, threaded=False)  # it cannot be the root of a thread
        reply = Message(channel, duties.PRESS + press.id, press.person, said, press.at, approval.thread, addressed=True)
        prepared = await store.prepare(directory, scope, [entry_of(reply, live=True)])
        async with database.transaction() as transaction:
            await store.save(transaction, scope, prepared)
            await duties.add(transaction, scope, reply)
        return Place(press.channel, approval.thread)
    return None


class Intake:
    def __init__(
        self,
        governance: Governance,
        directory: Directory,
        adapter: Adapter,
        history: History,
        roster: Roster,
        wake: Callable[[Place], None],
        stirred: Callable[[Channel], None],
        embedder: Embedder,
        stale_after: timedelta,
    ) -> None:
        self._governance = governance
        self._database = governance.database
        self._roster = roster
        self._directory = directory
        self._adapter = adapter
        self._history = history
        self._wake = wake
        self._stirred = stirred
        self._embedder = embedder
        self._stale_after = stale_after
        self._together = Together(governance.database)
        self._one_copy = KeyedLimit()
        self._mentions_stored: deque[Hashable] = deque(maxlen=MENTIONS_KEPT)
        self.postponed = Postponed(adapter.platform)

    async def receive(self, event: Event) -> None:
        for failures in range(1, TRIES + 1):
            try:
                return await self._apply(event)
            except Unavailable as error:  # the database, or OpenFGA
                if failures == TRIES:
                    log.error("event.not_stored", platform=self._adapter.platform, error=error)
                    self._history.mind_the_gap()
                    raise
                await asyncio.sleep(backoff(failures, longest=8))
        return None

    async def _apply(self, event: Event) -> None:
        match event:
            case Message(own=True):
                pass  # stored when it was posted
            case Message() if not self._adapter.serves(Place(event.channel)):
                if event.addressed:
                    await self._decline(event)
            case Message():
                await (self._save_once(event) if event.addressed else self._save(event))
            case MessagesDeleted() | PlaceDeleted() | FileDeleted():
                await (self._delete_file(event) if isinstance(event, FileDeleted) else self._delete(event))
            case Reacted():
                react = partial(muting.react, self._governance, self._directory, event)
                await self.postponed.attempt(react, in_turn=event.emoji in (muting.GOOD, muting.BAD))
            case RoleChanged() | MemberChanged() | SharedExternally():
                await self._roster.apply(event)
            case Pressed() if self._adapter.serves(Place(event.channel)):
                await self._press(event)
            case ChannelIdChanged():
                await self._directory.change_id(event.platform, event.old_id, event.new_id)
            case Joined() | ChannelChanged() if self._adapter.serves(Place(event.channel)):
                await self._directory.observe(event.channel, surely=True)
                self._history.notice(event.channel, joined=isinstance(event, Joined))
            case Connected():
                log.info("platform.connected", platform=event.platform)
                self._history.mind_the_gap()

    async def _save_once(self, mention: Message) -> None:
        """Slack sends each twice. To store the second would change nothing, and hold up the answer."""
        key = mention.channel, mention.id, mention.edited_at
        async with self._one_copy(key):
            if key not in self._mentions_stored:
                self._embedder.expect(as_query(mention.text))  # on another core, while it is stored and claimed
                await self._save(mention)
                self._mentions_stored.append(key)

    async def _save(self, message: Message) -> None:
        scope = await self._directory.observe(message.channel)
        prepared = await store.prepare(self._directory, scope, [entry_of(message, live=True)])
        if duties.is_owed_after_edit(message, self._stale_after):
            async with self._database.transaction() as transaction:
                await store.save(transaction, scope, prepared)
                is_new = await muting.take_on(transaction, self._governance, scope, message)
            if is_new:
                self._wake(message.answer_place)
        elif message.edited_at:  # it may have much to withdraw, which others should not wait for
            await store.save(self._database, scope, prepared)
        else:
            await self._together.save(scope, prepared)
        if message.edited_at:
            await self.postponed.attempt(partial(renew_notes, self._governance, self._directory, scope, [message]))
        self._history.notice(message.channel)
        if not (message.edited_at and message.author.is_bot):  # a status message may be edited all day
            self._stirred(message.channel)

    async def _press(self, press: Pressed) -> None:
        if place := await store_press(self._database, self._directory, press):
            self._wake(place)

    async def _delete(self, event: MessagesDeleted | PlaceDeleted) -> None:
        if found := await self._directory.find(event.platform, event.channel_id):
            channel, scope = found
            if isinstance(event, MessagesDeleted):
                await store.delete(self._database, scope, event.ids)
            else:
                await store.delete_place(self._database, scope, event.thread)
            self._stirred(channel)

    async def _delete_file(self, event: FileDeleted) -> None:
        for channel_id, message_id in await files.shared_in(self._database, event.platform, event.file_id):
            if found := await self._directory.find(event.platform, channel_id):
                channel, scope = found
                stored = await recall.by_id(self._database, scope, [message_id])
                entries = [without_file(message, channel, event.file_id) for message in stored]
                await store.save(self._database, scope, await store.prepare(self._directory, scope, entries))

    async def _decline(self, message: Message) -> None:
        workspace = {"platform": message.channel.platform, "id": message.channel.workspace}
        if await self._database.run(DECLINE, **workspace):
            log.warning("workspace.not_approved", **workspace)
            try:
                await self._adapter.post(
                    Place(message.channel, message.thread), NOT_APPROVED, message.channel.workspace
                )
            except PlatformError:
                await self._database.run(UNDO_DECLINE, **workspace)
