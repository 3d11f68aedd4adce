"""Follows /sync, fills its gaps, and passes on what happened."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import nio
import structlog

from hearth.chat.adapter import Json, Notebook, PlatformError, Receive, Refused, patiently
from hearth.errors import HearthError
from hearth.events import Connected, Event, MemberChanged, Message, MessagesDeleted, Reacted, Role, SharedExternally
from hearth_adapters.matrix.client import Client, path_to
from hearth_adapters.matrix.parser import as_event_id, field, is_redacted, joined, moment, relation
from hearth_adapters.matrix.rooms import Rooms, set_aside
from hearth_adapters.matrix.settings import MatrixSettings
from hearth_adapters.matrix.sync import Batch

log = structlog.get_logger()

MOST_KEPT = 2000
TONES = dict.fromkeys([0xFE0F, *range(0x1F3FB, 0x1F400)])


class Timeline:
    def __init__(self, client: Client, settings: MatrixSettings, notebook: Notebook, receive: Receive) -> None:
        self._client = client
        self._settings = settings
        self._notebook = notebook
        self._receive = receive
        self.rooms = Rooms(notebook, client.rooms)
        self._locked: deque[tuple[str, Json]] = deque(maxlen=MOST_KEPT)  # their keys may yet come
        self._reactions: deque[tuple[str, Reacted]] = deque(maxlen=MOST_KEPT)  # a redaction names only an id
        self._invitations: dict[str, str] = {}
        self._since: str | None = None
        self._saved: Json = {}

    async def begin(self, on_synced: Callable[[], None]) -> None:
        """nio keeps no room's state across a restart, so this asks for all of it."""
        self._saved = (await self._notebook.read()).get(self._client.device_id, {})
        self._since, self._invitations = self._saved.get("since"), dict(self._saved.get("invitations", {}))
        await self.rooms.load()
        batch = await self._client.news(self._since, wait=None)
        for gone in self._client.rooms.keys() - batch.joined.keys():
            self.rooms.forget(gone)
        await self._describe(batch)
        await self._client.tend_keys()
        on_synced()
        await self._receive(Connected("matrix"))
        await self._take(batch)

    async def follow(self, wait: float) -> None:
        batch = await self._client.news(self._since, wait)
        await self._describe(batch)
        await self._take(batch)

    async def _describe(self, batch: Batch) -> None:
        for room_id, news in batch.joined.items():
            await self.rooms.describe(self._client.rooms[room_id], news.state_changes, self._receive)

    async def _take(self, batch: Batch) -> None:
        """The token moves on only once all before it is committed. With none, the core reads history instead."""
        for room_id in batch.left:
            self.rooms.forget(room_id)
            await self._receive(MemberChanged("matrix", room_id, None, is_member=False))
        for room_id, news in batch.joined.items() if self._since else ():
            if news.gap_until:
                await self._fill_gap(room_id, news.gap_until)
            for event in news.timeline:
                await self._pass_on(room_id, event)
        if batch.may_bring_keys:
            for room_id, locked in [self._locked.popleft() for _ in range(len(self._locked))]:
                await self._pass_on(room_id, locked)
        self._invitations |= batch.inviters
        await self._answer_invitations()
        if (reached := {"since": batch.token, "invitations": dict(self._invitations)}) != self._saved:
            await self._notebook.write(self._client.device_id, reached)
            self._since, self._saved = batch.token, reached
        try:
            await self._client.tend_keys()
        except PlatformError as error:
            log.warning("matrix.keys_untended", error=error)

    async def _fill_gap(self, room_id: str, until: str) -> None:
        """History would bring the messages back, but not a redaction of an old one, nor a reaction."""
        start = self._since
        with suppress(Refused):
            while start:
                path = path_to("rooms", room_id, "messages", dir="f", limit=500, to=until, start=start)
                page = await patiently(partial(self._client.get, path))
                for event in page["chunk"]:
                    await self._pass_on(room_id, event)
                start = page.get("end") if page.get("end") != start else None

    async def _answer_invitations(self) -> None:
        for room_id, inviter in list(self._invitations.items()):
            is_welcome = self._settings.role_of(inviter) is not Role.GUEST
            try:
                await (self._client.join(room_id) if is_welcome else self._client.room_leave(room_id))
            except PlatformError as error:
                log.warning("matrix.invitation_unanswered", room=room_id, error=error)
                if not isinstance(error, Refused):
                    continue
            del self._invitations[room_id]
            if not is_welcome:
                log.warning("matrix.invitation_declined", room=room_id, inviter=inviter)

    async def _pass_on(self, room_id: str, event: Json) -> None:
        if (room := self._client.rooms.get(room_id)) is None:
            return
        try:
            for found in await self._events(room, self._client.readable(room_id, event)):
                await self._receive(found)
        except HearthError:
            raise
        except Exception as error:  # it would come again and again, and nothing after it
            log.error("event.skipped", platform="matrix", room=room_id, error=error)

    async def _events(self, room: nio.MatrixRoom, event: Json) -> list[Event]:
        match event.get("type"):
            case "m.room.message":
                return list(filter(None, [await self._message(room, event)]))
            case "m.room.encrypted":
                self._locked.append((room.room_id, event))
            case "m.room.redaction":
                return await self._redaction(room.room_id, event)
            case "m.reaction" if target := relation(event, "m.annotation"):
                emoji = field(event, str, "content", "m.relates_to", "key").translate(TONES)
                reaction = Reacted("matrix", room.room_id, target, event["sender"], emoji, moment(event), added=True)
                self._reactions.append((event["event_id"], reaction))
                return [reaction]
            case "m.room.member" if (who := field(event, str, "state_key")) and who != room.own_user_id:
                is_foreign = who in room.users and self._settings.is_foreign(who)
                changed = MemberChanged("matrix", room.room_id, who, who in joined(room))
                return [changed, *[SharedExternally("matrix", room.room_id)] * is_foreign]
        return []

    async def _message(self, room: nio.MatrixRoom, event: Json) -> Message | None:
        if event["sender"] == room.own_user_id:
            return None
        if (edited := relation(event, "m.replace")) is None:
            return self.rooms.message(room, event)
        original = await self._client.event(room.room_id, edited)
        message = original and self.rooms.message(room, original, event)
        return message if message and message.edited_at else None

    async def _redaction(self, room_id: str, event: Json) -> list[Event]:
        """A server may pass on one that its sender had no right to, so this asks whether it took effect."""
        target = as_event_id(event.get("redacts") or field(event, str, "content", "redacts"))
        if not target or ((left := await self._client.event(room_id, target)) and not is_redacted(left)):
            return []
        undone = [replace(one, added=False, at=moment(event)) for key, one in self._reactions if key == target]
        channels = [room_id, *[set_aside(room_id)] * self.rooms.was_direct(room_id)]
        return [*undone] or [MessagesDeleted("matrix", channel, (target,)) for channel in channels]
