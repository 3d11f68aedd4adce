"""Reads the JSON that DiscordChatExporter writes: one file a channel or thread."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any

from hearth.archive import Archive
from hearth.events import Channel, File, Message, Person

SPOKEN = ("Default", "Reply", "20", "23")  # it has no names for the two kinds of command


def read_export(archive: Archive) -> Iterator[Message] | None:
    if len(archive.names) == 1 and re.match(rb'\s*\{\s*"guild"\s*:', archive.start(archive.names[0])):
        archive.claimed.update(archive.names)
        return _messages(archive, archive.names[0])
    return None


def _messages(archive: Archive, name: str) -> Iterator[Message]:
    guild = next(archive.records(name, "guild", lambda guild: str(int(guild["id"]))), None)
    place = guild and next(archive.records(name, "channel", partial(_place, guild)), None)
    if place:
        yield from filter(None, archive.records(name, "messages.item", partial(_message, *place)))


def _place(guild: str, about: dict[str, Any]) -> tuple[Channel, str | None]:
    kind, channel_id = about["type"], str(int(about["id"]))
    if kind in ("GuildPublicThread", "GuildNewsThread"):  # its "category" is its parent
        return Channel(
            "discord", guild, str(int(about["categoryId"])), about.get("category"), "public", True
        ), channel_id
    if kind.startswith("Direct"):
        return Channel("discord", guild, channel_id, about["name"], "direct", False), None
    private = kind == "GuildPrivateThread"
    return Channel("discord", guild, channel_id, about["name"], "private" if private else "public", not private), None


def _moment(stamp: str) -> datetime:
    moment = datetime.fromisoformat(stamp)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _message(channel: Channel, thread: str | None, message: dict[str, Any]) -> Message | None:
    if message.get("type", "Default") not in SPOKEN:
        return None
    author, parts = message["author"], [message["content"]]
    is_bot = bool(author.get("isBot"))
    for embed in message.get("embeds") or [] if is_bot else []:  # a person's are link previews
        parts += [embed.get("title"), embed.get("description")]
        parts += [f"{field['name']}: {field['value']}" for field in embed.get("fields") or []]
    return Message(
        channel,
        str(int(message["id"])),
        Person(str(int(author["id"])), str(author.get("nickname") or author["name"]), is_bot),
        "\n".join(filter(None, parts)),
        _moment(message["timestamp"]),
        thread=thread,
        edited_at=_moment(edited) if (edited := message.get("timestampEdited")) else None,
        own=is_bot and author["name"] == "hearth",
        files=tuple(
            File(str(int(file["id"])), str(file["fileName"]), "", int(file.get("fileSizeBytes") or 0))
            for file in message.get("attachments") or []
        ),
    )
