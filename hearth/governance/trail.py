"""Reads the audit log."""

import json
from collections.abc import AsyncIterator
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import text

from hearth.errors import HearthError
from hearth.events import Place
from hearth.governance.audit import SIGNED
from hearth.storage.database import Database, Queries, Row

Line = dict[str, Any]
BATCH = 1000
COLUMNS = ("id", *SIGNED.split(", ")[:-1], "model", "tokens", "cost")
CONDITIONS = {
    "since": "at >= :since",
    "until": "at < :until",
    "channel": "channel = :channel",
    "actor": "actor = :actor",
    "action": "action = :action",
    "actions": "action = ANY(:actions)",
    "verdict": "verdict = :verdict",
    "workspace": "workspace = :workspace",
    "outcomes": """split_part(split_part(detail, '"outcome": "', 2), '"', 1) = ANY(:outcomes)""",
    "number": "id = :number",
    "before": "(at, id) < ((SELECT at FROM audit WHERE id = :before), :before)",
    "after": "(at, id) > ((SELECT at FROM audit WHERE id = :after), :after)",
}
# One probe of the index for each, however long the log is.
ACTIONS = text("""
    WITH RECURSIVE found (action) AS (
        SELECT min(action) FROM audit UNION ALL
        SELECT (SELECT min(action) FROM audit WHERE action > found.action) FROM found WHERE action IS NOT NULL
    ) SELECT action FROM found WHERE action IS NOT NULL
""")
LAST_ANSWER = text(f"""
    SELECT id, {SIGNED} FROM audit
    WHERE channel = :channel AND coalesce(thread, '') = :thread AND platform = :platform
      AND action || '' IN ('reply', 'approval.request', 'task.result', 'task.limit', 'ambient.decide')
      AND CAST(detail AS json) ->> 'stage' IS NULL
      AND CAST(detail AS json) ->> 'outcome' = ANY(:outcomes) ORDER BY id DESC LIMIT 1
""")


@dataclass(frozen=True)
class Filter:
    since: datetime | None = None
    until: datetime | None = None
    channel: str | None = None
    actor: str | None = None
    action: str | None = None  # "memory" also finds "memory.add"
    verdict: str | None = None
    workspace: str | None = None
    number: int | None = None
    outcomes: list[str] | None = None
    exactly: bool = False  # that action, and none under it


async def actions(queries: Queries) -> list[str]:
    return [row.action for row in await queries.run(ACTIONS)]


async def page(
    database: Database, wanted: Filter, limit: int, *, before: int | None = None, after: int | None = None
) -> list[Line]:
    """The newest rows, or those before one, newest first. Or those after one, oldest first; 0 is the start."""
    where, values = await _where(database, wanted, before=before, after=after or None)
    order = "at DESC, id DESC" if after is None else "at, id"
    query = f"SELECT id, {SIGNED} FROM audit WHERE {where} ORDER BY {order} LIMIT {limit:d}"
    return list(map(_line, await database.run_planned(text(query), **values)))


async def count(database: Database, wanted: Filter, most: int) -> int:
    where, values = await _where(database, wanted)
    query = f"SELECT count(*) FROM (SELECT FROM audit WHERE {where} ORDER BY at DESC, id DESC LIMIT {most:d}) counted"
    return int((await database.run_planned(text(query), **values))[0][0])


async def lines(database: Database, wanted: Filter, *, latest: int | None = None) -> AsyncIterator[Line]:
    """Oldest first. A slow reader holds no connection."""
    if latest:
        for line in reversed(await page(database, wanted, latest)):
            yield line
        return
    after = 0
    while batch := await page(database, wanted, BATCH, after=after):
        after = batch[-1]["id"]
        for line in batch:
            yield line


async def last_answer(queries: Queries, place: Place, outcomes: list[str]) -> Line | None:
    where = {"platform": place.channel.platform, "channel": place.channel.id, "thread": place.thread or ""}
    return next(map(_line, await queries.run(LAST_ANSWER, **where, outcomes=outcomes)), None)


async def _where(queries: Queries, wanted: Filter, **more: object) -> tuple[str, dict[str, object]]:
    values = {
        name: value for name, value in (asdict(wanted) | more).items() if value is not None and name in CONDITIONS
    }
    if wanted.action and not wanted.exactly:
        meant = [one for one in await actions(queries) if f"{one}.".startswith(f"{wanted.action}.")]
        del values["action"]
        values |= {"action": meant[0]} if len(meant) == 1 else {"actions": meant}  # one comes sorted from its index
    return " AND ".join(CONDITIONS[name] for name in values) or "true", values


def _line(row: Row) -> Line:
    row_id, at, *fields, detail = row
    line = dict(zip(COLUMNS, [row_id, at.isoformat(), *fields, None, None, None], strict=True))
    try:
        return {**line, **json.loads(detail)}
    except ValueError, TypeError:
        raise HearthError(
            f"Row {row_id} of the audit log is not as hearth wrote it.", "Run `hearth audit verify`."
        ) from None
