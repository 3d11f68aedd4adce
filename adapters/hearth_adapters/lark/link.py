"""The SDK's long connection, on hearth's event loop.

The SDK wants a loop of its own, cannot be stopped, and acknowledges an event when a handler that may not wait returns.
So the handler here only notes the event, and the acknowledgement waits for the commit.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar

import lark_oapi
from lark_oapi.ws import client as sdk
from lark_oapi.ws.model import ClientConfig
from websockets.exceptions import WebSocketException

from hearth.chat.adapter import Json
from hearth.chat.remote import reaching
from hearth.concurrency import until_first_ends

_ARRIVED: ContextVar[bytes | None] = ContextVar("arrived", default=None)  # each frame has a task of its own
lark_oapi.logger.handlers.clear()  # it prints the connection's ticket to standard output
lark_oapi.logger.addFilter(lambda record: record.funcName != "_receive_message_loop")  # to it, every close is an error


class Link(sdk.Client):  # type: ignore[misc]
    def __init__(self, app_id: str, socket: Json, handle: Callable[[Json], Awaitable[None]]) -> None:
        super().__init__(app_id, "", lark_oapi.LogLevel.ERROR, event_handler=self)
        if socket.get("ClientConfig"):
            self._configure(ClientConfig(socket["ClientConfig"]))
        self._url = str(socket["URL"])
        self._handle = handle
        self._is_lost = asyncio.Event()
        sdk.loop = asyncio.get_running_loop()

    async def hold(self, on_connected: Callable[[], Awaitable[None]], check_every: float) -> None:
        """Returns once the connection is lost."""
        try:
            with reaching("Lark", WebSocketException, sdk.ServerException, sdk.ClientException):
                await self._connect()
            connection = self._conn
            try:
                await on_connected()
                await until_first_ends(self._is_lost.wait(), self._keep_pinging(), self._until_silent(check_every))
            finally:
                connection.transport.abort()
        finally:
            self._cache._cron.cancel()

    async def _keep_pinging(self) -> None:
        """The SDK's own loop sleeps on after it is cancelled."""
        with suppress(WebSocketException, sdk.ConnectionClosedException):
            while self._conn:
                await self._write_message(sdk._new_ping_frame(int(self._service_id)).SerializeToString())
                await asyncio.sleep(self._ping_interval)

    async def _until_silent(self, check_every: float) -> None:
        with suppress(TimeoutError, WebSocketException):
            while connection := self._conn:
                await asyncio.wait_for(await connection.ping(), 3 * check_every)
                await asyncio.sleep(check_every)

    def _get_conn_url(self) -> str:
        return self._url

    def _do_without_validation(self, payload: bytes) -> None:
        _ARRIVED.set(payload)

    async def _write_message(self, data: bytes) -> None:
        if payload := _ARRIVED.get():
            await self._handle(json.loads(payload))
        await super()._write_message(data)

    async def _reconnect(self) -> None:
        self._is_lost.set()
