"""Reads one of Slack's message payloads, live or from an export."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from hearth.chat.adapter import Json
from hearth.events import SELF_MENTION, Channel, File, Message, Person
from hearth_adapters.slack import mrkdwn

TOPICS = {"channel_topic", "channel_purpose", "group_topic", "group_purpose"}
SPOKEN = {None, *TOPICS, "bot_message", "file_share", "me_message", "thread_broadcast", "file_comment"}
TIMESTAMP = re.compile(r"[0-9]{1,11}\.[0-9]{1,6}")


def moment(ts: str) -> datetime:
    seconds, _, fraction = ts.partition(".")
    return datetime.fromtimestamp(int(seconds), UTC) + timedelta(microseconds=int(fraction.ljust(6, "0")))


def is_spoken(payload: Json) -> bool:
    """Not a notice that someone joined, or the like."""
    return payload.get("subtype") in SPOKEN and bool(TIMESTAMP.fullmatch(str(payload.get("ts"))))


def words_of(payload: Json) -> str:
    return "\n".join(filter(None, dict.fromkeys(mrkdwn.own_words(payload))))


def users_in(payload: Json) -> set[str]:
    return {user for user in (payload.get("user"), *mrkdwn.USER_MENTION.findall(words_of(payload))) if user}


def name_of(user: Json) -> str | None:
    profile = user.get("profile") or {}
    return profile.get("display_name") or profile.get("real_name") or user.get("name") or None


class MessageReader:
    def __init__(self, users: Mapping[str, Json], user_id: str | None, bot_id: str | None) -> None:
        """The ids are hearth's own."""
        self._users, self._user_id, self._bot_id = users, user_id, bot_id

    def _name(self, user_id: str) -> str | None:
        if user_id == self._user_id:
            return SELF_MENTION.removeprefix("@")
        return name_of(self._users.get(user_id, {}))

    def _author(self, payload: Json) -> Person:
        if user_id := payload.get("user") or (payload.get("comment") or {}).get("user"):
            # An app can post as a person, with its bot_id: it could loop like any bot.
            is_bot = payload.get("bot_id") or self._users.get(user_id, {}).get("is_bot") or user_id == "USLACKBOT"
            return Person(user_id, self._name(user_id), bool(is_bot))
        name = payload.get("username") or (payload.get("bot_profile") or {}).get("name")
        return Person(payload.get("bot_id") or "unknown", name, is_bot=True)

    def read(self, channel: Channel, payload: Json) -> Message:
        author, ts, words = self._author(payload), payload["ts"], words_of(payload)
        own = author.id in (self._user_id, self._bot_id)
        files = tuple(
            File(
                f["id"],
                f.get("name") or f["id"],
                f.get("mimetype") or "",
                f.get("size") or 0,
                f.get("url_private") or "",
            )
            for f in payload.get("files") or []
            if f.get("id") and f.get("mode") not in ("tombstone", "hidden_by_limit")
        )
        mentioned = [] if payload.get("subtype") in TOPICS else mrkdwn.USER_MENTION.findall(words)
        whole = "\n".join(filter(None, [words, *mrkdwn.attached_words(payload)]))
        names = {user: name for user in mrkdwn.USER_MENTION.findall(whole) if (name := self._name(user))}
        edited = str((payload.get("edited") or {}).get("ts"))
        edited_at = moment(edited) if TIMESTAMP.fullmatch(edited) else None
        if removed := sum(f.get("mode") == "tombstone" for f in payload.get("files") or []):
            edited_at = (edited_at or moment(ts)) + timedelta(microseconds=removed)  # Slack counts it as no edit
        return Message(
            channel,
            ts,
            author,
            mrkdwn.plain(whole, names),
            moment(ts),
            thread=thread if (thread := payload.get("thread_ts")) != ts else None,
            edited_at=edited_at,
            addressed=not own and (channel.kind == "direct" or self._user_id in mentioned),
            own=own,
            files=files,
        )
