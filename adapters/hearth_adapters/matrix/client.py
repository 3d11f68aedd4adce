"""nio's client, making one attempt at each request, with its failures put in the core's terms."""

import asyncio
import json
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
import nio
import structlog
from nio.store import SqliteStore

from hearth.chat.adapter import Json, PlatformError, Refused, Unconfirmed, patiently
from hearth.chat.remote import PATIENCE, failure, reaching
from hearth.concurrency import KeyedLimit
from hearth_adapters.matrix.sync import Batch, batch_of

log = structlog.get_logger()

CONFIG = nio.AsyncClientConfig(store=SqliteStore, max_timeouts=0, request_timeout=PATIENCE)
NOTHING = {"not_types": ["*"]}
FILTER = {"presence": NOTHING, "account_data": NOTHING, "room": {"ephemeral": NOTHING, "timeline": {"limit": 100}}}
LONGEST_START = 300  # seconds
UNTIL_LIFTED = ("M_USER_LOCKED", "M_USER_SUSPENDED", "M_RESOURCE_LIMIT_EXCEEDED")  # so an answer is kept
NO_SENSE = "The homeserver's response made no sense.", "Check MATRIX_HOMESERVER."


class SignedOut(Unconfirmed):
    def __init__(self, *, is_soft: bool) -> None:
        super().__init__("hearth's device has been signed out.")
        self.is_soft = is_soft  # then only its token has expired, and the device is still there


def path_to(*parts: str, version: str = "v3", start: str | None = None, **query: object) -> str:
    given = urlencode({**query, "from": start} if start else query)
    return f"/_matrix/client/{version}/" + "/".join(quote(part, safe="") for part in parts) + f"?{given}"


class Client(nio.AsyncClient):  # type: ignore[misc]
    def __init__(self, homeserver: str, user_id: str, folder: Path | None) -> None:
        super().__init__(homeserver, user_id, store_path=str(folder or ""), config=CONFIG)
        self._one_sharer = KeyedLimit()
        self._tending = asyncio.Lock()
        self._keys_unsent = 0

    async def send(self, method: str, path: str, *more: Any, **named: Any) -> aiohttp.ClientResponse:
        """Every request of nio's comes through here."""
        try:
            with reaching("Matrix"):
                response: aiohttp.ClientResponse = await super().send(method, path, *more, **named)
                if not response.ok:
                    raise await _failure(response)
                if "/media/download/" not in path:
                    await response.read()
                return response
        except PlatformError:
            self._keys_unsent += "/sendToDevice/" in path
            raise

    async def fetch(self, path: str, limits: aiohttp.ClientTimeout) -> aiohttp.ClientResponse:
        return await self.send("GET", path, headers={"Authorization": f"Bearer {self.access_token}"}, timeout=limits)

    async def get(self, path: str, seconds: float = PATIENCE) -> Json:
        with reaching("Matrix", json.JSONDecodeError):
            return dict(await (await self.fetch(path, aiohttp.ClientTimeout(seconds))).json())

    async def news(self, since: str | None, wait: float | None) -> Batch:
        """One /sync, which also brings the rooms and keys up to date. With no `wait`, it asks for all their state."""
        query: Json = {"timeout": int(wait * 1000)} if wait else {"full_state": "true"}
        path = path_to("sync", filter=json.dumps(FILTER), **query | ({"since": since} if since else {}))
        batch = batch_of(await patiently(lambda: self.get(path, 1.5 * wait if wait else LONGEST_START)), self.user_id)
        if not batch.token:
            raise Unconfirmed(*NO_SENSE)
        response = checked(nio.SyncResponse.from_dict(batch.for_nio()))
        self.next_batch = ""  # or nio would skip a batch that is asked for again
        await self.receive_response(response)
        if response.device_key_count.signed_curve25519 == 0:  # which nio overlooks
            self.olm.uploaded_key_count = 0
        return batch

    async def say(self, room: Callable[[], nio.MatrixRoom], content: Json, key: str | None = None) -> str:
        """`room` raises if the message may no longer go there, which can change while the key is shared."""
        if room().encrypted:
            async with self._one_sharer(room().room_id):
                await self._share_key(room())
        return str(checked(await self.room_send(room().room_id, "m.room.message", content, key, True)).event_id)

    async def _share_key(self, room: nio.MatrixRoom) -> None:
        """nio would take the key for shared even if sending it had failed, and nobody could read what follows."""
        if not room.members_synced:
            checked(await self.joined_members(room.room_id))
        await self.tend_keys()
        if self.olm.should_share_group_session(room.room_id):
            unsent = self._keys_unsent
            try:
                await self.share_group_session(room.room_id, ignore_unverified_devices=True)
            finally:
                self.sharing_session.pop(room.room_id, None)
            if self._keys_unsent != unsent:
                self.invalidate_outbound_session(room.room_id)
                raise Unconfirmed("The room's key did not reach every device.")

    async def tend_keys(self) -> None:
        async with self._tending:
            if self.should_upload_keys:
                checked(await self.keys_upload())
            if self.should_query_keys:
                checked(await self.keys_query())
            if self.should_claim_keys:
                checked(await self.keys_claim(self.get_users_for_key_claiming()))
            await self.send_to_device_messages()

    async def event(self, room_id: str, event_id: str) -> Json | None:
        try:
            found = await patiently(lambda: self.get(path_to("rooms", room_id, "event", event_id)))
        except Refused:
            return None
        return self.readable(room_id, found)

    def readable(self, room_id: str, event: Json) -> Json:
        """Decrypted, if hearth has the key. The sender could put anything inside, so the envelope stays."""
        if event.get("type") == "m.room.encrypted":
            with suppress(Exception):  # nio raises all sorts at what is malformed
                inner = self.decrypt_event(nio.Event.parse_event({**event, "room_id": room_id})).source
                return {**event, "type": inner.get("type"), "content": inner.get("content")}
        return event

    def _handle_decrypt_to_device(self, event: Any) -> Any:
        """Anyone can send one. If it made /sync fail, it would come again at every try."""
        try:
            return super()._handle_decrypt_to_device(event)
        except Exception as error:
            log.warning("event.skipped", platform="matrix", error=error)
            return None


def checked(response: nio.Response) -> Any:
    if isinstance(response, nio.ErrorResponse):
        raise Unconfirmed(*NO_SENSE)
    return response


async def _failure(response: aiohttp.ClientResponse) -> PlatformError:
    body: Json = {}
    with suppress(aiohttp.ContentTypeError, ValueError, TypeError):
        body = dict(await response.json())
    response.release()
    if body.get("errcode") == "M_UNKNOWN_TOKEN":
        return SignedOut(is_soft=body.get("soft_logout") is True)
    if "errcode" not in body and response.status not in (413, 429):  # from a proxy, while the server restarts
        return Unconfirmed(f"No homeserver answered ({response.status}).", "Check MATRIX_HOMESERVER.")
    if (code := body.get("errcode")) in UNTIL_LIFTED and response.status != 400:  # a room too large to join
        return Unconfirmed(f"The homeserver is holding hearth's account back ({code}).", "Ask its admin.")
    wait, milliseconds = response.headers.get("Retry-After", ""), body.get("retry_after_ms")
    if not wait.isdecimal() and isinstance(milliseconds, int):  # which the header has superseded
        wait = str(math.ceil(milliseconds / 1000))
    return failure("Matrix", 429 if code == "M_LIMIT_EXCEEDED" else response.status, wait, code)
