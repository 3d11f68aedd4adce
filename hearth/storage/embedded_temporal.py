"""The embedded Temporal server. It has no authentication, and needs none: it holds ids, and Postgres decides."""

import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import IO

from hearth.storage import programs
from hearth.storage.private_files import write_whole
from hearth.storage.supervised import Supervised

LOOPBACK = "127.0.0.1"
# What a power cut takes from its file is rebuilt from Postgres, so it need not wait for the disk. The last option
# keeps it from calling its makers.
OPTIONS = f"""
    server start-dev --headless --ip {LOOPBACK} --db-filename temporal-{programs.TEMPORAL}.db --log-level error
    --sqlite-pragma journal_mode=wal --sqlite-pragma synchronous=normal --disable-config-file --disable-config-env
    --env-file none.yaml --dynamic-config-value frontend.enableServerVersionCheck=false
"""
# The shell becomes the server, so no crash can leave one running whose pid is not on record.
NOTING_ITS_PID = ["/bin/sh", "-c", 'echo $$ > pid && exec "$0" "$@"']


class EmbeddedTemporal(Supervised):
    name, role, setting = "Temporal", "temporal", "HEARTH_TEMPORAL_ADDRESS"
    patience = 60
    stop_signal = signal.SIGKILL  # it would wait for its clients' long polls, and loses nothing this way

    def __init__(self, home: Path, program: Path) -> None:
        super().__init__(home / "temporal")
        self._program = program

    @property
    def address(self) -> str:
        """It changes if the server is restarted while something else has its port."""
        return f"{LOOPBACK}:{self._noted('port')}"

    def _noted(self, name: str) -> int | None:
        with suppress(FileNotFoundError, ValueError):
            return int((self._folder / name).read_text())
        return None

    def _pid(self) -> int | None:
        return self._noted("pid")

    def _is_ready(self) -> bool:
        with socket.socket() as probe:
            return self._is_running() and probe.connect_ex((LOOPBACK, self._noted("port") or 0)) == 0

    async def _launch(self, lock: IO[str]) -> subprocess.Popen[bytes]:
        (self._folder / "pid").unlink(missing_ok=True)
        try:
            probe = socket.create_server((LOOPBACK, self._noted("port") or 0))
        except OSError:
            probe = socket.create_server((LOOPBACK, 0))
        with probe:
            port = str(probe.getsockname()[1])
        write_whole(self._folder / "port", port)
        return self._spawn([*NOTING_ITS_PID, self._program, *OPTIONS.split(), "--port", port], lock)
