"""Runs a tool. Whether it may run is for `hearth.tools.use` to say."""

import asyncio
import importlib
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from hearth.documents.converter import Converter
from hearth.errors import HearthError
from hearth.memory.text import redacted, storable
from hearth.settings import Settings
from hearth.storage.database import Queries
from hearth.tools import catalog, servers
from hearth.tools.catalog import WEB_READ, WEB_SEARCH, Tool
from hearth.tools.servers import Server
from hearth.tools.web import Network, Web

if TYPE_CHECKING:
    from hearth.tools.connections import Connections

LONGEST_RESULT = 12_000  # characters that the model is shown
LONGEST_DESCRIPTION = 2000
LONGEST_SCHEMA, DEEPEST_SCHEMA = 100_000, 64  # characters and levels of JSON; it goes into every request to the model


@dataclass
class Step:
    """One call that the model asked for."""

    tool: str
    arguments: dict[str, Any]
    outcome: str = "waiting"  # in the end ran, failed or refused; a task's may first be held, decided or running
    result: str = ""
    urls: list[str] = field(default_factory=list)  # that a web search supplied


class Toolbox:
    def __init__(self, settings: Settings, converter: Converter, network: Network) -> None:
        self.settings = settings
        self._web = Web(converter, settings.searxng_url, network)
        self._connections: Connections | None = None

    async def aclose(self) -> None:
        if self._connections:
            await self._connections.close()

    async def available(self, queries: Queries, names: Iterable[str] | None = None) -> list[Tool]:
        """Not those whose server is disabled, or wrongly written down."""
        usable = {servers.WEB, *self._servers()}
        return [tool for tool in await catalog.find(queries, self.settings, names) if tool.server in usable]

    def _servers(self) -> dict[str, Server]:
        found = {}
        with suppress(HearthError):  # `hearth tools test` and `hearth doctor` name the fault
            for name, fields in servers.enabled(servers.listed(self.settings)).items():
                with suppress(HearthError):
                    found[name] = servers.checked(name, fields)
        return found

    async def offered_by(self, server: Server) -> tuple[list[tuple[str, str, str]], list[str]]:
        """What `catalog.replace` takes, and the names of the tools that are left out for a faulty schema."""
        tools = await (await self._connected()).tools(server)
        faulty = [tool.name for tool in tools if not _is_schema(tool.input_schema)]
        return [
            (
                storable(tool.name),
                server.without_secrets(tool.description or "")[:LONGEST_DESCRIPTION],
                json.dumps(_each_text(tool.input_schema, server)),
            )
            for tool in tools
            if tool.name not in faulty
        ], faulty

    async def run(self, tool: Tool, step: Step, channel_id: int) -> None:
        """Fills in the step. A failure is a result like any other."""
        try:
            result, succeeded = await self._result(tool, step, channel_id)
        except HearthError as error:
            result, succeeded = f"The tool failed: {error.cause}", False
        except TimeoutError:
            result, succeeded = f"The tool failed: it took more than {self.settings.tool_timeout:g} s", False
        cut = f"\n[cut: {len(result) - LONGEST_RESULT:,} more characters]" if len(result) > LONGEST_RESULT else ""
        step.result, step.outcome = result[:LONGEST_RESULT] + cut, "ran" if succeeded else "failed"

    async def _result(self, tool: Tool, step: Step, channel_id: int) -> tuple[str, bool]:
        if tool in (WEB_SEARCH, WEB_READ):
            async with asyncio.timeout(self.settings.tool_timeout):
                if tool == WEB_SEARCH:
                    text, step.urls = await self._web.search(str(step.arguments.get("query", "")))
                else:
                    text = await self._web.read(step.arguments["url"])
            return await asyncio.to_thread(redacted, text), True
        if (server := self._servers().get(tool.server)) is None:
            raise HearthError("its server is no longer set up")
        text, succeeded = await (await self._connected()).call(server, channel_id, tool.own_name, step.arguments)
        return await asyncio.to_thread(server.without_secrets, text), succeeded

    async def _connected(self) -> Connections:
        module = await asyncio.to_thread(importlib.import_module, "hearth.tools.connections")  # the SDK takes a second
        self._connections = self._connections or module.Connections(self.settings.tool_timeout)
        return self._connections


def _is_schema(schema: dict[str, Any]) -> bool:
    """A provider would refuse every request that held one that is not."""
    from jsonschema import Draft7Validator

    if len(json.dumps(schema)) > LONGEST_SCHEMA or _depth(schema) > DEEPEST_SCHEMA:
        return False
    return bool(Draft7Validator(Draft7Validator.META_SCHEMA).is_valid(schema))


def _depth(value: object) -> int:
    inner = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(_depth, inner), default=0) if isinstance(inner, list) else 0


def _each_text(schema: object, server: Server) -> object:
    match schema:
        case dict():
            return {
                key: value if key in ("type", "required") else _each_text(value, server)
                for key, value in schema.items()
            }
        case list():
            return [_each_text(value, server) for value in schema]
    return server.without_secrets(schema) if isinstance(schema, str) else schema
