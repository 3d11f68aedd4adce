"""Reads a Slack export."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import PurePosixPath
from typing import Literal

from hearth.archive import Archive, BadRecord
from hearth.chat.adapter import Json
from hearth.errors import HearthError
from hearth.events import Channel, Message
from hearth_adapters.slack.messages import SPOKEN, MessageReader, is_spoken

LISTS: dict[str, Literal["public", "private", "direct"]] = {
    "channels.json": "public",
    "groups.json": "private",
    "mpims.json": "private",
    "dms.json": "direct",
}
DAY = re.compile(r"\d{4}-\d{2}-\d{2}\.json")


def read_export(archive: Archive) -> Iterator[Message] | None:
    paths = [PurePosixPath(name) for name in archive.names]
    days, lists = defaultdict(list), defaultdict(list)  # by the folder that would be their export's
    for path in paths:
        if DAY.fullmatch(path.name):
            days[path.parent.parent].append(path)
        if path.suffix == ".json":
            lists[path.parent].append(path)
    roots = sorted({path.parent for path in paths if path.name in LISTS} & days.keys())
    if not roots:
        if len(paths) > 1 and sum(map(len, days.values())) == len(paths):
            raise HearthError(
                f"{archive.path} is part of a Slack export.", "Import the folder that holds channels.json."
            )
        return None
    archive.claimed.update(str(path) for root in roots for path in (*lists[root], *days[root]))
    return (message for root in roots for message in _messages(archive, lists[root], days[root]))


def _messages(archive: Archive, lists: list[PurePosixPath], days: list[PurePosixPath]) -> Iterator[Message]:
    def listed(name: str) -> Iterator[tuple[str, Json]]:
        for path in lists:
            if path.name == name:
                yield from archive.records(str(path), "item", _listing)

    users = {user_id: user for name in ("users.json", "org_users.json") for user_id, user in listed(name)}
    team = next((user["team_id"] for user in users.values() if user.get("team_id") and not user.get("is_stranger")), "")
    channels = {
        info.get("name") or channel_id: Channel(
            "slack", team or "export", channel_id, info.get("name"), kind, kind != "direct"
        )
        for name, kind in LISTS.items()
        for channel_id, info in listed(name)
    }
    me = next((user for user in users.values() if user.get("is_bot") and user.get("name") == "hearth"), {})
    reader = MessageReader(users, me.get("id"), (me.get("profile") or {}).get("bot_id"))
    for day in days:
        if channel := channels.get(day.parent.name):
            yield from filter(None, archive.records(str(day), "item", partial(_message, reader, channel)))
        else:
            archive.problem(str(day), "", f"no list of channels names its folder, {day.parent.name}")


def _listing(item: Json) -> tuple[str, Json]:
    """A person or a channel, by its id."""
    if not (isinstance(item.get("name") or "", str) and isinstance(item.get("profile") or {}, dict)):
        raise BadRecord("its `name` or `profile` is not of the right kind")
    return str(item["id"]), item


def _message(reader: MessageReader, channel: Channel, payload: Json) -> Message | None:
    if payload.get("subtype") in SPOKEN and not is_spoken(payload):
        raise BadRecord("its `ts` is missing, or not a Slack timestamp")
    return reader.read(channel, payload) if is_spoken(payload) else None
