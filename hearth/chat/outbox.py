"""The outbox table: the messages of an answer, committed before any is posted."""

from dataclasses import dataclass

from sqlalchemy import text

from hearth.chat.duties import Duty
from hearth.storage.database import Queries

ADD = text("""
    INSERT INTO outbox (channel_id, reply_to, position, body, remembered, approval, mention, file, title)
    SELECT :channel, :reply_to, * FROM unnest(
        CAST(:position AS integer[]), CAST(:body AS text[]), CAST(:remembered AS text[]), CAST(:approval AS text[]),
        CAST(:mention AS text[]), CAST(:file AS text[]), CAST(:title AS text[]))
""")
UNSENT = text("""
    SELECT position, body, remembered, approval, mention, file, title FROM outbox
    WHERE reply_to = :reply_to AND body IS NOT NULL ORDER BY position
""")
TAKE_BACK = text(
    "DELETE FROM outbox WHERE reply_to = :reply_to AND position = :position AND body IS NOT NULL RETURNING 1"
)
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
    remembered: str = ""
    approval: str | None = None  # the code that its buttons carry
    mention: str | None = None
    file: str | None = None  # a name, if the body goes as a file
    title: str | None = None  # under which search is to find what is remembered


async def add(transaction: Queries, duty: Duty, parts: list[Part]) -> None:
    columns = {name: [getattr(part, name) for part in parts] for name in Part.__dataclass_fields__}
    await transaction.run(ADD, channel=duty.scope.channel_id, reply_to=duty.question.key, **columns)


async def replace_last(transaction: Queries, duty: Duty, last: Part, bodies: list[str]) -> None:
    if await transaction.run(TAKE_BACK, reply_to=duty.question.key, position=last.position):
        await add(transaction, duty, [Part(position, body) for position, body in enumerate(bodies, last.position)])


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
