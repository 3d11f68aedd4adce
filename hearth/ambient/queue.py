"""The messages that are on their way through the funnel. A trigger adds them."""

from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import text

from hearth.ambient.rules import Mode, Stop
from hearth.events import Channel, Place
from hearth.governance.audit import HEARTH, Audit
from hearth.governance.fga.evaluator import Verdict
from hearth.memory.directory import CHANNEL_COLUMNS, channel_from
from hearth.memory.recall import ENTRY_COLUMNS, Remembered, remembered_from
from hearth.storage.database import Queries, Rows
from hearth.storage.presence import OWNER_IS_GONE

BATCH = 200
FREE = f"(owner IS NULL OR owner = :owner OR {OWNER_IS_GONE})"

WAITING = text(f"""
    SELECT {CHANNEL_COLUMNS}, q.* FROM (
        SELECT channel_id, bool_or(score IS NULL) AS has_new,
               extract(epoch FROM min(due_at) FILTER (WHERE score IS NOT NULL) - now())::float8 AS seconds
        FROM ambient_queue GROUP BY channel_id
    ) q JOIN channels c ON c.id = q.channel_id JOIN workspaces w ON w.id = c.workspace_id WHERE c.platform = :platform
""")
QUEUED = f"""
    SELECT {ENTRY_COLUMNS}, q.mode, q.score, q.attempts
    FROM q JOIN entries m ON m.id = q.entry_id JOIN people p ON p.id = m.author_id ORDER BY m.sent_at, m.id
"""
NEW = text(f"""
    WITH q AS (
        SELECT * FROM ambient_queue WHERE channel_id = :channel AND score IS NULL ORDER BY entry_id LIMIT {BATCH}
    ) {QUEUED}
""")
CLAIM = text(f"""
    WITH q AS (
        UPDATE ambient_queue SET owner = :owner, attempts = attempts + 1 WHERE entry_id = (
            SELECT entry_id FROM ambient_queue WHERE channel_id = :channel AND score IS NOT NULL AND due_at <= now()
            ORDER BY due_at LIMIT 1
        ) AND {FREE} RETURNING *
    ) {QUEUED}
""")
PASS = text("""
    UPDATE ambient_queue SET score = :score, due_at = due_at + :wait
    WHERE entry_id = :key AND score IS NULL
""")
EXPIRE = text(f"""
    WITH q AS (
        DELETE FROM ambient_queue WHERE channel_id = :channel AND due_at < now() - CAST(:late AS interval) RETURNING *
    ) {QUEUED}
""")
TAKE_NEW = text("DELETE FROM ambient_queue WHERE entry_id = ANY(:keys) AND score IS NULL RETURNING entry_id")
TAKE_OWN = text("DELETE FROM ambient_queue WHERE entry_id = :key AND owner = :owner RETURNING 1")


@dataclass(frozen=True)
class Waiting:
    channel: Channel
    has_new: bool
    seconds: float | None  # until the next candidate is due


@dataclass(frozen=True)
class Queued:
    message: Remembered
    mode: Mode
    score: float | None
    attempts: int


async def waiting(queries: Queries, platform: str) -> list[Waiting]:
    return [
        Waiting(channel_from(row), row.has_new, row.seconds) for row in await queries.run(WAITING, platform=platform)
    ]


async def new(queries: Queries, channel_id: int) -> list[Queued]:
    return _queued(await queries.run(NEW, channel=channel_id))


async def claim(queries: Queries, channel_id: int, owner: int) -> Queued | None:
    """A channel's candidates are judged one at a time, so that a cooldown saves the next one's cost."""
    return next(iter(_queued(await queries.run(CLAIM, channel=channel_id, owner=owner))), None)


async def expire(transaction: Queries, channel_id: int, late: timedelta) -> list[Queued]:
    return _queued(await transaction.run(EXPIRE, channel=channel_id, late=late))


def _queued(rows: Rows) -> list[Queued]:
    return [Queued(remembered_from(row), *row[-3:]) for row in rows]


async def let_wait(queries: Queries, key: int, score: float, wait: timedelta) -> None:
    await queries.run(PASS, key=key, score=score, wait=wait)


async def take_new(transaction: Queries, keys: list[int]) -> set[int]:
    """Those that no other process has dealt with."""
    return {row.entry_id for row in await transaction.run(TAKE_NEW, keys=keys)}


async def take_own(transaction: Queries, key: int, owner: int) -> bool:
    return bool(await transaction.run(TAKE_OWN, key=key, owner=owner))


def decided(mode: Mode, message: Remembered, stop: Stop | None, score: float | None = None) -> dict[str, object]:
    """For the audit log. With no stop, it is posted, or in shadow mode would be."""
    spoken = {"stage": None, "score": score, "reason": "posted" if mode == "live" else "would have been posted"}
    stopped = {"stage": stop.stage, "score": stop.score, "reason": stop.reason} if stop else spoken
    return {"mode": mode, "author": message.author_id, **stopped}


async def record(
    queries: Queries,
    audit: Audit,
    channel: Channel,
    message: Remembered,
    verdict: Verdict | None = None,
    **detail: object,
) -> None:
    await audit.record(queries, "ambient.decide", Place(channel, message.thread), HEARTH, message.id, verdict, **detail)
