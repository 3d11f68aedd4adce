"""Has Postgres pick the entries that are worth ranking. Its work is bounded, but for one scan of a channel's signs."""

import re
from dataclasses import dataclass
from string import Template

from sqlalchemy import text

from hearth.governance.policy import Scope
from hearth.memory import terms
from hearth.memory.embedder import QueryVector
from hearth.memory.query import Query
from hearth.memory.recall import ENTRY_COLUMNS
from hearth.storage.database import Queries, Rows

COMMON = 500  # a term in this many entries counts as common, and no more of them are read
LARGE = 10_000  # a channel is not counted beyond this
BY_KEYWORD, BY_MEANING, BY_SIGNS = 24, 16, 120
NEIGHBOURS = 4  # on each side
MOST_CHANNELS = 8  # that one search reads in full

# Seeds come from keywords and from meaning, at most three of one shape, and bring their neighbours along.
#
# The postings of a common term are cut short, so entries with two common terms, and the latest with any, are looked up
# as well. Vectors are narrowed by their signs and then compared exactly; there is no approximate index that could miss
# a small channel. `channel_id + 0` keeps the planner on the index of terms.
_CANDIDATES = Template(f"""
    WITH size AS (
        SELECT count(*) AS entries
        FROM (SELECT FROM entries WHERE channel_id = :channel $earlier LIMIT {LARGE}) counted
    ), whole AS MATERIALIZED (
        SELECT term, m.* FROM unnest(CAST(:terms AS integer[])) AS term, LATERAL (
            SELECT id, shape, kind FROM entries WHERE terms @> ARRAY[term] AND channel_id + 0 = :channel $earlier
            LIMIT {COMMON}
        ) m
    ), partial AS MATERIALIZED (
        SELECT term, m.* FROM unnest(CAST(:spelt AS integer[]), CAST(:patterns AS text[])) AS s (term, pattern),
        LATERAL (
            SELECT id, shape, kind FROM entries WHERE channel_id = :channel AND long_words LIKE pattern $earlier
            LIMIT 50
        ) m WHERE term NOT IN (SELECT term FROM whole)
    ), spread AS MATERIALIZED (
        SELECT term, count(*) AS entries FROM (TABLE whole UNION ALL TABLE partial) postings GROUP BY term
    ), common AS MATERIALIZED (
        SELECT term FROM spread WHERE entries >= {COMMON} ORDER BY array_position(:terms, term) LIMIT 6
    ), postings AS (
        TABLE whole UNION ALL TABLE partial
        UNION
        SELECT unnest(ARRAY[a.term, b.term]), m.* FROM common a JOIN common b ON a.term < b.term, LATERAL (
            SELECT id, shape, kind FROM entries WHERE terms @> ARRAY[a.term, b.term] AND channel_id + 0 = :channel
            $earlier LIMIT 150
        ) m
        UNION
        SELECT term, id, shape, kind FROM common, (
            (SELECT id, shape, kind, terms FROM entries WHERE channel_id = :channel AND EXISTS (TABLE common)
               AND kind = 'message' $earlier ORDER BY sent_at DESC LIMIT {COMMON})
            UNION ALL
            (SELECT id, shape, kind, terms FROM entries WHERE channel_id = :channel AND EXISTS (TABLE common)
               AND kind = 'memory' $earlier ORDER BY id DESC LIMIT {COMMON})
            UNION ALL
            (SELECT id, shape, kind, terms FROM entries
             WHERE terms @> ARRAY(TABLE common) AND (SELECT count(*) FROM common) > 2 AND channel_id + 0 = :channel
             $earlier LIMIT 150)
        ) m WHERE term = ANY(m.terms)
    ), by_keyword AS (
        SELECT id, shape, sum(ln(1 + size.entries::float8 / spread.entries)) * (1 + (kind = 'memory')::int) AS score
        FROM postings JOIN spread USING (term), size GROUP BY id, shape, kind
    ), vector AS MATERIALIZED (
        SELECT CAST(CAST(:vector AS real[]) AS halfvec) AS sought FROM embedder WHERE model = :model
    ), by_meaning AS (
        SELECT entry_id AS id, (SELECT shape FROM entries WHERE id = near.entry_id) AS shape,
               (SELECT -(e.vector <#> (TABLE vector)) FROM embeddings e WHERE e.entry_id = near.entry_id) AS score
        FROM (
            SELECT entry_id FROM embeddings WHERE channel_id = :channel AND signs IS NOT NULL AND EXISTS (TABLE vector)
            $not_later ORDER BY signs <~> (SELECT binary_quantize(sought) FROM vector) LIMIT {BY_SIGNS}
        ) near OFFSET 0
    ), seeds AS (
        (SELECT id FROM (SELECT *, row_number() OVER (PARTITION BY shape ORDER BY score DESC, id DESC)
                         FROM by_keyword) k
         WHERE row_number <= 3 AND id <> :asking ORDER BY score DESC, id DESC LIMIT {BY_KEYWORD} + :more)
        UNION
        (SELECT id FROM (SELECT *, row_number() OVER (PARTITION BY shape ORDER BY score DESC, id DESC)
                         FROM by_meaning) v
         WHERE row_number <= 2 AND id <> :asking ORDER BY score DESC, id DESC LIMIT {BY_MEANING} + :more)
    ), wanted AS (
        SELECT DISTINCT around.id FROM seeds,
        LATERAL (SELECT id, external_id, coalesce(thread, '') AS strand, sent_at
                 FROM entries WHERE id = seeds.id OFFSET 0) s,
        LATERAL (
            (SELECT id FROM entries WHERE channel_id = :channel AND coalesce(thread, '') = s.strand
               AND (sent_at, id) <= (s.sent_at, s.id) ORDER BY sent_at DESC, id DESC LIMIT {NEIGHBOURS + 1})
            UNION ALL
            (SELECT id FROM entries WHERE channel_id = :channel AND coalesce(thread, '') = s.strand
               AND (sent_at, id) > (s.sent_at, s.id) ORDER BY sent_at, id LIMIT {NEIGHBOURS})
            UNION ALL
            (SELECT id FROM entries WHERE channel_id = :channel AND coalesce(thread, '') = s.external_id
             ORDER BY sent_at, id LIMIT {NEIGHBOURS})
            UNION ALL
            SELECT id FROM entries WHERE channel_id = :channel AND external_id = s.strand AND s.strand <> ''
        ) around
    )
    SELECT {ENTRY_COLUMNS}, m.terms, m.shape, m.traits,
           (SELECT array_agg(term) FROM partial WHERE partial.id = m.id) AS partial_terms,
           (SELECT -(e.vector <#> (TABLE vector)) FROM embeddings e WHERE e.entry_id = m.id) AS similarity,
           CASE WHEN row_number() OVER () = 1 THEN
               (SELECT array_agg(ARRAY[term, entries]) FROM spread) || ARRAY[ARRAY[0, (TABLE size)]] END AS spread
    FROM wanted, LATERAL (SELECT * FROM entries WHERE id = wanted.id OFFSET 0) m,
         LATERAL (SELECT * FROM people WHERE id = m.author_id OFFSET 0) p
    WHERE m.terms IS NOT NULL AND NOT m.archived AND m.id <> :asking $earlier_entry
""")
CANDIDATES = text(_CANDIDATES.substitute(earlier="", not_later="", earlier_entry=""))
# As the channel was when an entry came.
CANDIDATES_BEFORE = text(
    _CANDIDATES.substitute(
        earlier="AND (sent_at, id + 0) < (:before, :asking)",
        not_later="""AND entry_id NOT IN (
            SELECT id FROM entries WHERE channel_id = :channel AND kind = 'message'
              AND (sent_at, id) >= (:before, :asking))""",
        earlier_entry="AND (m.sent_at, m.id) < (:before, :asking)",
    )
)
_DURING = "sent_at >= :since AND sent_at < :until"
CANDIDATES_DURING = text(
    _CANDIDATES.substitute(
        earlier=f"AND {_DURING}",
        not_later=f"AND (entry_id IN (SELECT id FROM entries WHERE channel_id = :channel AND {_DURING})) IS TRUE",
        earlier_entry=f"AND {_DURING}",
    )
)
# `terms` has each channel's hashes of the query's words in turn.
LIKELIEST = text(f"""
    WITH postings AS MATERIALIZED (
        SELECT (place - 1) % :words AS word, m.* FROM unnest(CAST(:terms AS integer[])) WITH ORDINALITY t (term, place),
        LATERAL (
            SELECT id, channel_id FROM entries WHERE terms @> ARRAY[term]
              AND channel_id + 0 = (CAST(:channels AS bigint[]))[(place - 1) / :words + 1] LIMIT 100
        ) m
    ), by_keyword AS (
        SELECT channel_id, sum(rarity) AS score FROM (
            SELECT *, ln(1 + 1000.0 / count(*) OVER (PARTITION BY word)) AS rarity FROM postings
        ) weighed GROUP BY channel_id, id
    ), sought AS MATERIALIZED (
        SELECT binary_quantize(CAST(CAST(:vector AS real[]) AS halfvec)) FROM embedder WHERE model = :model
    )
    (SELECT channel_id FROM by_keyword GROUP BY channel_id ORDER BY max(score) DESC LIMIT {MOST_CHANNELS - 3})
    UNION ALL
    (SELECT channel_id FROM embeddings WHERE channel_id = ANY(:channels) AND signs IS NOT NULL AND EXISTS (TABLE sought)
     GROUP BY channel_id ORDER BY min(signs <~> (TABLE sought)) LIMIT 3)
""")


