"""The Matrix adapter."""

import asyncio
import html
import io
import re
from collections.abc import AsyncGenerator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from urllib.parse import quote

import nio
from nio.crypto import decrypt_attachment

from hearth.chat import rich_text
from hearth.chat.adapter import (
    Json,
    Notebook,
    NoThread,
    Page,
    People,
    PlatformError,
    Receive,
    Refused,
    Unconfirmed,
    patiently,
)
from hearth.chat.remote import DOWNLOADING, PATIENCE, Declined, keep_connecting, reaching, read_at_most
from hearth.errors import Finding
from hearth.events import Channel, File, Message, Person, Place
from hearth_adapters.matrix.client import Client, SignedOut, checked, path_to
from hearth_adapters.matrix.device import Device
from hearth_adapters.matrix.parser import PERMALINK, field, is_redacted, moment, name_of
from hearth_adapters.matrix.people import MatrixPeople
from hearth_adapters.matrix.rooms import Rooms
from hearth_adapters.matrix.settings import MatrixSettings, server_of
from hearth_adapters.matrix.timeline import Timeline

MARKDOWN = rich_text.Parser(PERMALINK)
ENCRYPTED = {"type": "m.room.encryption", "state_key": "", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}
MEDIA = re.compile(r"mxc://([\w.:\[\]-]+)/([\w-]+)")
TYPING = 25  # seconds


class _DeviceGone(Exception):
    pass


