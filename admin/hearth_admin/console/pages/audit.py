"""The audit log: its rows, the story of one, its export and its verification."""

from contextlib import suppress
from typing import Any

from fastapi import Response

from hearth.actions import auditing
from hearth.errors import HearthError
from hearth.governance import grants, trail
from hearth.timing.moments import moment_in
from hearth.transfer import exporter
from hearth_admin.console.visit import Page, Visit, download, whole_number
from hearth_admin.console.work import Work
from hearth_admin.failures import failure_of

ROWS = 50
VERDICTS = ("", "allowed", "denied", "operator", "unchecked")
# What a row's page has a place of its own for.
PLACED = (
    *trail.COLUMNS,
    *auditing.EVIDENCE,
    "path",
    "missing",
    "check",
    "tools",
    "calls",
    "seconds",
    "review",
    "spent",
)
router = Page()


async def _filter(visit: Visit) -> trail.Filter:
    since, until = (
        moment_in(visit.get(one) or None, is_end=one == "until", zone=visit.zone) for one in ("since", "until")
    )
    name, actor = visit.get("channel"), visit.get("actor")
    channel = (await visit.caller.one_known(name)).channel.id if name else None
    if actor:
        with suppress(HearthError):  # someone who has left is still in the log, under their id
            actor = await auditing.actor_called(visit.caller, actor)
    action, verdict = visit.get("action").lower(), visit.get("verdict", VERDICTS)
    return trail.Filter(since, until, channel, actor or None, action or None, verdict or None)


@router.shows("/audit")
async def show(visit: Visit) -> Response:
    await visit.caller.require_oversight("can_read_audit")
    before, after, rows = visit.number("before"), visit.number("after"), list[trail.Line]()
    try:
        rows = await auditing.page(visit.caller, await _filter(visit), ROWS + 1, before=before, after=after)
    except HearthError as error:
        visit.failure = failure_of(error)
    has_more, rows = len(rows) > ROWS, rows[:ROWS] if after is None else rows[:ROWS][::-1]
    return await visit.page(
        "audit",
        rows=rows,
        older=rows and (has_more or after is not None) and visit.url(before=rows[-1]["id"], after=None),
        newer=rows and (before if after is None else has_more) and visit.url(after=rows[0]["id"], before=None),
        actions=await trail.actions(visit.caller.database),
        verdicts=VERDICTS,
        work=visit.works.latest(visit.sign_in.id, "verify"),
        **await _names(visit, rows),
    )


@router.shows("/audit/row")
async def row(visit: Visit) -> Response:
    await visit.caller.require_oversight("can_read_audit")
    story = await auditing.story(visit.caller, whole_number(visit.get("id")))
    line, database = story.line | story.line.get("spent", {}), visit.caller.database
    return await visit.page(
        "audit_row",
        story=story,
        line=line,
        path=await grants.in_words(database, line.get("path", [])),
        missing=await grants.in_words(database, line.get("missing", [])),
        calls=[one for one in line.get("tools", []) if isinstance(one, dict)],
        rest={name: value for name, value in line.items() if _is_unplaced(name, value)},
        **await _names(visit, [line, *story.beside]),
    )


def _is_unplaced(name: str, value: object) -> bool:
    names_tools = name == "tools" and isinstance(value, list) and all(isinstance(one, str) for one in value)
    return value not in (None, []) and (name not in PLACED or names_tools)


async def _names(visit: Visit, rows: list[trail.Line]) -> dict[str, Any]:
    people = await visit.names_of({row["actor"] for row in rows})
    channels = {one.channel.id: one.channel for one in await visit.known()}
    return {"people": people, "channels": channels}


@router.shows("/audit/export")
async def export(visit: Visit) -> Response:
    await visit.caller.require_oversight("can_read_audit")
    form, lines = visit.get("format", ("csv", "jsonl")), await auditing.export(visit.caller, await _filter(visit))
    writer = exporter.audit_csv_writer if form == "csv" else exporter.json_writer
    return download(exporter.in_chunks(lines, writer), "audit", form)


@router.takes("/audit/verify")
async def verify(visit: Visit) -> Response:
    async def job(work: Work) -> None:
        def progress(rows: int) -> None:
            work.status = f"{rows:,} rows checked…"

        report, checkpoints = await auditing.verify(visit.caller, progress=progress)
        work.status, work.has_failed = auditing.in_words(report, checkpoints), bool(report.problem)

    await visit.caller.require_oversight("can_read_audit")
    visit.works.start(visit.sign_in.id, "verify", job)
    return visit.done()
