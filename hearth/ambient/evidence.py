"""What the channel's memory has for a message, if that is enough to ask a model about."""

import re
from dataclasses import dataclass

from hearth.agent.answer import worth_quoting
from hearth.governance.policy import Scope
from hearth.memory.recall import Remembered
from hearth.memory.search import Hit, Search
from hearth.memory.terms import terms_of

FLOOR = 0.45  # benchmarks/ambient_floor.py measures what it loses
MOST_SHOWN = 8
_NOT_THE_SUBJECT = re.compile(r"https?://\S+|(?<!\S)@\S+")


@dataclass(frozen=True)
class Evidence:
    strength: float
    entries: list[Remembered]
    decision: Remembered | None = None

    @property
    def is_enough(self) -> bool:
        return self.strength >= FLOOR or self.decision is not None


def strength_of(query: str, hits: list[Hit]) -> float:
    """Search's own score only compares a query's hits with each other. Words count too, as a vector may be missing."""
    words = set(terms_of(query[:1000]))
    shared = (len(words.intersection(terms_of(hit.entry.text[:2000]))) / max(len(words), 4) for hit in hits)
    return round(max([0, *shared, *(hit.similarity or 0 for hit in hits)]), 3)


async def evidence_for(search: Search, scope: Scope, message: Remembered, decision: Remembered | None) -> Evidence:
    query = _NOT_THE_SUBJECT.sub(" ", message.text[:2000])
    hits = await search(scope, query, asking=message.key, before=message.sent_at)
    hits = [hit for hit in hits if _may_answer(hit, message)]
    found = {entry.key: entry for entry in [*filter(None, [decision]), *worth_quoting(hits)]}
    strength = strength_of(query, [hit for hit in hits if hit.entry.key in found])
    return Evidence(strength, list(found.values())[:MOST_SHOWN], decision)


def _may_answer(hit: Hit, message: Remembered) -> bool:
    """Not a question that got no reply, nor what the author said themselves."""
    telling = hit.answer or hit.entry
    is_their_own = telling.kind == "message" and telling.author_id == message.author_id
    return not (is_their_own or telling.text.endswith(("?", "？")))
