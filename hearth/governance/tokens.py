"""API tokens. Only the digest of one is stored, and what it reaches is in policy's tuples."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import text

from hearth.governance import tuples
from hearth.governance.fga.evaluator import Fact
from hearth.governance.sign_ins import digest_of
from hearth.storage.database import Database, Queries

PREFIX = "hearth_"
RIGHTS = ("read_token", "write_token")

COLUMNS = "id, name, maker, workspace_id, may_write, per_minute, made_at, expires_at, used_at"
ADD = text(f"""
    INSERT INTO tokens (digest, name, maker, workspace_id, may_write, per_minute, expires_at)
    VALUES (:digest, :name, :maker, :workspace, :may_write, :per_minute, now() + :lasts) RETURNING {COLUMNS}
""")
FIND = text(f"""
    WITH used AS (
        UPDATE tokens SET used_at = now()
        WHERE digest = :digest AND expires_at > now() AND coalesce(used_at < now() - interval '1 minute', true)
    ) SELECT {COLUMNS} FROM tokens WHERE digest = :digest AND expires_at > now()
""")
LISTED = text(f"""
    SELECT {COLUMNS} FROM tokens WHERE maker = coalesce(:maker, maker)
      AND (CAST(:workspace AS bigint) IS NULL OR workspace_id = :workspace) ORDER BY id DESC
""")
REACH = text("SELECT subject, object FROM tuples WHERE subject = ANY(:subjects) AND relation = ANY(:rights)")
REMOVE = text("""
    WITH rights AS (DELETE FROM tuples WHERE subject = :subject) DELETE FROM tokens WHERE id = :id RETURNING 1
""")


@dataclass(frozen=True)
class Token:
    id: int
    name: str
    maker: str
    workspace_id: int | None
    may_write: bool
    per_minute: int
    made_at: datetime
    expires_at: datetime
    used_at: datetime | None

    @property
    def subject(self) -> str:
        return f"token:{self.id}"

    def right_to(self, memory: str) -> Fact:
        return Fact(self.subject, RIGHTS[self.may_write], memory)


async def add(transaction: Queries, memories: Iterable[str], lasts: timedelta, **fields: object) -> tuple[str, Token]:
    secret = PREFIX + secrets.token_hex(24)
    token = Token(*(await transaction.run(ADD, digest=digest_of(secret), lasts=lasts, **fields))[0])
    await tuples.add(transaction, map(token.right_to, memories))
    return secret, token


async def find(database: Database, secret: str) -> Token | None:
    return next((Token(*row) for row in await database.run(FIND, digest=digest_of(secret))), None)


async def listed(queries: Queries, *, maker: str | None, workspace: int | None) -> list[Token]:
    return [Token(*row) for row in await queries.run(LISTED, maker=maker, workspace=workspace)]


async def reach(queries: Queries, found: list[Token]) -> dict[Token, list[int]]:
    """The keys of the channels that each was given."""
    keys: dict[str, list[int]] = {token.subject: [] for token in found}
    for subject, memory in await queries.run(REACH, subjects=list(keys), rights=list(RIGHTS)):
        keys[subject].append(int(tuples.id_in(memory)))
    return {token: sorted(keys[token.subject]) for token in found}


async def remove(transaction: Queries, token: Token) -> None:
    await transaction.run(REMOVE, subject=token.subject, id=token.id)
