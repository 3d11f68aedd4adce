"""How much work is waiting, and how answers have been going, over the whole install."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import text

from hearth.governance import trail
from hearth.storage.database import Database, Queries
from hearth.tasks.records import UNDER_WAY

MOST_COUNTED = 100_000
LATELY = timedelta(minutes=15)
QUEUES = {
    "answers": "inbox WHERE NOT finished",
    "embeddings": "embeddings WHERE signs IS NULL",
    "ambient": "ambient_queue",
    "tasks": f"tasks WHERE {UNDER_WAY}",
}
COUNTS = text(
    "SELECT "
    + ", ".join(f"(SELECT count(*) FROM (SELECT FROM {rows} LIMIT {MOST_COUNTED}) one)" for rows in QUEUES.values())
)


async def queues(queries: Queries) -> dict[str, int]:
    return dict(zip(QUEUES, (await queries.run(COUNTS))[0], strict=True))


async def answers_lately(database: Database) -> dict[str, int]:
    """Those that a model wrote, and those that only say why it could not."""
    since = datetime.now(UTC) - LATELY
    wanted = {one: trail.Filter(since, action="reply", outcomes=[one], exactly=True) for one in ("answered", "failed")}
    return {outcome: await trail.count(database, rows, MOST_COUNTED) for outcome, rows in wanted.items()}
