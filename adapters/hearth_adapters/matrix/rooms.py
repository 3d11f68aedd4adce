"""Which channel each room is.

A direct message reads all of its person's channels, and any room can gain a member. So a room is a direct message only
if it has never been anything else. When it stops being one, its memory is set aside, and a new channel begins.
"""

from datetime import UTC, datetime

import nio

from hearth.chat.adapter import Json, Notebook, Receive, Refused
from hearth.events import Channel, ChannelChanged, ChannelIdChanged, Joined, Message
from hearth_adapters.matrix.parser import message_of, moment
from hearth_adapters.matrix.settings import server_of


def set_aside(room_id: str) -> str:
    return f"{room_id}/direct"


class Rooms:
    def __init__(self, notebook: Notebook, states: dict[str, nio.MatrixRoom]) -> None:
        self._notebook = notebook
        self.states = states
        self.channels: dict[str, Channel] = {}
        # For each room: `with` whom it is a direct message, or from when it is a `channel`.
        self._notes: dict[str, Json] = {}

    async def load(self) -> None:
        self._notes = await self._notebook.read()

    def of(self, channel: Channel) -> nio.MatrixRoom:
        room = self.states.get(channel.id)
        if room is None or (channel.kind == "direct" and not self.is_direct(room)):
            raise Refused("hearth is not in that room, or it is no longer a direct message.")
        return room

    def is_direct(self, room: nio.MatrixRoom) -> bool:
        note = self._notes.get(room.room_id, {})
        return "with" in note and _is_for_two(room, set(note["with"]))

    def was_direct(self, room_id: str) -> bool:
        return bool(self._notes.get(room_id, {}).get("channel"))

    def message(self, room: nio.MatrixRoom, event: Json, edit: Json | None = None) -> Message | None:
        begins = self._notes.get(room.room_id, {}).get("channel", 0)
        if (channel := self.channels.get(room.room_id)) is None or moment(event).timestamp() < begins:
            return None
        return message_of(room, channel, event, edit)

    async def describe(self, room: nio.MatrixRoom, changes: list[Json], receive: Receive) -> None:
        """`changes` are the state events of one /sync, which also tell of someone who has come and gone."""
        key, note = room.room_id, self._notes.get(room.room_id, {})
        if "channel" not in note:
            members = [one for one in changes if one["type"] == "m.room.member"]
            people = {*note.get("with", ()), *(one["state_key"] for one in members)} - {room.own_user_id}
            if _is_for_two(room, people):
                await self._note(key, {"with": sorted(people)})
            elif not note:
                await self._note(key, {"channel": 0})
            else:
                self.channels.pop(key, None)
                await receive(ChannelIdChanged("matrix", key, set_aside(key)))
                newcomers = [one for one in members if one["state_key"] not in (*note["with"], room.own_user_id)]
                began = min(map(moment, newcomers), default=datetime.now(UTC))
                await self._note(key, {"channel": began.timestamp()})
        channel, before = self._channel(room), self.channels.get(key)
        if channel != before:
            self.channels[key] = channel
            try:
                await receive(ChannelChanged(channel) if before or "channel" in note else Joined(channel))
            except BaseException:
                del self.channels[key]
                raise

    def forget(self, room_id: str) -> None:
        self.states.pop(room_id, None)
        self.channels.pop(room_id, None)

    def _channel(self, room: nio.MatrixRoom) -> Channel:
        home, key = server_of(room.own_user_id), room.room_id
        if self.is_direct(room):
            return Channel("matrix", home, key, None, "direct", threaded=False)
        name = room.name or (room.canonical_alias or "").lstrip("#").partition(":")[0] or key
        return Channel("matrix", home, key, name, "public" if room.join_rule == "public" else "private", threaded=True)

    async def _note(self, room_id: str, note: Json) -> None:
        if note != self._notes.get(room_id):
            await self._notebook.write(room_id, note)
            self._notes[room_id] = note


def _is_for_two(room: nio.MatrixRoom, ever_in_it: set[str]) -> bool:
    is_closed = room.join_rule == "invite" and room.history_visibility != "world_readable"
    return is_closed and not room.is_named and len((room.users.keys() | ever_in_it) - {room.own_user_id}) <= 1
