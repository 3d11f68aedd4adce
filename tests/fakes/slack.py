"""Slack's Web API and Socket Mode."""

import asyncio
import itertools
import json
import math
import random
import re
import time
from contextlib import suppress
from importlib.resources import files

import yaml
from aiohttp import web

from hearth_adapters.slack.adapter import SlackAdapter
from hearth_adapters.slack.settings import SlackSettings
from tests.fakes.platform import FakePlatform, Said

MANIFEST = yaml.safe_load(files("hearth_config").joinpath("slack-manifest.yaml").read_text())
TEAM, BOT_TOKEN, APP_TOKEN = "T0TEAM", "xoxb-fake-secret", "xapp-fake-secret"
ACK_WITHIN = 3
# For each method: its action in tests, its scope, and the calls allowed in a minute.
METHODS = {
    "auth.test": ("auth", None, 600),
    "apps.connections.open": ("open", None, 20),
    "users.info": ("user", "users:read", 100),
    "users.list": ("users", "users:read", 20),
    "conversations.members": ("members", "channels:read", 100),
    "chat.postEphemeral": ("whisper", "chat:write", 100),
    "users.conversations": ("list", "channels:read", 20),
    "conversations.info": ("channel", "channels:read", 50),
    "conversations.history": ("history", "channels:history", 50),
    "conversations.replies": ("history", "channels:history", 50),
    "files.info": ("file", "files:read", 100),
    "files.getUploadURLExternal": ("upload_url", "files:write", 100),
    "files.completeUploadExternal": ("upload", "files:write", 100),
    "chat.postMessage": ("post", "chat:write", 600),
    "chat.update": ("edit", "chat:write", 50),
    "chat.delete": ("delete", "chat:write", 50),
    "reactions.add": ("sign", "reactions:write", 50),
    "reactions.remove": ("unsign", "reactions:write", 20),
}


class SlackError(Exception):
    pass


def user_id(name):
    return f"U0{name.upper()}"


