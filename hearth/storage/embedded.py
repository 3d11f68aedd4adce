"""The embedded Postgres, shared by every hearth process with the same home.

Three file locks coordinate them:

- `control.lock` is held while starting or stopping the server.
- `users.lock` is shared by every process that uses it. The last one out stops it.
- `server.lock` is inherited by Postgres and all its children. It is free exactly when none of them is left, which is
  when a new server may start. A pid file cannot tell that: pids are reused, and zombies keep theirs.
"""

import asyncio
import fcntl
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import IO
from urllib.parse import quote

import structlog

from hearth.concurrency import cancel
from hearth.errors import HearthError
from hearth.storage.locks import exclusively, is_held, try_lock
from hearth.storage.unprivileged import unprivileged

log = structlog.get_logger()

SOCKET_NAME = ".s.PGSQL.5432"
LONGEST_SOCKET_PATH = 100
PATIENCE = 300  # seconds; replaying the log after a crash can be slow
SERVER_SETTINGS = {
    "listen_addresses": "",
    "max_wal_size": "2GB",  # or a large import spends its time on checkpoints
    # Keep message text out of the server's log.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "log_checkpoints": "off",
}


class EmbeddedPostgres:
    def __init__(self, home: Path, programs: Path) -> None:
        self._folder = home / "postgres"
        self._data = self._folder / "data"
        self._log = self._folder / "server.log"
        self._programs = programs
        self._child: subprocess.Popen[bytes] | None = None
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._sockets = self._socket_folder()

    @asynccontextmanager
    async def shared(self) -> AsyncIterator[str]:
        """Keep the server running, and give its URL."""
        with (self._folder / "users.lock").open("a") as users:
            try:
                async with exclusively(self._folder / "control.lock"):
                    fcntl.flock(users, fcntl.LOCK_SH)
                    await self._start()
                supervisor = asyncio.create_task(self._supervise())
                try:
                    yield f"postgresql://hearth@/postgres?host={quote(str(self._sockets))}&port=5432&sslmode=disable"
                finally:
                    await cancel([supervisor])
            finally:
                async with exclusively(self._folder / "control.lock"):
                    if try_lock(users):
                        await self._stop()
                    fcntl.flock(users, fcntl.LOCK_UN)

    def _socket_folder(self) -> Path:
        """Whoever reaches the socket is trusted, so its folder must be this user's alone."""
        folder = self._folder
        if len(os.fsencode(folder / SOCKET_NAME)) > LONGEST_SOCKET_PATH or {",", '"'} & set(str(folder)):
            folder = Path("/tmp") / f"hearth-{os.geteuid()}-{hashlib.sha256(bytes(folder)).hexdigest()[:16]}"
            folder.mkdir(mode=0o700, exist_ok=True)
        if folder.lstat().st_uid != os.geteuid() or folder.is_symlink():
            raise HearthError(f"{folder} belongs to another user.", "Run hearth as that user, or change HEARTH_HOME.")
        folder.chmod(0o700)
        return folder

    async def _supervise(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            try:
                async with exclusively(self._folder / "control.lock"):
                    if not self._is_running():
                        log.warning("database.restarting")
                        await self._start()
            except (HearthError, OSError) as error:
                log.error("database.down", error=error)
                await asyncio.sleep(5)

    def _is_running(self) -> bool:
        if self._child:
            self._child.poll()  # reaps it if it has died
        return is_held(self._folder / "server.lock")

    def _status(self) -> list[str]:
        """The lines of Postgres's pid file: the first is its pid, the eighth its state."""
        with suppress(FileNotFoundError):
            return (self._data / "postmaster.pid").read_text().splitlines()
        return []

    def _is_ready(self) -> bool:
        if [line.strip() for line in self._status()[7:8]] != ["ready"]:
            return False
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self._sockets / SOCKET_NAME)) == 0

    async def _start(self) -> None:
        """The caller holds the control lock."""
        deadline, launched = time.monotonic() + PATIENCE, False
        while not self._is_ready():
            if time.monotonic() > deadline or (launched and not self._is_running()):
                raise self._failure("start")
            if not self._is_running():
                async with exclusively(self._folder / "server.lock") as lock:
                    await self._launch(lock)
                launched = True
            await asyncio.sleep(0.02)

    async def _launch(self, lock: IO[str]) -> None:
        if not self._data.exists():
            await self._create(lock)
        for stale in (self._data / "postmaster.pid", self._sockets / f"{SOCKET_NAME}.lock"):
            stale.unlink(missing_ok=True)
        settings = {**SERVER_SETTINGS, "unix_socket_directories": f'"{self._sockets}"'}
        self._child = self._run("postgres", self._data, [f"--{name}={value}" for name, value in settings.items()], lock)

    async def _create(self, lock: IO[str]) -> None:
        """Build the data folder aside, so that a crash cannot leave half of one."""
        unfinished = self._folder / "data.new"
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(mode=0o700)
        options = "-U hearth -A trust -E utf8 --locale-provider=builtin --locale=C --builtin-locale=C.UTF-8"
        if await asyncio.to_thread(self._run("initdb", unfinished, options.split(), lock).wait):
            raise self._failure("be created")
        unfinished.rename(self._data)

    def _run(self, program: str, data: Path, options: list[str], lock: IO[str]) -> subprocess.Popen[bytes]:
        with self._log.open("a") as output:
            return subprocess.Popen(
                [*unprivileged(data), self._programs / program, "-D", data, *options],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self._folder,
                env={"PATH": os.defpath, "TZ": "UTC"},  # it has no use for hearth's tokens
                pass_fds=[lock.fileno()],
                start_new_session=True,  # Ctrl-C in one command must not stop it for the others
            )

    async def _stop(self) -> None:
        deadline, asked = time.monotonic() + PATIENCE, False
        while self._is_running() and time.monotonic() < deadline:
            if not asked and (status := self._status()):
                with suppress(ProcessLookupError):
                    os.kill(abs(int(status[0])), signal.SIGINT)  # negative while initdb runs
                asked = True
            await asyncio.sleep(0.02)
        if self._child and not self._is_running():
            self._child.wait()

    def _failure(self, what: str) -> HearthError:
        lines = self._log.read_text(errors="replace").splitlines()[-10:] if self._log.exists() else []
        causes = (
            [line for line in lines if "FATAL" in line or "PANIC" in line or "error" in line] or lines or ["no log"]
        )
        return HearthError(
            f"The embedded Postgres could not {what}: {causes[-1]}.",
            f"See {self._log}, or set HEARTH_DATABASE_URL to use your own Postgres.",
        )
