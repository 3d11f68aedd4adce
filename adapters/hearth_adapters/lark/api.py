"""Lark's HTTP API. The SDK's own client blocks to fetch a token, and opens a connection for every call."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import aiohttp

from hearth.chat.adapter import Json, PlatformError, Unconfirmed, patiently
from hearth.chat.remote import (
    DOWNLOADING,
    BadCredentials,
    Declined,
    RenewedToken,
    failure,
    open_session,
    reaching,
    read_at_most,
)
from hearth.errors import HearthError
from hearth_adapters.lark.settings import LarkSettings

TOO_OFTEN = {230020, 99991400, 11232, 11233, 11247}
BAD_TOKEN = {99991661, 99991663, 99991664, 99991665}
# It is still being sent; a scope is missing, which an admin can grant; the contacts service failed, with any status.
UNCERTAIN = {230049, 99991672, 40003}
OVER_QUOTA = 99991403
SHUT_OUT = {99991401, 99991662, 99991673}  # this address is not on the app's list; it is disabled; it is unavailable
SCOPES = {
    *("im:message", "im:message.group_msg", "im:message.p2p_msg:readonly", "im:resource", "im:chat:readonly"),
    *("contact:contact.base:readonly", "contact:user.base:readonly", "contact:user.employee:readonly"),
    *("im:message.reactions:read", "tenant:tenant:readonly"),
}


class AppRefused(BadCredentials):
    def __init__(self, refusal: Declined) -> None:
        fix = "Check LARK_APP_ID, LARK_APP_SECRET and LARK_DOMAIN, and that the app has a bot and is published."
        super().__init__(f"Lark refused the app ({refusal.code}).", fix)


@dataclass(frozen=True)
class Identity:
    app_id: str
    open_id: str
    name: str
    tenant: str


class LarkApi:
    def __init__(self, settings: LarkSettings) -> None:
        assert settings.app_secret
        self.app_id, self._domain = settings.app_id, settings.domain
        self._secret = settings.app_secret.get_secret_value()
        self._token = RenewedToken(self._fetch_token)

    @asynccontextmanager
    async def opened(self) -> AsyncGenerator[None]:
        async with open_session() as self._session:
            yield

    async def identify(self) -> Identity:
        try:
            listed = (await patiently(partial(self.call, "GET", "application/v6/scopes"))).get("scopes") or []
            if missing := SCOPES - {one["scope_name"] for one in listed if one.get("grant_status") == 1}:
                raise HearthError(
                    f"The Lark app lacks these scopes: {', '.join(sorted(missing))}.",
                    "Add them under Permissions & Scopes, then publish a new version.",
                )
            bot = (await patiently(partial(self.call, "GET", "bot/v3/info")))["bot"]
            tenant = (await patiently(partial(self.call, "GET", "tenant/v2/tenant/query")))["tenant"]
        except Declined as refusal:
            raise AppRefused(refusal) from refusal
        return Identity(self.app_id, bot["open_id"], bot.get("app_name", ""), tenant["tenant_key"])

    async def socket(self) -> Json:
        """Its `URL` and `ClientConfig`."""
        credentials = {"AppID": self.app_id, "AppSecret": self._secret}
        try:
            return await self._json("POST", "/callback/ws/endpoint", json=credentials)
        except Declined as refusal:
            if refusal.code in (1, 1000040343):  # busy, or failing
                raise Unconfirmed("Lark is not taking connections.") from refusal
            raise HearthError(
                f"Lark refused the long connection ({refusal.code}).", "Only a custom app can have one."
            ) from refusal

    async def call(self, method: str, path: str, body: Json | aiohttp.FormData | None = None, **query: Any) -> Json:
        sent = {"data": body} if isinstance(body, aiohttp.FormData) else {"json": body}
        return await self._json(method, f"/open-apis/{path}", headers=await self._headers(), params=query, **sent)

    async def pages(self, path: str, **query: Any) -> AsyncGenerator[list[Json]]:
        while True:
            page = await patiently(partial(self.call, "GET", path, page_size=50, **query))
            yield page.get("items") or []
            if not page.get("has_more"):
                return
            query["page_token"] = page["page_token"]

    async def message(self, message_id: str) -> Json:
        return dict((await self.call("GET", f"im/v1/messages/{message_id}"))["items"][0])

    async def download(self, path: str, kind: str, most_bytes: int) -> bytes:
        url, headers = f"{self._domain}/open-apis/{path}", await self._headers()
        with reaching("Lark"):
            async with self._session.get(url, headers=headers, params={"type": kind}, timeout=DOWNLOADING) as response:
                if response.status != 200:
                    raise self._failure(response, await _body(response))
                return await read_at_most(response, most_bytes)

    async def _headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {await self._token.get()}"}

    async def _fetch_token(self) -> tuple[str, float]:
        credentials = {"app_id": self.app_id, "app_secret": self._secret}
        try:
            granted = await self._json("POST", "/open-apis/auth/v3/tenant_access_token/internal", json=credentials)
        except Declined as refusal:
            raise AppRefused(refusal) from refusal
        return granted["tenant_access_token"], granted["expire"]

    async def _json(self, method: str, path: str, **options: Any) -> Json:
        with reaching("Lark"):
            async with self._session.request(method, self._domain + path, **options) as response:
                body = await _body(response)
        if body.get("code") != 0:
            raise self._failure(response, body)
        return dict(body.get("data") or body)

    def _failure(self, response: aiohttp.ClientResponse, body: Json) -> PlatformError:
        code = body.get("code")
        if code == OVER_QUOTA:
            return Unconfirmed("This month's API calls on Lark are used up.", "Raise the plan's quota, or wait.")
        if code in SHUT_OUT:
            return BadCredentials(f"Lark refused the app ({code}).", "Check that it is enabled, and its IP allowlist.")
        if code in BAD_TOKEN:
            self._token.discard()
        status = 429 if code in TOO_OFTEN else 503 if code in BAD_TOKEN | UNCERTAIN else response.status
        if code is None and status != 429:
            return Unconfirmed(f"Lark's response was not its usual JSON ({status}).", "Check LARK_DOMAIN.")
        return failure("Lark", status, response.headers.get("x-ogw-ratelimit-reset"), code)


async def _body(response: aiohttp.ClientResponse) -> Json:
    try:
        return dict(await response.json(content_type=None))
    except ValueError, TypeError:
        return {}
