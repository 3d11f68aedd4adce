"""`hearth doctor`, `setup`, `backup` and `restore`."""

import json
from dataclasses import asdict
from pathlib import Path

import typer

from hearth import logs
from hearth.cli import loop
from hearth.cli.terminal import opened
from hearth.doctor import examine
from hearth.errors import HearthError
from hearth.memory.embedder import embedder_for
from hearth.settings import Settings, read
from hearth.storage import programs
from hearth.transfer import backup


def doctor(as_json: bool) -> None:
    failures = []

    async def report() -> None:
        async for finding in examine():
            if as_json:
                print(json.dumps({"ok": not finding.fix, **asdict(finding)}))
            else:
                mark = typer.style("FAIL", fg="red") if finding.fix else typer.style("ok  ", fg="green")
                typer.echo(f"{mark}  {finding.check:<11}{finding.detail}")
                if finding.fix:
                    typer.echo(f"      {'Fix:':<11}{finding.fix}")
            failures.append(bool(finding.fix))

    logs.configure("error")
    loop.run(report())
    raise typer.Exit(any(failures))


def setup() -> None:
    settings = read(Settings)

    async def fetch() -> None:
        if not settings.database_url:
            await programs.postgres(settings.cache)
        if not settings.temporal_address:
            await programs.temporal(settings.cache)
        await embedder_for(settings).load()

    logs.configure("error")
    loop.run(fetch())
    print(f"Everything that hearth needs is in {settings.cache}.")


def back_up(path: Path) -> None:
    if path.exists():
        raise HearthError(f"{path} is already there.", "Give the backup a new name.")
    logs.configure("error")
    with opened(path, "utf-8") as out:
        loop.run(backup.back_up(read(Settings), out.buffer))
    print(f"Wrote {path}, of {path.stat().st_size / 2**20:,.1f} MB. It holds every channel's memory, and your secrets.")


def restore(path: Path) -> None:
    async def job() -> None:
        files = await backup.restore(read(Settings), path)
        print("Restored. `hearth audit verify` checks the audit log.")
        if files:
            print("These settings are not in use until you look them over, and put them in place:", *files, sep="\n  ")

    logs.configure("error")
    loop.run(job())
