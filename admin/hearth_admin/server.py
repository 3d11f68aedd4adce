"""Serves the endpoints inside hearth's own event loop."""

import asyncio
import errno
import socket
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

import uvicorn
from starlette.applications import Starlette

from hearth.concurrency import cancel
from hearth.errors import HearthError
from hearth_admin import health
from hearth_admin.app import create_app
from hearth_admin.site import Site


def listen(host: str, port: int) -> socket.socket:
    """Take the port before anything slow happens, so that a clash is reported at once."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise HearthError(
                f"Port {port} on {host} is in use, perhaps by another hearth.",
                "Stop that program, or set HEARTH_PORT to a free port.",
            ) from error
        raise HearthError(
            f"Cannot listen on {host}, port {port}: {error.strerror}.",
            "Set HEARTH_HOST to an address of this machine, and HEARTH_PORT to a port above 1023.",
        ) from error


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Generator[None]:
        yield  # they are the command line's to handle


async def serve(listener: socket.socket, site: Site, *, only_health: bool = False) -> None:
    app = Starlette(routes=health.routes(site)) if only_health else create_app(site)
    quiet: dict[str, Any] = {"log_config": None, "access_log": False, "server_header": False}
    server = _Server(uvicorn.Config(app, **quiet, lifespan="off", ws="none", timeout_graceful_shutdown=1))
    serving = asyncio.create_task(server.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        await serving
        await cancel(site.background)
