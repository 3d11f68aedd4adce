"""What Discord holds, and the JSON in which it tells of it."""

import base64
import itertools
import re
import time
import zlib
from datetime import UTC, datetime

from tests.fakes.platform import FakePlatform

HOME, FOREIGN, BOT_ROLE = "900000000000000001", "900000000000000002", "900000000000000003"
ADMIN_ROLE = "900000000000000004"
EPOCH = 1420070400
VIEW, HISTORY, CREATE_THREADS = 1 << 10, 1 << 16, 1 << 35
GUEST_FLAG = 1 << 4
PEOPLE = ("alice", "bob", "owner", "admin", "guest", "hearth", "robot")


def user_id(name):
    return str(10**17 + zlib.crc32(name.encode()))


TOKEN = base64.b64encode(user_id("hearth").encode()).decode().rstrip("=") + ".fake.secret"


def user(name):
    return {
        "id": user_id(name),
        "username": name,
        "discriminator": "0",
        "avatar": None,
        "bot": name in ("hearth", "robot"),
    }


class Servers(FakePlatform):
    def __init__(self):
        super().__init__()
        self.channels = {}
        self.permissions = 309237746752
        self.thread_members = {}
        self.members = {HOME: set(PEOPLE), FOREIGN: {"outsider", "hearth"}}
        self._ids = itertools.count(1)
        self._milliseconds = 0

    def is_threaded(self, channel):
        return self.channels[channel]["type"] == 0 and self.permissions & CREATE_THREADS

    def _in(self, said):
        channel = self.channels[said.channel]
        return {"guild_id": channel["guild_id"]} if "guild_id" in channel else {}

    def _payload(self, said, live=False):
        """Only the gateway says which server a message is in."""
        mentions = [user(name) for name in ("hearth", "alice", "bob") if f"<@{user_id(name)}>" in said.text]
        payload = {"id": said.id, "channel_id": said.thread or said.channel, "type": 0, "content": said.text}
        payload |= {
            "author": user(said.user),
            "mentions": mentions,
            "mention_roles": re.findall(r"<@&(\d+)>", said.text),
        }
        return {**payload, **said.extra, **(self._in(said) if live else {})}

    def _member(self, name):
        roles = [BOT_ROLE] * (name == "hearth") + [ADMIN_ROLE] * (self.roles.get(name) == "admin")
        return {"user": user(name), "roles": roles, "flags": GUEST_FLAG * (self.roles.get(name) == "guest")}

    def _guild(self, guild, whole=False):
        roles = [
            {"id": guild, "name": "@everyone", "permissions": str(VIEW | HISTORY * bool(self.permissions & HISTORY))},
            {"id": ADMIN_ROLE, "name": "admins", "permissions": str(1 << 5)},
            {
                "id": BOT_ROLE,
                "name": "hearth",
                "permissions": str(self.permissions),
                "tags": {"bot_id": user_id("hearth")},
            },
        ]
        name, owner = ("Acme", "owner") if guild == HOME else ("Elsewhere", "outsider")
        data = {"id": guild, "name": name, "owner_id": user_id(owner), "roles": roles}
        if whole:
            inside = [channel for channel in self.channels.values() if channel.get("guild_id") == guild]
            data["channels"] = [channel for channel in inside if "parent_id" not in channel]
            data["threads"] = [c for c in inside if "parent_id" in c and not c["thread_metadata"]["archived"]]
            data |= {"members": [self._member("hearth")], "unavailable": False}
        return data

    def _snowflake(self, age=0):
        self._milliseconds = max(self._milliseconds, int((time.time() - EPOCH) * 1000))
        return str((self._milliseconds - int(age * 1000) << 22) + next(self._ids))

    def _now(self):
        return datetime.now(UTC).isoformat()
