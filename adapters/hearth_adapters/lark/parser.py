"""Maps Lark's chats, messages and events to hearth's."""

import asyncio
import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from hearth.chat.adapter import Json, PlatformError, Refused, patiently
from hearth.chat.remote import Freshness
from hearth.events import (
    SELF_MENTION,
    Channel,
    ChannelChanged,
    Event,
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
from hearth_adapters.lark import bodies
from hearth_adapters.lark.api import Identity, LarkApi
from hearth_adapters.lark.people import LarkPeople

PATIENCE = 2  # seconds; Lark wants its acknowledgement within three
EMOJI = {"THUMBSUP": "👍", "THUMBSDOWN": "👎", "SHHH": "🔇"}  # Lark has no muted speaker


def moment(milliseconds: str) -> datetime:
    return datetime.fromtimestamp(int(milliseconds) / 1000, UTC)


class Parser:
    def __init__(self, api: LarkApi, people: LarkPeople, me: Identity, description_lasts: float) -> None:
        self._api = api
        self._people = people
        self._me = me
        self._channels: dict[str, Channel] = {}
        self._descriptions = Freshness(description_lasts)

    async def describe(self, chat_id: str) -> Channel:
        chat = await patiently(partial(self._api.call, "GET", f"im/v1/chats/{chat_id}"))
        if chat.get("chat_mode") == "p2p":
            channel = self._direct(chat_id)
        else:
            is_public = chat.get("chat_type") == "public" and not chat.get("external")
            name = chat.get("name") or chat_id
            channel = Channel("lark", self._me.tenant, chat_id, name, "public" if is_public else "private", True)
        self._channels[chat_id] = channel
        self._descriptions.renew(chat_id)
        return channel

    def _direct(self, chat_id: str) -> Channel:
        return Channel("lark", self._me.tenant, chat_id, None, "direct", threaded=False)

    async def _channel(self, chat_id: str) -> Channel:
        """No event says that a group has been made private or public, so this asks now and then."""
        if self._descriptions.is_stale(chat_id):
            with suppress(PlatformError, TimeoutError):
                await asyncio.wait_for(self.describe(chat_id), PATIENCE)
        return self._channels.get(chat_id) or Channel("lark", self._me.tenant, chat_id, None, "private", threaded=True)

    async def message(self, channel: Channel, item: Json) -> Message | None:
        """From history's form of one."""
        sender = item.get("sender") or {}
        is_bot, who = sender.get("sender_type") in ("app", "bot"), sender.get("id")
        is_stranger = channel.kind == "direct" and not is_bot and sender.get("tenant_key") != self._me.tenant
        if item.get("deleted") or item["msg_type"] == "system" or not who or is_stranger:
            return None
        try:
            text, files = bodies.read(item["msg_type"], json.loads(item["body"]["content"]))
        except ValueError, KeyError, AttributeError, TypeError:  # a forwarded bundle has no JSON, and cards vary
            text, files = "", ()
        mine = self._me.open_id, self._me.app_id
        names = {
            one["key"]: SELF_MENTION if one["id"] in mine else f"@{one['name']}" for one in item.get("mentions") or []
        }
        name = sender.get("sender_name") or (None if is_bot else (await self._people.profile(who)).get("name"))
        is_mentioned = any(one["id"] in mine for one in item.get("mentions") or [])
        return Message(
            channel,
            item["message_id"],
            Person(self._me.app_id if who in mine else who, name, is_bot),
            re.sub(r"@_user_\d+", lambda found: names.get(found[0], found[0]), text).replace("@_all", "@all"),
            moment(item["create_time"]),
            thread=(item.get("root_id") or None) if item.get("thread_id") else None,  # else it only quotes
            edited_at=moment(item["update_time"]) if item.get("updated") else None,
            addressed=who not in mine and (is_mentioned or channel.kind == "direct"),
            own=who in mine,
            files=files,
        )

    async def events(self, header: Json, event: Json) -> list[Event]:
        chat_id = event.get("chat_id", "")
        match kind := header["event_type"].removesuffix("_v1"):
            case "im.message.receive":
                return list(filter(None, [await self._received(event["sender"], event["message"])]))
            case "im.message.recalled":
                return [MessagesDeleted("lark", chat_id, (event["message_id"],))]
            case "im.message.reaction.created" | "im.message.reaction.deleted":
                return await self._reaction(event, added=kind.endswith("created"))
            case "card.action.trigger":
                return await self._press(header, event)
            case "im.chat.member.bot.added":
                return [Joined(await self.describe(chat_id))]
            case "im.chat.member.bot.deleted":
                return [MemberChanged("lark", chat_id, None, is_member=False)]
            case "im.chat.member.user.added" | "im.chat.member.user.deleted" | "im.chat.member.user.withdrawn":
                people = [user["user_id"]["open_id"] for user in event.get("users") or []]
                changes = [MemberChanged("lark", chat_id, one, kind.endswith("added")) for one in people]
                return [*changes, *[SharedExternally("lark", chat_id)] * bool(event.get("external"))]
            case "im.chat.updated":
                return [ChannelChanged(await self.describe(chat_id))]
            case "im.chat.disbanded":
                return [PlaceDeleted("lark", chat_id)]
            case "contact.user.deleted_v3":
                return [RoleChanged("lark", self._me.tenant, event["object"]["open_id"], None)]
        return []

    async def _received(self, sender: Json, message: Json) -> Message | None:
        chat_id = message["chat_id"]
        channel = self._direct(chat_id) if message["chat_type"] == "p2p" else await self._channel(chat_id)
        as_in_history = {
            "sender": {**sender, "id": (sender.get("sender_id") or {}).get("open_id")},
            "msg_type": message["message_type"],
            "body": {"content": message["content"]},
            "mentions": [{**one, "id": one["id"].get("open_id")} for one in message.get("mentions") or []],
        }
        return await self.message(channel, message | as_in_history)

    async def _reaction(self, event: Json, *, added: bool) -> list[Event]:
        """The event does not say in which chat."""
        emoji = EMOJI.get(event["reaction_type"]["emoji_type"].upper())
        who = (event.get("user_id") or {}).get("open_id")
        if emoji and who and event.get("operator_type") == "user":
            with suppress(Refused):
                chat_id = (await self._api.message(event["message_id"]))["chat_id"]
                return [Reacted("lark", chat_id, event["message_id"], who, emoji, moment(event["action_time"]), added)]
        return []

    async def _press(self, header: Json, event: Json) -> list[Event]:
        value, who = event["action"].get("value") or {}, event["operator"]["open_id"]
        if not (code := value.get("approve") or value.get("deny")):
            return []
        channel = await self._channel(event["context"]["open_chat_id"])
        person = Person(who, (await self._people.profile(who)).get("name"))
        return [Pressed(channel, header["event_id"], person, datetime.now(UTC), str(code), "approve" in value)]
