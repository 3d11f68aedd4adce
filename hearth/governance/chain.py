"""Links audit rows into a hash chain, and verifies it.

Writers sign their own rows and wait on nothing. About once a second, one process numbers the new rows, links each to
the one before, and saves the chain's head outside the database. Each key has a chain of its own.
"""

import asyncio
import json
from collections.abc import Callable, Iterable
from contextlib import aclosing
from dataclasses import asdict, dataclass
from pathlib import Path

import structlog
from sqlalchemy import text

from hearth.errors import HearthError
from hearth.governance.audit import SIGNED, Audit, Key
from hearth.settings import read_text
from hearth.storage.database import Database, DatabaseDown, Queries, Row
from hearth.storage.private_files import write_whole

log = structlog.get_logger()

BATCH = 5000
ONE_AT_A_TIME = text("SELECT pg_advisory_xact_lock(hashtext('hearth'), hashtext('audit'))")
# Ordered as the index is, or Postgres would walk the whole log by id.
UNLINKED = text("""
    SELECT id, signature FROM audit WHERE key_id = :key AND position IS NULL ORDER BY position, id LIMIT :limit
""")
HEAD = text("""
    SELECT position, link FROM audit WHERE key_id = :key AND position IS NOT NULL ORDER BY position DESC LIMIT 1
""")
LINK_AT = text("SELECT link FROM audit WHERE key_id = :key AND position = :position")
LINK = text("""
    UPDATE audit SET (position, link) = (:after + given.number, given.link)
    FROM unnest(CAST(:ids AS bigint[]), CAST(:links AS bytea[])) WITH ORDINALITY AS given (id, link, number)
    WHERE audit.id BETWEEN given.id AND given.id  -- an equality could be planned as a scan of the whole log
""")
ROWS = text(f"SELECT id, key_id, position, link, signature, {SIGNED} FROM audit ORDER BY key_id, position, id")
COPIED = text("SELECT max(id) FROM audit GROUP BY signature HAVING count(*) > 1 ORDER BY 1 LIMIT 1")


@dataclass(frozen=True)
class Checkpoint:
    key: str
    position: int
    link: str

    @classmethod
    def read(cls, path: Path) -> Checkpoint:
        try:
            saved = json.loads(read_text(path))
            return cls(str(saved["key"]), int(saved["position"]), str(saved["link"]))
        except ValueError, KeyError, TypeError:
            raise HearthError(f"{path} is not a checkpoint.", "`hearth audit checkpoint` prints one.") from None

    def __str__(self) -> str:
        return json.dumps(asdict(self))

    async def holds(self, queries: Queries) -> bool:
        rows = await queries.run(LINK_AT, key=self.key, position=self.position)
        return any(row.link and row.link.hex() == self.link for row in rows)


@dataclass(frozen=True)
class Report:
    rows: int
    problem: str | None = None
    row: int | None = None  # the id of the first that is wrong


def saved_checkpoints(audit: Audit) -> list[Checkpoint]:
    return [Checkpoint.read(path) for path in sorted(audit.folder.glob("checkpoint-*.json"))]


async def head(queries: Queries, key: Key) -> Checkpoint:
    for position, link in await queries.run(HEAD, key=key.id):
        return Checkpoint(key.id, position, (link or b"").hex())
    return Checkpoint(key.id, 0, "")


async def extend(database: Database, audit: Audit) -> None:
    """Raises HearthError if the chain has lost its tail. Going on would cover the traces."""
    key, path = audit.key, audit.folder / f"checkpoint-{audit.key.id}.json"
    while await database.run(UNLINKED, key=key.id, limit=1):
        if path.exists() and not await Checkpoint.read(path).holds(database):
            raise HearthError("The audit log no longer has its last checkpoint.", "Run `hearth audit verify`.")
        async with database.transaction() as transaction:
            await transaction.run(ONE_AT_A_TIME)
            last = await head(transaction, key)
            rows, link, links = await transaction.run(UNLINKED, key=key.id, limit=BATCH), bytes.fromhex(last.link), []
            for row in rows:
                links.append(link := _link(key, link, row.id, row.signature))
            await transaction.run(LINK, after=last.position, ids=[row.id for row in rows], links=links)
        await asyncio.to_thread(write_whole, path, str(Checkpoint(key.id, last.position + len(rows), link.hex())))
        if len(rows) < BATCH:
            return


async def keep_extending(database: Database, audit: Audit) -> None:
    while True:
        try:
            await extend(database, audit)
        except DatabaseDown:
            pass
        except (HearthError, OSError) as error:
            log.error("audit.not_linked", error=error)
            await asyncio.sleep(60)
        await asyncio.sleep(1)


def _link(key: Key, before: bytes, row_id: int, signature: bytes) -> bytes:
    return key.sign(b"link" + before + row_id.to_bytes(8, signed=True) + signature)


async def verify(
    database: Database,
    keys: Iterable[Key],
    checkpoints: Iterable[Checkpoint],
    progress: Callable[[int], None] = lambda _: None,
) -> Report:
    walk = _Walk({key.id: key for key in keys})
    async with aclosing(database.stream(ROWS)) as batches:
        async for rows in batches:
            for row in rows:
                if problem := walk.step(row):
                    return Report(walk.rows, problem, row.id)
            progress(walk.rows)
    for [copy] in await database.run(COPIED):
        return Report(walk.rows, f"Row {copy} is a copy of an earlier row.", copy)
    for checkpoint in checkpoints:
        if checkpoint.position and not await checkpoint.holds(database):
            length, last, _ = walk.heads.get(checkpoint.key, (0, None, b""))
            problem = f"The log had {checkpoint.position:,} rows at a checkpoint, and "
            if length >= checkpoint.position:
                return Report(
                    walk.rows, problem + "the last of those is another now: its tail was cut off or replaced."
                )
            return Report(walk.rows, problem + f"has {length:,}: it was cut off{f' after row {last}' if last else ''}.")
    return Report(walk.rows)


class _Walk:
    def __init__(self, keys: dict[str, Key]) -> None:
        self._keys = keys
        self.heads: dict[str, tuple[int, int | None, bytes]] = {}  # each chain's length, last row and last link
        self.rows = 0

    def step(self, row: Row) -> str | None:
        row_id, key_id, position, link, signature, at, *fields = row
        if (key := self._keys.get(key_id)) is None:
            return f"Row {row_id} is signed with another key ({key_id}). If that key is yours, give it with --key."
        if signature != key.sign_row(at, fields):
            return f"Row {row_id} was changed."
        if position is not None:
            length, last, before = self.heads.get(key_id, (0, None, b""))
            if position > length + 1:
                where = f"between rows {last} and {row_id}" if last else f"before row {row_id}"
                return f"{position - length - 1:,} row{'s were' if position > length + 2 else ' was'} removed {where}."
            if position != length + 1 or link != _link(key, before, row_id, signature):
                return f"Row {row_id} is out of order: it was moved, or put in the place of another."
            self.heads[key_id] = position, row_id, link
        self.rows += 1
        return None
