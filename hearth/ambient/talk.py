"""A channel's talk as the first stages see it, live and in a replay."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import text

from hearth.ambient import gate
from hearth.ambient.room import MEMORY, Reading, Said, Turn
from hearth.ambient.rules import Stage, Stop
from hearth.governance.policy import Scope
from hearth.memory import memories
from hearth.memory.recall import ENTRIES, Remembered, remembered_from
from hearth.memory.terms import terms_of
from hearth.storage.database import Queries
from hearth.vocabulary import Category, Relation

Position = tuple[datetime, int]
BEGINNING: Position = datetime(1, 1, 2, tzinfo=UTC), 0
PAGE = 1000
CLOSE = 0.5  # the share of a decision's words

SAID = f"{ENTRIES} WHERE m.channel_id = :channel AND m.kind = 'message' AND NOT m.deleted"
BEFORE = text(f"""
    {SAID} AND (m.sent_at, m.id) < (:at, :key) AND (m.thread IS NULL OR m.thread = m.external_id) AND NOT m.own
    ORDER BY m.sent_at DESC, m.id DESC LIMIT {MEMORY}
""")
REPLY = text(f"""
    {SAID} AND coalesce(m.thread, '') = :thread AND m.sent_at > :at AND p.external_id <> :author AND NOT p.is_bot
    ORDER BY m.sent_at, m.id LIMIT 1
""")
FROM = text(f"{SAID} AND (m.sent_at, m.id) >= (:at, :key) ORDER BY m.sent_at, m.id LIMIT {PAGE}")
_SETTLED = re.compile(r"\b(?:never ?mind|nvm|found it|got it|figured (?:it )?out|solved|sorted)\b", re.IGNORECASE)
_FILES = re.compile(r" ?\[file: [^\]\n]{1,255}\]")


def position(message: Remembered) -> Position:
    return message.sent_at, message.key


def is_in_the_open(message: Remembered) -> bool:
    """A forum's post is the first message of its own thread."""
    return message.thread in (None, message.id)


@dataclass(frozen=True, slots=True)
class Heard:
    message: Remembered
    score: float = 0
    opens: bool = False
    turn: Turn | None = None  # unless it is in a thread


@dataclass(frozen=True)
class Decision:
    entry: Remembered
    gist: set[str]
    until: datetime | None  # when it was superseded

    def held_at(self, moment: datetime) -> bool:
        return self.entry.sent_at < moment and (self.until is None or moment < self.until)


class Listener:
    """Hears one channel's messages in order."""

    def __init__(self, earlier: Iterable[Remembered] = ()) -> None:
        self._gate = gate.shipped()
        self._room = self._gate.room()
        for message in earlier:
            self._read(message)

    def hear(self, message: Remembered) -> Heard:
        """A reply in a thread opens nothing, and is no part of the talk outside it."""
        if message.own or not is_in_the_open(message):
            return Heard(message)
        reading = self._read(message)
        score, passes = (0, False) if message.is_bot or message.addressed else self._gate.judge(reading)
        return Heard(message, score, passes, reading.turn)

    def _read(self, message: Remembered) -> Reading:
        said = _FILES.sub("", message.text[:1000]) if message.files else message.text
        return self._room.hear(Said(message.author_id, message.author, said, message.sent_at.timestamp()))


async def listener_at(queries: Queries, scope: Scope, start: Position) -> Listener:
    rows = await queries.run(BEFORE, channel=scope.channel_id, at=start[0], key=start[1])
    return Listener(map(remembered_from, reversed(rows)))


async def page_from(queries: Queries, scope: Scope, start: Position) -> list[Remembered]:
    return list(map(remembered_from, await queries.run(FROM, channel=scope.channel_id, at=start[0], key=start[1])))


async def reply_in_thread(queries: Queries, scope: Scope, asked: Remembered) -> Remembered | None:
    where = {"channel": scope.channel_id, "thread": asked.thread or asked.id, "at": asked.sent_at}
    return next(map(remembered_from, await queries.run(REPLY, **where, author=asked.author_id)), None)


async def decisions(queries: Queries, scope: Scope) -> list[Decision]:
    found = await memories.listed(queries, scope, category=Category.DECISION)
    ended = {older: one.entry.sent_at for one in found for link, older in one.links if link == Relation.SUPERSEDES}
    known = [one.entry for one in found if not one.superseded or one.entry.id in ended]
    return [Decision(entry, memories.gist(entry.text), ended.get(entry.id)) for entry in known]


def screen(heard: Heard, decided: Sequence[Decision], *, opted_out: bool) -> Stop | Remembered | None:
    """The author's hard gates, and the trained gate. What passes may come with a decision that it is close to."""
    message = heard.message
    if message.is_bot or opted_out:
        return Stop(Stage.HARD_GATES, "the author is a bot" if message.is_bot else "the author opted out")
    words = set(terms_of(message.text[:1000])) if decided else set[str]()
    shares = [(len(words & one.gist) / len(one.gist), one) for one in decided if len(words & one.gist) >= 2]
    close = [(share, one.entry) for share, one in shares if share >= CLOSE and one.held_at(message.sent_at)]
    if close:
        return max(close, key=lambda found: found[0])[1]
    if heard.opens:
        return None
    return Stop(Stage.GATE, "not an opener" if heard.turn else "in a thread", heard.score)


def answered(asked: Remembered, later: Iterable[Heard]) -> bool:
    """Whether anyone has taken it up. Outside a thread, whatever is not clearly something else counts."""
    for heard in later:
        message = heard.message
        is_in_its_thread = message.thread == (asked.thread or asked.id)
        if is_in_its_thread and (message.own or message.addressed):
            return True
        if message.author_id == asked.author_id and (message.addressed or _SETTLED.search(message.text[:300])):
            return True
        if message.is_bot or message.own or message.author_id == asked.author_id:
            continue
        if is_in_its_thread:
            return True
        turn = heard.turn if asked.thread is None else None
        if turn and (asked.author_id in turn.to or not (heard.opens or turn.is_directed)):
            return True
    return False
