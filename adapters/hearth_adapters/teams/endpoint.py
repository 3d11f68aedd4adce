"""The address that Teams posts activities to. It has a port of its own, and serves nothing else."""

import asyncio
import ssl
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager

import jwt
import structlog
from aiohttp import web
from microsoft_teams.apps.auth import TokenValidator

from hearth.chat.adapter import Json
from hearth.errors import HearthError
from hearth_adapters.teams.settings import TeamsSettings

log = structlog.get_logger()

PATH = "/api/messages"
LARGEST_ACTIVITY = 2**20  # bytes; a message is at most 100 KB, and comes in two forms
CHECKS_AT_ONCE = 4


class Endpoint:
    def __init__(self, settings: TeamsSettings) -> None:
        self._settings = settings
        # The SDK's usual validator also admits agents' tokens, which are bound to no service URL.
        options = TokenValidator.for_service(settings.app_id).options
        options.jwks_uri = settings.keys_url
        self._validator = TokenValidator(options)
        self._checking = asyncio.Semaphore(CHECKS_AT_ONCE)

    def tls(self) -> ssl.SSLContext | None:
        if not self._settings.tls_cert:
            return None
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(self._settings.tls_cert, self._settings.tls_key, password="")
        except OSError as error:
            raise HearthError(
                f"TEAMS_TLS_CERT and TEAMS_TLS_KEY cannot be used: {error.strerror}.",
                "They should name a certificate chain and its key, in PEM files with no password.",
            ) from None
        return context

    @asynccontextmanager
    async def listening(self, handle: Callable[[Json], Awaitable[None]]) -> AsyncGenerator[None]:
        async def take(request: web.Request) -> web.Response:
            activity = await self._verified(request)
            try:
                await handle(activity)
            except Exception as error:
                log.warning("event.unacknowledged", platform="teams", error=error)
                return web.Response(status=503)
            return web.Response()

        app = web.Application(client_max_size=LARGEST_ACTIVITY)
        app.add_routes([web.post(PATH, take)])
        await (runner := web.AppRunner(app, access_log=None, shutdown_timeout=0.1)).setup()
        host, port = self._settings.host, self._settings.port
        try:
            try:
                await web.TCPSite(runner, host, port, ssl_context=self.tls(), backlog=1024).start()
            except OSError as error:
                raise HearthError(
                    f"hearth cannot listen for Teams at {host}:{port}: {error.strerror}.",
                    "Set TEAMS_HOST and TEAMS_PORT to an address that is free.",
                ) from None
            yield
        finally:
            await runner.cleanup()

    async def _verified(self, request: web.Request) -> Json:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not token:
            raise web.HTTPUnauthorized
        try:
            activity = dict(await request.json())
        except ValueError, TypeError, LookupError, RecursionError:
            raise web.HTTPBadRequest from None
        service_url = activity.get("serviceUrl")
        if not (service_url and isinstance(service_url, str)):  # without one, the SDK skips that check
            raise web.HTTPUnauthorized
        try:
            async with self._checking:  # in a thread, since it blocks while it fetches keys
                await asyncio.to_thread(lambda: asyncio.run(self._validator.validate_token(token, service_url)))
        except jwt.PyJWKClientConnectionError as error:
            log.warning("teams.keys_unreachable", error=error)
            raise web.HTTPServiceUnavailable from None
        except jwt.PyJWTError, ValueError:
            raise web.HTTPUnauthorized from None
        return activity
