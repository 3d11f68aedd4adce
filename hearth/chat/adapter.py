"""What a platform must provide. Splitting, retrying, pacing, catching up and deduplicating are the core's job."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol, runtime_checkable

from hearth.chat.dialect import Dialect
from hearth.concurrency import backoff
from hearth.errors import Finding, HearthError
from hearth.events import Channel, Event, File, Message, Person, Place, Role

Json = dict[str, Any]
# Returns once the event is committed. If it raises, the event must not be acknowledged.
Receive = Callable[[Event], Awaitable[None]]


class PlatformError(HearthError):
    pass


class RateLimited(PlatformError):
    """Nothing was done."""

    def __init__(self, retry_after: float) -> None:
        super().__init__(f"The platform asked hearth to wait {retry_after:g} s.")
        self.retry_after = retry_after


class Refused(PlatformError):
    """Nothing was done, and asking again will not help."""


class NoThread(Refused):
    """The thread is gone, or could not be opened. The core forgets it, or answers in the channel."""


class Unconfirmed(PlatformError):
    """No clear response came. It may or may not have been done."""


@dataclass(frozen=True)
class Page:
    messages: list[Message]
    ids: list[str]  # of every message on the page, even those of no use to hearth
    # Threads that the platform mentioned, each with the time of its latest reply.
    threads: dict[str, datetime] = field(default_factory=dict)
    deleted: list[str] = field(default_factory=list)  # where history says so, and does not just leave them out


class People(Protocol):
    """Who is who, as the platform says now. Nothing here may come from a cache."""

    lists_everyone: bool  # then `members` is used, and otherwise `channels_of`

    async def role(self, workspace: str, person_id: str) -> Role | None:
        """None for someone who is not there."""

    def roles(self, workspace: str) -> AsyncGenerator[list[tuple[Person, Role | None]]]:
        """Of as many as the platform will list, a page at a time."""

    async def members(self, channel: Channel) -> list[str]: ...

    async def channels_of(self, workspace: str, person_id: str) -> list[str] | None:
        """None if the platform lists members instead."""

    async def is_in(self, channel: Channel, person_id: str) -> bool: ...

    async def time_zone(self, workspace: str, person_id: str) -> str | None:
        """Its name in the tz database, if the platform has one for them. This one may be cached."""

    async def is_external(self, channel: Channel) -> bool:
        """Whether it is shared with another organisation, or about to be."""


class Adapter(Protocol):
    """Methods that call the platform raise RateLimited, Refused or Unconfirmed, and make no second attempt."""

    platform: str
    dialect: Dialect
    edits_per_minute: int  # across the workspace; 0 if answers cannot be streamed
    # The form of the platform's message ids. One that history no longer shows has been deleted. None if history is
    # not to be trusted so far.
    message_ids: str | None
    has_buttons: bool
    people: People

    async def run(self, receive: Receive) -> None:
        """Stay connected and pass on events. A HearthError means that an operator must act."""

    async def is_connected(self) -> bool: ...

    async def diagnose(self) -> list[Finding]:
        """Check the set-up without taking any event away from a running server."""

    def serves(self, place: Place) -> bool:
        """Whether the operator approved its workspace, and this process can post there."""

    async def channels(self) -> list[Channel]:
        """Those that hearth is in, as far as the platform can list them."""

    def history(self, place: Place, since: datetime | None) -> AsyncGenerator[Page]:
        """A thread's messages from `since` on, or a channel's own, newest first, until the reader has enough.

        Wrap each request in `patiently`, since a generator cannot be resumed after an error.
        """

    async def post(
        self, place: Place, text: str, key: str, approval: str | None = None, mention: str | None = None
    ) -> Message:
        """Preview no link. `key` is the same for a repeat, and at most 25 characters.

        With an approval's code, add buttons to approve and deny it. With a person's id, begin with a mention of them,
        in up to 50 characters. Notify nobody else.
        """

    async def upload(self, place: Place, name: str, content: bytes, key: str) -> Message:
        """Post a file as a message of its own. If it is refused, the core posts its text."""

    async def whisper(self, place: Place | None, person_id: str, text: str, key: str) -> str | None:
        """For one person's eyes: in the place if possible, else as a direct message, whose id it returns."""

    async def edit(self, place: Place, message_id: str, text: str) -> None:
        """Refuse if the same promises cannot be kept. The core then replaces the message. Buttons go."""

    async def delete(self, place: Place, message_id: str) -> None: ...

    async def show_working(self, place: Place, question_id: str) -> float | None:
        """Return the seconds until the sign needs renewing, if it fades."""

    async def clear_working(self, place: Place, question_id: str) -> None: ...

    async def download(self, place: Place, message_id: str, file: File, most_bytes: int) -> bytes: ...

    def link(self, place: Place, message_id: str) -> str | None:
        """Without links, the core quotes the messages that an answer cites."""


class Notebook(Protocol):
    """For addresses and the like. Erasure does not reach it, so it holds nobody's words."""

    async def read(self) -> dict[str, Json]: ...

    async def write(self, key: str, note: Json) -> None: ...

    async def erase(self, key: str) -> None: ...


@runtime_checkable
class KeepsNotes(Protocol):
    """An adapter that has this method is given its notebook before it runs."""

    def take_notebook(self, notebook: Notebook) -> None: ...


@runtime_checkable
class Frugal(Protocol):
    """For a platform that counts requests, or forbids polling."""

    rounds_every: float  # seconds between catch-ups, while no gap is known


async def patiently[Result](request: Callable[[], Awaitable[Result]], *, retries: int = 0) -> Result:
    """Wait out rate limits. A request that is safe to repeat may also have `retries` after Unconfirmed."""
    failures = 0
    while True:
        try:
            return await request()
        except RateLimited as limit:
            await asyncio.sleep(limit.retry_after)
        except Unconfirmed:
            failures += 1
            if failures > retries:
                raise
            await asyncio.sleep(backoff(failures))


def key_for(what: str) -> str:
    """The `key` of a post, short enough for every platform."""
    return hashlib.sha256(what.encode()).hexdigest()[:24]
