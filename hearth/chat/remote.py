"""What adapters share in calling a platform over HTTP: failures in the core's terms, tokens, downloads and clocks."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Hashable
from contextlib import asynccontextmanager, contextmanager

import aiohttp
import structlog

from hearth.chat.adapter import PlatformError, RateLimited, Refused, Unconfirmed
from hearth.concurrency import backoff
from hearth.errors import Unavailable

log = structlog.get_logger()

PATIENCE = 15  # seconds for a request
DOWNLOADING = aiohttp.ClientTimeout(total=300, sock_read=PATIENCE, sock_connect=PATIENCE)
TOKEN_MARGIN = 300  # seconds
DESCRIPTION_LASTS = 300  # seconds, where no event says that a channel has been made private


class Declined(Refused):
    """With the platform's own code for why."""

    def __init__(self, platform: str, code: object) -> None:
        super().__init__(f"{platform} refused a request ({code}).")
        self.code = code


class BadCredentials(Unconfirmed):
    """An admin can put them right, so an answer that meets this is kept."""


def failure(platform: str, status: int, retry_after: object = None, code: object = None) -> PlatformError:
    """For a response that is no success. Credentials can be put right, so what meets a 401 is tried again."""
    if status == 429:
        seconds = str(retry_after)
        return RateLimited(max(1, int(seconds)) if seconds.isdecimal() else 1)
    if status >= 500 or status in (401, 408):
        return Unconfirmed(f"{platform} failed at a request ({code or status}).", "`hearth doctor` may give the fix.")
    return Declined(platform, code or status)


@contextmanager
def reaching(platform: str, *also: type[Exception]) -> Generator[None]:
    failures: tuple[type[Exception], ...] = (aiohttp.ClientError, OSError, *also)
    try:
        yield
    except failures as error:
        cause = f"{platform} could not be reached ({type(error).__name__})."
        raise Unconfirmed(cause, "Check the network, and its address if you set one.") from error
    except RuntimeError as error:
        if str(error) != "Session is closed":  # aiohttp has no class for it
            raise
        raise Unconfirmed(f"hearth has disconnected from {platform}.") from error


@asynccontextmanager
async def open_session() -> AsyncGenerator[aiohttp.ClientSession]:
    connector = aiohttp.TCPConnector(limit=0)  # or slow signs could leave an answer waiting for a connection
    async with aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(PATIENCE)) as session:
        yield session


async def read_at_most(response: aiohttp.ClientResponse, most_bytes: int) -> bytes:
    content = bytearray()
    while len(content) < most_bytes and (chunk := await response.content.read(most_bytes - len(content))):
        content += chunk
    return bytes(content)


async def keep_connecting(platform: str, connect: Callable[[], Awaitable[None]]) -> None:
    """`connect` returns when a connection that it had is lost, and raises Unconfirmed if it could make none."""
    failures = 0
    while True:
        try:
            await connect()
            failures = 0
        except BadCredentials:
            raise
        except (Unconfirmed, RateLimited, Unavailable) as error:
            failures += 1
            log.warning("platform.unreachable", platform=platform, error=error)
        await asyncio.sleep(backoff(failures))


class RenewedToken:
    """`fetch` returns a token, and the seconds that it lasts."""

    def __init__(self, fetch: Callable[[], Awaitable[tuple[str, float]]]) -> None:
        self._fetch = fetch
        self._fetching = asyncio.Lock()
        self._token = ""
        self._good_until = 0.0

    async def get(self) -> str:
        async with self._fetching:
            if time.time() >= self._good_until:
                self._token, lasts = await self._fetch()
                self._good_until = time.time() + lasts - TOKEN_MARGIN
            return self._token

    def discard(self) -> None:
        self._good_until = 0


class Freshness:
    """Says when to ask the platform again about something whose changes no event announces."""

    def __init__(self, lasts: float) -> None:
        self._lasts = lasts
        self._asked_at: dict[Hashable, float] = {}

    def is_stale(self, key: Hashable) -> bool:
        return key not in self._asked_at or time.monotonic() - self._asked_at[key] >= self._lasts

    def renew(self, key: Hashable) -> None:
        self._asked_at[key] = time.monotonic()

    def expire(self, key: Hashable) -> None:
        self._asked_at.pop(key, None)
