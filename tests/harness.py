"""Runs hearth against the fakes, in this process or as its own."""

import asyncio
import inspect
import json
import os
import signal
import sys
import tempfile
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import asyncpg

from hearth.cli.running import listening
from hearth.concurrency import cancel, until_first_ends
from hearth.settings import Settings
from hearth.storage.embedded import EmbeddedPostgres
from hearth.storage.locks import is_held
from hearth.wiring import open_hearth
from hearth_admin import server
from tests import forked
from tests.fakes.platform import free_port

HUNG = 50  # seconds: ample on a busy machine, and short of the minute after which hearth's own watchdogs would step in


async def until(condition, seconds=HUNG):
    """Wait for a condition, and return its value. The limit is for a hung test, not a measure of speed."""
    deadline, pause = time.monotonic() + seconds, 0.01
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, f"never came true: {inspect.getsource(condition).strip()}"
        await asyncio.sleep(pause := min(0.08, pause * 2))  # many conditions open a connection to Postgres


async def execute(url, statement):
    connection = await asyncpg.connect(url)
    await connection.execute(statement)
    await connection.close()


class World:
    """A platform, a model and a database, with hearth between them."""

    def __init__(self, platform, model, database_url):
        self.platform, self.model, self.database_url = platform, model, database_url
        self.running = []

    async def start(self, adapter=None, network=None, http=False, **settings):
        settings = Settings(**{"database_url": self.database_url, **self.model.settings, **settings})
        adapter, listener = adapter or self.platform.adapter(), None
        if http:
            settings, listener = listening(settings.model_copy(update={"port": 0}))
            self.url = f"http://127.0.0.1:{settings.port}"

        async def serve():
            async with open_hearth(settings, [adapter], network, with_console=http) as self.hearth:
                await self.hearth.parts.embedder.load()
                await until_first_ends(
                    self.hearth.run(), *[server.serve(listener, self.hearth.site()) for _ in range(http)]
                )

        connections = self.platform.connections
        self.running.append(task := asyncio.create_task(serve()))
        await until(lambda: task.done() or self.platform.connections > connections, 3 * HUNG)
        await until(lambda: task.result() if task.done() else adapter.is_connected())

    async def serve_general(self):
        """Start with the console and the APIs, and return a channel that hearth has caught up on."""
        channel = await self.platform.channel(name="general")
        await self.start(http=True)
        await self.caught_up(channel)
        return channel

    async def stop(self):
        ended = [task for task in self.running if task.done()]
        await cancel(self.running)
        self.running.clear()
        await until(lambda: not self.platform.live_sockets)
        for task in ended:
            task.result()

    async def sql(self, query, *values):
        connection = await asyncpg.connect(self.database_url)
        try:
            return await connection.fetch(query, *values)
        finally:
            await connection.close()

    async def value(self, query, *values):
        rows = await self.sql(query, *values)
        return rows[0][0] if rows else None

    async def key_of(self, channel):
        return await self.value("SELECT id FROM channels WHERE external_id = $1", channel)

    @asynccontextmanager
    async def blocked_at(self, table):
        """Writes to the table wait until the block ends. It yields the condition that one is waiting."""
        connection = await asyncpg.connect(self.database_url)
        try:
            await connection.execute(f"BEGIN; LOCK TABLE {table} IN SHARE MODE")
            yield lambda: self.sql("SELECT FROM pg_locks WHERE NOT granted AND relation = $1::text::regclass", table)
        finally:
            await connection.close()

    async def stored(self, said):
        await until(lambda: self.sql("SELECT FROM entries WHERE external_id = $1", said.id))

    async def caught_up(self, channel):
        await until(lambda: self.value("SELECT read_until FROM channels WHERE external_id = $1", channel))

    async def embedded(self):
        await until(lambda: self.value("SELECT bool_and(vector IS NOT NULL) FROM embeddings"))

    async def answered(self, question, seconds=HUNG):
        """Wait until hearth is done with a question, and return what its thread shows."""
        done = "SELECT FROM inbox JOIN entries m ON m.id = message_id WHERE external_id = $1 AND finished"
        await until(lambda: self.sql(done, question.id), seconds)
        return self.platform.answers(question)

    async def ask(self, channel, text="@hearth what now?", **how):
        return await self.answered(await self.platform.say(channel, text, **how))

    async def start_asking(self, channel, text, requests=1):
        question = await self.platform.say(channel, text)
        await until(lambda: len(self.model.requests) >= requests)
        return question

    async def grant(self, channel, relation, *, memory=None, tool=None):
        """As `hearth policy grant` does, and sooner."""
        target = f"tool:{tool}" if tool else f"memory:{await self.key_of(memory)}"
        fact = target, relation, f"channel:{await self.key_of(channel)}"
        await self.sql("INSERT INTO tuples VALUES ($1, $2, $3)", *fact)
        return fact

    async def revoke(self, fact):
        await self.sql("DELETE FROM tuples WHERE (object, relation, subject) = ($1, $2, $3)", *fact)

    async def prompt_for(self, channel, text="@hearth what now?", **how):
        await self.ask(channel, text, **how)
        return self.model.requests[-1]

    async def settle(self, channel):
        """Wait until all that was sent to a channel has been dealt with. hearth takes a channel's events in order."""
        await self.stored(await self.platform.say(channel, "."))
        await self.idle()

    async def idle(self, seconds=HUNG):
        await until(lambda: self.value("SELECT count(*) = 0 FROM inbox WHERE NOT finished"), seconds)

    async def spent(self):
        """Tokens, with open reservations counted in full."""
        return await self.value("SELECT coalesce(sum(tokens), 0) FROM charges")

    async def audited(self, action):
        rows = await self.sql("SELECT * FROM audit WHERE action = $1 ORDER BY id", action)
        return [{**row, **json.loads(row["detail"])} for row in rows]

    async def dump(self):
        tables = await self.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        return str([await self.sql(f"SELECT t::text FROM {table} t") for [table] in tables])


