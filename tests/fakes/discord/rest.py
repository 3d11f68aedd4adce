"""Discord's REST API."""

import json
import re
import time

from aiohttp import web

from hearth_adapters.discord.adapter import DiscordAdapter
from hearth_adapters.discord.settings import DiscordSettings
from tests.fakes.discord.people import People
from tests.fakes.discord.servers import HISTORY, PEOPLE, TOKEN, user, user_id
from tests.fakes.platform import Said

MESSAGE_CONTENT_FLAG, SUPPRESS_EMBEDS, EPHEMERAL = 1 << 19, 1 << 2, 1 << 6
NONCE_LASTS = 120


class DiscordError(Exception):
    pass


def reply(body, status=200, **headers):
    """discord.py takes a content type with a charset for text."""
    return web.Response(
        body=json.dumps(body).encode(), status=status, headers={"Content-Type": "application/json", **headers}
    )


class FakeDiscord(People):
    name = "discord"
    limit = 2000

    def __init__(self):
        super().__init__()
        self.has_room_for_threads = True
        self.takes_direct_messages = True
        self.nonces = {}

    @property
    def env(self):
        return {"DISCORD_BOT_TOKEN": TOKEN, "DISCORD_API_URL": f"{self.url}/api/v10"}

    def adapter(self, impatient=False, **settings):
        self.heartbeat = 0.3 if impatient else self.heartbeat
        settings = DiscordSettings(bot_token=TOKEN, api_url=f"{self.url}/api/v10", **settings)
        return DiscordAdapter(settings, **({"heartbeat_timeout": 1.5} if impatient else {}))

    def routes(self):
        message = "/channels/{channel}/messages/{message}"
        table = [
            ("GET", "/users/@me", "auth", self._me),
            ("GET", "/oauth2/applications/@me", "auth", self._application),
            ("GET", "/gateway/bot", "auth", self._gateway_bot),
            ("GET", "/users/@me/guilds", "list", self._guilds),
            ("POST", "/users/@me/channels", "direct", self._open_direct),
            ("POST", "/interactions/{id}/{token}/callback", "respond", self._callback),
            ("POST", "/webhooks/{id}/{token}", "respond", self._follow_up),
            ("GET", "/guilds/{guild}", "list", self._get_guild),
            ("GET", "/guilds/{guild}/members/{user}", "user", self._get_member),
            ("GET", "/channels/{channel}", "channel", self._get_channel),
            ("GET", "/channels/{channel}/thread-members/{user}", "user", self._get_thread_member),
            ("GET", "/channels/{channel}/threads/archived/public", "list", self._archived),
            ("GET", "/channels/{channel}/messages", "history", self._history),
            ("POST", "/channels/{channel}/messages", "post", self._post),
            ("POST", "/channels/{channel}/typing", "sign", self._typing),
            ("GET", message, "message", self._get_message),
            ("PATCH", message, "edit", self._patch),
            ("DELETE", message, "delete", self._delete),
            ("POST", message + "/threads", "thread", self._start_thread),
        ]
        rest = [web.route(verb, "/api/v10" + path, self._endpoint(action, run)) for verb, path, action, run in table]
        return [*rest, web.get("/gateway", self._socket), web.get("/files/{id}", self._file)]

    def too_many(self, seconds, is_global=False):
        return reply(
            {"message": "You are being rate limited.", "retry_after": seconds, "global": is_global},
            429,
            Via="1.1 google",
        )

    def _endpoint(self, action, run):
        async def endpoint(request):
            if request.content_type == "multipart/form-data":
                form = await request.post()
                file = form["files[0]"]
                body = {**json.loads(form["payload_json"]), "file": (file.filename, file.file.read().decode())}
            else:
                body = await request.json() if request.can_read_body else {}

            async def handle():
                channel = request.match_info.get("channel")
                if action != "respond" and request.headers.get("Authorization") != f"Bot {TOKEN}":
                    return reply({"message": "401: Unauthorized", "code": 0}, 401)
                if wait := self.wait_for("global", 50, 1):
                    return self.too_many(wait, is_global=True)
                if action in ("post", "edit", "delete") and (wait := self.wait_for((action, channel), 5, 5)):
                    return self.too_many(wait)
                try:
                    if channel and channel not in self.channels:
                        raise DiscordError(404, 10003)
                    result = await run({**request.match_info, **request.query, **body})
                except DiscordError as error:
                    return reply({"message": "error", "code": error.args[1]}, error.args[0])
                bucket = {"X-RateLimit-Limit": "50", "X-RateLimit-Remaining": "49", "X-RateLimit-Reset-After": "1"}
                return web.Response(status=204, headers=bucket) if result is None else reply(result, **bucket)

            return await self.with_faults(request, action, handle)

        return endpoint

    async def _file(self, request):
        return web.Response(body=self.files[request.match_info["id"]])

    async def _me(self, _):
        return user("hearth")

    async def _application(self, _):
        about = {"id": user_id("hearth"), "name": "hearth", "description": "", "icon": None, "verify_key": ""}
        flags = MESSAGE_CONTENT_FLAG * self.has_content_intent
        return {**about, "bot_public": True, "bot_require_code_grant": False, "owner": user("owner"), "flags": flags}

    async def _gateway_bot(self, _):
        sessions = {"total": 1000, "remaining": self.sessions_left, "reset_after": 3_600_000, "max_concurrency": 1}
        return {"url": self._gateway_url, "shards": 1, "session_start_limit": sessions}

    async def _guilds(self, _):
        return [{"id": guild, "name": self._guild(guild)["name"]} for guild in self.members]

    async def _get_guild(self, arguments):
        return self._guild(arguments["guild"])

    async def _get_member(self, arguments):
        for name in self.members[arguments["guild"]]:
            if user_id(name) == arguments["user"]:
                return self._member(name)
        raise DiscordError(404, 10007)

    async def _get_thread_member(self, arguments):
        if arguments["user"] not in map(user_id, self.thread_members[arguments["channel"]]):
            raise DiscordError(404, 10007)
        return {"id": arguments["channel"], "user_id": arguments["user"], "join_timestamp": self._now(), "flags": 0}

    async def _get_channel(self, arguments):
        return self.channels[arguments["channel"]]

    async def _archived(self, arguments):
        threads = [c for c in self.channels.values() if c.get("parent_id") == arguments["channel"] and c["type"] == 11]
        archived = [thread for thread in threads if thread["thread_metadata"]["archived"]]
        archived.sort(key=lambda thread: thread["thread_metadata"]["archive_timestamp"], reverse=True)
        return {"threads": archived, "members": [], "has_more": False}

    async def _history(self, arguments):
        if not 1 <= int(arguments["limit"]) <= 100:
            raise DiscordError(400, 50035)
        earlier = [said for said in self._located(arguments) if int(said.id) < int(arguments.get("before", 2**64))]
        earlier.sort(key=lambda said: int(said.id), reverse=True)
        return [self._payload(said) for said in earlier[: int(arguments["limit"])] if self.permissions & HISTORY]

    async def _get_message(self, arguments):
        return self._payload(self._message(arguments))

    async def _open_direct(self, arguments):
        [name] = [name for name in (*PEOPLE, "outsider") if user_id(name) == str(arguments["recipient_id"])]
        channel = {"id": user_id(f"whispers to {name}"), "type": 1, "recipients": [user(name)], "whispers_to": name}
        return self.channels.setdefault(channel["id"], channel)

    async def _callback(self, arguments):
        self._presses[arguments["token"]]["answered"] = True
        return {"interaction": {"id": arguments["id"], "type": 3}}

    async def _follow_up(self, arguments):
        press = self._presses[arguments["token"]]
        if not (press["answered"] and arguments["flags"] & EPHEMERAL):
            self.violations.append(arguments)
        self.whispers.append((press["name"], self._checked(arguments, arguments["flags"])))
        hidden = {"id": self._snowflake(), "channel_id": "1", "type": 0, "content": arguments["content"]}
        return {**hidden, "author": user("hearth")}

    async def _typing(self, _):
        self.signs.append(time.monotonic())

    async def _start_thread(self, arguments):
        root = self._message(arguments)
        if root.id in self.channels:
            raise DiscordError(400, 160004)
        if not self.is_threaded(arguments["channel"]) or not self.has_room_for_threads:
            raise DiscordError(403, 50013)
        if not 1 <= len(arguments["name"]) <= 100:
            self.violations.append(arguments)
            raise DiscordError(400, 50035)
        return self.channels[await self.channel("thread", arguments["name"], root.channel, channel_id=root.id)]

    async def _post(self, arguments):
        place = self.channels[arguments["channel"]]
        if place["type"] == 15 or len(arguments.get("nonce", "")) > 25:
            self.violations.append(arguments)
            raise DiscordError(400, 50035)
        first, when = self.nonces.get(arguments.get("nonce"), (None, 0))
        if first and arguments.get("enforce_nonce") and time.monotonic() - when < NONCE_LASTS:
            return self._payload(first)
        flags = arguments.get("flags", 0)
        if "file" in arguments and not self.files_allowed:
            raise DiscordError(403, 50013)
        text = "" if "file" in arguments else self._checked(arguments, flags)
        if "thread_metadata" in place:
            place["thread_metadata"]["archived"] = False
        said = Said(place["id"], self._snowflake(), "hearth", text, None, {"flags": flags}, [text])
        said.buttons, said.file = self._buttons(arguments), arguments.get("file")
        for name in ("alice", "bob", "admin", "guest"):
            if user_id(name) in map(str, arguments["allowed_mentions"].get("users", [])):
                self.notified += [text] * (not self.may_mention)
                said.mentions, said.text = name, text.removeprefix(f"<@{user_id(name)}>\n")
        if "whispers_to" in place:
            if not self.takes_direct_messages:
                raise DiscordError(403, 50007)
            self.whispers.append((place["whispers_to"], text))
            return self._payload(said)
        if place["type"] == 11:
            said.channel, said.thread = place["parent_id"], place["id"]
        self.nonces[arguments.get("nonce")] = said, time.monotonic()
        return self._payload(await self._add(said))

    async def _patch(self, arguments):
        said = self._message(arguments)
        said.extra["flags"] = arguments.get("flags", said.extra["flags"])
        said.buttons = self._buttons(arguments) if "components" in arguments else said.buttons
        said.versions.append(self._checked(arguments, said.extra["flags"]))
        await self.edit(said, said.versions[-1], deliver=False)
        said.text = said.versions[-1]
        await self.emit("MESSAGE_UPDATE", self._payload(said, live=True))
        return self._payload(said)

    async def _delete(self, arguments):
        await self.delete(self._message(arguments))

    def _buttons(self, arguments):
        return {button["label"]: button for row in arguments.get("components") or [] for button in row["components"]}

    def _checked(self, arguments, flags):
        text = arguments.get("content", "").strip()
        if not 0 < len(text) <= self.limit:
            self.violations.append(text)
            raise DiscordError(400, 50035)
        allowed = arguments.get("allowed_mentions", {"parse": ["everyone", "roles", "users"]})
        if allowed["parse"] and re.search(r"@everyone|@here|<@", text):
            self.notified.append(text)
        if not flags & SUPPRESS_EMBEDS:
            self.fetched += re.findall(r"(?<!<)https?://\S+", text)
        return text

    def _located(self, arguments):
        place = self.channels[arguments["channel"]]
        channel, thread = (place["parent_id"], place["id"]) if place["type"] == 11 else (place["id"], None)
        return [said for said in self.messages[channel] if said.thread == thread]

    def _message(self, arguments):
        for said in self._located(arguments):
            if said.id == arguments["message"]:
                return said
        raise DiscordError(404, 10008)
