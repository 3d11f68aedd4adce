"""What a person has been asked to say `yes` to, or to make clear."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from sqlalchemy import text

from hearth.chat.duties import Duty
from hearth.storage.database import Queries

MINUTES = 15
HOW = f"Reply `@hearth yes` here within {MINUTES} minutes"

WHO = "channel_id = :channel AND thread = :thread AND person = :person"
ASK = text(f"""
    INSERT INTO confirmations
    VALUES (:channel, :thread, :person, :request, :command, :keys, now() + interval '{MINUTES} minutes', :detail)
    ON CONFLICT (channel_id, thread, person) DO UPDATE SET (request_id, command, keys, expires_at, detail) = (
        excluded.request_id, excluded.command, excluded.keys, excluded.expires_at, excluded.detail)
""")
PENDING = text(f"""
    SELECT command, request_id, keys, expires_at < now(), (SELECT text FROM entries WHERE id = request_id), detail
    FROM confirmations WHERE {WHO}
""")
PENDING_ELSEWHERE = text("""
    SELECT command FROM confirmations
    WHERE channel_id = :channel AND thread <> :thread AND person = :person AND expires_at > now()
      AND command <> 'schedule'
""")
SETTLE = text(f"DELETE FROM confirmations WHERE {WHO}")

Effect = Callable[[Queries], Awaitable[object]]


@dataclass(frozen=True)
class Pending:
    command: str
    request_id: int
    keys: list[int] | None
    expired: bool
    text: str
    detail: str | None


def ask(duty: Duty, command: str, keys: list[int] | None, detail: str | None = None) -> Effect:
    asked = {"request": duty.question.key, "command": command, "keys": keys, "detail": detail}
    return lambda queries: queries.run(ASK, **_who(duty), **asked)


def settle(duty: Duty) -> Effect:
    return lambda queries: queries.run(SETTLE, **_who(duty))


async def pending(queries: Queries, duty: Duty) -> Pending | None:
    return next((Pending(*row) for row in await queries.run(PENDING, **_who(duty))), None)


async def pending_elsewhere(queries: Queries, duty: Duty) -> str | None:
    """The command, if they were asked in another thread."""
    return next((row.command for row in await queries.run(PENDING_ELSEWHERE, **_who(duty))), None)


def _who(duty: Duty) -> dict[str, object]:
    return {"channel": duty.scope.channel_id, "thread": duty.place.thread or "", "person": duty.question.author_id}
