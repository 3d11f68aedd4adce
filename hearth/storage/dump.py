"""Copies a whole database out and in, with Postgres's own programs."""

import asyncio
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit

import asyncpg

from hearth.errors import HearthError

# Whoever restores may be another user, and need not be the one who may create the extension.
DUMP = ["--format=custom", "--compress=zstd", "--no-privileges", "--no-comments", "--exclude-extension=vector"]
RESTORE = ["--single-transaction", "--no-owner"]
ANY_TABLE = "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = current_schema)"


async def dump(programs: Path, url: str, out: IO[bytes]) -> None:
    """Of one moment. Writers do not wait for it."""
    await _run(programs / "pg_dump", DUMP, url, out=out)


async def make_ready(url: str) -> None:
    connection = await asyncpg.connect(url)
    try:
        if await connection.fetchval(ANY_TABLE):
            raise HearthError(
                "The database is not empty, and nothing in it is replaced.",
                "Restore into a new HEARTH_HOME, or set HEARTH_DATABASE_URL to an empty database.",
            )
        await connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
    except asyncpg.PostgresError as error:
        raise HearthError(
            f"The database has no pgvector: {error.args[0]}.", "Have a superuser run `CREATE EXTENSION vector` in it."
        ) from error
    finally:
        await connection.close()


async def restore(programs: Path, url: str, source: IO[bytes]) -> None:
    """All of it, or nothing."""
    await _run(programs / "pg_restore", RESTORE, url, source=source)


async def _run(
    program: Path, options: list[str], url: str, *, source: IO[bytes] | None = None, out: IO[bytes] | None = None
) -> None:
    def pump() -> None:
        assert process.stdin and process.stdout  # noqa: PT018
        with suppress(BrokenPipeError), process.stdin:
            if source:
                shutil.copyfileobj(source, process.stdin)
        if out:
            shutil.copyfileobj(process.stdout, out)
        process.wait()

    password = urlsplit(url).password  # anyone on the machine can read a command line
    address = url.replace(f":{password}@", "@", 1) if password else url
    environment = os.environ | ({"PGPASSWORD": unquote(password)} if password else {})
    command, pipe = [str(program), *options, "--no-password", f"--dbname={address}"], subprocess.PIPE
    with (
        tempfile.TemporaryFile("w+", errors="replace") as complaints,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=complaints, env=environment) as process,  # noqa: ASYNC220
    ):
        try:
            await asyncio.to_thread(pump)
        finally:
            process.kill()
        if process.returncode:
            complaints.seek(0)
            raise HearthError(complaints.readline().strip() or f"{program.name} failed.")  # later lines may quote data