class MatrixAdapter:
    platform = "matrix"
    # An event holds 65,536 bytes. The text goes in twice, at up to six bytes a unit, and encryption adds a third.
    dialect = rich_text.dialect(3000)
    message_ids: str | None = None
    has_buttons = False
    _client: Client

    def __init__(self, settings: MatrixSettings, folder: Path, poll: float = 30) -> None:
        self.edits_per_minute = settings.edits_per_minute
        self.people: People = MatrixPeople(settings, self._rooms)
        self._settings = settings
        self._device = Device(settings, folder)
        self._poll = poll
        self._is_synced = False
        self._known: Rooms | None = None

    def take_notebook(self, notebook: Notebook) -> None:
        self._notebook = notebook

    async def run(self, receive: Receive) -> None:
        while True:
            with suppress(_DeviceGone):
                async with self._device.opened() as self._client:
                    timeline = Timeline(self._client, self._settings, self._notebook, receive)
                    await keep_connecting(self.platform, partial(self._stay_synced, timeline))
            self._device.discard()

    async def _stay_synced(self, timeline: Timeline) -> None:
        def on_synced() -> None:
            self._is_synced, self._known = True, timeline.rooms

        if not self._client.access_token:
            await self._device.sign_in(self._client)
        try:
            await timeline.begin(on_synced)
            while True:
                await timeline.follow(self._poll)
        except SignedOut as error:
            self._client.access_token = ""
            raise error if error.is_soft else _DeviceGone from None
        except PlatformError as error:
            if not self._is_synced:
                raise Unconfirmed(error.cause, error.fix) from error
        finally:
            self._is_synced = False

    def _rooms(self) -> Rooms:
        if not (self._is_synced and self._known):
            raise Unconfirmed("hearth is not connected to Matrix.")
        return self._known

    def _room(self, channel: Channel) -> nio.MatrixRoom:
        return self._rooms().of(channel)

    async def _send(self, channel: Channel, content: Json, key: str | None = None) -> str:
        return await self._client.say(partial(self._room, channel), content, key)

    async def is_connected(self) -> bool:
        return self._is_synced

    async def diagnose(self) -> list[Finding]:
        settings, home = self._settings, server_of(self._settings.user)
        found = f"The homeserver knows {settings.user}. Rooms: {await self._device.count_rooms()}."
        if not any(home in (one, server_of(one)) for one in settings.allowed):
            found += f" MATRIX_ALLOWED names nobody on {home}."
        return [Finding("matrix", found + " Nobody is an admin until you set MATRIX_ADMINS." * (not settings.admins))]

    def serves(self, place: Place) -> bool:
        return self._known is not None and place.channel.workspace == server_of(self._settings.user)

    async def channels(self) -> list[Channel]:
        return list(self._rooms().channels.values())

    async def history(self, place: Place, since: datetime | None) -> AsyncGenerator[Page]:
        """A room's history holds its threads' too."""
        rooms = self._known or self._rooms()  # reading need not wait for /sync
        room, start = rooms.of(place.channel), None
        if place.thread:
            where = partial(path_to, "rooms", room.room_id, "relations", place.thread, "m.thread", version="v1")
            if root := await self._client.event(room.room_id, place.thread):
                yield self._page(rooms, place.channel, [root])
        else:
            where = partial(path_to, "rooms", room.room_id, "messages")
        while True:
            page = await patiently(partial(self._client.get, where(dir="b", limit=100, start=start)))
            yield self._page(rooms, place.channel, page["chunk"])
            is_enough = place.thread and since and page["chunk"] and moment(page["chunk"][-1]) < since
            if is_enough or (start := page.get("next_batch" if place.thread else "end")) is None:
                return

    def _page(self, rooms: Rooms, channel: Channel, events: list[Json]) -> Page:
        room = rooms.of(channel)
        readable = partial(self._client.readable, room.room_id)
        found = (
            rooms.message(room, readable(one), readable(field(one, dict, "unsigned", "m.relations", "m.replace")))
            for one in events
        )
        deleted = [one["event_id"] for one in events if is_redacted(one)]
        return Page(list(filter(None, found)), [one["event_id"] for one in events], deleted=deleted)

    async def post(
        self, place: Place, text: str, key: str, approval: str | None = None, mention: str | None = None
    ) -> Message:
        content = _written(text)
        if mention:
            name = name_of(self._room(place.channel), mention)[:40]
            pill = f'<a href="{PERMALINK}{quote(mention)}">{html.escape(name)}</a>'
            content |= {"body": f"{name}:\n{text}", "formatted_body": f"{pill}:{content['formatted_body']}"}
            # By default a notice notifies nobody, even if it mentions them.
            content |= {"msgtype": "m.text", "m.mentions": {"user_ids": [mention]}}
        return await self._say(place, content, key)

    async def upload(self, place: Place, name: str, content: bytes, key: str) -> Message:
        info = {"mimetype": "text/markdown", "size": len(content)}
        is_secret = self._room(place.channel).encrypted
        uploaded, keys = await self._client.upload(
            io.BytesIO(content), "text/markdown", None if is_secret else name, encrypt=is_secret, filesize=len(content)
        )
        url = checked(uploaded).content_uri
        where = {"file": {"url": url, **keys}} if is_secret else {"url": url}
        return await self._say(place, {"msgtype": "m.file", "body": name, "info": info, "m.mentions": {}, **where}, key)

    async def _say(self, place: Place, content: Json, key: str) -> Message:
        if place.thread:
            fallback = {"is_falling_back": True, "m.in_reply_to": {"event_id": place.thread}}
            content["m.relates_to"] = {"rel_type": "m.thread", "event_id": place.thread, **fallback}
        try:
            event_id = await self._send(place.channel, content, key)
        except Declined as refusal:
            if place.thread and refusal.code == "M_UNKNOWN":  # its root is missing, or cannot be a root
                raise NoThread("No thread can begin there.") from refusal
            raise
        hearth = Person(self._settings.user, "hearth", is_bot=True)
        return Message(place.channel, event_id, hearth, content["body"], datetime.now(UTC), place.thread, own=True)

    async def whisper(self, place: Place | None, person_id: str, text: str, key: str) -> str:
        channel = await self._direct_channel(person_id)
        return await self._send(channel, _written(text), key)

    async def _direct_channel(self, person_id: str) -> Channel:
        def find() -> Channel | None:
            rooms = self._rooms()
            direct = (one for one in rooms.channels.values() if one.kind == "direct")
            return next((one for one in direct if person_id in rooms.states[one.id].users), None)

        if not find():
            await self._client.room_create(is_direct=True, invite=[person_id], initial_state=[ENCRYPTED])
        with reaching("Matrix"):
            async with asyncio.timeout(PATIENCE):
                while not (channel := find()):  # noqa: ASYNC110 - until /sync has brought it
                    await asyncio.sleep(0.05)
        return channel

    async def edit(self, place: Place, message_id: str, text: str) -> None:
        room = self._room(place.channel)
        if (original := await self._client.event(room.room_id, message_id)) is None or is_redacted(original):
            raise Refused("The message is gone.")  # the server would take the edit, and nobody would see it
        replaces = {"m.new_content": _written(text), "m.relates_to": {"rel_type": "m.replace", "event_id": message_id}}
        await self._send(place.channel, {"msgtype": "m.notice", "body": "* (edited)", "m.mentions": {}, **replaces})

    async def delete(self, place: Place, message_id: str) -> None:
        await self._client.room_redact(place.channel.id, message_id)

    async def show_working(self, place: Place, question_id: str) -> float:
        await self._client.room_typing(place.channel.id, True, (TYPING + 5) * 1000)
        return TYPING

    async def clear_working(self, place: Place, question_id: str) -> None:
        await self._client.room_typing(place.channel.id, False)

    async def download(self, place: Place, message_id: str, file: File, most_bytes: int) -> bytes:
        """The homeserver fetches it. An encrypted file's key is in its message, and is not stored."""
        event = await self._client.event(self._room(place.channel).room_id, message_id)
        if event is None or not (address := MEDIA.fullmatch(file.id)):
            raise Refused("The file is gone.")
        response = await self._client.fetch(path_to("media", "download", *address.groups(), version="v1"), DOWNLOADING)
        with reaching("Matrix"):
            async with response:
                content = await read_at_most(response, most_bytes)
        if not (lock := field(event, dict, "content", "file")) or len(content) == most_bytes:
            return content
        keys = field(lock, str, "key", "k"), field(lock, str, "hashes", "sha256"), field(lock, str, "iv")
        try:
            return bytes(await asyncio.to_thread(decrypt_attachment, content, *keys))
        except (nio.EncryptionError, ValueError) as error:
            raise Refused("The file could not be decrypted.") from error

    def link(self, place: Place, message_id: str) -> str:
        room, event = (quote(part, safe="!$:") for part in (place.channel.id, message_id))
        return f"{PERMALINK}{room}/{event}?via={place.channel.workspace}"


def _written(text: str) -> Json:
    """Empty mentions keep clients from looking for names in the text."""
    marked_up = {"format": "org.matrix.custom.html", "formatted_body": MARKDOWN.render(text)}
    return {"msgtype": "m.notice", "body": text, **marked_up, "m.mentions": {}}
