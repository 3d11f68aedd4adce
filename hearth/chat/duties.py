"""The inbox table: one row for each message that is owed an answer."""

import time
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from sqlalchemy import TextClause, text

from hearth.events import Message, Place
from hearth.governance.access import HAS_GRANTS
from hearth.governance.policy import Scope
from hearth.memory.directory import CHANNEL_COLUMNS, LOCAL, channel_from
from hearth.memory.guidance import FOR_THE_MODEL
from hearth.memory.recall import ENTRY_COLUMNS, Remembered, remembered_from
from hearth.resonance.briefing import HAS_BRIEFING
from hearth.storage.database import Queries, Rows
from hearth.storage.presence import OWNER_IS_GONE
from hearth.tasks.records import MAY_STEER

MOST_ANSWERS_TO_BOTS = 3
MOST_A_DAY_TO_BOTS = 24
REPORT_LASTS = timedelta(days=30)  # nobody will ask again for a task's result, so it waits longer than an answer
PRESS = "press-"  # starts the id of a message that stands for the press of a button

# A mention from before hearth first saw the channel, with an answer from back then too, was served by an earlier
# install. Bots get a few answers in a thread, and a few an hour in a channel, so that two of them cannot talk forever;
# the rest are recorded as finished, or a later catch-up would restart the exchange.
ADD = text(f"""
    INSERT INTO inbox (message_id, channel_id, thread, from_bot, asked_at, finished)
    SELECT m.id, m.channel_id, :thread, :from_bot, m.sent_at, :from_bot AND (
        SELECT count(*) FILTER (WHERE i.asked_at > m.sent_at - interval '1 hour' OR i.thread = nullif(:thread, ''))
                   >= {MOST_ANSWERS_TO_BOTS}
            OR count(*) FILTER (WHERE i.asked_at > m.sent_at - interval '1 day') >= {MOST_A_DAY_TO_BOTS}
        FROM inbox i WHERE i.channel_id = :channel AND i.from_bot AND (i.answered OR NOT i.finished)
    )
    FROM entries m JOIN channels c ON c.id = m.channel_id
    WHERE m.channel_id = :channel AND m.external_id = :id AND m.addressed AND NOT m.deleted AND NOT EXISTS (
        SELECT FROM entries earlier WHERE earlier.channel_id = :channel AND earlier.own AND earlier.kind = 'message'
          AND earlier.sent_at BETWEEN m.sent_at AND c.first_seen_at AND coalesce(earlier.thread, '') = :thread
    )
    ON CONFLICT DO NOTHING RETURNING finished
""")
# A thread's duties are done one at a time: the one that was begun, else the oldest. The unique index
# inbox_one_at_a_time decides if two processes pick different ones.
CLAIM = text(f"""
    WITH claimed AS (
        UPDATE inbox SET owner = :owner, attempts = attempts + 1
        WHERE message_id = (
            SELECT message_id FROM inbox WHERE channel_id = :channel AND thread = :thread AND NOT finished
            ORDER BY owner IS NULL, asked_at, message_id LIMIT 1
        ) AND NOT finished AND (owner IS NULL OR owner = :owner OR {OWNER_IS_GONE})
        RETURNING message_id, attempts, answered, drafted, now() - received_at AS age
    )
    SELECT {ENTRY_COLUMNS}, m.deleted, attempts, answered, drafted, age, {HAS_GRANTS} AS has_grants,
           {FOR_THE_MODEL} AS guidance, {MAY_STEER} AS may_steer, coalesce(m.edited_at, m.sent_at) AS said_at,
           {HAS_BRIEFING} AS has_briefing, (SELECT model FROM channels WHERE id = :channel)
    FROM claimed JOIN entries m ON m.id = claimed.message_id JOIN people p ON p.id = m.author_id
""")
UNATTENDED = text(f"""
    SELECT {CHANNEL_COLUMNS}, open.thread FROM (
        SELECT channel_id, thread FROM inbox WHERE NOT finished GROUP BY channel_id, thread
        HAVING bool_and(owner IS NULL OR owner = :owner OR {OWNER_IS_GONE})
    ) open JOIN channels c ON c.id = open.channel_id JOIN workspaces w ON w.id = c.workspace_id
""")
# One that was begun is left for a process that serves its place to tidy up, unless none has for a week more.
EXPIRE = text(f"""
    WITH expired AS (
        UPDATE inbox i SET finished = true WHERE NOT finished
          AND received_at < now() - CAST(:stale_after AS interval) - interval '7 days' * (attempts > 0)::int
          AND (received_at < now() - interval '{REPORT_LASTS.days} days' OR NOT EXISTS (
            SELECT FROM reports WHERE entry_id = i.message_id))
          AND NOT EXISTS (
            SELECT FROM inbox WHERE channel_id = i.channel_id AND thread = i.thread AND NOT finished
              AND owner IS NOT NULL AND NOT {OWNER_IS_GONE}
        ) RETURNING message_id
    )
    DELETE FROM outbox WHERE reply_to IN (TABLE expired) AND posted_id IS NULL
""")
GIVE_WAY = text("""
    UPDATE inbox i SET owner = NULL, attempts = 0
    WHERE message_id = :id AND owner = :owner AND attempts = 1 AND EXISTS (
        SELECT FROM inbox
        WHERE channel_id = i.channel_id AND thread = i.thread AND NOT finished AND asked_at < i.asked_at
    ) RETURNING 1
""")
IS_PENDING = text("SELECT 1 FROM inbox WHERE message_id = :id AND NOT finished")
MINE = "message_id = :id AND owner = :owner"
MARK_ANSWERED = text(f"UPDATE inbox SET answered = true, sources = :sources WHERE {MINE} AND NOT answered RETURNING 1")
MARK_DRAFTED = text(f"UPDATE inbox SET drafted = true WHERE {MINE} RETURNING 1")
COUNT_REWRITE = text(f"UPDATE inbox SET rewrites = rewrites + 1 WHERE {MINE} RETURNING rewrites")
MOVE_TO_CHANNEL = text(f"UPDATE inbox SET thread = '', owner = NULL WHERE {MINE}")
LOCK = text(f"SELECT sources FROM inbox WHERE {MINE} FOR UPDATE")
WITHDRAW = text(f"""
    SELECT withdraw_answer(message_id) FROM inbox
    WHERE {MINE} AND EXISTS (SELECT FROM outbox WHERE reply_to = :id AND body IS NOT NULL) FOR UPDATE
""")
FINISH = text(f"UPDATE inbox SET finished = true, sources = NULL WHERE {MINE}")
FINISH_IF_ANSWERED = text(f"{FINISH.text} AND answered")


