"""How alive a memory is. It has no part in ranking, and archives nothing: it only tells people what to look at."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import text

from hearth.governance.policy import Scope
from hearth.memory.recall import ENTRY_COLUMNS, Remembered, remembered_from
from hearth.storage.database import Queries, Rows

GRACE = timedelta(days=14)  # for which a memory that was never used stays active
LATELY, MOST_REVIEWED = 20, 200

STANDING = f"""
    SELECT {ENTRY_COLUMNS}, coalesce(u.uses, 0) AS uses, greatest(u.used_at, m.sent_at, m.edited_at) AS used_at, (
        SELECT count(*) FROM (
            SELECT FROM links WHERE to_id = m.id AND (SELECT kind FROM entries WHERE id = from_id) = 'session' LIMIT 20
        ) linking) AS sessions
    FROM entries m JOIN people p ON p.id = m.author_id LEFT JOIN memory_use u ON u.entry_id = m.id
    WHERE NOT (m.deleted OR m.archived)
"""
ALL = text(f"{STANDING} AND m.channel_id = :channel AND m.kind = 'memory' ORDER BY m.id")
RECENT = text(f"""
    {STANDING} AND m.detail IS NULL AND m.id = ANY(ARRAY(
        (SELECT entry_id FROM memory_use WHERE channel_id = :channel ORDER BY used_at DESC LIMIT {LATELY}) UNION ALL
        (SELECT id FROM entries WHERE channel_id = :channel AND kind = 'memory' ORDER BY id DESC LIMIT {LATELY})
    )) AND NOT EXISTS (SELECT FROM links WHERE to_id = m.id AND relation = 'supersedes' OFFSET 0)
""")
LONGEST_IDLE = text(f"""
    {STANDING} AND m.id = ANY(ARRAY(
        SELECT id FROM entries m LEFT JOIN memory_use u ON u.entry_id = m.id
        WHERE m.channel_id = :channel AND m.kind = 'memory' AND NOT (m.deleted OR m.archived)
        ORDER BY greatest(u.used_at, m.sent_at, m.edited_at), id LIMIT {MOST_REVIEWED}))
""")
USE = text("""
    INSERT INTO memory_use AS u SELECT id, channel_id, 1, :now FROM entries
    WHERE id = ANY(:keys) AND kind = 'memory' ORDER BY id
    ON CONFLICT (entry_id) DO UPDATE SET uses = u.uses + 1, used_at = :now
""")
ARCHIVE = text("UPDATE entries SET archived = :archived WHERE id = ANY(:keys) AND channel_id + 0 = :channel")


@dataclass(frozen=True)
class Vital:
    entry: Remembered
    uses: int
    sessions: int
    idle: timedelta

    @property
    def vitality(self) -> float:
        """It halves in the grace period, or in a multiple of that for one that has been of use."""
        return float(0.5 ** (self.idle / (GRACE * (1 + math.log1p(self.uses) + math.log1p(self.sessions)))))

    @property
    def state(self) -> str:
        return "active" if self.vitality > 0.5 else "fading" if self.vitality > 0.25 else "review"


async def standing(queries: Queries, scope: Scope, now: datetime, *, only_recent: bool = False) -> list[Vital]:
    """The liveliest first. `only_recent` looks at a few that were lately used or made, and still hold."""
    return _liveliest_first(await queries.run(RECENT if only_recent else ALL, channel=scope.channel_id), now)


async def fading(queries: Queries, scope: Scope, now: datetime) -> list[Vital]:
    """Of those that have been idle longest, the faintest first."""
    found = _liveliest_first(await queries.run(LONGEST_IDLE, channel=scope.channel_id), now)
    return [one for one in reversed(found) if one.state != "active"]


def _liveliest_first(rows: Rows, now: datetime) -> list[Vital]:
    found = [Vital(remembered_from(row), row.uses, row.sessions, max(now - row.used_at, timedelta())) for row in rows]
    return sorted(found, key=lambda one: (-round(one.vitality, 1), -one.uses, -one.entry.key))


async def use(queries: Queries, entries: Iterable[Remembered], now: datetime) -> None:
    if keys := [entry.key for entry in entries if entry.kind == "memory"]:
        await queries.run(USE, keys=keys, now=now)


async def archive(
    transaction: Queries, scope: Scope, entries: list[Remembered], now: datetime, *, archived: bool
) -> None:
    """To keep or restore one counts as using it."""
    await transaction.run(ARCHIVE, channel=scope.channel_id, keys=[entry.key for entry in entries], archived=archived)
    await use(transaction, [] if archived else entries, now)
