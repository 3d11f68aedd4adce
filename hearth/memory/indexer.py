"""Embeds stored messages in the background."""

import asyncio
import json

import structlog
from sqlalchemy import text

from hearth.concurrency import backoff
from hearth.errors import HearthError
from hearth.memory.embedder import Embedder
from hearth.storage.database import Database

log = structlog.get_logger()

WAITING = text("""
    SELECT e.id, m.text FROM embeddings e JOIN messages m ON m.id = e.message_id
    WHERE e.vector IS NULL ORDER BY e.id DESC LIMIT 64
""")
FILL = text("""
    UPDATE embeddings e SET vector = CAST(given.vector AS halfvec)
    FROM unnest(CAST(:ids AS bigint[]), CAST(:vectors AS text[])) AS given (id, vector) WHERE e.id = given.id
""")


async def keep_embedding(database: Database, embedder: Embedder) -> None:
    failures = 0
    while True:
        try:
            await embedder.load()
            while waiting := await database.run(WAITING):
                vectors = await embedder.messages([row.text for row in waiting])
                await database.run(FILL, ids=[row.id for row in waiting], vectors=list(map(json.dumps, vectors)))
            failures = 0
            await asyncio.sleep(1)
        except HearthError as error:
            failures += 1
            if failures == 1:
                log.warning("embedding.paused", error=error)
            await asyncio.sleep(4 * backoff(failures, longest=150))
