"""What an answer is, and the one that needs no model."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

from hearth.agent.citations import Sources
from hearth.agent.prompt import Question
from hearth.events import SELF_MENTION
from hearth.governance.meter import Meter
from hearth.memory.recall import Remembered
from hearth.memory.search import Hit, Search
from hearth.memory.traits import asks
from hearth.storage.database import Queries
from hearth.timing.requests import Kind
from hearth.timing.wish import Wish

FOLLOW_UP_WORDS = 4  # "when?" or "and who owns it?" means little without what came before
_PROMISE = re.compile(
    r"\bI(?:['’]ll| will| shall|(?:['’]m| am) going to) (?:\w+ ){0,6}?(?:get back to you|come back|circle back|"
    r"report back|check back|follow up|let you know|keep you (?:posted|updated)|(?:remind|ping|notify|update) you)\b"
    r"|\bI(?:['’]ve| have) (?:scheduled|set) (?:a|the|your) (?:reminder|task|routine)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Answer:
    markdown: str
    outcome: str  # for the audit log
    sources: Sources = field(default_factory=Sources)
    quoted: list[int] = field(default_factory=list)  # labels of sources to show in full, below the text
    notes: list[str] = field(default_factory=list)  # hearth's own remarks, in Markdown, shown last
    effect: Callable[[Queries], Awaitable[object]] | None = None  # what a command does, committed with its answer
    audience: Literal["thread", "asker", "nobody"] = "thread"
    approval: str | None = None  # the code of the approval that it asks for
    detail: Mapping[str, object] = field(default_factory=dict)  # for the audit log
    mention: str | None = None  # the id of the person whom it notifies
    file: str | None = None  # the name under which it is attached, if it is long
    title: str | None = None  # under which search is to find it
    about: tuple[str, str] | None = None  # for the audit log: the actor and the message, if not the question's
    dropped: list[Remembered] = field(default_factory=list)  # for the audit log: found, and not used

    @classmethod
    def quoting(cls, markdown: str, outcome: str, entries: Iterable[Remembered]) -> Answer:
        sources = Sources()
        return cls(markdown, outcome, sources, [sources.add(entry) for entry in entries])


class Handoff(Exception):
    """The model has the request done in the background: now, or as the wish says."""

    def __init__(self, kind: Kind, wish: Wish | None = None) -> None:
        super().__init__()
        self.kind, self.wish = kind, wish


def unkept_promises(markdown: str) -> list[str]:
    """A note for the reader. Scheduling ends the model's turn, so words that it finished have scheduled nothing."""
    note = "_Nothing is scheduled, so I will not come back to this by myself. Say `task: …` or `remind me …` for that._"
    return [note] if _PROMISE.search(markdown) else []


class Answerer(Protocol):
    name: str | None

    async def answer(self, question: Question, meter: Meter, show: Callable[[Answer], None]) -> Answer:
        """`show` is given the answer so far, each time that it grows. A HearthError says why there is none.

        Raises Handoff.
        """


def as_query(text: str) -> str:
    return text.replace(SELF_MENTION, " ").strip()


async def evidence_for(question: Question, search: Search) -> list[Hit]:
    query = as_query(question.message.text)
    if len(query.split()) <= FOLLOW_UP_WORDS:
        earlier = [message.text[:300] for message in question.around.thread if not message.own]
        query = " ".join([query, *earlier[-1:]]).replace(SELF_MENTION, " ")
    return await search(question.scope, query, asking=question.message.key)


class Quoter:
    """Stands in when no model is set."""

    name: str | None = None

    def __init__(self, search: Search) -> None:
        self._search = search

    async def answer(self, question: Question, meter: Meter, show: Callable[[Answer], None]) -> Answer:
        hits = await evidence_for(question, self._search)
        found = worth_quoting(hits)[:3]
        finding = "Here are the closest messages:" if found else "I found no message here about that."
        answer = Answer.quoting(f"No model is set (`HEARTH_MODEL`), so I can only quote. {finding}", "quoted", found)
        return replace(answer, dropped=unused(hits, found))


def unused(hits: list[Hit], used: Iterable[Remembered]) -> list[Remembered]:
    keys = {entry.key for entry in used}
    return [hit.entry for hit in hits if hit.entry.key not in keys]


def worth_quoting(hits: list[Hit]) -> list[Remembered]:
    """Not earlier questions to hearth, nor what has been superseded, nor what only stands near a match."""
    direct = [hit for hit in hits if hit.matches and not hit.superseded_by]
    entries = (entry for hit in direct for entry in (hit.entry, hit.answer) if entry)
    return list({entry.key: entry for entry in entries if not (entry.addressed and asks(entry.text))}.values())
