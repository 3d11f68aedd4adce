"""A server that every hearth process with the same home shares.

Three file locks coordinate them:

- `control.lock` is held while starting or stopping the server.
- `users.lock` is shared by every process that uses it. The last one out stops it.
- `server.lock` is inherited by the server and all its children. It is free exactly when none of them is left, which is
  when a new server may start. A pid file cannot tell that: pids are reused, and zombies keep theirs.
"""

import asyncio
import fcntl
import os
import signal
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import IO

import structlog

from hearth.concurrency import cancel
from hearth.errors import HearthError
from hearth.storage.locks import exclusively, is_held, try_lock

log = structlog.get_logger()


class Supervised(ABC):
    name: str
    role: str  # in the log
    setting: str  # that replaces it
    patience: float  # seconds to start or stop
    stop_signal: signal.Signals

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._log = folder / "server.log"
        self._child: subprocess.Popen[bytes] | None = None
        folder.mkdir(mode=0o700, exist_ok=True)

    @property
    @abstractmethod
    def address(self) -> str: ...

    @abstractmethod
    def _is_ready(self) -> bool: ...

    @abstractmethod
    def _pid(self) -> int | None: ...

    @abstractmethod
    async def _launch(self, lock: IO[str]) -> subprocess.Popen[bytes]: ...

    @asynccontextmanager
    async def shared(self) -> AsyncIterator[str]:
        """Keep the server running, and give its address."""
        with (self._folder / "users.lock").open("a") as users:
            try:
                async with exclusively(self._folder / "control.lock"):
                    fcntl.flock(users, fcntl.LOCK_SH)
                    await self._start()
                supervisor = asyncio.create_task(self._supervise())
                try:
                    yield self.address
                finally:
                    await cancel([supervisor])
            finally:
                async with exclusively(self._folder / "control.lock"):
                    if try_lock(users):
                        await self._stop()
                    fcntl.flock(users, fcntl.LOCK_UN)

    async def _supervise(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            try:
                async with exclusively(self._folder / "control.lock"):
                    if not self._is_running():
                        log.warning(f"{self.role}.restarting")
                        await self._start()
            except (HearthError, OSError) as error:
                log.error(f"{self.role}.down", error=error)
                await asyncio.sleep(5)

    def _is_running(self) -> bool:
        if self._child:
            self._child.poll()  # reaps it if it has died
        return is_held(self._folder / "server.lock")

    async def _start(self) -> None:
        """The caller holds the control lock."""
        deadline, launched = time.monotonic() + self.patience, False
        while not self._is_ready():
            if time.monotonic() > deadline or (launched and not self._is_running()):
                raise self._failure("start")
            if not self._is_running():
                async with exclusively(self._folder / "server.lock") as lock:
                    self._child = await self._launch(lock)
                launched = True
            await asyncio.sleep(0.02)

    def _spawn(self, command: Sequence[str | Path], lock: IO[str]) -> subprocess.Popen[bytes]:
        with self._log.open("a") as output:
            return subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self._folder,
                env={"PATH": os.defpath, "TZ": "UTC"},  # it has no use for hearth's tokens
                pass_fds=[lock.fileno()],
                start_new_session=True,  # Ctrl-C in one command must not stop it for the others
            )

    async def _stop(self) -> None:
        deadline, asked = time.monotonic() + self.patience, False
        while self._is_running() and time.monotonic() < deadline:
            if not asked and (pid := self._pid()):
                with suppress(ProcessLookupError):
                    os.kill(pid, self.stop_signal)
                asked = True
            await asyncio.sleep(0.02)
        if self._child and not self._is_running():
            self._child.wait()

    def _failure(self, what: str) -> HearthError:
        lines = self._log.read_text(errors="replace").splitlines()[-10:] if self._log.exists() else []
        causes = [line for line in lines if "FATAL" in line or "PANIC" in line or "error" in line.lower()]
        return HearthError(
            f"The embedded {self.name} could not {what}: {(causes or lines or ['no log'])[-1]}.",
            f"See {self._log}, or set {self.setting} to use your own {self.name}.",
        )
