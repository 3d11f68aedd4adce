"""What the fake platforms share, and the words in which contract tests drive them."""

import asyncio
import itertools
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from socket import create_server
from typing import ClassVar

from aiohttp import web

DESCRIPTION_LASTS = 2  # seconds


def free_port():
    with create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    async def __aenter__(self):
        app = web.Application(client_max_size=2**26)
        app.add_routes(self.routes())
        self.runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self.runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self.runner.cleanup()


@dataclass
class Hold:
    """A fault: the request hangs until released, before or after it takes effect."""

    applied: bool
    reached: asyncio.Event = field(default_factory=asyncio.Event)
    release: asyncio.Event = field(default_factory=asyncio.Event)

    async def wait(self):
        self.reached.set()
        await self.release.wait()


@dataclass(eq=False)
class Said:
    channel: str
    id: str
    user: str
    text: str
    thread: str | None
    extra: dict = field(default_factory=dict)
    versions: list = field(default_factory=list)
    buttons: dict = field(default_factory=dict)  # by label
    mentions: str | None = None  # the person whom it notified
    file: tuple | None = None  # the name and text of what it attached
    shared: tuple | None = None  # the name, type and bytes of a person's file
    at: float = field(default_factory=time.monotonic)


class FakePlatform(Server):
    """People are "alice", "bob", "owner", "admin", "guest", "outsider" and the bot "robot". hearth is "hearth"."""

    has_buttons = True
    cannot: ClassVar = {}  # for each reason, the contract's tests that the platform rules out

    def __init__(self):
        self.messages = defaultdict(list)
        self.faults = defaultdict(deque)
        self.calls = []  # (action, when)
        self.notified = []  # texts that would have notified someone
        self.may_mention = False  # one person, at the start of a message
        self.files_allowed = True
        self.fetched = []  # addresses that the platform would have fetched
        self.violations = []  # requests that the platform rejects as malformed
        self.signs = []
        self.speed = 1  # how much faster than the real ones the rate limits recover
        self.sockets = []
        self.connections = 0
        self.files = {}
        self.roles = {"owner": "owner", "admin": "admin", "guest": "guest"}
        self.whispers = []  # (to whom, text): what only that person saw
        self._refusing_until = 0
        self._windows = defaultdict(deque)
        self._background = set()

    async def __aexit__(self, *_):
        for task in self._background:
            task.cancel()
        await super().__aexit__()

    def later(self, job):
        self._background.add(task := asyncio.create_task(job))
        task.add_done_callback(self._background.discard)
        return task

    def fail(self, action, *faults):
        """The next calls of that kind meet these: "404", "429", "500", "lost", a Hold, a whole response, or None."""
        self.faults[action].extend(faults)

    def count(self, action):
        return sum(called == action for called, _ in self.calls)

    def find(self, channel, message_id):
        return next((said for said in self.messages[channel] if said.id == message_id), None)

    def posts(self, question):
        """hearth's messages where the answer to this one belongs."""
        thread = question.thread or (question.id if self.is_threaded(question.channel) else None)
        return [said for said in self.messages[question.channel] if said.user == "hearth" and said.thread == thread]

    def answers(self, question):
        return [said.text for said in self.posts(question)]

    def all_answers(self):
        return [said.text for channel in self.messages.values() for said in channel if said.user == "hearth"]

    def whispered_to(self, name):
        return [text for whom, text in self.whispers if whom == name]

    def with_buttons(self):
        return [said for channel in self.messages.values() for said in channel if said.buttons]

    def wait_for(self, bucket, allowed, seconds):
        """Seconds until a request in this bucket would be let through; 0 lets it through now."""
        window, now, seconds = self._windows[bucket], time.monotonic(), seconds / self.speed
        while window and window[0] <= now - seconds:
            window.popleft()
        if len(window) >= allowed:
            return window[0] + seconds - now
        window.append(now)
        return 0

    async def with_faults(self, request, action, handle):
        self.calls.append((action, time.monotonic()))
        fault = self.faults[action].popleft() if self.faults[action] else None
        if isinstance(fault, web.Response):
            return fault
        if fault == "429":
            return self.too_many(1)
        if fault in ("404", "500"):
            return web.Response(status=404 if fault == "404" else 503, text="upstream error")
        if isinstance(fault, Hold) and not fault.applied:
            await fault.wait()
        response = await handle()
        if isinstance(fault, Hold) and fault.applied:
            await fault.wait()
        if fault == "lost":
            request.transport.abort()
        return response

    def refuse_sockets(self, seconds):
        self._refusing_until = time.monotonic() + seconds

    async def accept(self, request, **options):
        if time.monotonic() < self._refusing_until:
            raise web.HTTPServiceUnavailable
        socket = web.WebSocketResponse(**options)
        socket.silent = False
        await socket.prepare(request)
        return socket

    async def go_silent(self):
        """The sockets stay open, but nothing flows either way."""
        for socket in self.sockets:
            socket.silent = True

    @property
    def live_sockets(self):
        return [socket for socket in self.sockets if not socket.closed and not socket.silent]


class Tombstones(FakePlatform):
    """A platform whose history shows what was deleted, and whose clock counts milliseconds."""

    def __init__(self):
        super().__init__()
        self.channels = {}
        self.members = {}
        self.ever = defaultdict(list)
        self.ids = itertools.count(1)
        self._milliseconds = 0

    async def catch_up(self, channel):
        """Have hearth read its history."""
        wanted = self.count("history") + 1
        await self.invite(channel)
        async with asyncio.timeout(50):
            while self.count("history") < wanted:
                await asyncio.sleep(0.02)

    async def convert(self, channel, kind):
        """No event tells of it, so hearth learns of it with a later message."""
        self.channels[channel]["kind"] = kind
        await asyncio.sleep(DESCRIPTION_LASTS + 0.5)
        await self.say(channel, f"this is {kind} now", "admin")

    def now(self, age=0):
        self._milliseconds = max(self._milliseconds + 1, time.time_ns() // 10**6)
        return self._milliseconds - int(age * 1000)

    def add(self, channel, user, text, thread, age=0, **extra):
        at = self.now(age)
        said = Said(channel, self.id_at(at), user, text, thread, extra, versions=[text])
        said.millisecond = at
        self.messages[channel].append(said)
        self.ever[channel].append(said)
        return said

    def is_deleted(self, said):
        return said not in self.messages[said.channel]

    def newest_first(self, channel, where):
        return sorted(filter(where, self.ever[channel]), key=lambda said: -said.millisecond)

    def is_threaded(self, channel):
        return self.channels[channel]["kind"] != "direct"

    def mention_of(self, channel):
        return f"#{self.channels[channel]['name']}"

    def code_in(self, text):
        return text

    async def preview(self, said, text):
        """Bots hear nothing of one."""

    async def say(self, channel, text, user="alice", thread=None, deliver=True, file=None, age=0):
        said = self.add(channel, user, text, thread and (thread.thread or thread.id), age)
        said.shared = file
        if deliver:
            await self.deliver(said)
        return said


def page_of(items, after, size):
    """Shorter than asked for, as a page may be. The token is the id of what comes next."""
    ids = [getattr(item, "id", item) for item in items]
    start = ids.index(after) if after in ids else 0
    end = start + max(1, int(size) * 3 // 5)
    return items[start:end], ids[end] if end < len(ids) else None
