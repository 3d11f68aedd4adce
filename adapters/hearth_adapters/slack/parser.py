"""Turns Slack's payloads into events, looking up the people and channels that they name."""

import asyncio
import time
from collections.abc import Iterable
from functools import partial
from typing import Literal

from hearth.chat.adapter import Json, PlatformError, Refused, Unconfirmed, patiently
from hearth.concurrency import cancel
from hearth.events import (
    Channel,
    ChannelChanged,
    ChannelIdChanged,
    Event,
    FileDeleted,
    Joined,
    MemberChanged,
    Message,
    MessagesDeleted,
    Person,
    PlaceDeleted,
    Pressed,
    Reacted,
    RoleChanged,
    SharedExternally,
)
from hearth_adapters.slack.access import Identity
from hearth_adapters.slack.api import SlackApi
from hearth_adapters.slack.messages import MessageReader, is_spoken, moment, name_of, users_in
from hearth_adapters.slack.people import is_colleague, role_of

EMOJI = {"+1": "👍", "thumbsup": "👍", "-1": "👎", "thumbsdown": "👎", "mute": "🔇"}
LIVE_PATIENCE = 1  # seconds that a lookup may hold up an event; Slack wants its acknowledgement within three


class Lookup:
    """Remembers what one `*.info` method said. A slow lookup goes on in the background, for next time."""

    def __init__(self, api: SlackApi, method: str, key: str) -> None:
        self._api, self._method, self._key = api, method, key
        self._asking: dict[str, tuple[asyncio.Task[None], float]] = {}
        self.known: dict[str, Json] = {}

    def start(self, ids: Iterable[str]) -> list[tuple[asyncio.Task[None], float]]:
        missing = [one for one in ids if one not in self.known]
        for one in missing:
            if one not in self._asking:
                self._asking[one] = asyncio.create_task(self._ask(one)), time.monotonic()
        return [self._asking[one] for one in missing]

    async def learn(self, ids: Iterable[str], patience: float | None) -> None:
        if waiting := self.start(ids):
            timeout = patience and max(0, max(began for _, began in waiting) + patience - time.monotonic())
            await asyncio.wait([task for task, _ in waiting], timeout=timeout)

    async def _ask(self, one: str) -> None:
        try:
            response = await patiently(partial(self._api.call, self._method, **{self._key: one}))
            self.known[one] = response.get(self._key) or {}
        except Refused:
            self.known[one] = {}
        except PlatformError:
            pass
        finally:
            del self._asking[one]

    async def close(self) -> None:
        await cancel([task for task, _ in self._asking.values()])


