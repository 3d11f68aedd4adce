"""The one search. Postgres picks candidates, a fitted model scores them, and a few rules choose among them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np

from hearth.governance.policy import Scope
from hearth.memory import candidates, memories, ranker
from hearth.memory.embedder import Embedder
from hearth.memory.query import read_query
from hearth.memory.recall import Remembered, remembered_from
from hearth.memory.signals import Signals, measure
from hearth.memory.traits import asks
from hearth.storage.database import Database, Row

MOST_HITS = 100
LEAST_SIMILARITY = 0.25  # with no keyword in or around it either, an entry has nothing to do with the query
NOTE_KEYWORDS, NOTE_SIMILARITY = 0.4, 0.5  # a note that matches this well comes before all else
ALIKE = 0.8  # the share of their terms that near-duplicates have in common
MOST_ALIKE = 3
FULL = "below the limit"
# Those that say most to a person, and what they are called.
SHOWN_SIGNALS = {
    "keywords": "words",
    "keywords_window": "neighbours",
    "keywords_conversation": "conversation",
    "meaning": "meaning",
    "speaker": "speaker",
    "date_within": "date",
}


@dataclass(frozen=True)
class Hit:
    entry: Remembered
    score: float
    matches: bool = True  # by its own words, meaning or date, and not only by its neighbours'
    signals: dict[str, float] = field(default_factory=dict)  # filled in by `explain`
    dropped: str | None = None  # why, likewise
    answer: Remembered | None = None  # what was said next, if the entry is a question
    superseded_by: Remembered | None = None
    similarity: float | None = None  # of its meaning to the query's


@dataclass(slots=True, eq=False)
class _Candidate:
    signals: Signals
    place: int
    score: float
    dropped: str | None = None

    @property
    def row(self) -> Row:
        return self.signals.rows[self.place]

    def signal(self, name: str) -> float:
        return float(self.signals.columns[name][self.place])

    def standing(self) -> tuple[int, float]:
        row, tier = self.row, 0
        if row.kind == "memory" and not row.is_bot:
            tier = self.signal("keywords") >= NOTE_KEYWORDS or (row.similarity or 0) >= NOTE_SIMILARITY
        elif row.addressed and asks(row.text):
            tier = -1  # an earlier question to hearth matches this one well, and answers nothing
        return tier, self.score

    def matches(self) -> bool:
        reasons = ("keywords", "names_in_text", "speaker", "date_within")
        return (self.row.similarity or 0) >= LEAST_SIMILARITY or any(map(self.signal, reasons))

    def is_related(self) -> bool:
        return self.matches() or self.signal("keywords_conversation") > 0

    def is_like(self, other: _Candidate) -> bool:
        mine, theirs = set(self.row.terms), other.row.terms
        shared = len(mine.intersection(theirs))
        return bool(self.row.shape == other.row.shape or shared >= ALIKE * (len(mine) + len(theirs) - shared))

    def says_the_same_as(self, other: _Candidate) -> bool:
        return bool(self.row.text == other.row.text and self.row.author_id == other.row.author_id)

    def hit(self, *, explained: bool) -> Hit:
        rows, after = self.signals.rows, self.place + 1
        replied = after < len(rows) and self.signals.conversation[after] == self.signals.conversation[self.place]
        answer = remembered_from(rows[after]) if replied and self.signal("asks") and not self.row.addressed else None
        signals = {name: round(self.signal(name), 3) for name in self.signals.columns} if explained else {}
        return Hit(
            remembered_from(self.row),
            self.score,
            self.matches(),
            signals,
            self.dropped,
            answer,
            similarity=self.row.similarity,
        )


class Search:
    def __init__(self, database: Database, embedder: Embedder, rankers: dict[str, ranker.Ranker] | None = None) -> None:
        self._database = database
        self._embedder = embedder
        self._rankers = rankers

    async def __call__(
        self,
        scope: Scope,
        query: str,
        *,
        limit: int = 10,
        asking: int = 0,
        before: datetime | None = None,
        during: tuple[datetime, datetime] | None = None,
        explain: bool = False,
    ) -> list[Hit]:
        """Best first. `asking` is the key of an entry that must not find itself. `explain` adds the dropped ones."""
        limit, ranked = min(limit, MOST_HITS), list[_Candidate]()
        if signals := await self.signals(scope, query, asking=asking, limit=limit, before=before, during=during):
            scores = (self._rankers or ranker.shipped())[ranker.mode_of(signals.columns)].score(signals.columns)
            ranked += [_Candidate(signals, place, score) for place, score in enumerate(np.round(scores, 4).tolist())]
        ranked.sort(key=_Candidate.standing, reverse=True)
        hits = [candidate.hit(explained=explain) for candidate in _choose(ranked, limit)]
        hits = (await self._current_first(scope, hits, during[1] if during else before))[:limit]
        shown = {hit.entry.key for hit in hits}
        dropped = [c for c in ranked if c.row.key not in shown] if explain else []
        return hits + [
            replace(candidate.hit(explained=True), dropped=candidate.dropped or FULL) for candidate in dropped
        ]

    async def signals(
        self,
        scope: Scope,
        text: str,
        *,
        asking: int = 0,
        limit: int = 10,
        before: datetime | None = None,
        during: tuple[datetime, datetime] | None = None,
    ) -> Signals | None:
        """None if there are no candidates."""
        query = replace(read_query(text, (before or datetime.now(UTC)).date()), before=before, during=during)
        vector = await self._embedder.query(query.text, scope) if query.text.strip() else None
        found = await candidates.fetch(self._database, scope, query, vector, asking, limit)
        return measure(query, found) if found.rows else None

    async def _current_first(self, scope: Scope, hits: list[Hit], before: datetime | None) -> list[Hit]:
        """Put what superseded a memory just before it, whether or not the query found that too."""
        successors = await memories.current_versions(self._database, scope, [hit.entry for hit in hits])
        successors = {key: one for key, one in successors.items() if before is None or one.sent_at < before}
        by_key, ordered = {hit.entry.key: hit for hit in hits}, dict[int, Hit]()
        for hit in hits:
            if current := successors.get(hit.entry.key):
                ordered.setdefault(current.key, by_key.get(current.key) or Hit(current, hit.score))
            ordered.setdefault(hit.entry.key, replace(hit, superseded_by=current))
        return list(ordered.values())


def _choose(ranked: list[_Candidate], limit: int) -> Iterator[_Candidate]:
    """Of near-duplicates that differ at all, the two best get in, and the latest: it may be the update."""
    latest = {c.row.shape: c for c in sorted(ranked, key=lambda candidate: (candidate.row.sent_at, candidate.row.key))}
    chosen: list[_Candidate] = []
    for candidate in ranked:
        if len(chosen) == limit:
            return
        twins = [other for other in chosen if candidate.is_like(other)]
        room = MOST_ALIKE - (latest[candidate.row.shape] not in (candidate, *twins))
        if not candidate.is_related():
            candidate.dropped = "nothing links it to the query"
        elif len(twins) >= room or any(candidate.says_the_same_as(twin) for twin in twins):
            candidate.dropped = f"nearly the same as {twins[0].row.id}"
        else:
            chosen.append(candidate)
            yield candidate
