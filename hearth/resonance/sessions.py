"""Sessions: open ones are rows of their own, and closed ones are entries."""

import json
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import text

from hearth.governance.policy import Scope
from hearth.memory.axes import Scores
from hearth.memory.recall import EARLIER, ENTRY_COLUMNS, LAST_KEY, Remembered, remembered_from
from hearth.memory.store import Entry
from hearth.memory.summary import HEARTH
from hearth.storage.database import Queries, Row

WORTH_A_CALL = 2  # turns
STRAND = "hearth:sessions"
VISITING = "agent:"  # begins what stands for the thread of another agent's session

OPEN_COLUMNS = "channel_id, thread, name, began_at, turns, memories, attempts"
START = text(f"""
    INSERT INTO open_sessions AS s (channel_id, thread, name, began_at, due_at, turns, memories)
    VALUES (:channel, :thread, :name, :at, :due_at, :turns, :memories)
    ON CONFLICT (channel_id, thread) DO UPDATE SET due_at = :due_at, turns = s.turns + :turns, attempts = 0,
        memories = ARRAY(SELECT DISTINCT unnest(s.memories || excluded.memories))
    RETURNING {OPEN_COLUMNS}
""")
GET_OPEN = text(f"SELECT {OPEN_COLUMNS} FROM open_sessions WHERE channel_id = :channel AND thread = :thread")
NAMED = f"channel_id = :channel AND name = :name AND starts_with(thread, '{VISITING}')"
GET_VISITING = text(f"SELECT {OPEN_COLUMNS} FROM open_sessions WHERE {NAMED} FOR UPDATE")
NOTE_MEMORY = text(
    f"UPDATE open_sessions SET memories = array_remove(memories, :key) || CAST(:key AS bigint) WHERE {NAMED}"
)
HELD_SCORES = text(f"SELECT scores FROM open_sessions WHERE {NAMED}")
# Taking one puts it off for others, which also spaces out tries while the model is down or a budget spent.
TAKE_DUE = text(f"""
    UPDATE open_sessions
    SET due_at = CAST(:now AS timestamptz) + interval '15 minutes' * 2 ^ attempts, attempts = attempts + 1
    WHERE (channel_id, thread) = (
        SELECT channel_id, thread FROM open_sessions WHERE due_at <= :now ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED
    ) RETURNING {OPEN_COLUMNS}
""")
DROP_SLIGHT = text(f"DELETE FROM open_sessions WHERE due_at <= :now AND turns < {WORTH_A_CALL}")
SET_DUE = text("""
    UPDATE open_sessions SET due_at = :at, attempts = 0 WHERE channel_id = :channel AND thread = :thread
    RETURNING pg_notify('hearth', 'sessions')
""")
END = text("""
    DELETE FROM open_sessions WHERE channel_id = :channel AND thread = :thread AND name = :name AND turns = :turns
    RETURNING 1
""")
CLOSED = f"""
    SELECT {ENTRY_COLUMNS}, CAST(m.resonance AS text) AS scores, m.detail
    FROM entries m JOIN people p ON p.id = m.author_id WHERE m.channel_id = :channel
"""
LATEST = text(f"""
    {CLOSED} AND m.kind = 'session' AND NOT m.deleted AND {EARLIER} ORDER BY m.sent_at DESC, m.id DESC LIMIT :limit
""")
ALIKE = text(f"""
    {CLOSED} AND m.resonance IS NOT NULL AND m.external_id <> :besides
    ORDER BY m.resonance <-> CAST(CAST(:scores AS real[]) AS vector), m.id DESC LIMIT :limit
""")
BY_NAME = text(f"{CLOSED} AND m.external_id = :name AND m.kind = 'session' AND NOT m.deleted")
KEEPS = "SELECT keeps_resonance AND kind <> 'direct' FROM channels WHERE id = :channel"
KEEPS_RESONANCE, KEEPS_LOCKED = text(KEEPS), text(f"{KEEPS} FOR SHARE")
SET_KEEPS = text("UPDATE channels SET keeps_resonance = :keeps WHERE id = :channel")
SCORE = text(f"""
    WITH held AS (UPDATE open_sessions SET scores = CAST(:scores AS real[]) WHERE {NAMED})
    UPDATE entries SET resonance = CAST(CAST(:scores AS real[]) AS vector)
    WHERE channel_id = :channel AND external_id = :name AND kind = 'session' AND NOT deleted
""")
UNSCORE = text("""
    WITH held AS (UPDATE open_sessions SET scores = NULL WHERE channel_id = :channel)
    UPDATE entries SET resonance = NULL WHERE channel_id = :channel AND resonance IS NOT NULL RETURNING 1
""")


