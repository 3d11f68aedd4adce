"""`hearth doctor` and `hearth setup`."""

import json
from dataclasses import asdict

import typer

from hearth import logs
from hearth.cli import loop
from hearth.doctor import examine
from hearth.memory.embedder import embedder_for
from hearth.settings import Settings, read
from hearth.storage import programs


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
