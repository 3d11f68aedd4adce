"""The Lark adapter."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from urllib.parse import quote

import aiohttp
import structlog

from hearth.chat import rich_text
from hearth.chat.adapter import Json, NoThread, Page, People, Receive, Refused, patiently
from hearth.chat.dialect import DRAFT_MARK
from hearth.chat.remote import DESCRIPTION_LASTS, Declined, keep_connecting
from hearth.concurrency import KeyedLimit
from hearth.errors import Finding
from hearth.events import Channel, Connected, File, Message, Person, Place
from hearth_adapters.lark import bodies
from hearth_adapters.lark.api import LarkApi
from hearth_adapters.lark.parser import Parser, moment
from hearth_adapters.lark.people import LarkPeople
from hearth_adapters.lark.settings import LarkSettings

log = structlog.get_logger()

MESSAGES = "im/v1/messages"
WORKING = "OnIt"
NO_THREAD = {230011, 230019, 230050, 230054, 230071, 230072, 230110, 230111}
DRAFT_EDITS = 15  # Lark allows 20 edits of a message, and the answer needs one


class LarkAdapter:
    platform = "lark"
    dialect = rich_text.dialect(3000)
    edits_per_minute = 300
    message_ids: str | None = None
    has_buttons = True

    def __init__(
        self, settings: LarkSettings, check_every: float = 10, description_lasts: float = DESCRIPTION_LASTS
    ) -> None:
        self._api = LarkApi(settings)
        self._people = LarkPeople(self._api)
        self.people: People = self._people
        self._check_every = check_every
        self._description_lasts = description_lasts
        self.rounds_every = settings.catch_up_hours * 3600
        self._tenant: str | None = None
        self._is_linked = False
        self._in_order = KeyedLimit()
        self._draft_edits = Counter[str]()

    async def run(self, receive: Receive) -> None:
        async def handle(envelope: Json) -> None:
            event = envelope.get("event") or {}
            try:
                async with self._in_order((event.get("message") or event).get("chat_id")):
                    for found in await self._parser.events(envelope["header"], event):
                        await receive(found)
            except Exception as error:
                log.warning("event.unacknowledged", platform=self.platform, error=error)
                raise

        async def on_connected() -> None:
            self._is_linked = True
            await receive(Connected(self.platform))

        async def connect() -> None:
            me = await self._api.identify()
            self._parser, self._tenant = Parser(self._api, self._people, me, self._description_lasts), me.tenant
            try:
                await link.Link(me.app_id, await self._api.socket(), handle).hold(on_connected, self._check_every)
            finally:
                self._is_linked = False

        await asyncio.to_thread(import_module, "lark_oapi")  # it takes seconds, in which other platforms can answer
        from hearth_adapters.lark import link

        async with self._api.opened():
            await keep_connecting(self.platform, connect)

    async def is_connected(self) -> bool:
        return self._is_linked

    async def diagnose(self) -> list[Finding]:
        async with self._api.opened():
            me = await self._api.identify()
            await self._api.socket()
        return [Finding("lark", f"The bot {me.name} has its scopes, and may open a long connection.")]

    def serves(self, place: Place) -> bool:
        return place.channel.workspace == self._tenant

    async def channels(self) -> list[Channel]:
        """The list leaves out direct messages, and does not say which groups are public."""
        channels = []
        for chat in [chat async for page in self._api.pages("im/v1/chats") for chat in page]:
            with suppress(Refused):
                channels.append(await self._parser.describe(chat["chat_id"]))
        return channels

    async def history(self, place: Place, since: datetime | None) -> AsyncGenerator[Page]:
        container = {"container_id_type": "chat", "container_id": place.channel.id}
        if place.thread:
            root = await patiently(partial(self._api.message, place.thread))
            yield await self._page(place, [root])
            if not root.get("thread_id"):
                return
            container = {"container_id_type": "thread", "container_id": root["thread_id"]}
        listing = self._api.pages(MESSAGES, **container, sort_type="ByCreateTimeDesc", with_sender_name="true")
        async with aclosing(listing):
            async for items in listing:
                yield await self._page(place, items)
                if place.thread and since and items and moment(items[-1]["create_time"]) < since:
                    return

    async def _page(self, place: Place, items: list[Json]) -> Page:
        """Lark does not say when a thread was last written in, so it may have been just now."""
        messages = [message for item in items if (message := await self._parser.message(place.channel, item))]
        roots = [item["message_id"] for item in items if item.get("thread_id") and not item.get("root_id")]
        deleted = [item["message_id"] for item in items if item.get("deleted")]
        return Page(messages, [item["message_id"] for item in items], dict.fromkeys(roots, datetime.now(UTC)), deleted)

    async def post(
        self, place: Place, text: str, key: str, approval: str | None = None, mention: str | None = None
    ) -> Message:
        if approval:
            return await self._send(place, "interactive", bodies.card(text, approval), key)
        return await self._send(place, "post", bodies.post(text, mention), key)

    async def upload(self, place: Place, name: str, content: bytes, key: str) -> Message:
        form = aiohttp.FormData({"file_type": "stream", "file_name": name})
        form.add_field("file", content, filename=name)
        uploaded = await self._api.call("POST", "im/v1/files", form)
        return await self._send(place, "file", {"file_key": uploaded["file_key"]}, key)

    async def _send(self, place: Place, kind: str, what: Json, key: str) -> Message:
        body = {"msg_type": kind, "content": bodies.encoded(what), "uuid": key}
        if place.thread is None:
            sent = await self._api.call(
                "POST", MESSAGES, body | {"receive_id": place.channel.id}, receive_id_type="chat_id"
            )
        else:
            try:
                sent = await self._api.call(
                    "POST", f"{MESSAGES}/{place.thread}/reply", {**body, "reply_in_thread": True}
                )
            except Declined as refusal:
                if refusal.code in NO_THREAD:
                    raise NoThread("No thread can go under that message.") from refusal
                raise
        hearth = Person(self._api.app_id, "hearth", is_bot=True)
        return Message(
            place.channel, sent["message_id"], hearth, "", moment(sent["create_time"]), place.thread, own=True
        )

    async def whisper(self, place: Place | None, person_id: str, text: str, key: str) -> str:
        body = {"receive_id": person_id, "msg_type": "post", "content": bodies.encoded(bodies.post(text)), "uuid": key}
        return str((await self._api.call("POST", MESSAGES, body, receive_id_type="open_id"))["message_id"])

    async def edit(self, place: Place, message_id: str, text: str) -> None:
        path = f"{MESSAGES}/{message_id}"
        if text.endswith(DRAFT_MARK):
            self._draft_edits[message_id] += 1
            if self._draft_edits[message_id] > DRAFT_EDITS:
                raise Refused("The last edits are kept for the answer.")
        elif not self._draft_edits.pop(message_id, 0) and (await self._api.message(message_id))["msg_type"] != "post":
            await self._api.call("PATCH", path, {"content": bodies.encoded(bodies.card(text))})
            return
        await self._api.call("PUT", path, {"msg_type": "post", "content": bodies.encoded(bodies.post(text))})

    async def delete(self, place: Place, message_id: str) -> None:
        del self._draft_edits[message_id]
        await self._api.call("DELETE", f"{MESSAGES}/{message_id}")

    async def show_working(self, place: Place, question_id: str) -> None:
        await self._api.call("POST", f"{MESSAGES}/{question_id}/reactions", {"reaction_type": {"emoji_type": WORKING}})

    async def clear_working(self, place: Place, question_id: str) -> None:
        path = f"{MESSAGES}/{question_id}/reactions"
        for one in (await self._api.call("GET", path, reaction_type=WORKING, page_size=50)).get("items") or []:
            if one["operator"]["operator_id"] == self._api.app_id:
                await self._api.call("DELETE", f"{path}/{one['reaction_id']}")

    async def download(self, place: Place, message_id: str, file: File, most_bytes: int) -> bytes:
        kind = "image" if file.id.startswith("img_") else "file"
        return await self._api.download(
            f"{MESSAGES}/{message_id}/resources/{quote(file.id, safe='')}", kind, most_bytes
        )

    def link(self, place: Place, message_id: str) -> None:
        """Lark documents no way to make one from a message's id."""
