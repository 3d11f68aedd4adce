"""Maps Matrix's rooms and messages to hearth's. Anyone in a room can send any JSON, so nothing is taken on trust."""

import html
import re
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote

import nio

from hearth.chat.adapter import Json
from hearth.events import SELF_MENTION, Channel, File, Message, Person

PERMALINK = "https://matrix.to/#/"
WITH_FILE = ("m.file", "m.image", "m.audio", "m.video")
PILL = re.compile(r"""<a href=["']https://matrix\.to/#/((?:@|%40)[^"'?/]{1,300})["']>@?([^<]{1,300})</a>""")
WRITTEN_PILL = re.compile(r"\[@?([^\[\]]{1,300})\]\(https://matrix\.to/#/(?:@|%40)[^\s()/]{1,300}\)")
QUOTED = re.compile(r"\A> (?:\* )?<@.*\n(?:>.*\n)*\n")  # older clients repeat what is replied to


def field[Kind](within: Any, kind: type[Kind], *path: str) -> Kind:
    """Empty if it is missing, or of another type."""
    for key in path:
        within = within.get(key) if isinstance(within, dict) else None
    return within if isinstance(within, kind) else kind()


def moment(event: Json) -> datetime:
    """By the clock of the sender's server, which may be wrong."""
    now = datetime.now(UTC).timestamp()
    return datetime.fromtimestamp(min(max(0, field(event, int, "origin_server_ts") / 1000), now + 300), UTC)


def as_event_id(given: object) -> str | None:
    return given if isinstance(given, str) and re.fullmatch(r"\$[!-~]{1,254}", given) else None


def relation(event: Json, kind: str) -> str | None:
    relates = field(event, dict, "content", "m.relates_to")
    return as_event_id(relates.get("event_id")) if relates.get("rel_type") == kind else None


def is_redacted(event: Json) -> bool:
    return bool(field(event, dict, "unsigned", "redacted_because"))


def joined(room: nio.MatrixRoom) -> set[str]:
    return set(room.users.keys() - room.invited_users.keys() - {room.own_user_id})


def name_of(room: nio.MatrixRoom, user_id: str) -> str:
    user = room.users.get(user_id)
    return str((user and user.display_name) or user_id[1:].partition(":")[0])


def message_of(room: nio.MatrixRoom, channel: Channel, event: Json, edit: Json | None = None) -> Message | None:
    if event.get("type") != "m.room.message" or is_redacted(event) or relation(event, "m.replace"):
        return None
    content, sender, edited_at = field(event, dict, "content"), event["sender"], None
    if edit and _is_valid_edit(edit, event):
        content, edited_at = field(edit, dict, "content", "m.new_content"), moment(edit)
    is_own, is_bot = sender == room.own_user_id, content.get("msgtype") == "m.notice"
    text, is_mentioned = _read(room, content)
    files = _files(content)
    return Message(
        channel,
        event["event_id"],
        Person(sender, name_of(room, sender), is_bot),
        "" if files and text == files[0].name else text,
        moment(event),
        thread=relation(event, "m.thread"),
        edited_at=edited_at,
        # The specification forbids answering a notice, which is what keeps bots from talking in circles.
        addressed=not (is_own or is_bot) and (is_mentioned or channel.kind == "direct"),
        own=is_own,
        files=files,
    )


def _is_valid_edit(edit: Json, original: Json) -> bool:
    return (
        (edit.get("sender"), edit.get("type")) == (original["sender"], original["type"])
        and relation(edit, "m.replace") == original["event_id"]
        and bool(field(edit, dict, "content", "m.new_content"))
        and "state_key" not in edit | original
    )


def _files(content: Json) -> tuple[File, ...]:
    address = field(content, str, "url") or field(content, str, "file", "url")
    if content.get("msgtype") not in WITH_FILE or not address:
        return ()
    name = field(content, str, "filename") or field(content, str, "body")
    return (File(address, name, field(content, str, "info", "mimetype"), field(content, int, "info", "size")),)


def _read(room: nio.MatrixRoom, content: Json) -> tuple[str, bool]:
    """A message as a person reads it, and whether it mentions hearth. In `body`, a mention is only a name."""
    me, body = room.own_user_id, WRITTEN_PILL.sub(r"\1", QUOTED.sub("", field(content, str, "body")))
    marked_up = field(content, str, "formatted_body").rpartition("</mx-reply>")[2]
    pills = {unquote(user): html.unescape(label) for user, label in PILL.findall(marked_up)[:50]}
    if me in field(content, list, "m.mentions", "user_ids"):
        pills.setdefault(me, name_of(room, me))
    for user, label in pills.items():
        spelled = SELF_MENTION if user == me else f"@{label}"
        found = re.search(rf"(?<![\w@])@?(?:{re.escape(user[1:])}|{re.escape(label)})(?![0-9A-Za-z])", body)
        if found:
            rest = body[found.end() :]
            body = body[: found.start()] + spelled + (rest if found.start() else rest.removeprefix(":"))
    typed = rf"(?<!\w)(?:{re.escape(me)}|{re.escape(me.partition(':')[0])}(?![.:=_/+-]\w))(?![0-9A-Za-z])"
    body, times_typed = re.subn(typed, SELF_MENTION, body)
    return body, me in pills or bool(times_typed)
