"""`hearth audit`."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TextIO

import typer

from hearth.actions import auditing
from hearth.actions.caller import Operator
from hearth.amounts import quantity
from hearth.cli.session import as_operator, with_governance
from hearth.cli.terminal import opened, say, say_json
from hearth.governance import chain, trail
from hearth.governance.audit import Key
from hearth.governance.bundle import Governance
from hearth.settings import Settings
from hearth.timing.moments import moment_in
from hearth.transfer.exporter import audit_csv_writer

NOT_LISTED = (*trail.COLUMNS, "path", "shown", "calls", "check", "arguments")


@dataclass(frozen=True)
class Asked:
    since: str | None
    until: str | None
    channel: str | None
    actor: str | None
    action: str | None


def write(asked: Asked, form: str, output: Path | None, latest: int | None) -> None:
    since, until = moment_in(asked.since, is_end=False), moment_in(asked.until, is_end=True)

    async def job(operator: Operator) -> None:
        database, count = operator.database, 0
        channel = asked.channel and (await operator.directory.one_for_operator(asked.channel))[0].id
        actor = asked.actor and await auditing.actor_called(operator, asked.actor)
        wanted = trail.Filter(since, until, channel, actor, asked.action and asked.action.lower())
        with opened(output, "utf-8-sig" if form == "csv" else "utf-8") as out:
            put = _writer(form, out)
            async for line in trail.lines(database, wanted, latest=latest):
                put(line)
                count += 1
        if not count:
            say("No row matches.", aside=True)

    as_operator(job)


def _writer(form: str, out: TextIO) -> Callable[[trail.Line], object]:
    if form == "jsonl":
        return lambda line: out.write(json.dumps(line) + "\n")
    return audit_csv_writer(out) if form == "csv" else lambda line: say(_as_text(line))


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

    async def job(operator: Operator) -> None:
        given = list(map(chain.Checkpoint.read, checkpoint_files))
        report, checkpoints = await auditing.verify(operator, map(Key.read, key_files), given)
        reports.append(report)
        if as_json:
            say_json({"ok": not report.problem, **asdict(report), "checkpoints": checkpoints})
        else:
            say(auditing.in_words(report, checkpoints))

    as_operator(job)
    raise typer.Exit(bool(reports[0].problem))


def checkpoint() -> None:
    async def job(governance: Governance, _: Settings) -> None:
        await chain.extend(governance.database, governance.audit)
        say(str(await chain.head(governance.database, governance.audit.key)))

    with_governance(job)
