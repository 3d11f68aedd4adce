"""The Bot Connector, through the SDK, and Graph, with their failures put in the core's terms."""

from collections.abc import AsyncGenerator, Awaitable
from contextlib import asynccontextmanager
from functools import partial

import httpx2
from microsoft_teams.api import ApiClient
from microsoft_teams.api.auth.cloud_environment import PUBLIC
from microsoft_teams.common import Client, ClientOptions
from yarl import URL

from hearth.chat.adapter import Json, NoThread, Refused, patiently
from hearth.chat.remote import (
    DOWNLOADING,
    PATIENCE,
    BadCredentials,
    RenewedToken,
    failure,
    open_session,
    reaching,
    read_at_most,
)
from hearth_adapters.teams.settings import TeamsSettings

# Teams' documentation asks for these to be tried again.
CONFLICTS = (409, 412)
CHECK_THE_APP = "Check TEAMS_APP_ID and TEAMS_TENANT_ID, and that TEAMS_APP_SECRET is the value of a current secret."


class TeamsApi:
    def __init__(self, settings: TeamsSettings) -> None:
        self._settings = settings
        self._bot_token = RenewedToken(partial(self._fetch_token, PUBLIC.bot_scope))
        self._graph_token = RenewedToken(partial(self._fetch_token, PUBLIC.graph_scope))

    @asynccontextmanager
    async def opened(self) -> AsyncGenerator[None]:
        self._http = Client(ClientOptions(token=self._bot_token.get, timeout=PATIENCE))
        self._connectors: dict[str, ApiClient] = {}
        async with open_session() as self._session, self._http.http:
            yield

    async def sign_in(self) -> None:
        for token in (self._graph_token, self._bot_token):
            token.discard()
            await token.get()

    async def reach_keys(self) -> None:
        with reaching("Microsoft's list of signing keys"):
            async with self._session.get(self._settings.keys_url, raise_for_status=True):
                pass

    def at(self, service_url: str) -> ApiClient:
        if service_url not in self._connectors:
            self._connectors[service_url] = ApiClient(service_url, self._http)
        return self._connectors[service_url]

    async def call[Result](self, request: Awaitable[Result], *, in_thread: bool = False) -> Result:
        with reaching("Teams", httpx2.TransportError, ValueError, KeyError):
            try:
                return await request
            except httpx2.HTTPStatusError as error:
                status = error.response.status_code
                if status == 401:
                    self._bot_token.discard()
                if status == 404 and in_thread:
                    raise NoThread("The thread is gone.") from error
                wait = error.response.headers.get("Retry-After")
                raise failure("Teams", 429 if status in CONFLICTS else status, wait) from error

    async def graph(self, address: str) -> Json:
        """A path, or the address of a next page."""
        root = f"{self._settings.graph_url}/v1.0/"
        url = root + address.removeprefix(root)
        headers = {"Authorization": f"Bearer {await self._graph_token.get()}"}
        with reaching("Microsoft Graph", ValueError):
            async with self._session.get(URL(url, encoded=True), headers=headers) as response:
                if response.status == 401:
                    self._graph_token.discard()
                if response.status != 200:
                    raise failure("Microsoft Graph", response.status, response.headers.get("Retry-After"))
                return dict(await response.json())

    async def pages(self, address: str | None) -> AsyncGenerator[list[Json]]:
        while address:
            page = await patiently(partial(self.graph, address))
            yield page["value"]
            address = page.get("@odata.nextLink")

    async def download(self, address: str, service_url: str, most_bytes: int) -> bytes:
        """A picture is at the connector, and takes the bot's token. A file's address carries its own."""
        url, headers = URL(address, encoded=True), {}
        if url.absolute and url.origin() == URL(service_url).origin() and "/v3/attachments/" in URL(address).path:
            headers = {"Authorization": f"Bearer {await self._bot_token.get()}"}
        elif not self._is_file_host(url):
            raise Refused("The file is not at Microsoft.")
        with reaching("Teams"):
            async with self._session.get(url, headers=headers, timeout=DOWNLOADING) as response:
                if response.status != 200:
                    raise failure("Teams", 403 if response.status == 401 else response.status)
                return await read_at_most(response, most_bytes)

    def _is_file_host(self, url: URL) -> bool:
        at_sharepoint = url.scheme == "https" and (url.host or "").endswith(".sharepoint.com")
        return at_sharepoint or (url.absolute and url.origin() == URL(self._settings.graph_url).origin())

    async def _fetch_token(self, scope: str) -> tuple[str, float]:
        settings = self._settings
        assert settings.app_secret
        url = f"{settings.login_url}/{settings.tenant_id}/oauth2/v2.0/token"
        form = {"client_id": settings.app_id, "client_secret": settings.app_secret.get_secret_value(), "scope": scope}
        with reaching("Microsoft Entra", ValueError, KeyError):
            async with self._session.post(url, data={"grant_type": "client_credentials", **form}) as response:
                if response.status in (400, 401):
                    raise BadCredentials(
                        f"Microsoft Entra refused the app ({(await response.json()).get('error')}).", CHECK_THE_APP
                    )
                if response.status != 200:
                    raise failure("Microsoft Entra", max(response.status, 500))
                granted = await response.json()
                return granted["access_token"], granted["expires_in"]
