"""Connections to MCP servers. One serves one channel and one call at a time, so a failure spoils nothing else."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any

from mcp import Client, MCPError, types

from hearth.concurrency import KeyedLimit, cancel
from hearth.tools.servers import Server
from hearth.tools.transports import LARGEST_MESSAGE, ServerFailed, over_http, over_stdio

IDLE = 300  # seconds that a connection is kept for the next call
MOST_IDLE = 16
AT_ONCE = 4  # calls to one server from one channel
MOST_TOOLS = 500


class _Connection:
    """The client lives in a task of its own, because anyio wants it closed by the task that opened it."""

    def __init__(self, server: Server) -> None:
        self.last_words = b""
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self.closing = asyncio.Event()
        self.task = asyncio.create_task(self._hold(server.expanded()))

    async def _hold(self, server: Server) -> Exception | None:
        transport = (over_http if server.url else over_stdio)(server, lambda said: setattr(self, "last_words", said))
        try:
            async with Client(transport, cache=None, validate_tool_results=False) as client:
                self._client.set_result(client)
                await self.closing.wait()
        except Exception as error:
            return error
        return None

    async def ask[Result](self, request: Callable[[Client], Awaitable[Result]]) -> Result:
        async def asking() -> Result:
            return await request(await asyncio.shield(self._client))

        answer = asyncio.create_task(asking())
        try:
            await asyncio.wait([answer, self.task], return_when=asyncio.FIRST_COMPLETED)
            if answer.done() and not answer.exception():
                return answer.result()
            self.closing.set()  # the transport may know better why
            error: BaseException | None = await asyncio.shield(self.task) or (
                answer.exception() if answer.done() else None
            )
        finally:
            await cancel([answer])
        while isinstance(error, BaseExceptionGroup):
            error = (error.subgroup(ServerFailed) or error).exceptions[0]
        if isinstance(error, ServerFailed):
            raise ServerFailed(error.cause)
        raise ServerFailed(f"it said: {error.message}" if isinstance(error, MCPError) else _unreachable(error))


class Connections:
    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._idle: dict[_Connection, tuple[tuple[str, int], asyncio.TimerHandle]] = {}
        self._open: set[asyncio.Task[Any]] = set()
        self._turns = KeyedLimit(AT_ONCE)

    async def close(self) -> None:
        await cancel(list(self._open))

    async def tools(self, server: Server) -> list[types.Tool]:
        async def listing(client: Client) -> list[types.Tool]:
            found, size, cursor = list[types.Tool](), 0, None
            for _ in range(MOST_TOOLS):
                found += (page := await client.list_tools(cursor=cursor)).tools
                if len(found) > MOST_TOOLS:
                    raise ServerFailed(f"it offers more than {MOST_TOOLS} tools")
                if (size := size + len(page.model_dump_json(exclude_unset=True))) > LARGEST_MESSAGE:
                    raise ServerFailed(f"its list of tools has more than {LARGEST_MESSAGE // 2**20} MB")
                if not (cursor := page.next_cursor):
                    return found
            raise ServerFailed(f"its list of tools has more than {MOST_TOOLS} pages")

        return await self._ask(server, 0, listing)

    async def call(self, server: Server, channel_id: int, name: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        """The result as text, and whether the server counts it as a success."""
        result = await self._ask(server, channel_id, lambda client: client.call_tool(name, arguments))
        parts = [_text_of(part) for part in result.content] or [json.dumps(result.structured_content or "")]
        return "\n".join(parts), not result.is_error

    async def _ask[Result](
        self, server: Server, channel_id: int, request: Callable[[Client], Awaitable[Result]]
    ) -> Result:
        """A failure's fix holds the server's last words, for the operator."""
        key = server.model_dump_json(), channel_id
        async with self._turns(key):
            connection = self._take(key, server)
            try:
                async with asyncio.timeout(self._patience):
                    result = await connection.ask(request)
            except BaseException as error:
                connection.task.cancel()
                if not isinstance(error, ServerFailed | TimeoutError):
                    raise
                cause = error.cause if isinstance(error, ServerFailed) else f"it took more than {self._patience:g} s"
                last_words = connection.last_words.decode(errors="replace").strip()
                raise ServerFailed(server.without_secrets(cause)[:1000], server.without_secrets(last_words)) from None
        rest = IDLE if len(self._idle) < MOST_IDLE else 0
        self._idle[connection] = key, asyncio.get_running_loop().call_later(rest, self._retire, connection)
        return result

    def _take(self, key: tuple[str, int], server: Server) -> _Connection:
        for connection in [one for one, (serves, _) in reversed(self._idle.items()) if serves == key]:
            _, timer = self._idle.pop(connection)
            timer.cancel()
            if not connection.task.done():
                return connection
        connection = _Connection(server)
        self._open.add(connection.task)
        connection.task.add_done_callback(self._open.discard)
        return connection

    def _retire(self, connection: _Connection) -> None:
        del self._idle[connection]
        connection.closing.set()


def _unreachable(error: BaseException | None) -> str:
    return f"it could not be reached, or does not speak MCP ({type(error).__name__})"


def _text_of(part: types.ContentBlock) -> str:
    match part:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"{part.name}: {part.uri}"
    return f"[{part.type}, which cannot be shown]"
