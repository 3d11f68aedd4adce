"""The Slack adapter."""

import asyncio
import logging
import re
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from datetime import datetime

import structlog
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest

from hearth.chat.adapter import Json, Page, People, Receive, Refused, Unconfirmed
from hearth.chat.remote import keep_connecting
from hearth.concurrency import KeyedLimit
from hearth.errors import Finding
from hearth.events import Channel, Connected, File, Message, Person, Place
from hearth_adapters.slack import access, mrkdwn
from hearth_adapters.slack.api import FIXABLE, SlackApi, SlackRefused
from hearth_adapters.slack.messages import moment
from hearth_adapters.slack.parser import Parser
from hearth_adapters.slack.people import SlackPeople
from hearth_adapters.slack.settings import SlackSettings

log = structlog.get_logger()

BOLT_LOG = logging.getLogger("slack_bolt")
BOLT_LOG.setLevel(logging.ERROR)  # or it warns on every start that `authorize` overrides the token

WORKING = "eyes"  # a reaction: the one sign that needs no special kind of app or plan
NO_PREVIEWS = {"unfurl_links": False, "unfurl_media": False}


class _Handler(AsyncSocketModeHandler):
    """Every event has the one listener, and Bolt's search for it would add a fifth to the work of storing a message."""

    def __init__(
        self, app: AsyncApp, token: str, ping_interval: float, on_event: Callable[[Json], Awaitable[None]]
    ) -> None:
        super().__init__(app, token, ping_interval=ping_interval)
        self._on_event = on_event

    async def handle(self, client: SocketModeClient, req: SocketModeRequest) -> None:  # type: ignore[override]
        if req.type != "events_api":
            await super().handle(client, req)
            return
        try:
            if "event" in req.payload:  # a notice of rate limiting has none
                await self._on_event(req.payload)
        except Exception as error:
            log.warning("event.unacknowledged", platform="slack", error=error)
        else:
            await client.send_socket_mode_response({"envelope_id": req.envelope_id})