@dataclass(frozen=True)
class Open:
    channel_id: int
    thread: str
    name: str
    began_at: datetime
    turns: int
    memories: list[int]
    attempts: int

    def entry(self, summary: str, at: datetime, sources: Iterable[Remembered], first: Remembered | None) -> Entry:
        return Entry(
            self.name,
            HEARTH,
            summary,
            at,
            "session",
            STRAND,
            sources=tuple(source.key for source in sources),
            origin=(first.thread, first.id) if first else None,
            is_evidence=False,
            detail={"began": self.began_at.isoformat(), "turns": self.turns},
        )


@dataclass(frozen=True)
class Session:
    entry: Remembered  # its summary, dated by its end
    scores: Scores | None
    detail: dict[str, Any]

    @classmethod
    def of(cls, row: Row) -> Session:
        return cls(remembered_from(row), tuple(json.loads(row.scores)) if row.scores else None, row.detail or {})


async def start(
    queries: Queries,
    scope: Scope,
    thread: str,
    at: datetime,
    quiet: timedelta | None,
    *,
    turns: int = 0,
    used: Iterable[Remembered] = (),
) -> tuple[Open, bool]:
    """Or resume the one that is open there, which the flag then says. It closes after being `quiet` for so long."""
    memories = [entry.key for entry in used if entry.kind == "memory" and entry.channel_id == scope.channel_id]
    name, times = f"session-{secrets.token_hex(5)}", {"at": at, "due_at": at + quiet if quiet is not None else None}
    [row] = await queries.run(
        START, channel=scope.channel_id, thread=thread, name=name, **times, turns=turns, memories=memories
    )
    return Open(*row), row.name != name


async def open_in(queries: Queries, scope: Scope, thread: str) -> Open | None:
    return next((Open(*row) for row in await queries.run(GET_OPEN, channel=scope.channel_id, thread=thread)), None)


async def visiting(queries: Queries, scope: Scope, name: str) -> Open | None:
    return next((Open(*row) for row in await queries.run(GET_VISITING, channel=scope.channel_id, name=name)), None)


async def note_memory(queries: Queries, scope: Scope, name: str, memory: Remembered) -> None:
    await queries.run(NOTE_MEMORY, channel=scope.channel_id, name=name, key=memory.key)


async def held_scores(queries: Queries, session: Open) -> Scores | None:
    """Those that it was given while it was open."""
    [[scores]] = await queries.run(HELD_SCORES, channel=session.channel_id, name=session.name)
    return tuple(scores) if scores else None


async def take_due(queries: Queries, now: datetime) -> Open | None:
    await queries.run(DROP_SLIGHT, now=now)
    return next((Open(*row) for row in await queries.run(TAKE_DUE, now=now)), None)


async def set_due(queries: Queries, session: Open, at: datetime) -> None:
    await queries.run(SET_DUE, channel=session.channel_id, thread=session.thread, at=at)


async def end(queries: Queries, session: Open) -> bool:
    """False if it has gone on since it was read, or has been ended."""
    where = {"channel": session.channel_id, "thread": session.thread}
    return bool(await queries.run(END, **where, name=session.name, turns=session.turns))


async def latest(queries: Queries, scope: Scope, limit: int, before: int | None = None) -> list[Session]:
    """Oldest first."""
    rows = await queries.run(LATEST, channel=scope.channel_id, before=before or LAST_KEY, limit=limit)
    return list(map(Session.of, reversed(rows)))


async def get(queries: Queries, scope: Scope, name: str) -> Session | None:
    return next(map(Session.of, await queries.run(BY_NAME, channel=scope.channel_id, name=name)), None)


async def alike(queries: Queries, scope: Scope, scores: Scores, limit: int, besides: str = "") -> list[Session]:
    """The nearest first."""
    rows = await queries.run(ALIKE, channel=scope.channel_id, scores=list(scores), limit=limit, besides=besides)
    return list(map(Session.of, rows))


async def keeps_resonance(queries: Queries, scope: Scope, *, locked: bool = False) -> bool:
    return bool((await queries.run(KEEPS_LOCKED if locked else KEEPS_RESONANCE, channel=scope.channel_id))[0][0])


async def score(transaction: Queries, scope: Scope, name: str, scores: Scores) -> None:
    """Unless resonance is off by now."""
    if await keeps_resonance(transaction, scope, locked=True):
        await transaction.run(SCORE, channel=scope.channel_id, name=name, scores=list(scores))


async def switch_resonance(transaction: Queries, scope: Scope, action: str) -> int:
    """`action` is on, off or delete, which also turns it off. Return how many sessions lost their scores."""
    await transaction.run(SET_KEEPS, channel=scope.channel_id, keeps=action == "on")
    return len(await transaction.run(UNSCORE, channel=scope.channel_id)) if action == "delete" else 0
