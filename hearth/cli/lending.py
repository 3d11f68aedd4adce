"""`hearth mcp`. It lists its tools at once, and opens the database behind them."""

import asyncio
import importlib
import json
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from hearth.cli import loop
from hearth.concurrency import cancel
from hearth.errors import HearthError

HEAD_START = 0.5  # seconds for a client to list the tools, before the rest is imported


def print_config(token: str | None) -> None:
    """The client starts hearth from a folder of its own, with next to no environment."""
    from hearth.settings import Settings, environment_as_given, load_env_file, read

    load_env_file()
    settings, given = read(Settings), environment_as_given()
    env = {"HEARTH_HOME": str(settings.home), "HEARTH_CACHE": str(settings.cache)}
    env |= {} if (token := token or given.get("HEARTH_TOKEN")) is None else {"HEARTH_TOKEN": token}
    local = {"command": sys.executable, "args": ["-P", "-m", "hearth", "mcp", "--folder", str(Path.cwd())], "env": env}
    print(json.dumps({"mcpServers": {"hearth": local}}, indent=2))
    remote = {"type": "http", "url": f"{settings.console_url}/mcp", "headers": {"Authorization": "Bearer TOKEN"}}
    if settings.has_known_url:
        print(f"From another machine, with `hearth serve` running and a token: {json.dumps(remote)}", file=sys.stderr)
    if others := sorted(name for name in given if name.startswith("HEARTH_") and name not in env):
        print(f"Put these in .env too, or the client's hearth will lack them: {', '.join(others)}.", file=sys.stderr)


def serve(token: str | None) -> None:
    loop.run(_serve(token), exit_code_on_signal=0)


async def _serve(token: str | None) -> None:
    from mcp.server.stdio import stdio_server

    from hearth_admin.api import tools

    library: Any = None
    opening, stack = asyncio.Lock(), AsyncExitStack()

    async def opened() -> Any:
        """A failure is the tool's error, and the next call tries again."""
        nonlocal library
        async with opening:
            if library is None:
                module = await asyncio.to_thread(importlib.import_module, "hearth.cli.library")
                library = await stack.enter_async_context(module.open_library(token))
        return library

    async def open_ahead() -> None:
        await asyncio.sleep(HEAD_START)
        try:
            await opened()
        except HearthError as error:
            print(f"hearth: {error}", file=sys.stderr)

    async def perform(asked: Any, _: None) -> Any:
        return await (await asyncio.shield(opened()))(asked)

    async with stack, stdio_server() as (reading, writing):
        ahead, server = asyncio.create_task(open_ahead()), tools.server(perform)
        try:
            await server.run(reading, writing, server.create_initialization_options())
        finally:
            async with opening:  # a database that is half started could not be stopped
                await cancel([ahead])
