"""Turns Slack's payloads into events, looking up the people and channels that they name."""

import asyncio
import re
import time
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Literal

from hearth.chat.adapter import PlatformError, Refused, Unconfirmed, patiently
from hearth.concurrency import cancel
from hearth.events import SELF_MENTION, Channel, Event, File, Joined, Message, MessagesDeleted, Person, PlaceDeleted
from hearth_adapters.slack import mrkdwn
from hearth_adapters.slack.access import Identity
from hearth_adapters.slack.api import Json, SlackApi

SPOKEN = {None, "bot_message", "file_share", "me_message", "thread_broadcast"}
TIMESTAMP = re.compile(r"\d{1,11}\.\d{1,6}")
LIVE_PATIENCE = 1  # seconds that a lookup may hold up an event; Slack wants its acknowledgement within three


def moment(ts: str) -> datetime:
    seconds, _, fraction = ts.partition(".")
    return datetime.fromtimestamp(int(seconds), UTC) + timedelta(microseconds=int(fraction.ljust(6, "0")))


class Lookup:
    """Remembers what one `*.info` method said. A slow lookup goes on in the background, for next time."""

    def __init__(self, api: SlackApi, method: str, key: str) -> None:
        self._api, self._method, self._key = api, method, key
        self._asking: dict[str, tuple[asyncio.Task[None], float]] = {}
        self.known: dict[str, Json] = {}

    async def learn(self, ids: Iterable[str], patience: float | None) -> None:
        now = time.monotonic()
        missing = set(ids) - self.known.keys()
        for unasked in missing - self._asking.keys():
            self._asking[unasked] = asyncio.create_task(self._ask(unasked)), now
        if waiting := [self._asking[one] for one in missing]:
            timeout = patience and max(0, max(began for _, began in waiting) + patience - now)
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
            case {"type": "message" | "app_mention", "channel": str()}:
                return [*await self._live(event, event)]
            case {"type": "member_joined_channel", "user": self._me.user_id, "channel": str(channel)}:
                await self.channels.learn([channel], LIVE_PATIENCE)
                return [Joined(self.channel(channel))]
            case {"type": "channel_deleted" | "group_deleted", "channel": str(channel)}:
                return [PlaceDeleted("slack", channel)]
            case {"type": "channel_rename" | "group_rename", "channel": {"id": str(channel)}}:
                self.channels.known.pop(channel, None)
            case {"type": "user_change", "user": {"id": str(user)} as changed} if user in self.users.known:
                self.users.known[user] = dict(changed)
        return []

    async def _live(self, event: Json, payload: Json) -> list[Message]:
        await self.channels.learn([event["channel"]], LIVE_PATIENCE)
        return await self.messages(self.channel(event["channel"]), [payload], LIVE_PATIENCE)

    def channel(self, channel_id: str) -> Channel:
        """One that Slack has not described yet counts as private."""
        info = self.channels.known.get(channel_id, {})
        direct = bool(info.get("is_im", channel_id.startswith("D")))
        private = not info or info.get("is_private") or info.get("is_mpim")
        kind: Literal["direct", "private", "public"] = "direct" if direct else "private" if private else "public"
        return Channel("slack", self._me.team_id, channel_id, info.get("name"), kind, threaded=not direct)

    async def messages(self, channel: Channel, payloads: list[Json], patience: float | None = None) -> list[Message]:
        spoken = [p for p in payloads if p.get("subtype") in SPOKEN and TIMESTAMP.fullmatch(str(p.get("ts")))]
        words = [("\n".join(filter(None, dict.fromkeys(mrkdwn.own_words(p)))), p) for p in spoken]
        named = {user for text, p in words for user in (p.get("user"), *mrkdwn.USER_MENTION.findall(text)) if user}
        await self.users.learn(named - {self._me.user_id}, patience)
        messages = [self._message(channel, payload, text) for text, payload in words]
        return [m for m in messages if channel.kind != "direct" or m.own or self._is_colleague(m.author.id)]

    def _is_colleague(self, user_id: str) -> bool:
        user = self.users.known.get(user_id)
        if user is None and user_id.startswith(("U", "W")):
            raise Unconfirmed("Slack has not said who sent a direct message.")  # unacknowledged, so it comes again
        if not user or user.get("is_stranger"):
            return False
        enterprise = (user.get("enterprise_user") or {}).get("enterprise_id")
        return user.get("team_id") == self._me.team_id or (enterprise or "") == self._me.enterprise_id

    def _name(self, user_id: str) -> str | None:
        if user_id == self._me.user_id:
            return SELF_MENTION.removeprefix("@")
        user = self.users.known.get(user_id, {})
        profile = user.get("profile") or {}
        return profile.get("display_name") or profile.get("real_name") or user.get("name") or None

    def _author(self, payload: Json) -> Person:
        if user_id := payload.get("user"):
            # An app can post as a person, with its bot_id: it could loop like any bot.
            is_bot = payload.get("bot_id") or self.users.known.get(user_id, {}).get("is_bot") or user_id == "USLACKBOT"
            return Person(user_id, self._name(user_id), bool(is_bot))
        name = payload.get("username") or (payload.get("bot_profile") or {}).get("name")
        return Person(payload.get("bot_id") or "unknown", name, is_bot=True)

    def _message(self, channel: Channel, payload: Json, words: str) -> Message:
        author, ts = self._author(payload), payload["ts"]
        own = author.id in (self._me.user_id, self._me.bot_id)
        files = tuple(
            File(
                f["id"],
                f.get("name") or f["id"],
                f.get("mimetype") or "",
                f.get("size") or 0,
                f.get("url_private") or "",
            )
            for f in payload.get("files") or []
            if f.get("mode") != "tombstone"
        )
        mentioned = mrkdwn.USER_MENTION.findall(words)
        whole = "\n".join(filter(None, [words, *mrkdwn.attached_words(payload)]))
        names = {user: name for user in mrkdwn.USER_MENTION.findall(whole) if (name := self._name(user))}
        edited = str((payload.get("edited") or {}).get("ts"))
        return Message(
            channel,
            ts,
            author,
            mrkdwn.plain(whole, names),
            moment(ts),
            thread=thread if (thread := payload.get("thread_ts")) != ts else None,
            edited_at=moment(edited) if TIMESTAMP.fullmatch(edited) else None,
            addressed=not own and (channel.kind == "direct" or self._me.user_id in mentioned),
            own=own,
            files=files,
        )
