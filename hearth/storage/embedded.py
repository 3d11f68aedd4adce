"""The embedded Postgres."""

import asyncio
import hashlib
import os
import shutil
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import IO
from urllib.parse import quote

from hearth.errors import HearthError
from hearth.storage.supervised import Supervised
from hearth.storage.unprivileged import unprivileged

SOCKET_NAME = ".s.PGSQL.5432"
LONGEST_SOCKET_PATH = 100
SERVER_SETTINGS = {
    "listen_addresses": "",
    "max_wal_size": "2GB",  # or a large import spends its time on checkpoints
    # Keep message text out of the server's log.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "log_checkpoints": "off",
}


class EmbeddedPostgres(Supervised):
    name, role, setting = "Postgres", "database", "HEARTH_DATABASE_URL"
    patience = 300  # replaying the log after a crash can be slow
    stop_signal = signal.SIGINT

    def __init__(self, home: Path, programs: Path) -> None:
        super().__init__(home / "postgres")
        self._data = self._folder / "data"
        self._programs = programs
        self._sockets = self._socket_folder()

    @property
    def address(self) -> str:
        return f"postgresql://hearth@/postgres?host={quote(str(self._sockets))}&port=5432&sslmode=disable"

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

    def _pid(self) -> int | None:
        return next((abs(int(pid)) for pid in self._status()[:1]), None)  # negative while initdb runs

    async def _launch(self, lock: IO[str]) -> subprocess.Popen[bytes]:
        if not self._data.exists():
            await self._create(lock)
        for stale in (self._data / "postmaster.pid", self._sockets / f"{SOCKET_NAME}.lock"):
            stale.unlink(missing_ok=True)
        settings = {**SERVER_SETTINGS, "unix_socket_directories": f'"{self._sockets}"'}
        return self._run("postgres", self._data, [f"--{name}={value}" for name, value in settings.items()], lock)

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
        return self._spawn([*unprivileged(data), self._programs / program, "-D", data, *options], lock)