class FakeSlack(FakePlatform):
    name = "slack"
    limit = 4000

    def __init__(self):
        super().__init__()
        self.scopes = set(MANIFEST["oauth_config"]["scopes"]["bot"])
        self.channels = {}
        self.members = {}
        self.unacked = {}
        self.zones = {"alice": "Asia/Shanghai"}
        self._uploads = {}
        self.reactions = set()
        self._ids = itertools.count(1)
        self._microseconds = 0
        self._random = random.Random(0)

    @property
    def env(self):
        return {"SLACK_BOT_TOKEN": BOT_TOKEN, "SLACK_APP_TOKEN": APP_TOKEN, "SLACK_API_URL": f"{self.url}/api/"}

    def adapter(self, impatient=False):
        settings = SlackSettings(bot_token=BOT_TOKEN, app_token=APP_TOKEN, api_url=f"{self.url}/api/")
        return SlackAdapter(settings, **({"ping_interval": 0.5} if impatient else {}))

    def routes(self):
        return [
            web.route("*", "/api/{method}", self._api),
            web.get("/socket", self._socket),
            web.get("/files/{id}", self._file),
            web.post("/upload/{id}", self._take_upload),
        ]

    # What people do

    async def channel(self, kind="public", name=None, members=("alice", "bob", "admin", "guest")):
        channel_id = f"{'D' if kind == 'direct' else 'C'}{next(self._ids):08d}"
        self.members[channel_id] = {*members, "hearth"}
        self.channels[channel_id] = {"id": channel_id, "is_im": kind == "direct", "is_private": kind == "private"}
        if kind != "direct":
            self.channels[channel_id]["name"] = name or f"room-{len(self.channels)}"
        return channel_id

    def is_threaded(self, channel):
        return not channel.startswith("D")

    async def invite(self, channel):
        await self.emit({"type": "member_joined_channel", "user": user_id("hearth"), "channel": channel})

    async def leave(self, channel, name, deliver=True):
        self.members[channel].remove(name)
        if deliver:
            await self.emit({"type": "member_left_channel", "user": user_id(name), "channel": channel})

    async def set_role(self, name, role, deliver=True):
        self.roles[name] = role
        if deliver:
            await self.emit({"type": "user_change", "user": self._user(name)})

    async def convert(self, channel, kind):
        self.channels[channel]["is_private"] = kind == "private"
        await self.say(channel, f"made this channel {kind}", "admin", subtype=f"channel_convert_to_{kind}")

    async def share_externally(self, channel):
        self.channels[channel]["is_ext_shared"] = True
        await self.emit({"type": "channel_shared", "channel": channel, "connected_team_id": "T0OTHER"})

    async def press(self, said, button, name):
        """Slack does not send a press again."""
        payload = {"type": "block_actions", "team": {"id": TEAM}, "user": {"id": user_id(name)}}
        payload |= {"channel": {"id": said.channel}, "actions": [{**button, "action_ts": self._ts()}]}
        await self._send({"type": "interactive", "envelope_id": str(next(self._ids)), "payload": payload}, 3)

    async def react(self, said, emoji, name, added=True):
        event = {
            "type": "reaction_added" if added else "reaction_removed",
            "user": user_id(name),
            "event_ts": self._ts(),
        }
        reaction = {"👍": "+1", "👎🏽": "-1::skin-tone-4", "🔇": "mute", "🎉": "tada"}[emoji]
        await self.emit(
            {**event, "reaction": reaction, "item": {"type": "message", "channel": said.channel, "ts": said.id}}
        )

    def mention_of(self, channel):
        return f"#{channel}"

    async def say(self, channel, text, user="alice", thread=None, deliver=True, file=None, age=0, **extra):
        text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        text = re.sub(r"@(hearth|alice|bob)\b", lambda name: f"<@{user_id(name[1])}>", text)
        if file:
            name, media_type, content = file
            self.files[file_id := f"F{next(self._ids)}"] = content
            shared = {"id": file_id, "name": name, "mimetype": media_type, "size": len(content)}
            extra = {"subtype": "file_share", "files": [{**shared, "url_private": f"{self.url}/files/{file_id}"}]}
        said = Said(channel, self._ts(age), user, text, thread and (thread.thread or thread.id), extra)
        self.messages[channel].append(said)
        if deliver:
            await self.deliver(said)
        return said

    async def alert(self, channel, title, detail):
        blocks = [{"type": "header", "text": {"type": "plain_text", "text": title}}]
        attachments = [{"fallback": "alert", "fields": [{"title": "Detail", "value": detail}]}]
        return await self.say(channel, "", "robot", subtype="bot_message", blocks=blocks, attachments=attachments)

    async def deliver(self, said):
        """A mention comes as two events, in either order."""
        event = {**self._payload(said, is_new=True), "channel": said.channel, "event_ts": said.id}
        event["channel_type"] = "group" if self.channels[said.channel]["is_private"] else "channel"
        events = [event]
        if f"<@{user_id('hearth')}>" in said.text and self.is_threaded(said.channel):
            events.insert(self._random.randint(0, 1), {**event, "type": "app_mention"})
        for one in events:
            await self.emit(one)

    async def edit(self, said, text, deliver=True):
        said.text, ts = text.replace("@hearth", f"<@{user_id('hearth')}>"), self._ts()
        said.extra["edited"] = {"user": user_id(said.user), "ts": ts.split(".")[0] + ".000000"}
        if deliver:
            await self._changed(said.channel, self._payload(said), ts)

    async def preview(self, said, text):
        said.extra["attachments"] = [{"from_url": "https://example.com", "title": text}]
        await self._changed(said.channel, self._payload(said), self._ts())

    async def delete(self, said):
        self.messages[said.channel].remove(said)
        if any(other.thread == said.id for other in self.messages[said.channel]):
            grave = {"type": "message", "subtype": "tombstone", "text": "This message was deleted.", "ts": said.id}
            await self._changed(said.channel, grave, self._ts())
        else:
            event = {"subtype": "message_deleted", "deleted_ts": said.id, "ts": self._ts()}
            await self.emit({"type": "message", "channel": said.channel, **event})

    async def delete_channel(self, channel):
        del self.channels[channel]
        await self.emit({"type": "channel_deleted", "channel": channel})

    async def reconnect(self):
        for socket in self.live_sockets:
            await socket.send_json({"type": "disconnect", "reason": "refresh_requested"})

    def link(self, said):
        return f"https://acme.slack.com/archives/{said.channel}/p{said.id.replace('.', '')}"

    def code_in(self, text):
        return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")

    # Socket Mode

    async def emit(self, event, team=TEAM):
        """With no socket open, the event is lost."""
        payload = {"type": "event_callback", "team_id": "T0OTHER", "event": event, "event_id": f"Ev{next(self._ids)}"}
        payload["authorizations"] = [{"team_id": team, "user_id": user_id("hearth"), "is_bot": True}]
        if self.live_sockets:
            await self._send({"type": "events_api", "envelope_id": str(next(self._ids)), "payload": payload}, 0)

    async def _send(self, envelope, attempt):
        self.unacked[envelope["envelope_id"]] = envelope
        if self.live_sockets:
            with suppress(ConnectionError):
                await self._random.choice(self.live_sockets).send_json({**envelope, "retry_attempt": attempt})
        if attempt < 3:
            self.later(self._retry(envelope, attempt + 1))

    async def _retry(self, envelope, attempt):
        await asyncio.sleep(ACK_WITHIN * attempt)  # Slack's later retries take minutes
        if envelope["envelope_id"] in self.unacked:
            await self._send(envelope, attempt)

    async def _socket(self, request):
        socket = await self.accept(request, autoping=False)
        await socket.send_json({"type": "hello"})
        self.sockets.append(socket)
        self.connections += 1
        try:
            async for frame in socket:
                if frame.type is web.WSMsgType.PING and not socket.silent:
                    await socket.pong(frame.data)
                elif frame.type is web.WSMsgType.TEXT and not socket.silent:
                    self.unacked.pop(frame.json()["envelope_id"], None)
        finally:
            self.sockets.remove(socket)
        return socket

    async def _changed(self, channel, message, ts):
        await self.emit(
            {"type": "message", "subtype": "message_changed", "channel": channel, "message": message, "ts": ts}
        )

    # The Web API

    def too_many(self, seconds):
        headers = {"Retry-After": str(math.ceil(seconds))}
        return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers=headers)

    async def _api(self, request):
        method, arguments = request.match_info["method"], dict(request.query)
        if request.can_read_body:
            arguments.update(await (request.json() if "json" in request.content_type else request.post()))
        action, scope, per_minute = METHODS[method]
        token = arguments.get("token") or request.headers.get("Authorization", "").removeprefix("Bearer ")

        async def handle():
            in_channel = action == "post" and self.wait_for(arguments["channel"], 3, 3)
            if wait := in_channel or self.wait_for(method, per_minute, 60):
                return self.too_many(wait)
            try:
                if token != (APP_TOKEN if action == "open" else BOT_TOKEN):
                    raise SlackError("invalid_auth")
                if scope and scope not in self.scopes:
                    raise SlackError("missing_scope")
                if (
                    "channel" in arguments
                    and arguments["channel"] not in self.channels
                    and arguments["channel"][0] != "U"
                ):
                    raise SlackError("channel_not_found")
                body = {"ok": True, **(await getattr(self, "_" + method.replace(".", "_"))(arguments) or {})}
            except SlackError as error:
                body = {"ok": False, "error": str(error)}
            return web.json_response(body, headers={"x-oauth-scopes": ",".join(self.scopes)})

        return await self.with_faults(request, action, handle)

    async def _file(self, request):
        if request.headers.get("Authorization") != f"Bearer {BOT_TOKEN}" or "files:read" not in self.scopes:
            return web.Response(text="<html>Sign in</html>", content_type="text/html")
        return web.Response(body=self.files[request.match_info["id"]])

    async def _files_info(self, arguments):
        file = {"id": arguments["file"], "url_private": f"{self.url}/files/{arguments['file']}"}
        return {"file": {**file, "shares": self._uploads.get(file["id"], {}).get("shares", {})}}

    async def _files_getUploadURLExternal(self, arguments):  # noqa: N802
        if not self.files_allowed:
            raise SlackError("file_uploads_disabled")
        self._uploads[file_id := f"F{next(self._ids)}"] = {"name": arguments["filename"]}
        return {"file_id": file_id, "upload_url": f"{self.url}/upload/{file_id}"}

    async def _take_upload(self, request):
        self.files[request.match_info["id"]] = await request.read()
        return web.Response(text="OK")

    async def _files_completeUploadExternal(self, arguments):  # noqa: N802
        """The message comes later, once the file has been scanned."""
        [file], channel = json.loads(arguments["files"]), arguments["channel_id"]
        upload = self._uploads[file["id"]]

        def share():
            extra = {"subtype": "file_share", "files": [{"id": file["id"], "name": upload["name"]}]}
            said = Said(channel, self._ts(), "hearth", "", arguments.get("thread_ts"), extra)
            said.file = upload["name"], self.files[file["id"]].decode()
            self.messages[channel].append(said)
            upload["shares"] = {"public": {channel: [{"ts": said.id}]}}

        asyncio.get_running_loop().call_later(0.2, share)
        return {"files": [{"id": file["id"]}]}

    async def _auth_test(self, _):
        me = {"user_id": user_id("hearth"), "bot_id": "B0HEARTH", "team_id": TEAM}
        return {**me, "team": "Acme", "url": "https://acme.slack.com/"}

    async def _apps_connections_open(self, _):
        return {"url": f"{self.url.replace('http', 'ws')}/socket"}

    def _user(self, name):
        role = self.roles.get(name)
        user = {"id": user_id(name), "team_id": "T0OTHER" if name == "outsider" else TEAM, "is_bot": name == "robot"}
        user |= {"is_owner": role == "owner", "is_admin": role in ("owner", "admin"), "is_restricted": role == "guest"}
        return {**user, "tz": self.zones.get(name), "profile": {"display_name": name}}

    async def _users_info(self, arguments):
        return {"user": self._user(arguments["user"].removeprefix("U0").lower())}

    async def _users_list(self, arguments):
        return self._page("members", [self._user(name) for name in {"alice": 0, "bob": 0, **self.roles}], arguments)

    async def _conversations_members(self, arguments):
        page = self._page(
            "members", [self._user(name) for name in sorted(self.members[arguments["channel"]])], arguments
        )
        return {**page, "members": [member["id"] for member in page["members"]]}

    async def _conversations_info(self, arguments):
        return {"channel": self.channels[arguments["channel"]]}

    async def _users_conversations(self, arguments):
        return self._page("channels", list(self.channels.values()), arguments)

    async def _conversations_history(self, arguments):
        top = [said for said in self.messages[arguments["channel"]] if said.thread is None]
        return self._page("messages", sorted(top, key=lambda said: float(said.id), reverse=True), arguments)

    async def _conversations_replies(self, arguments):
        root, oldest = arguments["ts"], float(arguments.get("oldest", 0))
        thread = [said for said in self.messages[arguments["channel"]] if root in (said.id, said.thread)]
        if not thread:
            raise SlackError("thread_not_found")
        return self._page(
            "messages", [said for said in thread if said.id == root or float(said.id) > oldest], arguments
        )

    def _page(self, key, items, arguments):
        """Pages come shorter than asked for, as Slack says they may."""
        limit = int(arguments.get("limit", 100))
        if limit > 999:
            raise SlackError("invalid_limit")
        ids = [item["id"] if isinstance(item, dict) else item.id for item in items]
        start = ids.index(arguments["cursor"]) if arguments.get("cursor") in ids else 0
        end = start + max(1, limit * 2 // 5)
        page = [item if isinstance(item, dict) else self._payload(item) for item in items[start:end]]
        return {key: page, "response_metadata": {"next_cursor": ids[end] if end < len(ids) else ""}}

    async def _chat_postMessage(self, arguments):  # noqa: N802
        unfurls = arguments.get("unfurl_links") is not False or arguments.get("unfurl_media") is not False
        mention = self.may_mention and re.match(r"<@U0(\w+)>\n", arguments.get("text", ""))
        arguments["text"] = arguments["text"][mention.end() :] if mention else arguments.get("text", "")
        text = self._checked(arguments, unfurls, finds_names=arguments.get("parse") == "full")
        if arguments["channel"].startswith("U"):
            self.whispers.append((arguments["channel"].removeprefix("U0").lower(), text))
            return {"ts": self._ts()}
        said = Said(arguments["channel"], self._ts(), "hearth", text, arguments.get("thread_ts"), versions=[text])
        said.buttons, said.mentions = self._buttons(arguments), mention[1].lower() if mention else None
        self.messages[said.channel].append(said)
        await self.deliver(said)
        return {"channel": said.channel, "ts": said.id, "message": self._payload(said)}

    async def _chat_update(self, arguments):
        said = self._own(arguments)
        # Nothing documented stops an update from unfurling.
        said.text = self._checked(arguments, unfurls=True, finds_names=arguments.get("parse") != "none")
        said.versions.append(said.text)
        said.buttons = self._buttons(arguments) if "blocks" in arguments else said.buttons
        await self._changed(said.channel, self._payload(said), self._ts())

    async def _chat_postEphemeral(self, arguments):  # noqa: N802
        name = arguments["user"].removeprefix("U0").lower()
        if name not in self.members[arguments["channel"]]:
            raise SlackError("user_not_in_channel")
        # One in a thread that has no reply yet is never shown.
        if arguments.get("thread_ts") in (None, *(said.thread for said in self.messages[arguments["channel"]])):
            self.whispers.append((name, self._checked(arguments, unfurls=False, finds_names=False)))

    def _buttons(self, arguments):
        elements = [element for block in arguments.get("blocks") or [] for element in block.get("elements", [])]
        return {button["text"]["text"]: button for button in elements}

    async def _chat_delete(self, arguments):
        await self.delete(self._own(arguments))

    async def _reactions_add(self, arguments):
        if arguments["timestamp"] in self.reactions:
            raise SlackError("already_reacted")
        self.reactions.add(arguments["timestamp"])
        self.signs.append(time.monotonic())

    async def _reactions_remove(self, arguments):
        if arguments["timestamp"] not in self.reactions:
            raise SlackError("no_reaction")
        self.reactions.remove(arguments["timestamp"])

    def _own(self, arguments):
        said = self.find(arguments["channel"], arguments["ts"])
        if said is None or said.user != "hearth":
            raise SlackError("message_not_found")
        return said

    def _checked(self, arguments, unfurls, finds_names):
        text = arguments.get("text", "")
        if not 0 < len(text) <= self.limit:
            self.violations.append(text)
            raise SlackError("msg_too_long" if text else "no_text")
        if re.search(r"<[!@]", text) or ((finds_names or arguments.get("link_names")) and re.search(r"@\w", text)):
            self.notified.append(text)
        if unfurls:
            foreign = re.sub(r"<https://acme\.slack\.com/archives/[^<>]*>", "", text)
            self.fetched += re.findall(r"https?://\S+|[\w-]+\.(?:com|net|org|example)\b", foreign)
        return text

    def _ts(self, age=0):
        self._microseconds = max(self._microseconds + 1, time.time_ns() // 1000)
        return f"{self._microseconds // 10**6 - int(age)}.{self._microseconds % 10**6:06d}"

    def _payload(self, said, is_new=False):
        payload = {"type": "message", "user": user_id(said.user), "text": said.text, "ts": said.id, **said.extra}
        if said.user in ("hearth", "robot"):
            payload["bot_id"] = f"B0{said.user.upper()}"
        if payload.get("subtype") == "bot_message":
            payload["username"] = payload.pop("user").removeprefix("U0").lower()
        if said.thread:
            payload["thread_ts"] = said.thread
        elif not is_new and (replies := [one.id for one in self.messages[said.channel] if one.thread == said.id]):
            payload |= {"thread_ts": said.id, "reply_count": len(replies), "latest_reply": max(replies)}
        return payload
