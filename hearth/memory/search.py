"""Finds a channel's messages by keyword and by meaning."""

from dataclasses import dataclass

from sqlalchemy import text

from hearth.governance.policy import Scope
from hearth.memory.embedder import Embedder
from hearth.memory.recall import MESSAGE_COLUMNS, Remembered, remembered_from
from hearth.memory.text import storable
from hearth.storage.database import Database

LONGEST_QUERY = 1000  # characters

# A keyword counts by its rarity in the channel, as in BM25, and any one is enough: Postgres's own query parsers demand
# them all. Vectors are compared exactly, because an approximate index can miss a small channel in a large database.
# Both scores run from 0 to 1. hearth's own answers are not evidence, and questions put to it count for little.
SEARCH = text(rf"""
    WITH matches AS (
        SELECT m.id, length(m.words) AS size, count(*) OVER (PARTITION BY term) AS messages_with_term
        FROM unnest(tsvector_to_array(to_tsvector('english', :query))) AS term, LATERAL (
            SELECT id, words FROM messages WHERE channel_id = :channel AND NOT own AND id <> :asking
              AND words @@ CAST('''' || replace(replace(term, '\', '\\'), '''', '''''') || '''' AS tsquery)
            OFFSET 0
        ) m
    ), by_keyword AS (
        SELECT id, sum(ln(1 + 200.0::float8 / messages_with_term)) / (1 + 0.01::float8 * size) AS score
        FROM matches GROUP BY id, size ORDER BY score DESC, id DESC LIMIT 50
    ), by_meaning AS (
        SELECT message_id AS id, -(vector <#> (SELECT CAST(CAST(:vector AS real[]) AS halfvec))) AS score
        FROM embeddings WHERE channel_id = :channel AND vector IS NOT NULL AND message_id <> :asking
          AND CAST(:vector AS real[]) IS NOT NULL
        ORDER BY score DESC LIMIT 50
    ), candidates AS (
        SELECT id, coalesce(k.score / max(k.score) OVER (), 0) + coalesce(v.score, 0) AS score
        FROM by_keyword k FULL JOIN by_meaning v USING (id) WHERE k.id IS NOT NULL OR v.score > 0.25
    ), best AS (
        SELECT id, m.thread, m.external_id, m.sent_at,
               score * CASE WHEN m.addressed AND m.text LIKE '%?%' THEN 0.3 ELSE 1 END AS score
        FROM candidates, LATERAL (SELECT thread, external_id, sent_at, addressed, text FROM messages
                                  WHERE id = candidates.id OFFSET 0) m
        ORDER BY score DESC, id DESC LIMIT :limit
    )
    SELECT {MESSAGE_COLUMNS}, best.id AS hit FROM best, LATERAL (
        SELECT best.id
        UNION
        (SELECT id FROM messages WHERE channel_id = :channel AND thread = coalesce(best.thread, best.external_id)
           AND sent_at > best.sent_at AND NOT own AND NOT addressed AND text <> '' ORDER BY sent_at LIMIT 2)
        UNION
        (SELECT id FROM messages WHERE channel_id = :channel AND thread IS NULL AND best.thread IS NULL
           AND sent_at > best.sent_at AND sent_at < best.sent_at + interval '1 hour'
           AND NOT own AND NOT addressed AND text <> '' ORDER BY sent_at LIMIT 1)
    ) shown, LATERAL (SELECT * FROM messages WHERE id = shown.id OFFSET 0) m JOIN people p ON p.id = m.author_id
    ORDER BY best.score DESC, best.id DESC, m.id <> best.id, m.sent_at
""")


@dataclass(frozen=True)
class Hit:
    message: Remembered
    followed_by: list[Remembered]  # what matches is often a question, and its answer comes next


class Search:
    def __init__(self, database: Database, embedder: Embedder) -> None:
        self._database = database
        self._embedder = embedder

    async def __call__(self, scope: Scope, query: str, *, limit: int = 10, asking: int = 0) -> list[Hit]:
        """Best first. `asking` is the key of a message that must not find itself."""
        query = storable(query[:LONGEST_QUERY])
        vector = await self._embedder.query(query)
        rows = await self._database.run(
            SEARCH, channel=scope.channel_id, query=query, vector=vector, limit=limit, asking=asking
        )
        hits: list[Hit] = []
        for row in rows:
            if row.key == row.hit:
                hits.append(Hit(remembered_from(row), []))
            else:
                hits[-1].followed_by.append(remembered_from(row))
        return hits
