"""The ways to reach an MCP server. The SDK's own would read a message of any size into memory."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import anyio.lowlevel
import httpx2
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from hearth.errors import HearthError
from hearth.memory.text import storable
from hearth.tools.servers import Server

LARGEST_MESSAGE = 4 * 2**20  # bytes
TOO_LARGE = f"it sent more than {LARGEST_MESSAGE // 2**20} MB at once"
INHERITED = ("PATH", "HOME")  # without these, npx and uvx find nothing
LAST_WORDS = 2000  # bytes of standard error, kept for the operator
Streams = tuple[Any, Any]


class ServerFailed(HearthError):
    """Its cause continues "The server failed: "."""


@asynccontextmanager
async def over_stdio(server: Server, complain: Callable[[bytes], None]) -> AsyncIterator[Streams]:
    environment = {name: os.environ[name] for name in INHERITED if name in os.environ} | server.env
    with tempfile.TemporaryDirectory(prefix="hearth-tool-", ignore_cleanup_errors=True) as folder:  # not beside .env
        try:
            process = await anyio.open_process(
                [server.command or "", *server.args],
                env=environment,
                cwd=server.cwd or folder,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise ServerFailed(f"it could not be started ({error.strerror})") from None
        to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()
        try:
            async with to_client, incoming, outgoing, from_client, anyio.create_task_group() as pumps:
                pumps.start_soon(_read, process, to_client)
                pumps.start_soon(_write, process, from_client)
                pumps.start_soon(_overhear, process, complain)
                yield incoming, outgoing
                pumps.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                await _stop(process)


async def _read(process: Process, to_client: Any) -> None:
    assert process.stdout
    lines = BufferedByteReceiveStream(process.stdout)
    while True:
        try:
            line = await lines.receive_until(b"\n", LARGEST_MESSAGE)
        except anyio.DelimiterNotFound:
            raise ServerFailed(TOO_LARGE) from None
        except anyio.IncompleteRead:
            await anyio.sleep(0.05)  # for its last words
            raise ServerFailed("it exited") from None
        await anyio.lowlevel.checkpoint()  # a flood of lines must not hold up everything else
        try:
            # JavaScript can cut an emoji in half, and Pydantic would drop the whole message for it.
            whole = storable(json.dumps(json.loads(line.decode(errors="replace")), ensure_ascii=False))
            message = jsonrpc_message_adapter.validate_json(whole, by_name=False)
        except (ValueError, RecursionError) as error:
            if isinstance(error, RecursionError) or "recursion limit" in str(error):  # its caller would wait in vain
                raise ServerFailed("it sent a message that is nested too deeply") from None
            continue  # servers do print other things
        await to_client.send(SessionMessage(message))


async def _write(process: Process, from_client: Any) -> None:
    assert process.stdin
    with suppress(anyio.BrokenResourceError, OSError):  # the reader reports it
        async for sent in from_client:
            await process.stdin.send(sent.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")


async def _overhear(process: Process, complain: Callable[[bytes], None]) -> None:
    assert process.stderr
    said = b""
    async for chunk in process.stderr:
        complain(said := (said + chunk)[-LAST_WORDS:])


async def _stop(process: Process) -> None:
    """As the protocol says: close its input, then ask, then insist. Its children go with it."""
    assert process.stdin
    try:
        with anyio.move_on_after(0.5), suppress(anyio.BrokenResourceError, OSError):
            await process.stdin.aclose()
            await process.wait()
        with anyio.move_on_after(1), suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
            await process.wait()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    with anyio.move_on_after(1):
        await process.aclose()


@asynccontextmanager
async def over_http(server: Server, complain: Callable[[bytes], None]) -> AsyncIterator[Streams]:
    async def bound(response: httpx2.Response) -> None:
        if response.status_code >= 400:
            complain(f"The last response had the status {response.status_code}.".encode())
        if response.headers.get("Content-Encoding", "identity") != "identity":
            raise ServerFailed("it compressed its response, though asked not to")
        is_events = response.headers.get("Content-Type", "").startswith("text/event-stream")
        if not (is_events and response.is_success):  # those are bounded event by event
            response.stream = _Bounded(response.stream)

    def client(*_: object, **__: object) -> httpx2.AsyncClient:
        headers = {**server.headers, "Accept-Encoding": "identity"}
        return httpx2.AsyncClient(headers=headers, timeout=None, event_hooks={"response": [bound]})

    assert server.url
    if server.type == "sse":
        async with sse_client(server.url, httpx_client_factory=client, max_sse_event_size=LARGEST_MESSAGE) as streams:
            yield streams
    else:
        async with (
            client() as http,
            streamable_http_client(server.url, http_client=http, max_sse_event_size=LARGEST_MESSAGE) as streams,
        ):
            yield streams


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > LARGEST_MESSAGE:
                raise ServerFailed(TOO_LARGE)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
