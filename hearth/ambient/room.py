"""The shape of a channel's talk: who has spoken, to whom, and how long ago."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

from hearth.ambient.wording import Wording, name_key, wording_of

MEMORY = 300  # messages; nothing older counts, so a room can be rebuilt from that many
FAR, LONG = 150, 12 * 3600  # messages and seconds, beyond which it is all the same
NEARBY = 25
LEAST_ENGLISH = 0.3  # the share of general words; English has about 0.6


@dataclass(frozen=True, slots=True)
class Said:
    author: str
    name: str
    text: str
    at: float


@dataclass(frozen=True, slots=True)
class Turn:
    number: int
    at: float
    author: str
    to: frozenset[str]
    is_directed: bool
    words: int
    general: int
    topic: frozenset[str]
    asks: bool
    reads_as_opener: float  # by its wording alone


@dataclass(slots=True)
class _Person:
    turns: deque[Turn] = field(default_factory=lambda: deque(maxlen=8))
    spoken_to: Turn | None = None
    spoke_to: Turn | None = None


@dataclass(frozen=True, slots=True)
class Reading:
    turn: Turn
    wording: Wording
    is_english: bool
    shape: list[float]  # what holds in any language
    sense: list[float]  # what rests on English


class Room:
    def __init__(self, read_as_opener: Callable[[list[str]], float]) -> None:
        self._read_as_opener = read_as_opener
        self._turns: deque[Turn] = deque(maxlen=MEMORY)
        self._people: dict[str, _Person] = {}
        self._names: dict[str, str] = {}

    def hear(self, said: Said) -> Reading:
        """How the message stands to those before it."""
        wording, number = wording_of(said.text, self._names), self._turns[-1].number + 1 if self._turns else 0
        to = frozenset(self._names[name] for name in wording.named) - {said.author}
        turn = Turn(
            number,
            said.at,
            said.author,
            to,
            bool(to) or wording.may_start_with_name or wording.mentions,
            wording.words,
            wording.general,
            wording.topic,
            wording.asks,
            self._read_as_opener(wording.phrases),
        )
        person, nearby = self._people.setdefault(said.author, _Person()), list(islice(reversed(self._turns), NEARBY))
        reading = Reading(
            turn, wording, _is_english(turn, wording, nearby), *self._measure(turn, wording, person, nearby)
        )
        self._note(said, turn, person)
        return reading

    def _measure(
        self, turn: Turn, wording: Wording, person: _Person, nearby: list[Turn]
    ) -> tuple[list[float], list[float]]:
        own = [one for one in reversed(person.turns) if turn.number - one.number <= FAR]
        others = [one for one in nearby if one.author != turn.author]
        fresh = [one for one in others if turn.at - one.at <= 900]
        mine, theirs = own[0] if own else None, others[0] if others else None
        asked = next((one for one in others if one.asks and not one.is_directed), None)
        addressee = max((self._people[one].turns[-1] for one in turn.to), key=lambda one: one.number, default=None)
        since_mine = [one for one in others if mine and one.number > mine.number]
        partner = person.spoken_to if person.spoken_to and turn.number - person.spoken_to.number <= FAR else None
        pace = (turn.at - nearby[-1].at) / len(nearby) if nearby else LONG
        shape = [
            *(wording.starts_with_name, wording.may_start_with_name, wording.mentions, bool(turn.to), turn.asks),
            *(math.log1p(turn.words), turn.words < 5, turn.words < 8, _seconds(pace), min(turn.number, 10) / 10),
            *(
                value
                for one in (mine, theirs, asked, partner, person.spoke_to, addressee)
                for value in _distance(turn, one)
            ),
            *(value for one in (mine, theirs) for value in _kind(one)),
            *_distance(turn, own[2] if len(own) > 2 else None),
            sum(turn.at - one.at <= 600 for one in own) / 4,
            sum(one.is_directed for one in own) / max(len(own), 1),
            bool(own) and max(one.words for one in own) < 5,
            bool(partner and mine and partner.number > mine.number),
            bool(nearby) and nearby[0].author == turn.author,
            math.log1p(sum(not one.is_directed for one in since_mine[-5:] if mine and one.at - mine.at <= 300)),
            math.log1p(len({one.author for one in fresh})),
            len({one.author for one in nearby[:6]}) / 6,
            sum(one.is_directed for one in nearby) / NEARBY,
            math.log1p(sum(not one.is_directed for one in since_mine)),
            any(one.asks and not one.is_directed for one in since_mine[:3]),
            _overlap(mine, since_mine) if mine else 0,
            math.log1p(max((one.words for one in own if turn.at - one.at <= 1800), default=0)),
            math.log1p(len(turn.topic)),
            *(_overlap(turn, among) for among in (own[:1], own, others[:2], fresh[:8], fresh)),
        ]
        opener = max(fresh[:5], key=lambda one: one.reads_as_opener, default=None)
        sense = [one.reads_as_opener / 3 if one else 0 for one in (turn, mine, theirs, opener)]
        sense += [max((one.reads_as_opener for one in own if turn.at - one.at <= 1800), default=-6) / 3]
        return shape, sense

    def _note(self, said: Said, turn: Turn, person: _Person) -> None:
        self._turns.append(turn)
        person.turns.append(turn)
        person.spoke_to = turn if turn.is_directed else person.spoke_to
        for other in turn.to:
            self._people[other].spoken_to = turn
        if len(name := name_key(said.name.casefold().partition(" ")[0])) > 1:
            self._names[name] = said.author
        oldest = self._turns[0]
        if len(self._turns) == MEMORY and self._people[oldest.author].turns[-1] is oldest:
            del self._people[oldest.author]
            self._names = {name: author for name, author in self._names.items() if author != oldest.author}


def _is_english(turn: Turn, wording: Wording, nearby: list[Turn]) -> bool:
    """A short message says too little about its language, so the talk around it counts too."""
    around = [turn] if turn.words >= 12 and not turn.general else [turn, *nearby]
    return wording.is_latin and sum(one.general for one in around) >= LEAST_ENGLISH * sum(one.words for one in around)


def _seconds(seconds: float) -> float:
    return math.log1p(min(max(seconds, 0), LONG) / 60)


def _distance(turn: Turn, earlier: Turn | None) -> tuple[float, float, float]:
    if earlier is None or turn.number - earlier.number > FAR or turn.at - earlier.at > LONG:
        return 1, math.log(FAR), _seconds(LONG)
    return 0, math.log(turn.number - earlier.number), _seconds(turn.at - earlier.at)


def _kind(turn: Turn | None) -> tuple[float, float, float]:
    return (turn.asks, turn.is_directed, math.log1p(turn.words)) if turn else (0, 0, 0)


def _overlap(turn: Turn, among: list[Turn]) -> float:
    shared = (len(turn.topic & one.topic) / math.sqrt(len(one.topic) + 1) for one in among)
    return 3 * max(shared, default=0) / math.sqrt(len(turn.topic) + 1)
