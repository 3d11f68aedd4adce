"""How much work is waiting, over the whole install."""

from sqlalchemy import text

from hearth.storage.database import Queries
from hearth.tasks.records import UNDER_WAY

MOST_COUNTED = 100_000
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