@dataclass(frozen=True)
class Candidates:
    rows: Rows
    words: dict[int, int]  # the place in the query of each term, as each channel hashes it
    spread: list[int]  # how many entries have each of the query's words
    size: int


async def fetch(
    queries: Queries, scope: Scope, query: Query, vector: QueryVector | None, asking: int, limit: int
) -> Candidates:
    """Several channels count as one, or the best of a channel that has nothing would rank with the best of all."""
    channels = scope.readable
    if len(channels) > MOST_CHANNELS:
        channels = tuple(dict.fromkeys([scope.channel_id, *await _likeliest(queries, channels, query, vector)]))
    found = [await _in_channel(queries, one, query, vector, asking, limit) for one in channels]
    return Candidates(
        [row for one in found for row in one.rows],
        {term: place for one in found for term, place in one.words.items()},
        [sum(counts) for counts in zip(*(one.spread for one in found), strict=True)],
        sum(one.size for one in found),
    )


async def _likeliest(
    queries: Queries, channels: tuple[int, ...], query: Query, vector: QueryVector | None
) -> list[int]:
    hashed = [term for channel in channels for term in terms.hashed(channel, query.words)]
    sought = {"vector": vector and vector.values, "model": vector and vector.model}
    rows = await queries.run(LIKELIEST, channels=list(channels), terms=hashed, words=len(query.words), **sought)
    return [row.channel_id for row in rows]


async def _in_channel(
    queries: Queries, channel_id: int, query: Query, vector: QueryVector | None, asking: int, limit: int
) -> Candidates:
    words = terms.hashed(channel_id, query.words)
    spellings = {word: query.spellings[word] for word in query.words if word in query.spellings}
    since, until = query.during or (None, None)
    rows = await queries.run(
        CANDIDATES_BEFORE if query.before else CANDIDATES_DURING if query.during else CANDIDATES,
        since=since,
        until=until,
        before=query.before,
        channel=channel_id,
        terms=[*words, *terms.hashed(channel_id, [*query.speaker_terms, *query.date_terms])],
        spelt=terms.hashed(channel_id, spellings),
        patterns=["%" + re.sub(r"[_%\\]", r"\\\g<0>", spelling) + "%" for spelling in spellings.values()],
        vector=vector and vector.values,
        model=vector and vector.model,
        asking=asking,
        more=max(0, limit - 10),
    )
    counts: list[tuple[int, int]] = next((row.spread for row in rows if row.spread), [(0, 0)])
    *spread, (_, size) = counts
    places, entries = {term: place for place, term in enumerate(words)}, dict(spread)
    return Candidates(rows, places, [entries.get(term, 0) for term in words], size)
