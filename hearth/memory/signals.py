"""Describes each candidate in numbers: how it, its neighbours and its conversation match the query."""

from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hearth.memory.candidates import Candidates
from hearth.memory.query import Query
from hearth.memory.terms import terms_of
from hearth.memory.traits import Trait
from hearth.storage.database import Row

Column = NDArray[Any]

PAUSE = timedelta(minutes=30)  # a longer one ends a conversation that is not a thread
WINDOW = {-2: 0.3, -1: 0.6, 1: 0.35, 2: 0.2}  # how much a neighbour's word counts as one's own


@dataclass(frozen=True)
class Signals:
    rows: list[Row]  # conversation by conversation, each in order
    conversation: Column
    columns: dict[str, Column]


def measure(query: Query, candidates: Candidates) -> Signals:
    rows, conversation = _in_conversations(list(candidates.rows))
    layout = _Layout(conversation)
    speakers, names = _named_speakers(query, rows)
    columns = _keywords(query, candidates, rows, layout, names)
    columns |= _speakers(rows, layout, speakers)
    columns |= _dates(query, rows)
    columns |= _priors(query, rows, layout, columns["speaker"])
    if any(row.similarity is not None for row in rows):
        columns |= _meaning(rows, layout)
    return Signals(rows, conversation, columns)


def _in_conversations(rows: list[Row]) -> tuple[list[Row], Column]:
    threads = {row.thread for row in rows}

    def strand(row: Row) -> str:
        # A memory or a document stands alone, and the first post of a thread belongs to the thread.
        return str(row.thread or (row.id if row.id in threads or row.kind != "message" else ""))

    ordered = sorted((row.channel_id, strand(row), row.sent_at, row.key, row) for row in rows)
    breaks = [now[:2] != before[:2] or (not now[1] and now[2] - before[2] > PAUSE) for before, now in pairwise(ordered)]
    return [entry[-1] for entry in ordered], np.cumsum([0, *breaks])


class _Layout:
    """Moves values between neighbours, and across a conversation."""

    def __init__(self, conversation: Column) -> None:
        self._conversation = conversation
        self._starts = np.flatnonzero(np.diff(conversation, prepend=-1))
        places = np.arange(len(conversation))
        self._at = {step: np.clip(places + step, 0, len(places) - 1) for step in WINDOW}
        self.has = {step: (at == places + step) & (conversation[at] == conversation) for step, at in self._at.items()}

    def neighbour(self, values: Column, step: int) -> Column:
        shifted: Column = (values[self._at[step]].T * self.has[step]).T
        return shifted

    def best(self, values: Column) -> Column:
        return self._across(np.maximum, values)

    def total(self, values: Column) -> Column:
        return self._across(np.add, values)

    def _across(self, combine: np.ufunc, values: Column) -> Column:
        combined: Column = combine.reduceat(values, self._starts)[self._conversation]
        return combined


def _relative(values: Column) -> Column:
    scaled: Column = values / max(values.max(), 1e-9)
    return scaled


@lru_cache(maxsize=5000)
def _name_terms(name: str) -> frozenset[str]:
    return frozenset(terms_of(name))


def _named_speakers(query: Query, rows: list[Row]) -> tuple[dict[str, tuple[int, int]], set[str]]:
    """For each speaker named: where in the query, and how fully. Also the words that name them."""
    speakers, names = {}, set[str]()
    for author in {row.author for row in rows}:
        if said := _name_terms(author).intersection(query.words):
            speakers[author] = min(map(query.words.index, said)), len(said)
            names |= said
    return speakers, names