@dataclass(frozen=True)
class Duty:
    owner: int
    scope: Scope
    place: Place
    question: Remembered
    withdrawn: bool  # the question was deleted
    attempt: int
    answered: bool  # its answer is in the outbox
    drafted: bool
    age: timedelta
    has_grants: bool  # of tools, or of another channel's memory
    guidance: str
    may_steer: bool  # a task is under way here
    said_at: datetime
    has_briefing: bool
    model: str | None  # the channel's own
    claimed_at: float = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        """Since the question was stored."""
        return round(self.age.total_seconds() + time.monotonic() - self.claimed_at, 3)

    @property
    def is_report(self) -> bool:
        """Nobody wrote its question; see hearth.tasks.reports."""
        return self.question.kind == "report"

    @property
    def is_unasked(self) -> bool:
        """An ambient post, which meets the hard gates again after any delay."""
        return self.is_report and self.question.title == "ambient"

    @property
    def is_result(self) -> bool:
        """Of a task. If it is withdrawn, the task is done again."""
        return self.is_report and self.question.title == "result"

    @property
    def is_in_terminal(self) -> bool:
        return self.place.channel.platform == LOCAL

    @property
    def conversation(self) -> str:
        """The thread for what comes later. The terminal's ends with its run, so there that is the channel itself."""
        return "" if self.is_in_terminal else self.place.thread or ""

    @property
    def resumed(self) -> bool:
        return self.attempt > 1

    @property
    def may_have_posted(self) -> bool:
        """An earlier attempt may have posted something that was never recorded."""
        return self.answered or self.drafted


