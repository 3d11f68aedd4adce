"""What of a channel belongs in Letta."""

from sqlalchemy import text

from hearth.governance.policy import Scope
from hearth.memory import recall
from hearth.storage.database import Queries

VERSION = "md5(CAST(ROW(m.revision, m.title, m.tags) AS text))"
CURRENT = text(f"""
    SELECT id, {VERSION} AS version FROM entries m
    WHERE channel_id = :channel AND kind = 'memory' AND NOT (deleted OR archived OR is_borrowed(id, channel_id))
      AND NOT EXISTS (SELECT FROM links WHERE to_id = m.id AND relation = 'supersedes' OFFSET 0)
    ORDER BY id DESC
""")


async def memories(queries: Queries, scope: Scope) -> dict[int, str]:
    """The version of each, by its key, newest first."""
    return {row.id: row.version for row in await queries.run(CURRENT, channel=scope.channel_id)}


async def summary(queries: Queries, scope: Scope) -> str:
    """It is written from people's messages here, and never from hearth's answers."""
    return "".join(entry.text for entry in await recall.by_id(queries, scope, [recall.SUMMARY_ID]))
