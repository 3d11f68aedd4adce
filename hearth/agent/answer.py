"""What an answer is, and the one that needs no model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from hearth.agent.citations import Sources
from hearth.agent.prompt import Question
from hearth.events import SELF_MENTION
from hearth.governance.budget import Meter
from hearth.memory.search import Hit, Search

FOLLOW_UP_WORDS = 4  # "when?" or "and who owns it?" means little without what came before


@dataclass(frozen=True)
class Answer:
    markdown: str
    outcome: str  # for the audit log
    sources: Sources = field(default_factory=Sources)
    quoted: list[int] = field(default_factory=list)  # labels of sources to show in full, below the text
    notes: list[str] = field(default_factory=list)  # hearth's own remarks, in Markdown, shown last


class Answerer(Protocol):
    name: str | None

    async def answer(self, question: Question, meter: Meter, show: Callable[[Answer], None]) -> Answer:
        """`show` is given the answer so far, each time that it grows. A HearthError says why there is none."""


async def evidence_for(question: Question, search: Search) -> list[Hit]:
    query = question.message.text.replace(SELF_MENTION, " ").strip()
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
        sources = Sources()
        found = [hit.message for hit in await evidence_for(question, self._search)]
        labels = [sources.add(message) for message in found if not (message.addressed and "?" in message.text)][:3]
        finding = "Here are the closest messages:" if labels else "I found no message here about that."
        return Answer(f"No model is set (`HEARTH_MODEL`), so I can only quote. {finding}", "quoted", sources, labels)
