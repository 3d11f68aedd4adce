"""Embeds stored entries in the background. One process does it at a time, and its model is the one in force."""

import asyncio
import json
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import structlog
from sqlalchemy import text

from hearth.concurrency import Courtesy, backoff, until_first_ends
from hearth.errors import HearthError
from hearth.governance import policy
from hearth.governance.meter import BudgetSpent
from hearth.memory.embedder import Embedder
from hearth.storage.database import Database, DatabaseDown, Queries
from hearth.storage.presence import OWNER_IS_GONE, while_present

log = structlog.get_logger()

TAKE_CHARGE = text(f"UPDATE embedder SET owner = :owner WHERE owner IS NULL OR {OWNER_IS_GONE} RETURNING model")
SET_MODEL = text("UPDATE embedder SET model = :model WHERE owner = :owner")
DROP_VECTORS = text("UPDATE embeddings SET vector = NULL, signs = NULL WHERE signs IS NOT NULL")
TEXTS = """
    SELECT e.id, concat_ws(': ', coalesce(m.title, p.name), m.text) AS text, e.channel_id,
           (SELECT workspace_id FROM channels WHERE id = e.channel_id)
    FROM embeddings e JOIN entries m ON m.id = e.entry_id JOIN people p ON p.id = m.author_id WHERE e.signs IS NULL
"""
WAITING = text(f"{TEXTS} AND e.channel_id <> ALL(:resting) ORDER BY e.id DESC LIMIT 64")
OF_ENTRY = text(f"{TEXTS} AND e.entry_id = :key AND (SELECT model FROM embedder) = :model")
FILL = text("""
    UPDATE embeddings e
    SET vector = CAST(given.vector AS halfvec), signs = binary_quantize(CAST(given.vector AS halfvec))
    FROM unnest(CAST(:ids AS bigint[]), CAST(:vectors AS text[])) AS given (id, vector)
    WHERE e.id = given.id AND e.id = ANY(:ids)
      AND EXISTS (SELECT FROM embedder WHERE model = :model AND coalesce(owner = :owner, true) FOR SHARE)
""")
PROGRESS = text("""
    SELECT model, owner, (SELECT count(*) FROM embeddings WHERE signs IS NOT NULL),
           (SELECT count(*) FROM embeddings WHERE signs IS NULL) FROM embedder
""")
# Scanning signs is quick only while their pages are marked all-visible.
TIDY = text("VACUUM (ANALYZE) embeddings, entries")
TIDY_AFTER = 2000  # entries
REPORT_EVERY = 30  # seconds


@dataclass(frozen=True)
class Progress:
    model: str | None
    owner: int | None
    embedded: int
    waiting: int


async def progress(queries: Queries) -> Progress:
    return Progress(*(await queries.run(PROGRESS))[0])


async def keep_embedding(database: Database, embedder: Embedder, owner: int, *, give_up: bool = False) -> None:
    """With `give_up`, a failing embedder raises instead of being tried again later."""
    while not (in_charge := await database.run(TAKE_CHARGE, owner=owner)):  # noqa: ASYNC110 - another process has it
        await asyncio.sleep(1)
    model, failures = in_charge[0].model, 0
    courtesy = Courtesy()
    while True:
        try:
            await embedder.load()
            if model != embedder.name:
                await _switch(database, embedder, owner)
                model = embedder.name
            await _catch_up(database, embedder, owner, courtesy)
            failures = 0
            await asyncio.sleep(1)
        except DatabaseDown:
            raise
        except HearthError as error:
            if give_up:
                raise
            failures += 1
            if failures == 1:
                log.warning("embedding.paused", error=error)
            await asyncio.sleep(4 * backoff(failures, longest=5 if isinstance(error, BudgetSpent) else 150))


async def _switch(database: Database, embedder: Embedder, owner: int) -> None:
    await embedder.entries(["test"], policy.NOWHERE)  # a mistyped name must not cost the vectors that there are
    log.info("embedding.switching", model=embedder.name)
    async with database.transaction() as transaction:
        await transaction.run(SET_MODEL, model=embedder.name, owner=owner)
        await transaction.run(DROP_VECTORS)


async def _catch_up(database: Database, embedder: Embedder, owner: int, courtesy: Courtesy) -> None:
    done, reported = 0, time.monotonic()
    spent: dict[int, BudgetSpent] = {}  # one channel's budget must not hold up the others
    while True:
        await courtesy.give_way()  # before reading: what is erased in the pause must not reach the embedder
        if not (waiting := await database.run(WAITING, resting=list(spent))):
            break
        texts: dict[policy.Scope, dict[int, str]] = defaultdict(dict)
        for row in waiting:
            texts[policy.within_channel(row.channel_id, row.workspace_id)][row.id] = row.text
        vectors: dict[int, str] = {}
        for scope, batch in texts.items():
            try:
                vectors |= await _vectors(embedder, batch, scope)
            except BudgetSpent as error:
                spent[scope.channel_id] = error
        await database.run(FILL, ids=list(vectors), vectors=list(vectors.values()), model=embedder.name, owner=owner)
        done += len(vectors)
        if time.monotonic() - reported > REPORT_EVERY:
            reported, state = time.monotonic(), await progress(database)
            log.info("embedding.progress", embedded=state.embedded, waiting=state.waiting)
    await tidy(database, after=done)
    if spent:
        raise spent.popitem()[1]


async def embed_now(database: Database, embedder: Embedder, scope: policy.Scope, key: int) -> None:
    """So that the very next search finds it by meaning. If it cannot be done, it waits its turn."""
    if texts := {row.id: row.text for row in await database.run(OF_ENTRY, key=key, model=embedder.name)}:
        with suppress(HearthError):
            await embedder.load()
            vectors = await _vectors(embedder, texts, scope)
            await database.run(FILL, ids=list(vectors), vectors=list(vectors.values()), model=embedder.name, owner=None)


async def _vectors(embedder: Embedder, texts: dict[int, str], scope: policy.Scope) -> dict[int, str]:
    embedded = await embedder.entries(list(texts.values()), scope)
    return {key: json.dumps([round(x, 5) for x in one]) for key, one in zip(texts, embedded, strict=True)}


async def tidy(database: Database, after: int) -> None:
    """After so many entries were written. Autovacuum would get to it, but a command may end before it does."""
    if after >= TIDY_AFTER:
        await database.run(TIDY)


async def wait_until_embedded(
    database: Database, embedder: Embedder, report: Callable[[Progress], None] = lambda _: None
) -> None:
    """Do the embedding, unless a running server is doing it."""

    async def watch(mine: int) -> None:
        await asyncio.sleep(0.3)  # for the indexer to take charge, if nobody has
        while (state := await progress(database)).waiting or (state.owner == mine and state.model != embedder.name):
            report(state)
            await asyncio.sleep(0.3)
        await tidy(database, after=state.embedded)

    await embedder.load()
    await while_present(
        database,
        lambda owner: until_first_ends(keep_embedding(database, embedder, owner, give_up=True), watch(owner)),
    )