class Commands:
    """Runs the installed `hearth` command in a scratch folder."""

    def __init__(self, folder):
        self.folder = folder
        self.env = {"HEARTH_HOME": str(folder / "home"), "HEARTH_PORT": str(free_port())}
        self.log = folder / "log"
        self.started = []

    async def spawn(self, *arguments, env=None, **streams):
        process = await asyncio.create_subprocess_exec(
            Path(sys.executable).with_name("hearth"),
            *arguments,
            env={**os.environ, **self.env, **(env or {})},
            cwd=self.folder,
            **streams,
        )
        self.started.append(process)
        return process

    async def run(self, *arguments, typed="", **env):
        """Return the exit code, standard output and standard error."""
        with tempfile.TemporaryDirectory() as folder:
            streams = [Path(folder, name) for name in ("in", "out", "err")]
            streams[0].write_text(typed)
            code = await (await self._fork(arguments, env, streams)).wait()
            return code, *(stream.read_bytes().decode() for stream in streams[1:])

    async def _fork(self, arguments, env, streams):
        return await asyncio.to_thread(forked.Fork, arguments, {**os.environ, **self.env, **env}, self.folder, streams)

    async def ok(self, *arguments, **options):
        """The standard output of a command that must succeed."""
        code, out, err = await self.run(*arguments, **options)
        assert code == 0, out + err
        return out

    async def start(self, command, **env):
        """In the background, writing to the log."""
        with self.log.open("a") as log:
            return await self.spawn(command, env=env, stdin=asyncio.subprocess.DEVNULL, stdout=log, stderr=log)

    async def serve(self, platform, *, quickly=False, **env):
        """`quickly` skips the imports, for a test that is not about starting."""
        connections = platform.connections
        if quickly:
            self.started.append(
                process := await self._fork(["serve"], platform.env | env, [os.devnull, *[self.log] * 2])
            )
        else:
            process = await self.start("serve", **platform.env | env)
        await until(lambda: platform.connections > connections or process.returncode is not None, 3 * HUNG)
        assert process.returncode is None, self.log.read_text()
        return process

    async def work(self):
        return await self.start("worker")

    @property
    def embedded_url(self):
        return EmbeddedPostgres(self.folder / "home", Path()).address

    def pid_of(self, server):
        """Of an embedded one, if it is running."""
        folder = self.folder / "home" / server
        with suppress(FileNotFoundError, IndexError):
            noted = (folder / {"postgres": "data/postmaster.pid", "temporal": "pid"}[server]).read_text()
            return int(noted.split()[0]) if is_held(folder / "server.lock") else None

    async def stop(self):
        for process in self.started:
            if process.returncode is None:
                process.send_signal(signal.SIGTERM)
                await process.wait()


async def kill(process):
    process.kill()
    await process.wait()
