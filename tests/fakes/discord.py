"""Discord's REST API and gateway."""

import base64
import itertools
import json
import re
import time
import zlib
from contextlib import suppress
from datetime import UTC, datetime

from aiohttp import web

from hearth_adapters.discord.adapter import DiscordAdapter
from hearth_adapters.discord.settings import DiscordSettings
from tests.fakes.platform import FakePlatform, Said

HOME, FOREIGN, BOT_ROLE = "900000000000000001", "900000000000000002", "900000000000000003"
ADMIN_ROLE = "900000000000000004"
EPOCH = 1420070400
VIEW, HISTORY, CREATE_THREADS = 1 << 10, 1 << 16, 1 << 35
MESSAGE_CONTENT_INTENT, MESSAGE_CONTENT_FLAG, SUPPRESS_EMBEDS = 1 << 15, 1 << 19, 1 << 2
TYPES = {"public": 0, "private": 0, "direct": 1, "thread": 11, "private thread": 12, "forum": 15}
NONCE_LASTS, REACTIONS_INTENT = 120, 1 << 10
EPHEMERAL, GUEST_FLAG, OBFUSCATED = 1 << 6, 1 << 4, 1 << 17
PEOPLE = ("alice", "bob", "owner", "admin", "guest", "hearth", "robot")


def user_id(name):
    return str(10**17 + zlib.crc32(name.encode()))


TOKEN = base64.b64encode(user_id("hearth").encode()).decode().rstrip("=") + ".fake.secret"


class DiscordError(Exception):
    pass


def reply(body, status=200, **headers):
    """discord.py takes a content type with a charset for text."""
    return web.Response(
        body=json.dumps(body).encode(), status=status, headers={"Content-Type": "application/json", **headers}
    )


def user(name):
    return {
        "id": user_id(name),
        "username": name,
        "discriminator": "0",
        "avatar": None,
        "bot": name in ("hearth", "robot"),
    }


def hiding(guild, members):
    allowed = [(BOT_ROLE, 0), *((user_id(name), 1) for name in members)]
    hidden = {"id": guild, "type": 0, "allow": "0", "deny": str(VIEW)}
    return [hidden, *({"id": one, "type": kind, "allow": str(VIEW), "deny": "0"} for one, kind in allowed)]