class Parser:
    def __init__(self, api: SlackApi, me: Identity) -> None:
        self._me = me
        self.users = Lookup(api, "users_info", "user")
        self.channels = Lookup(api, "conversations_info", "channel")
        self._reader = MessageReader(self.users.known, me.user_id, me.bot_id)

    def look_ahead(self, event: Json) -> None:
        """Start the lookups before the event has its turn, so that a queue of events waits for them only once."""
        if event.get("type") in ("message", "app_mention") and "channel" in event and is_spoken(event):
            self.channels.start([event["channel"]])
            self.users.start(users_in(event) - {self._me.user_id})

    async def events(self, event: Json) -> list[Event]:
        match event:
            case {"type": "message", "subtype": "message_deleted", "channel": str(channel), "deleted_ts": str(ts)}:
                return [MessagesDeleted("slack", channel, (ts,))]
            case {"type": "message", "channel": str(channel), "message": {"subtype": "tombstone", "ts": str(ts)}}:
                return [MessagesDeleted("slack", channel, (ts,))]
            case {"type": "message", "subtype": "message_changed", "channel": str(), "message": dict(changed)}:
                # Previews and reply counts change a message too. Those carry no `edited`, but nor may a bot's update.
                edited = changed.get("edited") or (changed.get("bot_id") and {"ts": event.get("ts")})
                if edited and str(event.get("ts", "")).startswith(str(edited.get("ts")).split(".")[0]):
                    edited = {"ts": event["ts"]}  # finer than the whole seconds of `edited`
                return [*await self._live(event, {**changed, "edited": edited})]
            case {"subtype": "channel_convert_to_private" | "channel_convert_to_public", "channel": str(channel)}:
                await self.channels.learn([channel], LIVE_PATIENCE)
                described = self.channels.known.setdefault(channel, {"name": channel})
                described["is_private"] = event["subtype"].endswith("private")
                return [ChannelChanged(self.channel(channel))]
            case {"type": "message" | "app_mention", "channel": str()}:
                return [*await self._live(event, event)]
            case {"type": "member_joined_channel", "user": self._me.user_id, "channel": str(channel)}:
                await self.channels.learn([channel], LIVE_PATIENCE)
                return [Joined(self.channel(channel))]
            case {"type": "channel_deleted" | "group_deleted", "channel": str(channel)}:
                return [PlaceDeleted("slack", channel)]
            case {"type": "file_deleted", "file_id": str(file)}:
                return [FileDeleted("slack", file)]
            case {"type": "channel_id_changed", "old_channel_id": str(old), "new_channel_id": str(new)}:
                return [ChannelIdChanged("slack", old, new)]
            case {"type": "channel_rename" | "group_rename", "channel": {"id": str(channel)}}:
                self.channels.known.pop(channel, None)
        return self._of_people(event)

    def _of_people(self, event: Json) -> list[Event]:
        match event:
            case {
                "type": "reaction_added" | "reaction_removed" as kind,
                "user": str(user),
                "reaction": str(name),
                "item": {"channel": str(channel), "ts": str(ts)},
                "event_ts": str(at),
            } if user != self._me.user_id and (emoji := EMOJI.get(name.partition("::")[0])):
                return [Reacted("slack", channel, ts, user, emoji, moment(at), kind == "reaction_added")]
            case {"type": "user_change", "user": {"id": str(user)} as changed}:
                if user in self.users.known:
                    self.users.known[user] = dict(changed)
                return [RoleChanged("slack", self._me.team_id, user, role_of(dict(changed), self._me))]
            case {
                "type": "member_joined_channel" | "member_left_channel" as kind,
                "user": str(user),
                "channel": str(id_),
            }:
                who = None if user == self._me.user_id else user
                return [MemberChanged("slack", id_, who, is_member=kind == "member_joined_channel")]
            case {"type": "channel_left" | "group_left", "channel": str(channel)}:
                return [MemberChanged("slack", channel, None, is_member=False)]
            case {"type": "channel_shared", "channel": str(channel)}:
                return [SharedExternally("slack", channel)]
        return []

    async def press(self, body: Json) -> Pressed:
        channel, user, action = body["channel"]["id"], body["user"]["id"], body["actions"][0]
        await asyncio.gather(self.channels.learn([channel], LIVE_PATIENCE), self.users.learn([user], LIVE_PATIENCE))
        person, at = Person(user, name_of(self.users.known.get(user, {}))), action["action_ts"]
        return Pressed(
            self.channel(channel), f"{user}-{at}", person, moment(at), action["value"], action["action_id"] == "approve"
        )

    async def _live(self, event: Json, payload: Json) -> list[Message]:
        await self.channels.learn([event["channel"]], LIVE_PATIENCE)
        if event.get("channel_type") == "group":  # its notice may have gone to another process
            self.channels.known.get(event["channel"], {})["is_private"] = True
        return await self.messages(self.channel(event["channel"]), [payload], LIVE_PATIENCE)

    def channel(self, channel_id: str) -> Channel:
        """One that Slack has not described yet counts as private."""
        info = self.channels.known.get(channel_id, {})
        direct = bool(info.get("is_im", channel_id.startswith("D")))
        private = not info or info.get("is_private") or info.get("is_mpim")
        kind: Literal["direct", "private", "public"] = "direct" if direct else "private" if private else "public"
        return Channel("slack", self._me.team_id, channel_id, info.get("name"), kind, threaded=not direct)

    async def messages(self, channel: Channel, payloads: list[Json], patience: float | None = None) -> list[Message]:
        spoken = list(filter(is_spoken, payloads))
        await self.users.learn(
            {user for payload in spoken for user in users_in(payload)} - {self._me.user_id}, patience
        )
        messages = [self._reader.read(channel, payload) for payload in spoken]
        return [m for m in messages if channel.kind != "direct" or m.own or self._is_colleague(m.author.id)]

    def _is_colleague(self, user_id: str) -> bool:
        user = self.users.known.get(user_id)
        if user is None and user_id.startswith(("U", "W")):
            raise Unconfirmed("Slack has not said who sent a direct message.")  # unacknowledged, so it comes again
        return bool(user and is_colleague(user, self._me))