class SlackAdapter:
    platform = "slack"
    dialect = mrkdwn.DIALECT
    edits_per_minute = 50
    message_ids: str | None = r"\d{10}\.\d{6}"
    has_buttons = True

    def __init__(self, settings: SlackSettings, ping_interval: float = 5) -> None:
        assert settings.app_token
        self._api = SlackApi(settings)
        self.people: People = SlackPeople(
            self._api, lambda: self._me, lambda user: self._parser.users.known.get(user, {})
        )
        self._app_token = settings.app_token.get_secret_value()
        self._ping_interval = ping_interval
        self._handler: AsyncSocketModeHandler | None = None
        self._me: access.Identity | None = None
        self._may_post = True
        self._in_order = KeyedLimit()

    async def run(self, receive: Receive) -> None:
        async def connect() -> None:
            me = await access.identify(self._api)
            url = await access.socket_url(self._api, self._app_token)
            self._me, self._parser = me, Parser(self._api, me)
            await self._stay_connected(me, url, receive)

        async with self._api.opened():
            await keep_connecting(self.platform, connect)

    async def _stay_connected(self, me: access.Identity, url: str, receive: Receive) -> None:
        """The SDK reconnects by itself, but can get stuck on a URL that has expired. Then this returns."""

        async def on_frame(_client: object, frame: Json, _raw: str | None) -> None:
            if frame.get("type") == "hello":
                await receive(Connected("slack"))

        async def on_event(body: Json) -> None:
            # In a shared channel the envelope's team_id can be the other organisation's.
            installed_in = [grant.get("team_id") for grant in body.get("authorizations") or [{}]]
            if me.team_id in installed_in or None in installed_in:
                self._parser.look_ahead(body["event"])
                async with self._in_order(str(body["event"].get("channel"))):
                    for event in await self._parser.events(body["event"]):
                        await receive(event)

        self._handler = handler = _Handler(self._bolt_app(me, receive), self._app_token, self._ping_interval, on_event)
        handler.client.wss_uri = url
        handler.client.message_listeners.append(on_frame)
        patience = 6 * self._ping_interval
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    await handler.client.connect()  # type: ignore[no-untyped-call]
                last_up = time.monotonic()
                while time.monotonic() - last_up < patience:
                    await asyncio.sleep(self._ping_interval)
                    if await handler.client.is_connected():
                        last_up = time.monotonic()
        finally:
            await handler.client.close()  # type: ignore[no-untyped-call]
            await self._parser.users.close()
            await self._parser.channels.close()

    def _bolt_app(self, me: access.Identity, receive: Receive) -> AsyncApp:
        async def authorize() -> AuthorizeResult:
            return AuthorizeResult(enterprise_id=me.enterprise_id, team_id=me.team_id, bot_token=self._api.client.token)

        app = AsyncApp(
            client=self._api.client,
            authorize=authorize,
            logger=BOLT_LOG,
            process_before_response=True,  # acknowledge only once the listener has committed
            request_verification_enabled=False,  # signatures are for HTTP delivery
        )

        @app.action(re.compile("^(approve|deny)$"))
        async def on_press(ack: AsyncAck, body: Json) -> None:
            await receive(await self._parser.press(body))
            await ack()

        return app

    async def is_connected(self) -> bool:
        return self._may_post and self._handler is not None and await self._handler.client.is_connected()

    async def diagnose(self) -> list[Finding]:
        async with self._api.opened():
            me = await access.identify(self._api)
            await access.socket_url(self._api, self._app_token)
        return [Finding("slack", f"Both tokens work in {me.team}, and the app has its scopes.")]

    def serves(self, place: Place) -> bool:
        return self._me is not None and place.channel.workspace == self._me.team_id

    async def channels(self) -> list[Channel]:
        types = "public_channel,private_channel,mpim,im"
        pages = self._api.pages("users_conversations", "channels", types=types, exclude_archived=True)
        listed = {info["id"]: info async for page in pages for info in page}
        self._parser.channels.known.update(listed)
        return [self._parser.channel(channel_id) for channel_id in listed]

    async def history(self, place: Place, since: datetime | None) -> AsyncGenerator[Page]:
        channel = place.channel
        if place.thread:
            oldest = since and f"{since.timestamp() - 1:.6f}"
            pages = self._api.pages(
                "conversations_replies", "messages", channel=channel.id, ts=place.thread, oldest=oldest
            )
        else:
            pages = self._api.pages("conversations_history", "messages", channel=channel.id)
        async with aclosing(pages):
            async for payloads in pages:
                threads = {p["ts"]: moment(p["latest_reply"]) for p in payloads if p.get("latest_reply")}
                ids = [payload.get("ts", "") for payload in payloads if payload.get("subtype") != "tombstone"]
                yield Page(await self._parser.messages(channel, payloads), ids, threads)

    async def post(
        self, place: Place, text: str, key: str, approval: str | None = None, mention: str | None = None
    ) -> Message:
        text = f"<@{mention}>\n{text}" if mention else text
        where = {"channel": place.channel.id, "thread_ts": place.thread}
        blocks = _with_buttons(text, approval) if approval else None
        try:
            response = await self._api.call("chat_postMessage", **where, text=text, blocks=blocks, **NO_PREVIEWS)
        except SlackRefused as refusal:
            if refusal.code not in FIXABLE:
                raise
            self._may_post = False
            raise Unconfirmed(refusal.cause, "`hearth doctor` gives the fix.") from refusal
        self._may_post = True
        return self._own(place, response["ts"], text)

    async def upload(self, place: Place, name: str, content: bytes, key: str) -> Message:
        return self._own(place, await self._api.upload(place, name, content), "")

    def _own(self, place: Place, ts: str, text: str) -> Message:
        assert self._me
        hearth = Person(self._me.user_id, "hearth", is_bot=True)
        return Message(place.channel, ts, hearth, text, moment(ts), place.thread, own=True)

    async def whisper(self, place: Place | None, person_id: str, text: str, key: str) -> str | None:
        if place is None:
            return str((await self._api.call("chat_postMessage", channel=person_id, text=text, **NO_PREVIEWS))["ts"])
        where = {"channel": place.channel.id, "thread_ts": place.thread}
        await self._api.call("chat_postEphemeral", **where, user=person_id, text=text)
        return None

    async def edit(self, place: Place, message_id: str, text: str) -> None:
        citation = rf"<{re.escape(self._archive(place))}\d+[^<>|]*\|\[[^<>]*\]>"
        if mrkdwn.ADDRESS_JOINT.search(re.sub(citation, " ", text)):
            raise Refused("chat.update cannot turn previews off, so Slack might fetch an address in this text.")
        # Unlike a post, an update would by default look for @names to notify, and show links as their markup.
        await self._api.call("chat_update", channel=place.channel.id, ts=message_id, text=text, blocks=[], parse="none")

    async def delete(self, place: Place, message_id: str) -> None:
        await self._api.call("chat_delete", channel=place.channel.id, ts=message_id)

    async def show_working(self, place: Place, question_id: str) -> None:
        await self._api.call("reactions_add", channel=place.channel.id, timestamp=question_id, name=WORKING)

    async def clear_working(self, place: Place, question_id: str) -> None:
        await self._api.call("reactions_remove", channel=place.channel.id, timestamp=question_id, name=WORKING)

    async def download(self, place: Place, message_id: str, file: File, most_bytes: int) -> bytes:
        return await self._api.download(file, most_bytes)

    def link(self, place: Place, message_id: str) -> str:
        in_thread = f"?thread_ts={place.thread}&cid={place.channel.id}" if place.thread else ""
        return f"{self._archive(place)}{message_id.replace('.', '')}{in_thread}"

    def _archive(self, place: Place) -> str:
        assert self._me
        return f"{self._me.url}/archives/{place.channel.id}/p"


def _with_buttons(text: str, code: str) -> list[Json]:
    buttons = [
        {
            "type": "button",
            "action_id": action,
            "value": code,
            "style": style,
            "text": {"type": "plain_text", "text": action.title()},
        }
        for action, style in (("approve", "primary"), ("deny", "danger"))
    ]
    return [
        {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}},
        {"type": "actions", "elements": buttons},
    ]
