"""Reads a Slack export."""

import re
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
    days = [path for path in paths if DAY.fullmatch(path.name)]
    roots = sorted({path.parent for path in paths if path.name in LISTS} & {day.parent.parent for day in days})
    if not roots:
        if len(paths) > 1 and len(days) == len(paths):
            raise HearthError(
                f"{archive.path} is part of a Slack export.", "Import the folder that holds channels.json."
            )
        return None
    own_days = {root: [day for day in days if day.parent.parent == root] for root in roots}
    archive.claimed.update(str(path) for path in paths if path.parent in roots and path.suffix == ".json")
    archive.claimed.update(str(day) for root in roots for day in own_days[root])
    return (message for root in roots for message in _messages(archive, root, own_days[root]))


def _messages(archive: Archive, root: PurePosixPath, days: list[PurePosixPath]) -> Iterator[Message]:
    def listed(name: str) -> Iterator[tuple[str, Json]]:
        if str(root / name) in archive.names:
            yield from archive.records(str(root / name), "item", lambda item: (str(item["id"]), item))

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


def _message(reader: MessageReader, channel: Channel, payload: Json) -> Message | None:
    if payload.get("subtype") in SPOKEN and not is_spoken(payload):
        raise BadRecord("its `ts` is missing, or not a Slack timestamp")
    return reader.read(channel, payload) if is_spoken(payload) else None
