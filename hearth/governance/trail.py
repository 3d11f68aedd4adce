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
from hearth.storage.database import Database, Queries

Line = dict[str, Any]
COLUMNS = ("id", *SIGNED.split(", ")[:-1], "model", "tokens", "cost")
CONDITIONS = {
    "since": "at >= :since",
    "until": "at < :until",
    "channel": "channel = :channel",
    "actor": "actor = :actor",
    "action": "(action = :action OR starts_with(action, :action || '.'))",
}
LAST_ANSWER = text(f"""
    SELECT id, {SIGNED} FROM audit
    WHERE channel = :channel AND coalesce(thread, '') = :thread AND platform = :platform
      AND action IN ('reply', 'approval.request', 'task.result', 'task.limit', 'ambient.decide')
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


async def lines(database: Database, wanted: Filter, *, latest: int | None = None) -> AsyncIterator[Line]:
    """Oldest first."""
    values = {name: value for name, value in asdict(wanted).items() if value is not None}
    query = f"SELECT id, {SIGNED} FROM audit WHERE {' AND '.join(CONDITIONS[name] for name in values) or 'true'}"
    if latest:
        query = f"SELECT * FROM ({query} ORDER BY id DESC LIMIT {latest:d}) latest"
    async for rows in database.stream(text(f"{query} ORDER BY id"), **values):
        for row in rows:
            yield _line(row)


async def last_answer(queries: Queries, place: Place, outcomes: list[str]) -> Line | None:
    where = {"platform": place.channel.platform, "channel": place.channel.id, "thread": place.thread or ""}
    return next(map(_line, await queries.run(LAST_ANSWER, **where, outcomes=outcomes)), None)


def _line(row: Any) -> Line:
    row_id, at, *fields, detail = row
    line = dict(zip(COLUMNS, [row_id, at.isoformat(), *fields, None, None, None], strict=True))
    try:
        return {**line, **json.loads(detail)}
    except (ValueError, TypeError):
        raise HearthError(
            f"Row {row_id} of the audit log is not as hearth wrote it.", "Run `hearth audit verify`."
        ) from None
