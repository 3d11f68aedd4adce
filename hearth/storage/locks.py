"""File locks. The kernel releases them when their holders die, however they die."""

import asyncio
import fcntl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import IO


def try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_held(path: Path) -> bool:
    with path.open("a") as file:
        return not try_lock(file)


@asynccontextmanager
async def exclusively(path: Path) -> AsyncIterator[IO[str]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        while not try_lock(file):  # noqa: ASYNC110 - a blocking flock could not be cancelled
            await asyncio.sleep(0.02)
        yield file