def _keywords(query: Query, found: Candidates, rows: list[Row], layout: _Layout, names: set[str]) -> dict[str, Column]:
    wanted, has = set(found.words), np.zeros((len(rows), len(found.spread)))
    for place, row in enumerate(rows):
        for term in (*wanted.intersection(row.terms), *(row.partial_terms or ())):
            has[place, found.words[term]] = 1
    spread = np.array(found.spread)
    rarity = np.log1p((found.size - spread + 0.5) / (spread + 0.5)) * (spread > 0)
    is_name = np.array([word in names for word in query.words], dtype=bool)
    weights = rarity * ~is_name / max((rarity * ~is_name).sum(), 1e-9)

    length = np.array([len(row.terms) for row in rows])
    own = has @ weights
    near = has + sum(share * layout.neighbour(has, step) for step, share in WINDOW.items())
    window = (near * 2.2 / (near + 1.2)) @ weights
    whole = layout.best(has) @ weights
    return {
        "keywords": own,
        "keywords_relative": _relative(own / (0.8 + 0.2 * length / length.mean())),
        "keywords_of_brief_query": own * own * query.is_brief,
        "keywords_rarest": (has * weights).max(axis=1, initial=0),
        "keywords_before": layout.neighbour(own, -1),
        "keywords_after": layout.neighbour(own, 1),
        "keywords_window": window,
        "keywords_window_relative": _relative(window),
        "keywords_conversation": whole,
        "keywords_conversation_relative": _relative(whole),
        "keywords_best_in_conversation": _relative(layout.best(window)),
        "keywords_window_strength": window * (rarity * ~is_name).sum() / 10,
        "keywords_with_next_turn": np.maximum(has, layout.neighbour(has, 2)) @ weights,
        "keywords_with_question": np.maximum(has, layout.neighbour(has, -1)) @ weights,
        "names_in_text": has @ is_name / max(is_name.sum(), 1),
    }


def _meaning(rows: list[Row], layout: _Layout) -> dict[str, Column]:
    """In standard scores, so that any embedding model serves. What is not embedded yet counts as average."""
    similarity = np.array([row.similarity for row in rows], dtype=float)
    score = np.nan_to_num((similarity - np.nanmean(similarity)) / max(float(np.nanstd(similarity)), 0.02))
    return {
        "meaning": score,
        "meaning_behind_best": score - score.max(),
        "meaning_before": layout.neighbour(score, -1),
        "meaning_after": layout.neighbour(score, 1),
        "meaning_two_away": layout.neighbour(score, -2) + layout.neighbour(score, 2),
        "meaning_best_in_conversation": layout.best(score),
        "meaning_conversation": layout.total(score) / layout.total(np.ones(len(rows))),
    }


def _speakers(rows: list[Row], layout: _Layout, named: dict[str, tuple[int, int]]) -> dict[str, Column]:
    first = min(named.values(), key=lambda naming: (naming[0], -naming[1]), default=None)
    places = sorted({place for place, _ in named.values()})
    spoke = np.array(
        [[row.author in named and named[row.author][0] == place for place in places] for row in rows], float
    )
    speaker = spoke.max(axis=1, initial=0)
    return {
        "speaker": speaker,
        "speaker_named_first": np.array([row.author in named and named[row.author] == first for row in rows], float),
        "speaker_not_named": (1 - speaker) * bool(named),
        "speaker_before": layout.neighbour(speaker, -1),
        "speakers_in_conversation": layout.best(spoke).sum(axis=1) / max(len(places), 1),
    }


def _dates(query: Query, rows: list[Row]) -> dict[str, Column]:
    if not query.periods:
        return dict.fromkeys(("date_within", "date_soon_after", "date_near", "date_far"), np.zeros(len(rows)))
    days = [row.sent_at.date() for row in rows]
    outside = {day: min((period.days_outside(day) for period in query.periods), key=abs) for day in set(days)}
    distance = np.array([outside[day] for day in days])
    return {
        "date_within": (distance == 0) * 1.0,
        "date_soon_after": (distance >= 0) * np.exp(-np.abs(distance) / 7),
        "date_near": np.exp(-np.abs(distance) / 30),
        "date_far": (np.abs(distance) > 45) * 1.0,
    }


def _priors(query: Query, rows: list[Row], layout: _Layout, speaker: Column) -> dict[str, Column]:
    traits = np.array([row.traits for row in rows])
    tells_time, is_personal, asks, ends_asking = (((traits & trait.value) != 0) * 1.0 for trait in Trait)
    length = np.log(np.clip([len(row.text) for row in rows], 5, 400))
    return {
        "length": length - length.mean(),
        "asks": asks,
        "ends_asking": ends_asking,
        "follows_question": layout.neighbour(asks, -1),
        "opens": ~layout.has[-1] * 1.0,
        "tells_time": tells_time,
        "tells_time_when_asked": tells_time * query.asks_when,
        "speaker_of_self": is_personal * speaker,
    }
