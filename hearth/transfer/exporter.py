"""`hearth export`: a channel's entries as JSON Lines, which import again, or as CSV."""

import csv
import io
import json
from collections.abc import AsyncIterator, Callable
from typing import Any, TextIO

from sqlalchemy import text

from hearth.events import Channel
from hearth.governance import trail
from hearth.governance.policy import Scope
from hearth.memory import axes
from hearth.storage.database import Database
from hearth.transfer.records import title_field

Line = dict[str, Any]
BATCH = 500
CSV_COLUMNS = (
    "channel",
    "channel_name",
    "id",
    "kind",
    "ts",
    "user",
    "name",
    "thread",
    "category",
    "file",
    "tags",
    "text",
)

# In the order stored, so that sources come before what was derived from them. Tombstones go too, so that what was
# forgotten stays forgotten. What drew on another channel is left out: it could not be erased with its source there.
PAGE = text("""
    SELECT m.*, CAST(m.resonance AS text) AS scores, p.external_id AS "user", p.name, p.is_bot,
           ARRAY(SELECT external_id FROM entries WHERE id = ANY(m.sources) AND channel_id + 0 = :channel
                   AND NOT (kind = 'report' AND sources IS NULL) ORDER BY id) AS source_ids,
           (SELECT count(*) FROM entries WHERE id = ANY(m.sources) AND channel_id + 0 = :channel) AS sources_here,
           (SELECT max(edited_at) FROM entries WHERE id = ANY(m.sources)) AS sources_edited,
           (SELECT json_agg(json_build_object('relation', relation, 'to', target.external_id) ORDER BY relation, to_id)
            FROM links JOIN entries target ON target.id = to_id WHERE from_id = m.id) AS links
    FROM entries m LEFT JOIN people p ON p.id = m.author_id WHERE m.id = ANY(:keys) ORDER BY m.id
""")
KEYS = text("""
    SELECT ARRAY(SELECT id FROM entries WHERE channel_id = :channel AND id + 0 > :after ORDER BY id + 0 LIMIT :limit)
""")
RETENTION = text("SELECT extract(day FROM retention)::int FROM channels WHERE id = :channel")


async def lines_of(database: Database, channel: Channel, scope: Scope) -> AsyncIterator[Line]:
    keys = await keys_of(database, scope)  # all at once, so that a slow reader holds no connection
    for start in range(0, len(keys), BATCH):
        for line in await lines_at(database, channel, scope, keys[start : start + BATCH]):
            yield line


async def keys_of(database: Database, scope: Scope, after: int = 0, limit: int | None = None) -> list[int]:
    return list((await database.run(KEYS, channel=scope.channel_id, after=after, limit=limit))[0][0])


async def lines_at(database: Database, channel: Channel, scope: Scope, keys: list[int]) -> list[Line]:
    [[days]] = await database.run(RETENTION, channel=scope.channel_id)
    about: Line = {"platform": channel.platform, "workspace": channel.workspace, "channel_name": channel.name}
    about |= {"channel_kind": channel.kind, "threaded": channel.threaded, "retention_days": days}
    return [
        {"channel": channel.id, "id": row.external_id, "user": "", "ts": "", "text": ""}
        | {name: value for name, value in {**line, **about}.items() if value}
        for row in await database.run(PAGE, channel=scope.channel_id, keys=keys)
        if (line := _line(row)) is not None
    ]


def _line(row: Any) -> Line | None:
    if row.kind == "report":  # it stood in for a question, and holds nothing
        return None
    if row.deleted:
        return None if row.kind == "summary" else {"ts": row.sent_at.isoformat(), "deleted": True}
    if row.kind != "memory" and row.sources_here < len(row.sources or ()):
        return None
    return {
        "user": row.user,
        "ts": row.sent_at.isoformat(),
        "text": row.text,
        "thread": row.thread,
        "bot": row.is_bot,
        "name": row.name,
        "kind": row.kind,
        "edited": row.edited_at and row.edited_at.isoformat(),
        title_field(row.kind): row.title,
        "detail": row.detail,
        "resonance": row.scores and axes.named(json.loads(row.scores)),
        "archived": row.archived,
        "tags": row.tags,
        "files": row.files,
        "sources": row.source_ids,
        "sources_edited": row.sources_edited and row.sources_edited.isoformat(),
        "links": row.links,
        "origin": row.origin and {"thread": row.origin[0], "id": row.origin[1]},
        "addressed": row.addressed,
        "own": row.own,
    }


def json_writer(out: TextIO) -> Callable[[Line], object]:
    return lambda line: out.write(json.dumps(line, ensure_ascii=False) + "\n")


def csv_writer(out: TextIO) -> Callable[[Line], object]:
    rows = csv.writer(out)
    rows.writerow(CSV_COLUMNS)

    def write(line: Line) -> None:
        if line["text"]:
            rows.writerow(
                as_text(" ".join(line.get(key, ())) if key == "tags" else line.get(key, "")) for key in CSV_COLUMNS
            )

    return write


def audit_csv_writer(out: TextIO) -> Callable[[Line], object]:
    rows = csv.writer(out)
    rows.writerow([*trail.COLUMNS, "detail"])

    def write(line: Line) -> None:
        cells = [line.pop(column) for column in trail.COLUMNS]
        rows.writerow([*(as_text(cell) if isinstance(cell, str) else cell for cell in cells), json.dumps(line)])

    return write


async def in_chunks(
    lines: AsyncIterator[Line], writer: Callable[[TextIO], Callable[[Line], object]]
) -> AsyncIterator[str]:
    write = writer(out := io.StringIO())
    async for line in lines:
        write(line)
        if out.tell() > 2**16:
            yield out.getvalue()
            out.seek(out.truncate(0))
    yield out.getvalue()


def as_text(cell: str) -> str:
    """A spreadsheet would run what starts like a formula."""
    return f"'{cell}" if cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@")) else cell
