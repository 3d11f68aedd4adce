"""All of HTTP. Health answers anyone; the rest is loaded when it is first asked for, and lets in no stranger."""

import asyncio
import gc
import importlib
import ipaddress
import sys
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.routing import Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hearth.settings import Settings
from hearth_admin import health
from hearth_admin.site import Site

# By the first part of the path. Each module has a `create_app`.
PARTS = {"api": "hearth_admin.api.rest", "v1": "hearth_admin.api.rest", "mcp": "hearth_admin.api.mcp_http"}
CONSOLE = "hearth_admin.console.app"
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}
OTHER_HOST = "hearth does not serve that host name. If it is yours, set HEARTH_PUBLIC_URL.\n"


def create_app(site: Site) -> ASGIApp:
    loaded: dict[str, ASGIApp] = {}
    loading = asyncio.Lock()

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if not _is_ours(Headers(scope=scope).get("host", ""), site.settings):
            return await PlainTextResponse(OTHER_HOST, 400)(scope, receive, send_with_headers)
        if (name := PARTS.get(scope["path"].lstrip("/").partition("/")[0], CONSOLE)) not in loaded:
            is_new = name not in sys.modules
            module = await asyncio.to_thread(importlib.import_module, name)  # answers go on meanwhile
            async with loading:
                loaded[name] = loaded.get(name) or await module.create_app(site)
            if is_new:
                gc.freeze()  # as after starting: or every full collection would walk what the import left
        return await loaded[name](scope, receive, send_with_headers)

    return Router(health.routes(site), redirect_slashes=False, default=guarded)


def _is_ours(header: str, settings: Settings) -> bool:
    """A page that rebinds its own name to this machine comes with that name, and never with a bare address."""
    with suppress(ValueError):
        host = urlsplit(f"//{header}").hostname or ""
        named = "localhost", settings.host.lower(), urlsplit(settings.console_url).hostname
        return "@" not in header and (host in named or bool(ipaddress.ip_address(host)))
    return False
