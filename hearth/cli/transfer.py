"""`hearth import`, `hearth export` and `hearth transcribe`."""

import json
from dataclasses import asdict
from pathlib import Path

import typer

from hearth.actions import transferring
from hearth.actions.caller import Operator
from hearth.cli import loop
from hearth.cli.naming import rooms_called
from hearth.cli.session import as_operator
from hearth.cli.terminal import Problems, ProgressLine, opened, say, say_json
from hearth.documents.converter import Converter
from hearth.documents.kinds import Unreadable, check_size
from hearth.errors import HearthError
from hearth.memory.embedder import embedder_for
from hearth.memory.indexer import wait_until_embedded
from hearth.settings import Settings, read
from hearth.transfer import exporter


def import_(path: Path, channel: str | None, wait: bool, as_json: bool) -> None:
    problems = Problems(line := ProgressLine())

    async def job(operator: Operator) -> None:
        database = operator.database
        tally = await transferring.import_all(
            operator, path, channel, problems.report, lambda tally: line.show(str(tally))
        )
        if wait:
            embedder = embedder_for(operator.settings, operator.governance.budgets)
            await wait_until_embedded(
                database, embedder, lambda state: line.show(f"Embedding: {state.waiting:,} to go")
            )
        line.clear()
        if as_json:
            projects = [{"id": one.id, "name": one.name, "stored": new} for one, new in tally.projects.items()]
            say_json(asdict(tally) | ({"projects": projects} if projects else {}))
        else:
            say(str(tally))

    as_operator(job)
    raise typer.Exit(problems.count > 0)


def export(channel: str | None, is_csv: bool, output: Path | None) -> None:
    async def job(operator: Operator) -> None:
        rooms = await rooms_called(operator, channel)
        with opened(output, "utf-8-sig" if is_csv else "utf-8") as out:
            write = (exporter.csv_writer if is_csv else exporter.json_writer)(out)
            for room in rooms:
                async for line in await transferring.export(room):
                    write(line)

    as_operator(job)


def transcribe(path: Path, as_json: bool) -> None:
    converter = Converter(read(Settings))

    async def job() -> None:
        try:
            check_size(path.stat().st_size)  # noqa: ASYNC240
            text = await converter.text("audio", path.read_bytes())  # noqa: ASYNC240
        except Unreadable as error:
            raise HearthError(f"Could not transcribe {path}: {error.cause}.") from error
        finally:
            await converter.close()
        say(json.dumps({"text": text}) if as_json else text)

    loop.run(job())
