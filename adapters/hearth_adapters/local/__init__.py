"""A channel in the terminal. Each run of `hearth chat` is one thread in it."""

import asyncio
import os
import sys
import threading
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable
from datetime import UTC, datetime

from hearth.chat.adapter import Page, Receive
from hearth.chat.dialect import Dialect
from hearth.chat.own_platform import ITSELF, OwnPlatform
from hearth.errors import HearthError
from hearth.events import Channel, Message, Person, Place

WELCOME = """\
This is #{channel}, a local channel. hearth answers each line, and remembers it next time.
  /say TEXT   adds to the channel without asking anything
  /quit       leaves, as does Ctrl-D"""
LONGEST_LINE = 40_000  # as in Slack


class LocalAdapter(OwnPlatform):
    platform = "local"
    dialect = Dialect(limit=10**7)  # one answer is always one post

    def __init__(self, channel: str, user: str) -> None:
        name = channel.strip().removeprefix("#")
        if not (name and user.strip() and len(name + user) <= 160 and (name + user).isprintable()):
            raise HearthError("The channel or user name is empty, too long or not text.", "Use up to 80 characters.")
        self.channel = Channel("local", "local", name, name, "public", threaded=True)
        self._user = Person(user, user)
        self._thread: str | None = None
        self._posts: list[Message] = []
        self._answered = asyncio.Event()
        self._has_reader = True
        self.has_more: Callable[[], Awaitable[bool]] | None = None  # to say: a pipe waits for its tasks
        self._interactive = sys.stdin.isatty() and sys.stdout.isatty()

    async def run(self, receive: Receive) -> None:
        if self._interactive:
            print(WELCOME.format(channel=self.channel.name))
        while self._has_reader and (line := await self._read_line()) and line.strip() != "/quit":
            command, _, said = line.strip().partition(" ")
            if len(line) > LONGEST_LINE:
                print(f"That line is longer than {LONGEST_LINE:,} characters, so it was not sent.", file=sys.stderr)
            elif command == "/say" and said.strip():
                await receive(self._message(self._user, said.strip()))
            elif command and command != "/say":
                question = self._message(self._user, line.strip(), self._thread, addressed=True)
                self._thread = self._thread or question.id
                self._answered.clear()
                await receive(question)
                await self._answered.wait()
        while self._has_reader and not self._interactive and self.has_more and await self.has_more():  # noqa: ASYNC110
            await asyncio.sleep(0.1)

    async def _read_line(self) -> str:
        """In a daemon thread, which unlike the loop's executor does not hold up leaving."""
        loop = asyncio.get_running_loop()
        line: asyncio.Future[str] = loop.create_future()

        def read() -> None:
            # Unbuffered, because Python cannot exit while a thread holds the lock of sys.stdin.
            with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as stdin:
                text = stdin.readline().decode("utf-8-sig", errors="replace")
            loop.call_soon_threadsafe(lambda: None if line.done() else line.set_result(text))

        if self._interactive:
            print(f"\n{self._user.name}> ", end="", flush=True)
        threading.Thread(target=read, daemon=True).start()
        return await line

    def _message(self, author: Person, text: str, thread: str | None = None, *, addressed: bool = False) -> Message:
        own = author is not self._user
        sent_at = datetime.now(UTC)
        return Message(self.channel, uuid.uuid4().hex, author, text, sent_at, thread, addressed=addressed, own=own)

    async def post(
        self, place: Place, text: str, key: str, approval: str | None = None, mention: str | None = None
    ) -> Message:
        try:
            print(f"\r\x1b[Khearth> {text}" if self._interactive else f"{text}\n", flush=True)
        except BrokenPipeError:
            self._has_reader = False
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains of it on leaving
        self._posts.append(self._message(ITSELF, text, place.thread))
        if place.thread:
            self._answered.set()
        elif self._interactive:  # a task has spoken over the prompt
            print(f"\n{self._user.name}> ", end="", flush=True)
        return self._posts[-1]

    async def show_working(self, place: Place, question_id: str) -> None:
        if self._interactive and not self._answered.is_set():
            print("\rhearth is working ...", end="", flush=True)

    async def history(self, place: Place, since: datetime | None) -> AsyncGenerator[Page]:
        posts = [post for post in self._posts if post.thread == place.thread]
        yield Page(posts, [post.id for post in posts])

    def serves(self, place: Place) -> bool:
        return place.channel == self.channel and place.thread in (None, self._thread)

    async def whisper(self, place: Place | None, person_id: str, text: str, key: str) -> None:
        print(f"\nhearth: {text}", file=sys.stderr)

    async def channels(self) -> list[Channel]:
        return [self.channel]
