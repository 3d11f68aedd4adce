"""Entra's tokens, the Bot Connector and Graph. Each channel is the first of a team of its own."""

import asyncio
import html
import json
import math
import random
import re
import socket
import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import ClassVar

import aiohttp
import jwt
from aiohttp import web
from bs4 import BeautifulSoup
from cryptography.hazmat.primitives.asymmetric import rsa

from hearth_adapters.teams.settings import TeamsSettings
from tests.fakes.platform import DESCRIPTION_LASTS, Tombstones, free_port, page_of

SECRET = "fake-secret"
NAMES = ("alice", "bob", "owner", "admin", "guest", "outsider", "robot", "hearth", "acme", "other")
IDS = {name: str(uuid.uuid5(uuid.NAMESPACE_DNS, name)) for name in NAMES}
APP, TENANT = IDS["hearth"], IDS["acme"]
MENTION = r"@(hearth|alice|bob)\b"
MARKS = {"strong": "**", "em": "*", "s": "~~", "code": "`"}


@cache
def signing_key(owner):
    return rsa.generate_private_key(65537, 2048)


def account(name):
    if name in ("hearth", "robot"):
        return {"id": f"28:{IDS[name]}", "name": name}
    return {"id": f"29:{name}", "name": name, "aadObjectId": IDS[name]}


def iso(milliseconds):
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat().replace("+00:00", "Z")


