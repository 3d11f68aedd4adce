"""`/mcp`. It keeps no session, so each request is let in afresh, and any of several servers can take it."""

import asyncio

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic import BaseModel
from starlette.requests import Request
from starlette.types import ASGIApp

from hearth_admin.api import tools
from hearth_admin.api.gate import Gate
from hearth_admin.api.handlers import perform
from hearth_admin.api.operations import Operation
from hearth_admin.site import Site


async def create_app(site: Site) -> ASGIApp:
    async def for_its_caller(asked: Operation, request: Request) -> BaseModel:
        return await perform(asked, request.scope["caller"], site.kit)

    async def run() -> None:
        async with manager.run():
            is_running.set()
            await asyncio.Event().wait()

    manager = StreamableHTTPSessionManager(tools.server(for_its_caller), json_response=True, stateless=True)
    is_running = asyncio.Event()
    site.start(run())
    await is_running.wait()
    return Gate(site, manager.handle_request, "mcp")
