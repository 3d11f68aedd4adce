"""The outbox table: the messages of an answer, committed before any is posted."""

from dataclasses import dataclass

from sqlalchemy import text

from hearth.chat.duties import Duty
from hearth.storage.database import Queries

ADD = text("""
    INSERT INTO outbox (channel_id, reply_to, position, body, remembered, approval)
    SELECT :channel, :reply_to, position, body, CASE position WHEN 1 THEN :remembered ELSE '' END,
           CASE position WHEN cardinality(CAST(:bodies AS text[])) THEN :approval END
    FROM unnest(CAST(:bodies AS text[])) WITH ORDINALITY AS given (body, position)
""")
UNSENT = text("""
    SELECT position, body, remembered, approval FROM outbox
    WHERE reply_to = :reply_to AND body IS NOT NULL ORDER BY position
""")
MARK_POSTED = text("""
    INSERT INTO outbox (channel_id, reply_to, position, posted_id) VALUES (:channel, :reply_to, :position, :posted_id)
    ON CONFLICT (reply_to, position) DO UPDATE SET posted_id = :posted_id, body = NULL, remembered = NULL
""")
DISCARD = text("UPDATE outbox SET body = NULL, remembered = NULL WHERE reply_to = :reply_to")
ACCOUNTED_FOR = text("""
    SELECT posted_id FROM outbox WHERE channel_id = :channel AND posted_id = ANY(:ids)
    UNION ALL SELECT posted_id FROM notices WHERE posted_id = ANY(:ids)
""")


@dataclass(frozen=True)
class Part:
    position: int
    body: str
    remembered: str
    approval: str | None  # the code that its buttons carry


async def add(transaction: Queries, duty: Duty, bodies: list[str], remembered: str, approval: str | None) -> list[Part]:
    """An approval's buttons go on the last message."""
    where = {"channel": duty.scope.channel_id, "reply_to": duty.question.key}
    await transaction.run(ADD, **where, bodies=bodies, remembered=remembered, approval=approval)
    return [
        Part(position, body, remembered if position == 1 else "", approval if position == len(bodies) else None)
        for position, body in enumerate(bodies, 1)
    ]


async def unsent(queries: Queries, duty: Duty) -> list[Part]:
    return [Part(*row) for row in await queries.run(UNSENT, reply_to=duty.question.key)]


async def mark_posted(queries: Queries, duty: Duty, part: Part, posted_id: str) -> None:
    await queries.run(
        MARK_POSTED,
        channel=duty.scope.channel_id,
        reply_to=duty.question.key,
        position=part.position,
        posted_id=posted_id,
    )


async def discard(queries: Queries, duty: Duty) -> None:
    await queries.run(DISCARD, reply_to=duty.question.key)


async def accounted_for(queries: Queries, duty: Duty, posted_ids: list[str]) -> set[str]:
    return {row.posted_id for row in await queries.run(ACCOUNTED_FOR, channel=duty.scope.channel_id, ids=posted_ids)}
