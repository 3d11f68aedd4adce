"""A homeserver that can be made to fail, and to date a message back. It has no encrypted rooms: Synapse tests those."""

import asyncio
import json
import re
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar

from aiohttp import web
from bs4 import BeautifulSoup

from hearth.storage.locks import is_held
from hearth_adapters.matrix.adapter import MatrixAdapter
from hearth_adapters.matrix.settings import MatrixSettings
from tests.fakes.platform import Tombstones, page_of

SERVER, PASSWORD = "acme.test", "a fake secret"
TIMELINE = 20  # events that one /sync brings of a room


def user_id(name):
    return f"@{name}:{'other.test' if name == 'outsider' else SERVER}"


def token_of(request):
    return request.headers.get("Authorization", "").removeprefix("Bearer ")


def error(status, code, **more):
    return web.json_response({"errcode": code, "error": code, **more}, status=status)


class FakeMatrix(Tombstones):
    name = "matrix"
    has_buttons = False
    cannot: ClassVar = {
        "a notice is never answered": ["test_an_exchange_with_another_bot_ends_within_three_answers"],
        "an invitation to a direct message is declined": ["test_a_direct_message_from_an_outsider"],
        "a room outlives its members": ["test_deleting_a_channel_erases_its_messages"],
    }

    def __init__(self):
        super().__init__()
        self.stream = []  # (room, event or Said)
        self.tokens = {}
        self.transactions = {}
        self.invitations = {}
        self._previews = {}
        self._news = asyncio.Event()
        self._silent_until = 0

    @property
    def env(self):
        allowed = ", ".join(map(user_id, ("alice", "bob", "owner")))
        account = {"MATRIX_USER": user_id("hearth"), "MATRIX_PASSWORD": PASSWORD, "MATRIX_EDITS_PER_MINUTE": "600"}
        return {"MATRIX_HOMESERVER": self.url, "MATRIX_ALLOWED": allowed, "MATRIX_ADMINS": user_id("admin"), **account}

    def adapter(self, impatient=False, folder=None):
        settings = MatrixSettings(**{name.removeprefix("MATRIX_").lower(): value for name, value in self.env.items()})
        folder = Path(folder or (f"device-{next(self.ids)}" if self._is_in_use() else "home/matrix")).resolve()
        return MatrixAdapter(settings, folder, **({"poll": 1} if impatient else {}))

    def _is_in_use(self):
        return (lock := Path("home/matrix/lock")).exists() and is_held(lock)

    def routes(self):
        client, room = "/_matrix/client/{version}", "/_matrix/client/{version}/rooms/{room}"
        table = [
            ("POST", f"{client}/login", "auth", self._login),
            ("POST", f"{client}/logout", "auth", self._logout),
            ("GET", f"{client}/sync", "sync", self._sync),
            ("GET", f"{client}/joined_rooms", "list", self._joined_rooms),
            ("POST", f"{client}/keys/upload", "keys", self._upload_keys),
            ("POST", f"{client}/createRoom", "whisper", self._create_room),
            ("POST", f"{client}/join/{{room}}", "join", self._join),
            ("POST", f"{room}/leave", "leave", self._leave),
            ("GET", f"{room}/messages", "history", self._messages),
            ("GET", f"{room}/relations/{{id}}/m.thread", "history", self._thread),
            ("GET", f"{room}/event/{{id}}", "event", self._event),
            ("PUT", f"{room}/send/m.room.message/{{key}}", "post", self._send),
            ("PUT", f"{room}/redact/{{id}}/{{key}}", "delete", self._redact),
            ("PUT", f"{room}/typing/{{user}}", "sign", self._typing),
            ("POST", "/_matrix/media/v3/upload", "upload", self._upload),
            ("GET", "/_matrix/client/v1/media/download/{server}/{id}", "file", self._download),
        ]
        return [web.route(method, path, self._guarded(action, handle)) for method, path, action, handle in table]

    def id_at(self, _):
        return f"$Ev-{next(self.ids)}_x"

    # What people do

    async def channel(self, kind="public", name=None, members=("alice", "bob", "admin", "guest")):
        room = f"!r{next(self.ids)}:{SERVER}"
        self.channels[room] = {"kind": kind, "name": None if kind == "direct" else name or f"room-{len(self.channels)}"}
        self.members[room] = {"hearth", *(() if kind == "direct" else members)}
        self.emit(room, self._member("hearth"))
        return room

    async def say(self, channel, text, user="alice", *more, **how):
        if user not in self.members[channel] and not self.is_threaded(channel):  # whoever writes has opened it
            await self.enter(channel, user)
        return await super().say(channel, text, user, *more, **how)

    async def enter(self, channel, name):
        self.members[channel].add(name)
        self.emit(channel, self._member(name))

    async def invite(self, channel):
        self.emit(channel, self._member("hearth"))

    async def ask_in(self, inviter, preview=()):
        """`preview` is what the inviting server says of the room."""
        self.invitations[room := f"!r{next(self.ids)}:{SERVER}"] = inviter
        self._previews[room] = preview
        self.emit(room, None)
        return room

    async def leave(self, channel, name, deliver=True):
        """/sync loses nothing."""
        self.members[channel].remove(name)
        self.emit(channel, self._member(name, "leave"))

    async def set_role(self, name, role, deliver=True):
        """Roles are settings, so the nearest thing is to close the account."""
        for channel in [channel for channel, members in self.members.items() if name in members]:
            await self.leave(channel, name)

    async def convert(self, channel, kind):
        self.channels[channel]["kind"] = kind
        self.emit(channel, self._state(channel)[1])

    async def react(self, said, emoji, name, added=True):
        relates = {"rel_type": "m.annotation", "event_id": said.id, "key": emoji}
        key = f"$reaction-{said.id[1:]}-{name}-{ord(emoji[0])}"
        reaction = {**self.envelope(name, "m.reaction", {"m.relates_to": relates}), "event_id": key}
        self.emit(said.channel, reaction if added else self.redaction(name, key))

    async def press(self, said, button, name):
        """There are no buttons, so people reply."""
        await self.say(said.channel, f"@hearth {button}", name, thread=said if said.thread else None)

    async def alert(self, channel, title, detail):
        return await self.say(channel, f"{title}\n{detail}", "robot")

    async def deliver(self, said):
        self.emit(said.channel, self._message(said))

    async def edit(self, said, text, deliver=True):
        said.extra.setdefault("first", said.text)
        said.text, relates = text, {"rel_type": "m.replace", "event_id": said.id}
        content = {"msgtype": "m.text", "body": f"* {text}", "m.new_content": self._content(said, text)}
        said.extra["edit"] = self.envelope(said.user, "m.room.message", {**content, "m.relates_to": relates})
        self.emit(said.channel, said.extra["edit"])

    async def delete(self, said):
        self.messages[said.channel].remove(said)
        self.emit(said.channel, self.redaction(said.user, said.id))

    async def reconnect(self):
        self.fail("sync", "500")  # since aiohttp tries once more by itself
        for socket in self.live_sockets:
            socket.transport.abort()

    async def go_silent(self):
        await super().go_silent()
        self._silent_until = self._refusing_until

    def link(self, said):
        return f"https://matrix.to/#/{said.channel}/{said.id}"

    # Events

    def emit(self, room, event):
        self.stream.append((room, event))
        self._news.set()
        self._news = asyncio.Event()

    def envelope(self, name, kind, content, **more):
        where = {"event_id": self.id_at(0), "origin_server_ts": self.now(), "sender": user_id(name)}
        return {**where, "type": kind, "content": content, **more}

    def _member(self, name, membership="join"):
        content = {"membership": membership, "displayname": name}
        return self.envelope(name, "m.room.member", content, state_key=user_id(name))

    def invitation(self, inviter):
        return {**self._member("hearth", "invite"), "sender": user_id(inviter)}

    def redaction(self, name, target):
        return self.envelope(name, "m.room.redaction", {"redacts": target}, redacts=target)

    def _state(self, room):
        about = self.channels[room]
        named = [("m.room.name", {"name": about["name"]})] * bool(about["name"])
        rule = "public" if about["kind"] == "public" else "invite"
        state = [("m.room.create", {"room_version": "11"}), ("m.room.join_rules", {"join_rule": rule}), *named]
        described = [self.envelope("admin", kind, content, state_key="") for kind, content in state]
        return [*described, *map(self._member, self.members[room])]

    def _content(self, said, text):
        """As Element writes it: in the body, a mention is only a name."""
        named, mention = re.findall(r"@(hearth|alice|bob)\b", text), r"@(hearth|alice|bob)\b"
        content = {"msgtype": "m.notice" if said.user in ("robot", "hearth") else "m.text"}
        content |= {"body": re.sub(mention, r"\1", text), "m.mentions": {"user_ids": list(map(user_id, named))}}
        if named:
            pills = re.sub(
                mention, lambda name: f'<a href="https://matrix.to/#/{user_id(name[1])}">{name[1]}</a>', text
            )
            content |= {"format": "org.matrix.custom.html", "formatted_body": pills}
        if said.shared:
            name, media_type, self.files[said.id[1:]] = said.shared
            content |= {"msgtype": "m.file", "filename": name, "body": content["body"] or name}
            content |= {"url": f"mxc://{SERVER}/{said.id[1:]}", "info": {"mimetype": media_type}}
        return content

    def _message(self, said, as_it_stands=False):
        content = self._content(said, said.extra.get("first", said.text))
        if said.thread:
            content["m.relates_to"] = {"rel_type": "m.thread", "event_id": said.thread}
        event = self.envelope(said.user, "m.room.message", content, event_id=said.id, origin_server_ts=said.millisecond)
        if as_it_stands and self.is_deleted(said):
            return event | {"content": {}, "unsigned": {"redacted_because": self.redaction(said.user, said.id)}}
        if as_it_stands and "edit" in said.extra:
            event["unsigned"] = {"m.relations": {"m.replace": said.extra["edit"]}}
        return event

    # The client-server API

    def too_many(self, seconds):
        return error(429, "M_LIMIT_EXCEEDED", retry_after_ms=int(seconds * 1000))

    def _guarded(self, action, handle):
        async def route(request):
            body = await request.json() if request.can_read_body and action != "upload" else {}
            room = request.match_info.get("room")

            async def respond():
                if handle != self._login and token_of(request) not in self.tokens:
                    return error(401, "M_UNKNOWN_TOKEN")
                if room and room not in self.channels and room not in self.invitations:
                    return error(403, "M_FORBIDDEN")
                answer = await handle(request, room, body)
                return answer if isinstance(answer, web.Response) else web.json_response(answer or {})

            named = "edit" if "m.new_content" in body else "unsign" if body.get("typing") is False else action
            named = "whisper" if named == "post" and "whisper" in self.channels.get(room, ()) else named
            return await self.with_faults(request, named, respond)

        return route

    async def _login(self, request, _, body):
        if (body["identifier"]["user"], body["password"]) != (user_id("hearth"), PASSWORD):
            return error(403, "M_FORBIDDEN")
        self.tokens[token := f"token-{next(self.ids)}"] = device = body.get("device_id") or f"DEVICE{next(self.ids)}"
        return {"user_id": user_id("hearth"), "access_token": token, "device_id": device}

    async def _logout(self, request, *_):
        del self.tokens[token_of(request)]

    async def _joined_rooms(self, *_):
        return {"joined_rooms": list(self.channels)}

    async def _upload_keys(self, *_):
        return {"one_time_key_counts": {"curve25519": 0, "signed_curve25519": 50}}

    async def _sync(self, request, *_):
        if asyncio.get_running_loop().time() < self._silent_until:
            return web.Response(status=503)
        since, is_full = int(request.query.get("since", 0)), request.query.get("full_state") == "true"
        self.connections += is_full
        if not is_full and since == len(self.stream):
            await self._wait_for_news(request)
        news, rooms = list(enumerate(self.stream))[since:], {}
        for room in self.channels if is_full else {room for _, (room, _) in news} & self.channels.keys():
            events = [(position, event) for position, (where, event) in news if where == room]
            shown, is_limited = events[-TIMELINE:], len(events) > TIMELINE
            timeline = {"events": [event for _, event in shown], "limited": is_limited}
            timeline["prev_batch"] = str(shown[0][0] if shown else since)
            is_new = any(event.get("state_key") == user_id("hearth") for _, event in events)
            state = self._state(room) if is_full or is_limited or is_new else []
            rooms[room] = {"timeline": timeline, "state": {"events": state}}
        invite = {
            room: {"invite_state": {"events": [*self._previews[room], self.invitation(inviter)]}}
            for room, inviter in self.invitations.items()
            if any(where == room for _, (where, _) in news)
        }
        return {"next_batch": str(len(self.stream)), "rooms": {"join": rooms, "invite": invite}}

    async def _wait_for_news(self, request):
        self.sockets.append(socket := SimpleNamespace(transport=request.transport, closed=False, silent=False))
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), int(request.query.get("timeout", 0)) / 1000)
            if socket.silent:
                await asyncio.Event().wait()
        finally:
            self.sockets.remove(socket)

    async def _create_room(self, request, _, body):
        [name] = (re.match(r"@(\w+)", invited)[1] for invited in body["invite"])
        room = await self.channel("direct")
        self.channels[room]["whisper"] = name
        await self.enter(room, name)
        return {"room_id": room}

    async def _join(self, request, room, _):
        self.channels[room] = {"kind": "private", "name": "invited"}
        self.members[room] = {"hearth", self.invitations.pop(room)}
        await self.invite(room)
        return {"room_id": room}

    async def _leave(self, request, room, _):
        del self.invitations[room]

    async def _messages(self, request, room, _):
        query = request.query
        if query["dir"] == "f":
            positions = [at for at in range(int(query["from"]), int(query["to"])) if self.stream[at][0] == room]
            page, end = page_of(positions, None, 10)
            return {"chunk": [self.stream[at][1] for at in page], **({"end": str(end)} if end else {})}
        page, end = page_of(self.newest_first(room, bool), query.get("from"), query["limit"])
        return {"chunk": [self._message(said, True) for said in page], **({"end": end} if end else {})}

    async def _thread(self, request, room, _):
        """A redaction takes a reply out of its thread."""
        replies = self.newest_first(room, lambda said: said.thread == request.match_info["id"])
        replies = [said for said in replies if not self.is_deleted(said)]
        page, end = page_of(replies, request.query.get("from"), request.query["limit"])
        return {"chunk": [self._message(said, True) for said in page], **({"next_batch": end} if end else {})}

    async def _event(self, request, room, _):
        found = self.newest_first(room, lambda said: said.id == request.match_info["id"])
        return self._message(found[0], True) if found else error(404, "M_NOT_FOUND")

    async def _send(self, request, room, content):
        if (key := (self.tokens[token_of(request)], request.path)) in self.transactions:
            return self.transactions[key]
        if len(json.dumps(content)) > 48_000:  # once encrypted
            self.violations.append(content)
            return error(413, "M_TOO_LARGE")
        relates = content.get("m.relates_to", {})
        text, mentioned = self._checked(content.get("m.new_content", content))
        if relates.get("rel_type") == "m.replace":
            if said := self.find(room, relates["event_id"]):
                said.versions.append(text)
                await self.edit(said, text)
            return {"event_id": self.id_at(0)}
        if whom := self.channels[room].get("whisper"):
            self.whispers.append((whom, text))
            return {"event_id": self.id_at(0)}
        said = self.add(room, "hearth", text, relates.get("event_id"))
        said.mentions = mentioned
        if "Reply `approve` or `deny`" in text:
            said.buttons = {"Approve": "approve", "Deny": "deny"}
        if content["msgtype"] == "m.file":
            said.file = content["body"], self.files[content["url"].rpartition("/")[2]].decode()
        await self.deliver(said)
        return self.transactions.setdefault(key, {"event_id": said.id})

    def _checked(self, content):
        text, mentions = content["body"], content.get("m.mentions")
        page, mentioned = BeautifulSoup(content.get("formatted_body", ""), "html.parser"), None
        if self.may_mention and mentions and content["msgtype"] == "m.text":  # a notice notifies nobody
            mentioned, _, text = text.partition(":\n")
            assert mentions == {"user_ids": [user_id(mentioned)]}
        elif mentions != {}:
            self.notified.append(text)
        for code in page.find_all(["code", "pre"]):  # which clients do not preview
            code.clear()
        self.fetched += [
            tag for tag in page.find_all(["a", "img"]) if not tag.get("href", "").startswith("https://matrix.to/#/")
        ]
        self.fetched += re.findall(r"https?://\S+|[\w-]+\.(?:com|net|org|example)/", page.get_text())
        return text, mentioned

    async def _redact(self, request, room, _):
        if said := self.find(room, request.match_info["id"]):
            await self.delete(said)
        return {"event_id": self.id_at(0)}

    async def _typing(self, request, room, body):
        self.signs += [room] * body["typing"]

    async def _upload(self, request, *_):
        if not self.files_allowed:
            return error(403, "M_FORBIDDEN")
        self.files[key := f"upload{next(self.ids)}"] = await request.read()
        return {"content_uri": f"mxc://{SERVER}/{key}"}

    async def _download(self, request, *_):
        return web.Response(body=self.files[request.match_info["id"]])