class FakeTeams(Tombstones):
    name = "teams"
    cannot: ClassVar = {
        "a bot is given only the files of a personal chat": [
            "test_an_uploaded_csv_is_read",
            "test_a_file_that_cannot_be_read_is_named_with_the_reason",
            "test_a_shared_document_is_found_later_cited_by_name_and_goes_with_its_message",
        ],
        "a bot cannot attach a file": ["test_a_long_result_comes_as_a_file_or_else_as_messages[teams-True]"],
        "another bot's message is seen only at the next catch-up": [
            "test_an_exchange_with_another_bot_ends_within_three_answers"
        ],
        "hearth holds no connection": [
            "test_a_silent_socket_fails_readiness_and_is_replaced",
            "test_readyz_fails_while_the_platform_is_away",
        ],
    }

    def __init__(self):
        super().__init__()
        self.ports = [free_port()]
        self.shows_personal_chats = True
        self._uninstalled = []
        self._random = random.Random(0)

    async def __aenter__(self):
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True))
        return await super().__aenter__()

    async def __aexit__(self, *_):
        await super().__aexit__()
        await self._session.close()

    @property
    def env(self):
        app = {"TEAMS_APP_ID": APP, "TEAMS_APP_SECRET": SECRET, "TEAMS_TENANT_ID": TENANT, "TEAMS_ADMINS": IDS["admin"]}
        urls = {"TEAMS_LOGIN_URL": self.url, "TEAMS_GRAPH_URL": self.url, "TEAMS_KEYS_URL": f"{self.url}/keys"}
        return {**app, **urls, "TEAMS_PORT": str(self.ports[0])}

    def adapter(self, **changes):
        from hearth_adapters.teams.adapter import TeamsAdapter  # importing it takes seconds

        if self.live_sockets:
            self.ports.insert(0, free_port())
        given = {name.removeprefix("TEAMS_").lower(): value for name, value in self.env.items()}
        return TeamsAdapter(TeamsSettings(**given | changes), description_lasts=DESCRIPTION_LASTS)

    def routes(self):
        chat, messages = "/bot/v3/conversations/{chat}", "/v1.0/teams/{group}/channels/{chat}/messages"
        table = [
            ("POST", f"/{TENANT}/oauth2/v2.0/token", "auth", self._token),
            ("GET", "/keys", "auth", self._keys),
            ("GET", "/download/{id}", "auth", self._download),
            ("GET", "/bot/v3/attachments/{id}/views/original", "file", self._download),
            ("GET", "/bot/v3/teams/{chat}", "team", self._team),
            ("GET", "/bot/v3/teams/{chat}/conversations", "team", self._team_channels),
            ("POST", "/bot/v3/conversations", "whisper", self._open_chat),
            ("GET", f"{chat}/pagedMembers", "members", self._members),
            ("GET", f"{chat}/members/{{user}}", "user", self._member),
            ("POST", f"{chat}/activities", "post", self._create),
            ("PUT", f"{chat}/activities/{{id}}", "edit", self._update),
            ("DELETE", f"{chat}/activities/{{id}}", "delete", self._delete),
            ("GET", "/v1.0/teams/{group}", "channel", self._visibility),
            ("GET", messages, "history", self._history),
            ("GET", f"{messages}/{{id}}", "history", self._root),
            ("GET", f"{messages}/{{id}}/replies", "history", self._history),
            ("GET", "/v1.0/chats/{personal}/messages", "history", self._chat_history),
        ]
        return [web.route(method, path, self._guarded(action, handle)) for method, path, action, handle in table]

    def id_at(self, millisecond):
        return str(millisecond)

    @property
    def live_sockets(self):
        def is_open(port):
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        return list(filter(is_open, self.ports))

    # What people do

    async def channel(self, kind="public", name=None, members=("alice", "bob", "admin", "guest")):
        """The app is installed as soon as hearth is there to hear of it."""
        key = f"a:chat{next(self.ids)}" if kind == "direct" else f"19:c{next(self.ids)}@thread.tacv2"
        self.channels[key] = {"kind": kind, "name": name or f"room-{len(self.channels)}", "group": str(uuid.uuid4())}
        self.members[key] = set() if kind == "direct" else set(members)
        self._uninstalled += [key] * (kind != "direct")
        return key

    async def say(self, channel, text, user="alice", *more, **how):
        if not self.is_threaded(channel) and user != "hearth":  # a personal chat is one person's
            channel = await self.channel("direct") if user == "outsider" else channel
            self.members[channel].add(user)
        return await super().say(channel, text, user, *more, **how)

    async def invite(self, channel):
        await self._changed(channel, "teamMemberAdded", membersAdded=[account("hearth")])

    async def leave(self, channel, name, deliver=True):
        self.members[channel].remove(name)
        if deliver:
            await self._changed(channel, "teamMemberRemoved", membersRemoved=[account(name)])

    async def set_role(self, name, role, deliver=True):
        """Admins are a setting, so for one the nearest thing is to close the account."""
        self.roles[name] = role
        for members in self.members.values() if role is None else ():
            members.discard(name)

    async def press(self, said, button, name):
        await self.emit(self.activity(said.channel, name, "message", said.thread, value=button["data"]))

    async def react(self, said, emoji, name, added=True):
        kind = {"👍": "like", "👎🏽": "no-tone3", "🔇": "1f507_mutedspeaker", "🎉": "1f389_partypopper"}[emoji]
        change = {"reactionsAdded" if added else "reactionsRemoved": [{"type": kind}], "replyToId": said.id}
        await self.emit(self.activity(said.channel, name, "messageReaction", said.thread, **change))

    async def alert(self, channel, title, detail):
        facts = {"type": "FactSet", "facts": [{"title": "Detail", "value": detail}]}
        self.add(channel, "robot", "", None, card={"body": [{"type": "TextBlock", "text": title}, facts]})
        await self.catch_up(channel)

    async def deliver(self, said, kind="message"):
        if said.user in ("hearth", "robot"):
            return
        text = re.sub(MENTION, r"<at>\1</at>", html.escape(said.text, quote=False))
        named = dict.fromkeys(re.findall(MENTION, said.text))
        entities = [{"type": "mention", "text": f"<at>{name}</at>", "mentioned": account(name)} for name in named]
        activity = self.activity(said.channel, said.user, kind, said.thread or said.id, id=said.id, text=text)
        await self.emit(activity | {"entities": entities, "attachments": self._attachments(said)})

    def _attachments(self, said):
        if said.shared and said.shared[1].startswith(("image/", "audio/")):
            address = f"{self.url}/bot/v3/attachments/{said.id}/views/original"
            return [{"contentType": said.shared[1], "contentUrl": address}]
        if said.shared and not self.is_threaded(said.channel):
            content = {"downloadUrl": f"{self.url}/download/{said.id}?tempauth=passing"}
            kind = "application/vnd.microsoft.teams.file.download.info"
            return [{"contentType": kind, "name": said.shared[0], "content": content}]
        return []

    async def edit(self, said, text, deliver=True):
        said.text, said.extra["edited"] = text, self.now()
        if deliver:
            await self.deliver(said, "messageUpdate")

    async def delete(self, said):
        self.messages[said.channel].remove(said)
        if said.user != "hearth":
            await self.emit(self.activity(said.channel, said.user, "messageDelete", said.thread, id=said.id))

    async def delete_channel(self, channel):
        await self._changed(channel, "teamDeleted")
        del self.channels[channel]

    async def reconnect(self):
        """There is no connection to break."""
        self.connections += 1

    def link(self, said):
        return f"https://teams.microsoft.com/l/message/{said.channel}/{said.id}"

    # Activities

    def activity(self, channel, name, kind, thread=None, **more):
        about, is_team = self.channels[channel], self.is_threaded(channel)
        tenant = IDS["other"] if name == "outsider" and not is_team else TENANT
        conversation = {"id": f"{channel};messageid={thread}" if thread and is_team else channel, "tenantId": tenant}
        conversation["conversationType"] = "channel" if is_team else "personal"
        data = {"team": {"id": channel, "aadGroupId": about["group"]}, "channel": {"id": channel}} if is_team else {}
        activity = {"type": kind, "id": f"f:{next(self.ids)}", "timestamp": iso(self.now()), "channelId": "msteams"}
        activity |= {"serviceUrl": f"{self.url}/bot/", "from": account(name), "recipient": account("hearth")}
        return activity | {"conversation": conversation, "channelData": {"tenant": {"id": tenant}, **data}, **more}

    def token(self, key="microsoft", **changes):
        claims = {"iss": "https://api.botframework.com", "aud": APP, "serviceurl": f"{self.url}/bot/"}
        return jwt.encode(
            {**claims, "exp": time.time() + 3600, **changes},
            jwt.Key.load(signing_key(key), "RS256"),
            "RS256",
            {"kid": "key-1"},
        )

    async def _changed(self, channel, kind, **more):
        activity = self.activity(channel, "admin", "conversationUpdate", **more)
        activity["channelData"]["eventType"] = kind
        await self.emit(activity)

    async def emit(self, activity):
        """With nothing listening, or on an error, the activity is lost."""
        await self._install()
        if ports := self.live_sockets:
            headers, url = {"Authorization": f"Bearer {self.token()}"}, f"http://127.0.0.1:{self._random.choice(ports)}"

            async def post():
                with suppress(aiohttp.ClientError):
                    await (await self._session.post(f"{url}/api/messages", json=activity, headers=headers)).release()

            await asyncio.wait([self.later(post())], timeout=1)

    async def _install(self):
        while self._uninstalled and self.live_sockets:
            await self.invite(self._uninstalled.pop(0))

    # Entra, the connector and Graph

    def too_many(self, seconds):
        return web.Response(status=429, headers={"Retry-After": str(math.ceil(seconds))})

    def _guarded(self, action, handle):
        async def route(request):
            body = await (
                request.json() if "json" in request.content_type and request.can_read_body else request.post()
            )
            chat, _, thread = request.match_info.get("chat", "").partition(";messageid=")
            given = {**request.query, **request.match_info, "chat": chat, "thread": thread or None, "body": body}

            async def respond():
                audience = "graph" if request.path.startswith("/v1.0/") else "botframework"
                if action != "auth" and audience not in request.headers.get("Authorization", ""):
                    raise web.HTTPUnauthorized
                if chat and chat not in self.channels and not chat.startswith("a:whisper"):
                    raise web.HTTPForbidden
                answer = await handle(given | {"url": request.url})
                return answer if isinstance(answer, web.Response) else web.json_response(answer or {})

            named = "sign" if body.get("type") == "typing" else "whisper" if chat.startswith("a:whisper") else action
            return await self.with_faults(request, named, respond)

        return route

    async def _token(self, given):
        form = given["body"]
        if (form["grant_type"], form["client_id"], form["client_secret"]) != ("client_credentials", APP, SECRET):
            return web.json_response({"error": "invalid_client"}, status=401)
        if "botframework" in form["scope"]:  # hearth listens by now
            self.later(self._greet())
        return {"access_token": f"for {form['scope']}", "expires_in": 3599}

    async def _greet(self):
        await self._install()
        self.connections += 1

    async def _keys(self, _):
        key = jwt.algorithms.RSAAlgorithm.to_jwk(signing_key("microsoft").public_key(), as_dict=True)
        return {"keys": [{**key, "kid": "key-1", "use": "sig"}]}

    async def _download(self, given):
        if "download" in given["url"].path and given.get("tempauth") != "passing":
            raise web.HTTPUnauthorized
        return web.Response(
            body=next(one for said in self.ever.values() for one in said if one.id == given["id"]).shared[2]
        )

    async def _team(self, given):
        return {"id": given["chat"], "aadGroupId": self.channels[given["chat"]]["group"]}

    async def _team_channels(self, given):
        return {"conversations": [{"id": given["chat"], "name": None, "type": "standard"}]}

    async def _visibility(self, given):
        about = next(about for about in self.channels.values() if about["group"] == given["group"])
        return {"displayName": about["name"], "visibility": about["kind"]}

    def _as_member(self, name):
        role = "guest" if self.roles.get(name) == "guest" else "user"
        return {**account(name), "userRole": role, "tenantId": IDS["other"] if name == "outsider" else TENANT}

    async def _members(self, given):
        page, token = page_of(sorted(self.members[given["chat"]]), given.get("continuationToken"), 5)
        return {"members": list(map(self._as_member, page)), "continuationToken": token}

    async def _member(self, given):
        for name in self.members[given["chat"]]:
            if IDS[name] == given["user"]:
                return self._as_member(name)
        raise web.HTTPNotFound

    async def _open_chat(self, given):
        [member] = given["body"]["members"]
        assert given["body"]["tenantId"] == TENANT
        return {"id": f"a:whisper-{member['id'].removeprefix('29:')}"}

    async def _create(self, given):
        chat, activity = given["chat"], given["body"]
        if wait := self.wait_for(chat, 7, 1):
            return self.too_many(wait)
        if activity["type"] == "typing":
            return self.signs.append(time.monotonic())
        text, mentioned, buttons = self._read(activity)
        if chat.startswith("a:whisper"):
            self.whispers.append((chat.removeprefix("a:whisper-"), text))
            return {"id": str(self.now())}
        said = self.add(chat, "hearth", text, given["thread"], html=activity.get("text", ""))
        said.mentions, said.buttons = mentioned, buttons
        return {"id": said.id}

    async def _update(self, given):
        if (said := self.find(given["chat"], given["id"])) is None:
            raise web.HTTPNotFound
        said.text, _, said.buttons = self._read(given["body"])
        said.versions.append(said.text)
        said.extra["html"] = given["body"]["text"]
        return {"id": said.id}

    async def _delete(self, given):
        if (said := self.find(given["chat"], given["id"])) is None:
            raise web.HTTPNotFound
        await self.delete(said)

    def _read(self, activity):
        """Its text, as Markdown; whom it notifies; its buttons."""
        if len(json.dumps(activity, ensure_ascii=False)) > 40_000:
            self.violations.append(activity)
            raise web.HTTPRequestEntityTooLarge(0, 0)
        if cards := activity.get("attachments"):
            card = cards[0]["content"]
            return card["body"][0]["inlines"][0]["text"], None, {one["title"]: one for one in card["actions"]}
        assert activity["textFormat"] == "xml"
        markup, mentioned = activity["text"], None
        for entity in activity.get("entities") or []:
            if self.may_mention and not mentioned and markup.startswith(opening := f"{entity['text']}<br>"):
                markup, mentioned = markup.removeprefix(opening), entity["mentioned"]["id"].removeprefix("29:")
            else:
                self.notified.append(markup)
        return self._markdown(BeautifulSoup(markup, "html.parser")).strip(), mentioned, {}

    def _markdown(self, tag):
        if tag.name is None:
            return "" if tag == "\n" and tag.parent.name in ("[document]", "blockquote") else str(tag)
        inner = "".join(map(self._markdown, tag.children))
        if tag.name == "pre":
            return f"```\n{tag.get_text()}```\n\n"
        if tag.name == "a" and tag["href"].startswith("https://teams.microsoft.com/l/message/"):
            return f"[{inner}]({tag['href']})"
        if tag.name == "blockquote":
            return "".join(f"> {line}\n" for line in inner.strip().split("\n")) + "\n"
        if tag.name not in (*MARKS, "p", "br", "[document]"):
            self.fetched.append(str(tag))
        return MARKS.get(tag.name, "") + inner + MARKS.get(tag.name, "\n\n" * (tag.name == "p"))

    def _item(self, said):
        is_app, names = said.user in ("hearth", "robot"), re.findall(MENTION, said.text) * (said.user != "hearth")

        def identity(name):
            return {"application" if name in ("hearth", "robot") else "user": {"id": IDS[name], "displayName": name}}

        numbers = iter(range(100))
        body = re.sub(MENTION, lambda name: f'<at id="{next(numbers)}">{name[1]}</at>', html.escape(said.text))
        item = {"id": said.id, "replyToId": said.thread, "messageType": "message", "from": identity(said.user)}
        item["body"] = {"contentType": "html", "content": said.extra.get("html", f"<p>{body}</p>")}
        item["mentions"] = [{"id": number, "mentioned": identity(name)} for number, name in enumerate(names)]
        item["lastEditedDateTime"] = iso(said.extra["edited"]) if "edited" in said.extra else None
        if is_app and "card" in said.extra:
            kind = "application/vnd.microsoft.card.adaptive"
            item["attachments"] = [{"id": "card", "contentType": kind, "content": json.dumps(said.extra["card"])}]
        if self.is_deleted(said):
            item |= {"deletedDateTime": iso(self.now()), "body": {"contentType": "text", "content": ""}}
        return item

    async def _root(self, given):
        if found := self.newest_first(given["chat"], lambda said: said.id == given["id"]):
            return self._item(found[0])
        raise web.HTTPNotFound

    async def _history(self, given):
        assert int(given["$top"]) <= 50
        chat = given["chat"]
        page, after = page_of(
            self.newest_first(chat, lambda said: said.thread == given.get("id")), given.get("after"), 50
        )
        items = list(map(self._item, page))
        for item in items * (given.get("$expand") == "replies"):
            item["replies"] = [self._item(said) for said in self.ever[chat] if said.thread == item["id"]]
        return {"value": items, "@odata.nextLink": after and str(given["url"].update_query(after=after))}

    async def _chat_history(self, given):
        if not self.shows_personal_chats:
            raise web.HTTPForbidden
        theirs = {
            f"19:{IDS[name]}_{APP}@unq.gbl.spaces": key
            for key in self.channels
            for name in self.members[key]
            if key[0] == "a"
        }
        return await self._history(given | {"chat": theirs[given["personal"]]})