class TakenOver(Exception):
    """Another process owns the duty now."""


def is_owed(message: Message, stale_after: timedelta) -> bool:
    return message.addressed and not message.own and datetime.now(UTC) - message.sent_at < stale_after


def is_owed_after_edit(message: Message, stale_after: timedelta) -> bool:
    """An edit that comes live may add a mention to a message of any age."""
    return is_owed(replace(message, sent_at=message.edited_at or message.sent_at), stale_after)


async def add(queries: Queries, scope: Scope, message: Message) -> bool:
    """True if this makes new work."""
    thread = message.answer_place.thread or ""
    rows = await queries.run(
        ADD, channel=scope.channel_id, id=message.id, thread=thread, from_bot=message.author.is_bot
    )
    return bool(rows) and not rows[0].finished


async def is_pending(queries: Queries, message_key: int) -> bool:
    return bool(await queries.run(IS_PENDING, id=message_key))


async def claim(queries: Queries, owner: int, scope: Scope, place: Place) -> Duty | None:
    for row in await queries.run(CLAIM, owner=owner, channel=scope.channel_id, thread=place.thread or ""):
        question = remembered_from(row)
        titled = Place(place.channel, place.thread, question.text)
        state = row.deleted, row.attempts, row.answered, row.drafted, row.age
        return Duty(
            owner,
            scope,
            titled,
            question,
            *state,
            row.has_grants,
            row.guidance,
            row.may_steer,
            row.said_at,
            row.has_briefing,
            row.model,
        )
    return None


async def unattended(queries: Queries, owner: int, stale_after: timedelta) -> list[Place]:
    """Where there is work that no other living process is doing. What has gone stale is dropped first."""
    if not await queries.run(UNATTENDED, owner=owner):
        return []
    await queries.run(EXPIRE, stale_after=stale_after)
    return [Place(channel_from(row), row.thread or None) for row in await queries.run(UNATTENDED, owner=owner)]


async def give_way(queries: Queries, duty: Duty) -> bool:
    """Put the duty back if an earlier question has turned up in its thread."""
    return bool(await queries.run(GIVE_WAY, id=duty.question.key, owner=duty.owner))


async def mark_answered(transaction: Queries, duty: Duty, sources: list[int]) -> None:
    await _as_owner(transaction, duty, MARK_ANSWERED, sources=sources)


async def mark_drafted(queries: Queries, duty: Duty) -> None:
    await _as_owner(queries, duty, MARK_DRAFTED)


async def count_rewrite(queries: Queries, duty: Duty) -> int:
    return int((await _as_owner(queries, duty, COUNT_REWRITE))[0].rewrites)


async def lock(transaction: Queries, duty: Duty) -> list[int] | None:
    """Hold off erasure. Return the keys of what the answer drew on, or None if one of those has changed."""
    sources: list[int] | None = (await _as_owner(transaction, duty, LOCK))[0].sources
    return sources


async def move_to_channel(queries: Queries, duty: Duty) -> None:
    await queries.run(MOVE_TO_CHANNEL, id=duty.question.key, owner=duty.owner)


async def withdraw(queries: Queries, duty: Duty) -> bool:
    """False if nothing of its answer is still to go out."""
    return bool(await queries.run(WITHDRAW, id=duty.question.key, owner=duty.owner))


async def finish_unless_withdrawn(queries: Queries, duty: Duty) -> None:
    """An answer that was withdrawn since the claim has left nothing to send, and is still owed."""
    await queries.run(FINISH_IF_ANSWERED, id=duty.question.key, owner=duty.owner)


async def finish(queries: Queries, duty: Duty) -> None:
    await queries.run(FINISH, id=duty.question.key, owner=duty.owner)


async def _as_owner(queries: Queries, duty: Duty, statement: TextClause, **values: object) -> Rows:
    if rows := await queries.run(statement, id=duty.question.key, owner=duty.owner, **values):
        return rows
    raise TakenOver
