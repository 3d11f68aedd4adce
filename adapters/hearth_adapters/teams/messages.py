"""A message comes in one form from the Bot Connector, and in another from Graph."""

import html
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from bs4 import BeautifulSoup

from hearth.chat.adapter import Json
from hearth.events import SELF_MENTION, Channel, File, Message, Person

SHARED_FILE = "application/vnd.microsoft.teams.file.download.info"
CARDS = ("application/vnd.microsoft.card.", "application/vnd.microsoft.teams.card.")
WORDS_IN_A_CARD = ("title", "subtitle", "text", "name", "value", "activityTitle")


def moment(message_id: str) -> datetime:
    """A message's id is the millisecond of its making."""
    return datetime.fromtimestamp(int(message_id) / 1000, UTC) if message_id.isdecimal() else datetime.now(UTC)


def person_in(account: Json) -> Person:
    is_bot = account["id"].startswith("28:")
    return Person(account.get("aadObjectId") or account["id"].removeprefix("28:"), account.get("name"), is_bot)


def addresses_in(activity: Json) -> Iterator[tuple[File, str]]:
    """Each file, with where to fetch it."""
    for number, attached in enumerate(activity.get("attachments") or []):
        kind, key = attached.get("contentType") or "", f"{activity['id']}-{number}"
        if kind == SHARED_FILE:
            yield File(key, attached.get("name") or "file", "", 0), attached["content"].get("downloadUrl") or ""
        elif kind.startswith(("image/", "audio/")) and (address := attached.get("contentUrl")):
            name = attached.get("name") or ("picture.png" if kind.startswith("image/") else "voice")
            yield File(key, name, kind, 0, address), address


def from_activity(channel: Channel, activity: Json, app_id: str) -> Message:
    text, is_mentioned = activity.get("text") or "", False
    for entity in activity.get("entities") or []:
        if entity.get("type") == "mention":
            is_me = entity["mentioned"]["id"] == activity["recipient"]["id"]
            is_mentioned |= is_me
            spelled = SELF_MENTION if is_me else f"@{entity['mentioned'].get('name', '')}"
            text = text.replace(entity["text"], spelled) if entity.get("text") else text
    cards = [words for one in activity.get("attachments") or [] for words in _card(one)]
    author, root = person_in(activity["from"]), activity["conversation"]["id"].partition(";messageid=")[2]
    is_edit = activity["type"] == "messageUpdate"
    return Message(
        channel,
        activity["id"],
        author,
        "\n".join([html.unescape(text).replace("\xa0", " ").strip(), *cards]).strip(),
        moment(activity["id"]),
        thread=root if root not in ("", activity["id"]) else None,
        edited_at=datetime.fromisoformat(activity["timestamp"]) if is_edit else None,
        addressed=author.id != app_id and (is_mentioned or channel.kind == "direct"),
        own=author.id == app_id,
        files=tuple(file for file, _ in addresses_in(activity)),
    )


def from_graph(channel: Channel, item: Json, app_id: str) -> Message | None:
    sender = item.get("from") or {}
    who = sender.get("user") or sender.get("application")
    if item.get("messageType") != "message" or item.get("deletedDateTime") or not who:
        return None
    mentions = item.get("mentions") or []
    mine = {str(one["id"]) for one in mentions if (one["mentioned"].get("application") or {}).get("id") == app_id}
    body, attachments = item["body"].get("content") or "", item.get("attachments") or []
    text = _plain(body, mine) if item["body"].get("contentType") == "html" else body
    lines = [item.get("subject") or "", text.strip(), *(words for one in attachments for words in _card(one))]
    shared = [one for one in attachments if one.get("contentType") == "reference"]
    return Message(
        channel,
        item["id"],
        Person(who["id"], who.get("displayName"), is_bot=not sender.get("user")),
        "\n".join(filter(None, lines)),
        moment(item["id"]),
        thread=item.get("replyToId"),
        edited_at=datetime.fromisoformat(edited) if (edited := item.get("lastEditedDateTime")) else None,
        addressed=who["id"] != app_id and (bool(mine) or channel.kind == "direct"),
        own=who["id"] == app_id,
        files=tuple(File(one["id"], one.get("name") or "file", "", 0) for one in shared),
    )


def _plain(markup: str, mentions_of_me: set[str]) -> str:
    page = BeautifulSoup(markup, "html.parser")
    for tag in page.find_all(True):
        if tag.name == "at":
            tag.string = SELF_MENTION if tag.get("id") in mentions_of_me else f"@{tag.get_text()}"
        elif tag.name == "emoji":
            tag.string = str(tag.get("alt", ""))
        elif tag.name == "a" and tag.get("href") not in (None, tag.get_text()):
            tag.append(f" ({tag['href']})")
        elif tag.name in ("br", "p", "div", "li", "tr", "pre", "h1", "h2", "h3"):
            tag.append("\n")
        elif tag.name in ("td", "th"):
            tag.append(" ")
    return re.sub("\n{3,}", "\n\n", page.get_text().replace("\xa0", " "))


def _card(attached: Json) -> list[str]:
    """Alerts keep their words in cards. Graph gives one as a string of JSON."""
    content = attached.get("content")
    if str(attached.get("contentType")).startswith(CARDS):
        with suppress(ValueError, RecursionError):
            return list(_words(json.loads(content) if isinstance(content, str) else content))
    return []


def _words(part: object) -> Iterator[str]:
    for key, value in part.items() if isinstance(part, dict) else enumerate(part) if isinstance(part, list) else ():
        if key in WORDS_IN_A_CARD and isinstance(value, str):
            yield value
        elif key != "actions":
            yield from _words(value)
