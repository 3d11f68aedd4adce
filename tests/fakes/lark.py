"""Lark's HTTP API and long connection."""

import asyncio
import json
import math
import random
import re
import time
from contextlib import suppress
from typing import ClassVar

from aiohttp import web

from hearth_adapters.lark.adapter import LarkAdapter
from hearth_adapters.lark.api import SCOPES
from hearth_adapters.lark.settings import LarkSettings
from tests.fakes.platform import DESCRIPTION_LASTS, Tombstones, page_of

APP, SECRET, TENANT = "cli_fake", "fake-secret", "acme"
ACK_WITHIN = 3
MARKS = {"bold": "**", "italic": "*", "lineThrough": "~~"}


class LarkError(Exception):
    pass


def tenant_of(name):
    return "other" if name == "outsider" else TENANT


class FakeLark(Tombstones):
    name = "lark"
    cannot: ClassVar = {
        "an edit is seen only at the next catch-up": [
            "test_an_edit_that_adds_the_mention_is_answered",
            "test_edits_and_deletions_are_applied_and_late_copies_do_not_undo_them",
            "test_editing_the_command_rewrites_the_note_and_deleting_it_erases_it",
            "test_an_answer_that_is_withdrawn_while_it_is_being_resumed_is_written_again",
        ],
        "a file is a message of its own": ["test_a_file_that_cannot_be_read_is_named_with_the_reason"],
        "another bot's message is seen only at the next catch-up": [
            "test_an_exchange_with_another_bot_ends_within_three_answers"
        ],
    }

    def __init__(self):
        super().__init__()
        self.scopes = set(SCOPES)
        self.secret, self.token = SECRET, "t-fake"
        self.unacked = {}
        self.uuids = {}
        self.reactions = {}
        self._random = random.Random(0)

    @property
    def env(self):
        return {"LARK_APP_ID": APP, "LARK_APP_SECRET": SECRET, "LARK_DOMAIN": self.url}

    def adapter(self, impatient=False):
        settings = LarkSettings(app_id=APP, app_secret=SECRET, domain=self.url)
        return LarkAdapter(settings, description_lasts=DESCRIPTION_LASTS, **({"check_every": 0.5} if impatient else {}))

    def routes(self):
        messages, one = "/open-apis/im/v1/messages", "/open-apis/im/v1/messages/{id}"
        table = [
            ("POST", "/open-apis/auth/v3/tenant_access_token/internal", "auth", self._token),
            ("POST", "/callback/ws/endpoint", "open", self._endpoint),
            ("GET", "/open-apis/application/v6/scopes", "me", self._scopes),
            ("GET", "/open-apis/bot/v3/info", "me", self._bot),
            ("GET", "/open-apis/tenant/v2/tenant/query", "me", self._tenant),
            ("GET", "/open-apis/contact/v3/users/{user}", "user", self._user),
            ("GET", "/open-apis/im/v1/chats", "list", self._chats),
            ("GET", "/open-apis/im/v1/chats/{chat}", "channel", self._chat),
            ("GET", "/open-apis/im/v1/chats/{chat}/members", "members", self._members),
            ("POST", "/open-apis/im/v1/files", "upload", self._upload),
            ("GET", messages, "history", self._history),
            ("POST", messages, "post", self._create),
            ("GET", one, "history", self._get),
            ("PUT", one, "edit", self._update),
            ("PATCH", one, "edit", self._update),
            ("DELETE", one, "delete", self._recall),
            ("POST", f"{one}/reply", "post", self._reply),
            ("GET", f"{one}/resources/{{key}}", "file", self._resource),
            ("POST", f"{one}/reactions", "sign", self._add_reaction),
            ("GET", f"{one}/reactions", "unsign", self._list_reactions),
            ("DELETE", f"{one}/reactions/{{key}}", "unsign", self._remove_reaction),
        ]
        guarded = [web.route(method, path, self._guarded(action, handle)) for method, path, action, handle in table]
        return [*guarded, web.get("/socket", self._socket)]

    def id_at(self, _):
        return f"om_{next(self.ids):08x}"

    # What people do

    async def channel(self, kind="public", name=None, members=("alice", "bob", "admin", "guest")):
        self.channels[chat := f"oc_{next(self.ids):08x}"] = {"kind": kind, "name": name or f"room-{len(self.channels)}"}
        self.members[chat] = set(members)
        return chat

    async def invite(self, channel):
        await self.emit("im.chat.member.bot.added_v1", {"chat_id": channel})

    async def leave(self, channel, name, deliver=True):
        self.members[channel].remove(name)
        if deliver:
            event = {"chat_id": channel, "users": [{"user_id": {"open_id": f"ou_{name}"}}]}
            await self.emit("im.chat.member.user.deleted_v1", event)

    async def set_role(self, name, role, deliver=True):
        self.roles[name] = role

    async def press(self, said, button, name):
        context = {"open_message_id": said.id, "open_chat_id": said.channel}
        event = {"operator": {"open_id": f"ou_{name}"}, "action": {"value": button["value"]}, "context": context}
        await self.emit("card.action.trigger", event)

    async def react(self, said, emoji, name, added=True):
        kind = {"👍": "THUMBSUP", "👎🏽": "ThumbsDown", "🔇": "SHHH", "🎉": "PARTY"}[emoji]
        event = {"message_id": said.id, "reaction_type": {"emoji_type": kind}, "action_time": str(self.now())}
        event |= {"operator_type": "user", "user_id": {"open_id": f"ou_{name}"}}
        await self.emit(f"im.message.reaction.{'created' if added else 'deleted'}_v1", event)

    async def say(self, channel, text, user="alice", thread=None, file=None, **how):
        """A file is a message of its own, so words about it go in its thread."""
        if file and text:
            thread = await super().say(channel, "", user, thread, file=file, **how)
        return await super().say(channel, text, user, thread, file=None if text else file, **how)

    async def alert(self, channel, title, detail):
        card = {"title": title, "elements": [[{"tag": "text", "text": detail}]]}
        self.add(channel, "robot", "", None, kind="interactive", content=card)
        await self.catch_up(channel)

    async def deliver(self, said):
        if said.user not in ("hearth", "robot"):
            item = self._item(said, as_it_stands=False)
            sender = {**item["sender"], "sender_id": {"open_id": item["sender"]["id"]}, "sender_name": None}
            message = {key: item.get(key) for key in ("message_id", "root_id", "thread_id", "chat_id", "create_time")}
            message |= {"message_type": item["msg_type"], "content": item["body"]["content"]}
            message |= {"chat_type": "group" if self.is_threaded(said.channel) else "p2p"}
            message |= {"mentions": [{**one, "id": {"open_id": one["id"]}} for one in item["mentions"]]}
            await self.emit("im.message.receive_v1", {"sender": sender, "message": message})

    async def edit(self, said, text, deliver=True):
        said.text, said.extra["edited"] = text, self.now()

    async def delete(self, said):
        self.messages[said.channel].remove(said)
        await self.emit("im.message.recalled_v1", {"message_id": said.id, "chat_id": said.channel})

    async def delete_channel(self, channel):
        del self.channels[channel]
        await self.emit("im.chat.disbanded_v1", {"chat_id": channel})

    async def reconnect(self):
        for socket in self.live_sockets:
            await socket.close()

    def link(self, said):
        """There are no links, so hearth quotes."""
        return re.split(" [#@]", said.text.removeprefix("@hearth remember that ") or said.shared[0])[0]

    # The long connection

    async def emit(self, kind, event):
        """With no socket open, the event is lost."""
        header = {"event_id": (key := f"ev{next(self.ids)}"), "event_type": kind, "tenant_key": TENANT, "app_id": APP}
        if self.live_sockets:
            await self._send(key, json.dumps({"schema": "2.0", "header": header, "event": event}).encode(), 0)

    async def _send(self, key, payload, attempt):
        from lark_oapi.ws.pb.pbbp2_pb2 import Frame  # importing it takes seconds

        frame, self.unacked[key] = Frame(SeqID=0, LogID=0, service=1, method=1, payload=payload), payload
        for name, value in {"type": "event", "message_id": key, "trace_id": key, "sum": "1", "seq": "0"}.items():
            frame.headers.add(key=name, value=value)
        if self.live_sockets:
            with suppress(ConnectionError):
                await self._random.choice(self.live_sockets).send_bytes(frame.SerializeToString())
        if attempt < 4:
            self.later(self._retry(key, attempt + 1))

    async def _retry(self, key, attempt):
        await asyncio.sleep(ACK_WITHIN * attempt)  # Lark's take up to hours
        if key in self.unacked:
            await self._send(key, self.unacked[key], attempt)

    async def _socket(self, request):
        from lark_oapi.ws.pb.pbbp2_pb2 import Frame

        self.sockets.append(socket := await self.accept(request, autoping=False))
        self.connections += 1
        try:
            async for message in socket:
                if message.type is web.WSMsgType.PING and not socket.silent:
                    await socket.pong(message.data)
                elif message.type is web.WSMsgType.BINARY and not socket.silent:
                    frame = Frame.FromString(message.data)
                    if frame.method == 1 and json.loads(frame.payload)["code"] == 200:
                        self.unacked.pop(next(one.value for one in frame.headers if one.key == "message_id"), None)
        finally:
            self.sockets.remove(socket)
        return socket

    # The HTTP API

    def too_many(self, seconds):
        headers = {"x-ogw-ratelimit-reset": str(math.ceil(seconds))}
        return web.json_response({"code": 99991400, "msg": "too many"}, status=429, headers=headers)

    def _guarded(self, action, handle):
        async def route(request):
            body = await (request.json() if "json" in request.content_type else request.post())
            given = {**request.query, **request.match_info, **body, "method": request.method}

            async def respond():
                try:
                    if (
                        action not in ("auth", "open")
                        and request.headers.get("Authorization") != f"Bearer {self.token}"
                    ):
                        raise LarkError(99991663)
                    if int(given.get("page_size", 0)) > 50:
                        raise LarkError(230001)
                    if "chat" in given and given["chat"] not in self.channels:
                        raise LarkError(232009)
                    data = await handle(given)
                except LarkError as error:
                    return web.json_response({"code": error.args[0], "msg": "refused"}, status=400)
                if isinstance(data, bytes):
                    return web.Response(body=data)
                is_bare = handle in (self._token, self._bot)
                return web.json_response({"code": 0, **(data if is_bare else {"data": data or {}})})

            is_whisper = given.get("receive_id_type") == "open_id"
            return await self.with_faults(request, "whisper" if is_whisper else action, respond)

        return route

    async def _token(self, given):
        if (given["app_id"], given["app_secret"]) != (APP, self.secret):
            raise LarkError(10014)
        return {"tenant_access_token": self.token, "expire": 7200}

    async def _endpoint(self, given):
        assert (given["AppID"], given["AppSecret"]) == (APP, SECRET)
        timing = {"ReconnectCount": -1, "ReconnectInterval": 120, "ReconnectNonce": 30, "PingInterval": 120}
        return {"URL": f"{self.url.replace('http', 'ws')}/socket?device_id=1&service_id=1", "ClientConfig": timing}

    async def _scopes(self, _):
        return {"scopes": [{"scope_name": scope, "grant_status": 1} for scope in self.scopes]}

    async def _bot(self, _):
        return {"bot": {"open_id": "ou_hearth", "app_name": "Hearth"}}

    async def _tenant(self, _):
        return {"tenant": {"tenant_key": TENANT}}

    async def _user(self, given):
        role = self.roles.get(name := given["user"].removeprefix("ou_"))
        if name == "outsider" or role == "guest":  # outside the app's range of contacts
            raise LarkError(41050)
        return {"user": {"name": name, "is_tenant_manager": role in ("owner", "admin"), "status": {}}}

    def _page(self, items, given, show):
        page, token = page_of(items, given.get("page_token"), given.get("page_size", 20))
        return {"items": list(map(show, page)), "has_more": bool(token), "page_token": token}

    async def _chats(self, given):
        return self._page(list(filter(self.is_threaded, self.channels)), given, lambda chat: {"chat_id": chat})

    async def _chat(self, given):
        about = self.channels[given["chat"]]
        mode = "p2p" if about["kind"] == "direct" else "group"
        return {"name": about["name"], "chat_mode": mode, "chat_type": about["kind"], "external": False}

    async def _members(self, given):
        return self._page(sorted(self.members[given["chat"]]), given, lambda name: {"member_id": f"ou_{name}"})

    def _item(self, said, as_it_stands=True):
        is_app, names = said.user in ("hearth", "robot"), re.findall(r"@(hearth|alice|bob)\b", said.text)
        who = {"hearth": APP, "robot": "cli_robot"}.get(said.user, f"ou_{said.user}")
        sender = {"id": who, "sender_type": "app" if is_app else "user", "tenant_key": tenant_of(said.user)}
        item = {"message_id": said.id, "chat_id": said.channel, "sender": {**sender, "sender_name": said.user}}
        item |= {"create_time": str(said.millisecond), "update_time": str(said.extra.get("edited", said.millisecond))}
        item |= {"updated": "edited" in said.extra, "deleted": as_it_stands and self.is_deleted(said)}
        numbers = iter(range(1, 100))
        kind, content = (
            "text",
            {"text": re.sub(r"@(hearth|alice|bob)\b", lambda _: f"@_user_{next(numbers)}", said.text)},
        )
        if said.shared:
            kind, content = "file", {"file_key": f"file_{said.id}", "file_name": said.shared[0]}
        kind, content = said.extra.get("kind", kind), said.extra.get("content", content)
        item |= {
            "msg_type": kind,
            "body": {"content": "This message was recalled" if item["deleted"] else json.dumps(content)},
        }
        item["mentions"] = [{"key": f"@_user_{n}", "id": f"ou_{name}", "name": name} for n, name in enumerate(names, 1)]
        if said.thread:
            item |= {"root_id": said.thread, "thread_id": f"omt_{said.thread}"}
        elif any(other.thread == said.id for other in self.ever[said.channel]):
            item["thread_id"] = f"omt_{said.id}"
        return item

    def _said(self, message_id):
        found = next((said for channel in self.ever.values() for said in channel if said.id == message_id), None)
        if found is None or found.channel not in self.channels:
            raise LarkError(232009 if found else 230001)
        return found

    async def _get(self, given):
        return {"items": [self._item(self._said(given["id"]))]}

    async def _history(self, given):
        assert given["sort_type"] == "ByCreateTimeDesc"
        if given["container_id_type"] == "thread":
            root = self._said(given["container_id"].removeprefix("omt_"))
            return self._page(self.newest_first(root.channel, lambda said: said.thread == root.id), given, self._item)
        if given["container_id"] not in self.channels:
            raise LarkError(230002)
        return self._page(self.newest_first(given["container_id"], lambda said: not said.thread), given, self._item)

    async def _create(self, given):
        if given["receive_id_type"] == "open_id":
            self.whispers.append((given["receive_id"].removeprefix("ou_"), self._read(given)[0]))
            return {"message_id": self.id_at(0)}
        if given["receive_id"] not in self.channels:
            raise LarkError(232009)
        return self._post(given["receive_id"], None, given)

    async def _reply(self, given):
        if self.is_deleted(root := self._said(given["id"])):
            raise LarkError(230011)
        assert given["reply_in_thread"]
        return self._post(root.channel, root.id, given)

    def _post(self, chat, thread, given):
        if given["uuid"] not in self.uuids:
            if self.wait_for(chat, 5, 1):
                raise LarkError(230020)
            text, mentioned, buttons = self._read(given)
            said = self.uuids[given["uuid"]] = self.add(chat, "hearth", text, thread, sent_as=given["msg_type"])
            said.mentions, said.buttons = mentioned, buttons
            said.file = self.files.get(json.loads(given["content"]).get("file_key"))
            self._keep(said, given)
        return self._item(self.uuids[given["uuid"]])

    def _keep(self, said, given):
        content = json.loads(given["content"])
        card = {"elements": [[{"tag": "text", "text": said.text}]]}
        said.extra |= {
            "kind": said.extra["sent_as"],
            "content": card if "elements" in content else content.get("en_us", content),
        }

    def _read(self, given):
        """Its text, as Markdown; whom it notifies; its buttons."""
        content, mentioned = json.loads(given["content"]), None
        if len(json.dumps(given)) > 30_000 or len(given.get("uuid", "")) > 50:
            self.violations.append(given)
            raise LarkError(230025)
        if "elements" in content:
            words, *more = content["elements"]
            assert words["text"]["tag"] == "plain_text"
            return (
                words["text"]["content"],
                None,
                {one["text"]["content"]: one for row in more for one in row["actions"]},
            )
        rows = content.get("en_us", {}).get("content", [])
        if self.may_mention and rows and rows[0][0]["tag"] == "at":
            mentioned = rows.pop(0)[0]["user_id"].removeprefix("ou_")
        return "\n".join("".join(map(self._markdown, row)) for row in rows), mentioned, {}

    def _markdown(self, element):
        if element["tag"] == "code_block":
            return f"```\n{element['text']}\n```"
        if element["tag"] != "text" or "<at" in element["text"]:
            self.notified.append(element)
        marks = "".join(MARKS[style] for style in element.get("style", []))
        return marks + element["text"] + marks[::-1]

    async def _update(self, given):
        if self.is_deleted(said := self._said(given["id"])):
            raise LarkError(230011)
        if said.extra["sent_as"] != {"PUT": "post", "PATCH": "interactive"}[given["method"]]:
            self.violations.append(given)
            raise LarkError(230054)
        if given["method"] == "PUT" and len(said.versions) > 20:
            raise LarkError(230072)
        said.text, _, said.buttons = self._read(given)
        said.versions.append(said.text)
        self._keep(said, given)

    async def _recall(self, given):
        if self.is_deleted(said := self._said(given["id"])):
            raise LarkError(230011)
        await self.delete(said)

    async def _upload(self, given):
        if not self.files_allowed:
            raise LarkError(234001)
        self.files[key := f"file_{next(self.ids)}"] = given["file_name"], given["file"].file.read().decode()
        return {"file_key": key}

    async def _resource(self, given):
        return self._said(given["id"]).shared[2]

    async def _add_reaction(self, given):
        self.reactions[given["id"]] = {"reaction_id": "r1", "operator": {"operator_id": APP, "operator_type": "app"}}
        self.signs.append(time.monotonic())

    async def _list_reactions(self, given):
        return {"items": [self.reactions[given["id"]]] if given["id"] in self.reactions else []}

    async def _remove_reaction(self, given):
        del self.reactions[given["id"]]
