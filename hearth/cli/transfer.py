"""`hearth import`, `hearth export` and `hearth transcribe`."""

import json
from dataclasses import asdict
from pathlib import Path

import typer

from hearth.cli import loop
from hearth.cli.session import ProgressLine, opened, say, say_json, with_governance
from hearth.documents.converter import Converter
from hearth.documents.kinds import Unreadable, check_size
from hearth.errors import HearthError
from hearth.governance.audit import OPERATOR
from hearth.governance.bundle import Governance
from hearth.memory.directory import Directory
from hearth.memory.embedder import embedder_for
from hearth.settings import Settings, read
from hearth.transfer import exporter
from hearth.transfer.importer import Importer, Tally, wait_until_embedded

MOST_PROBLEMS_SHOWN = 100


def import_(path: Path, channel: str | None, wait: bool, as_json: bool) -> None:
    line, shown = ProgressLine(), 0

    def report(problem: str) -> None:
        nonlocal shown
        shown += 1
        if shown <= MOST_PROBLEMS_SHOWN:
            line.clear()
            say(f"hearth: {problem}", aside=True)

    async def job(governance: Governance, settings: Settings) -> None:
        database = governance.database
        tally = await Importer(database, settings, report, lambda tally: line.show(_summary(tally))).run(path, channel)
        if tally.stored or tally.documents_stored:
            await governance.audit.record(database, "memory.import", None, OPERATOR, None, None, **asdict(tally))
        if wait:
            embedder = embedder_for(settings, governance.budgets)
            await wait_until_embedded(
                database, embedder, lambda state: line.show(f"Embedding: {state.waiting:,} to go")
            )
        line.clear()
        if as_json:
            say_json(asdict(tally))
        else:
            say(_summary(tally))

    with_governance(job)
    raise typer.Exit(shown > 0)


def _summary(tally: Tally) -> str:
    parts = [f"{tally.read:,} messages read, {tally.stored:,} new."] if tally.read or not tally.documents else []
    parts += [f"{tally.documents:,} documents, {tally.documents_stored:,} new or changed."] * bool(tally.documents)
    if tally.documents_forgotten:
        parts.append(f"{tally.documents_forgotten:,} stay forgotten; give one another name to import it anyway.")
    return " ".join([*parts, *[f"Problems: {tally.problems:,}."] * bool(tally.problems)])


def export(channel: str | None, is_csv: bool, output: Path | None) -> None:
    async def job(governance: Governance, _: Settings) -> None:
        database = governance.database
        directory = Directory(database)
        channels = [await directory.one_for_operator(channel)] if channel else await directory.for_operator()
        with opened(output, "utf-8-sig" if is_csv else "utf-8") as out:
            write = (exporter.csv_writer if is_csv else exporter.json_writer)(out)
            for found, scope in channels:
                await governance.audit.record(database, "memory.export", found, OPERATOR, None)
                async for line in exporter.lines_of(database, found, scope):
                    write(line)

    with_governance(job)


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
