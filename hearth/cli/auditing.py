"""`hearth audit`."""

import csv
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import TextIO

import typer

from hearth.cli.naming import person_called
from hearth.cli.session import opened, say, say_json, with_governance
from hearth.errors import HearthError
from hearth.governance import chain, trail
from hearth.governance.audit import HEARTH, OPERATOR, Key
from hearth.governance.bundle import Governance
from hearth.governance.limits import quantity
from hearth.memory.directory import Directory
from hearth.settings import Settings
from hearth.transfer.exporter import as_text

SPANS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
NOT_LISTED = (*trail.COLUMNS, "path", "shown", "calls", "check", "arguments")


@dataclass(frozen=True)
class Asked:
    since: str | None
    until: str | None
    channel: str | None
    actor: str | None
    action: str | None


def moment_in(written: str | None, *, is_end: bool) -> datetime | None:
    """A date as an end takes in that day."""
    if written is None:
        return None
    if ago := re.fullmatch(r"([0-9]{1,4}) ?([mhdw])", written.strip().lower()):
        return datetime.now(UTC) - timedelta(**{SPANS[ago[2]]: int(ago[1])})
    with suppress(ValueError, OverflowError):
        return datetime.combine(date.fromisoformat(written.strip()), time(), UTC) + timedelta(days=is_end)
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(written.strip().upper())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise HearthError(f"{written!r} is not a time.", "Write it like 2027-01-31, 2027-01-31T09:00 or 7d.")


def write(asked: Asked, form: str, output: Path | None, latest: int | None) -> None:
    since, until = moment_in(asked.since, is_end=False), moment_in(asked.until, is_end=True)

    async def job(governance: Governance, _: Settings) -> None:
        database, actor, count = governance.database, asked.actor, 0
        channel = asked.channel and (await Directory(database).one_for_operator(asked.channel))[0].id
        if actor and actor not in (HEARTH, OPERATOR):
            actor = OPERATOR if actor == "operator" else await person_called(database, actor)
        wanted = trail.Filter(since, until, channel, actor, asked.action and asked.action.lower())
        with opened(output, "utf-8-sig" if form == "csv" else "utf-8") as out:
            put = _writer(form, out)
            async for line in trail.lines(database, wanted, latest=latest):
                put(line)
                count += 1
        if not count:
            say("No row matches.", aside=True)

    with_governance(job)


def _writer(form: str, out: TextIO) -> Callable[[trail.Line], object]:
    if form == "jsonl":
        return lambda line: out.write(json.dumps(line) + "\n")
    if form == "text":
        return lambda line: say(_as_text(line))
    rows = csv.writer(out)
    rows.writerow([*trail.COLUMNS, "detail"])

    def put(line: trail.Line) -> None:
        cells = [line.pop(column) for column in trail.COLUMNS]
        rows.writerow([*(as_text(cell) if isinstance(cell, str) else cell for cell in cells), json.dumps(line)])

    return put


def _as_text(line: trail.Line) -> str:
    spent = [
        line["model"],
        line["tokens"] and quantity(line["tokens"], "tokens"),
        line["cost"] and quantity(line["cost"], "usd"),
    ]
    more = [
        f"{key}={json.dumps(value)}" for key, value in line.items() if key not in NOT_LISTED and value not in ([], None)
    ]
    about = [line["action"], line["actor"], line["channel"] and f"in {line['channel']}", line["verdict"], *spent, *more]
    return f"{line['id']:>6}  {line['at'][:19].replace('T', ' ')}  {'  '.join(filter(None, about))}"


def verify(checkpoint_files: list[Path], key_files: list[Path], as_json: bool) -> None:
    reports: list[chain.Report] = []

    async def job(governance: Governance, _: Settings) -> None:
        audit = governance.audit
        checkpoints = [*chain.saved_checkpoints(audit), *map(chain.Checkpoint.read, checkpoint_files)]
        own = [path for path in [audit.folder / "key"] if path.exists()]  # in use until HEARTH_AUDIT_KEY was set
        keys = [audit.key, *map(Key.read, [*own, *key_files])]
        reports.append(report := await chain.verify(governance.database, keys, checkpoints))
        tail = "" if checkpoints or not report.rows else " There is no checkpoint, so a cut-off tail would not show."
        if as_json:
            say_json({"ok": not report.problem, **asdict(report), "checkpoints": len(checkpoints)})
        else:
            say(report.problem or f"All {report.rows:,} rows are as they were written, and in order.{tail}")

    with_governance(job)
    raise typer.Exit(bool(reports[0].problem))


def checkpoint() -> None:
    async def job(governance: Governance, _: Settings) -> None:
        await chain.extend(governance.database, governance.audit)
        say(str(await chain.head(governance.database, governance.audit.key)))

    with_governance(job)