class FakeDiscord(FakePlatform):
    name = "discord"
    limit = 2000

    def __init__(self):
        super().__init__()
        self.channels = {}
        self.permissions = 309237746752
        self.has_content_intent = True
        self.has_room_for_threads = True
        self.sessions_left = 1000
        self.heartbeat = 41.25
        self.thread_members = {}
        self.members = {HOME: set(PEOPLE), FOREIGN: {"outsider", "hearth"}}
        self.nonces = {}
        self.takes_direct_messages = True
        self._presses = {}
        self._sessions = {}
        self._ids = itertools.count(1)
        self._milliseconds = 0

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

    # What people do

    async def channel(
        self,
        kind="public",
        name=None,
        parent=None,
        guild=HOME,
        channel_id=None,
        members=("alice", "bob", "admin", "guest"),
    ):
        channel_id = channel_id or self._snowflake()
        channel = {"id": channel_id, "type": TYPES[kind], "name": name or f"room-{len(self.channels)}", "position": 0}
        self.channels[channel_id], self.thread_members[channel_id] = channel, set(members)
        if kind == "private":
            channel["permission_overwrites"] = hiding(guild, members)
        if parent:
            state = {"archived": False, "auto_archive_duration": 1440, "archive_timestamp": self._now()}
            channel |= {"parent_id": parent, "owner_id": "1", "message_count": 0, "member_count": 1}
            channel |= {"thread_metadata": state}
        if kind != "direct":
            channel["guild_id"] = self.channels[parent]["guild_id"] if parent else guild
            await self.emit("THREAD_CREATE" if parent else "CHANNEL_CREATE", channel)
        return channel_id

    def is_threaded(self, channel):
        return self.channels[channel]["type"] == 0 and self.permissions & CREATE_THREADS

    async def invite(self, channel):
        hidden = [{"id": user_id("hearth"), "type": 1, "allow": "0", "deny": str(VIEW | HISTORY)}]
        await self.emit("CHANNEL_UPDATE", {**self.channels[channel], "permission_overwrites": hidden})
        await self.emit("CHANNEL_UPDATE", self.channels[channel])

    async def leave(self, channel, name, deliver=True):
        overwrites = self.channels[channel]["permission_overwrites"]
        overwrites[:] = [one for one in overwrites if one["id"] != user_id(name)]
        if deliver:
            await self.emit("CHANNEL_UPDATE", self.channels[channel])

    async def convert(self, channel, kind):
        self.channels[channel]["permission_overwrites"] = hiding(HOME, ["alice"]) * (kind == "private")
        await self.emit("CHANNEL_UPDATE", self.channels[channel])

    async def hide(self, channel):
        """Of a channel that a bot may not view, Discord tells it next to nothing."""
        nobody = [{"id": HOME, "type": 0, "allow": "0", "deny": str(VIEW)}]
        self.channels[channel] |= {"name": "___hidden___", "flags": OBFUSCATED, "permission_overwrites": nobody}
        await self.emit("CHANNEL_UPDATE", self.channels[channel])

    async def set_role(self, name, role, deliver=True):
        """Without the members intent, nothing announces it."""
        self.roles[name] = role

    async def press(self, said, button, name):
        token, where = f"token{next(self._ids)}", said.thread or said.channel
        self._presses[token] = {"name": name, "answered": False}
        press = {"id": self._snowflake(), "application_id": user_id("hearth"), "type": 3, "token": token, "version": 1}
        press |= {"data": {"custom_id": button["custom_id"], "component_type": 2}, "attachment_size_limit": 10**7}
        who = {"member": {**self._member(name), "permissions": "0"}} if self._in(said) else {"user": user(name)}
        channel = {"recipients": [user(name)], **self.channels[where]}
        await self.emit(
            "INTERACTION_CREATE", {**press, **self._in(said), **who, "channel": channel, "message": self._payload(said)}
        )

    async def react(self, said, emoji, name, added=True):
        event = {"user_id": user_id(name), "channel_id": said.thread or said.channel, "message_id": said.id, "type": 0}
        if self._intents & REACTIONS_INTENT:
            kind = "MESSAGE_REACTION_ADD" if added else "MESSAGE_REACTION_REMOVE"
            await self.emit(kind, {**event, **self._in(said), "burst": False, "emoji": {"id": None, "name": emoji}})

    def mention_of(self, channel):
        return f"<#{channel}>"

    async def say(self, channel, text, user="alice", thread=None, deliver=True, file=None, age=0, **extra):
        text = re.sub(r"@(hearth|alice|bob)\b", lambda name: f"<@{user_id(name[1])}>", text)
        if file:
            name, media_type, content = file
            self.files[file_id := self._snowflake()] = content
            url = f"{self.url}/files/{file_id}"
            shared = {"id": file_id, "filename": name, "content_type": media_type, "size": len(content)}
            extra = {"attachments": [{**shared, "url": url, "proxy_url": url}]}
        thread_id = thread and (thread.thread or thread.id)
        if thread_id and thread_id not in self.channels:
            await self.channel("thread", parent=channel, channel_id=thread_id)
        return await self._add(Said(channel, self._snowflake(age), user, text, thread_id, extra), deliver)

    async def forum_post(self, forum, title, text, deliver=True):
        post = await self.channel("thread", title, parent=forum)
        return await self._add(
            Said(forum, post, "alice", text.replace("@hearth", f"<@{user_id('hearth')}>"), post), deliver
        )

    async def alert(self, channel, title, detail):
        embed = {"type": "rich", "title": title, "fields": [{"name": "Detail", "value": detail}]}
        return await self.say(channel, "", "robot", embeds=[embed])

    async def deliver(self, said):
        await self.emit("MESSAGE_CREATE", self._payload(said, live=True))

    async def edit(self, said, text, deliver=True):
        said.text = text.replace("@hearth", f"<@{user_id('hearth')}>")
        said.extra["edited_timestamp"] = self._now()
        if deliver:
            await self.emit("MESSAGE_UPDATE", self._payload(said, live=True))

    async def preview(self, said, text):
        said.extra["embeds"] = [{"type": "article", "url": "https://example.com", "title": text}]
        await self.emit("MESSAGE_UPDATE", self._payload(said, live=True))

    async def delete(self, said):
        self.messages[said.channel].remove(said)
        await self.emit("MESSAGE_DELETE", {"id": said.id, "channel_id": said.thread or said.channel, **self._in(said)})

    async def delete_channel(self, channel):
        gone = self.channels.pop(channel)
        await self.emit("THREAD_DELETE" if "parent_id" in gone else "CHANNEL_DELETE", gone)

    async def archive(self, thread_id):
        self.channels[thread_id]["thread_metadata"] |= {"archived": True, "archive_timestamp": self._now()}
        await self.emit("THREAD_UPDATE", self.channels[thread_id])

    async def reconnect(self):
        """The session is resumed, and its last events come a second time."""
        for socket in self.live_sockets:
            await socket.send_json({"op": 7, "d": None})

    def link(self, said):
        server = self.channels[said.channel].get("guild_id", "@me")
        return f"https://discord.com/channels/{server}/{said.thread or said.channel}/{said.id}"

    def code_in(self, text):
        return text

    # The gateway

    async def emit(self, kind, data):
        for events in self._sessions.values():
            events.append({"op": 0, "t": kind, "s": len(events) + 1, "d": data})
        for socket, event in [(socket, socket.events[-1]) for socket in self.live_sockets]:
            with suppress(ConnectionError):
                await socket.send_json(event)

    async def _socket(self, request):
        socket = await self.accept(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": self.heartbeat * 1000}})
        try:
            async for frame in socket:
                match {} if socket.silent else frame.json():
                    case {"op": 1}:
                        await socket.send_json({"op": 11})
                    case {"op": 2, "d": identity}:
                        await self._identify(socket, identity)
                    case {"op": 6, "d": {"session_id": session, "seq": seen}}:
                        events = self._sessions[session]
                        events.append({"op": 0, "t": "RESUMED", "s": len(events) + 1, "d": {}})
                        repeats = [event for event in events[:seen] if event["t"] == "MESSAGE_CREATE"][-3:]
                        await self._attach(socket, events, repeats + events[seen:])
        finally:
            if socket in self.sockets:
                self.sockets.remove(socket)
        return socket

    async def _identify(self, socket, identity):
        if identity["token"] != TOKEN:
            return await socket.close(code=4004)
        if identity["intents"] & MESSAGE_CONTENT_INTENT and not self.has_content_intent:
            return await socket.close(code=4014)
        self._intents = identity["intents"]
        assert identity["intents"] & MESSAGE_CONTENT_INTENT, "without this intent most messages would come empty"
        self.sessions_left -= 1
        ready = {"user": user("hearth"), "session_id": str(next(self._ids)), "resume_gateway_url": self._gateway_url}
        ready["guilds"] = [{"id": guild, "unavailable": True} for guild in self.members]
        opening = [("READY", ready), *(("GUILD_CREATE", self._guild(guild, whole=True)) for guild in self.members)]
        events = [{"op": 0, "t": kind, "s": number, "d": data} for number, (kind, data) in enumerate(opening, 1)]
        self._sessions[ready["session_id"]] = events
        return await self._attach(socket, events, list(events))

    async def _attach(self, socket, events, backlog):
        for event in backlog:
            await socket.send_json(event)
        socket.events = events
        self.sockets.append(socket)
        self.connections += 1

    @property
    def _gateway_url(self):
        return f"{self.url.replace('http', 'ws')}/gateway"

    # The REST API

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

    async def _add(self, said, deliver=True):
        self.messages[said.channel].append(said)
        self.channels[said.thread or said.channel]["last_message_id"] = said.id
        if deliver:
            await self.deliver(said)
        return said

    def _located(self, arguments):
        place = self.channels[arguments["channel"]]
        channel, thread = (place["parent_id"], place["id"]) if place["type"] == 11 else (place["id"], None)
        return [said for said in self.messages[channel] if said.thread == thread]

    def _message(self, arguments):
        for said in self._located(arguments):
            if said.id == arguments["message"]:
                return said
        raise DiscordError(404, 10008)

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
