"""One-time links into the console, and the sign-ins that they become. Only digests of their secrets are stored."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import text

from hearth.settings import Settings
from hearth.storage.database import Queries

LINK_MINUTES = 15

COLUMNS = "id, is_link, person, workspace_id, began_at, expires_at"
ADD = text(f"""
    WITH stale AS (DELETE FROM sign_ins WHERE expires_at < now())
    INSERT INTO sign_ins (digest, is_link, person, workspace_id, expires_at)
    VALUES (:digest, :is_link, :person, :workspace, now() + :lasts) RETURNING {COLUMNS}
""")
LIVE = "digest = :digest AND is_link = :is_link AND expires_at > now()"
FIND = text(f"SELECT {COLUMNS} FROM sign_ins WHERE {LIVE}")
TAKE = text(f"DELETE FROM sign_ins WHERE {LIVE} RETURNING {COLUMNS}")
MATCHING = """person = coalesce(:person, person) AND expires_at > now()
    AND (CAST(:workspace AS bigint) IS NULL OR workspace_id = :workspace)"""
LISTED = text(f"SELECT {COLUMNS} FROM sign_ins WHERE {MATCHING} AND NOT is_link ORDER BY id DESC LIMIT 200")
END = text(f"DELETE FROM sign_ins WHERE {MATCHING} AND id = coalesce(:id, id) RETURNING {COLUMNS}")
TIE = text("""
    INSERT INTO identities VALUES (:issuer, :subject, :person, :workspace)
    ON CONFLICT (issuer, subject) DO UPDATE SET person = :person, workspace_id = :workspace
""")
TIED = text("SELECT person, workspace_id FROM identities WHERE issuer = :issuer AND subject = :subject")
IS_TIED = text("SELECT 1 FROM identities WHERE person = :person")
UNTIE = text("DELETE FROM identities WHERE person = :person RETURNING 1")


@dataclass(frozen=True)
class SignIn:
    id: int
    is_link: bool
    person_id: str
    workspace_id: int | None
    began_at: datetime
    expires_at: datetime


def digest_of(secret: str) -> bytes:
    """A secret is random, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()


async def begin(
    queries: Queries, person_id: str, workspace_id: int | None, lasts: timedelta, *, is_link: bool = False
) -> tuple[str, SignIn]:
    secret = secrets.token_hex(24)
    [row] = await queries.run(
        ADD, digest=digest_of(secret), is_link=is_link, person=person_id, workspace=workspace_id, lasts=lasts
    )
    return secret, SignIn(*row)


async def link_for(queries: Queries, settings: Settings, person_id: str, workspace_id: int | None) -> str:
    secret, _ = await begin(queries, person_id, workspace_id, timedelta(minutes=LINK_MINUTES), is_link=True)
    return f"{settings.console_url}/login?code={secret}"


async def find(queries: Queries, secret: str, *, is_link: bool = False) -> SignIn | None:
    return next((SignIn(*row) for row in await queries.run(FIND, digest=digest_of(secret), is_link=is_link)), None)


async def take_link(queries: Queries, secret: str) -> SignIn | None:
    return next((SignIn(*row) for row in await queries.run(TAKE, digest=digest_of(secret), is_link=True)), None)


async def listed(queries: Queries, *, person: str | None = None, workspace: int | None = None) -> list[SignIn]:
    return [SignIn(*row) for row in await queries.run(LISTED, person=person, workspace=workspace)]


async def end(
    queries: Queries, *, number: int | None = None, person: str | None = None, workspace: int | None = None
) -> list[SignIn]:
    """Every one that matches all that is given, and such links as have not been opened."""
    return [SignIn(*row) for row in await queries.run(END, id=number, person=person, workspace=workspace)]


async def tie(queries: Queries, issuer: str, subject: str, sign_in: SignIn) -> None:
    await queries.run(TIE, issuer=issuer, subject=subject, person=sign_in.person_id, workspace=sign_in.workspace_id)


async def tied(queries: Queries, issuer: str, subject: str) -> tuple[str, int] | None:
    return next(((row[0], row[1]) for row in await queries.run(TIED, issuer=issuer, subject=subject)), None)


async def is_tied(queries: Queries, person_id: str) -> bool:
    return bool(await queries.run(IS_TIED, person=person_id))


async def untie(queries: Queries, person_id: str) -> bool:
    return bool(await queries.run(UNTIE, person=person_id))
