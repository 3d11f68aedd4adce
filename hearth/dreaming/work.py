"""What the steps of consolidation share."""

from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

from pydantic import BaseModel

from hearth.agent.citations import CITATION, Labels
from hearth.dreaming.progress import Progress
from hearth.governance.meter import Meter
from hearth.governance.policy import Scope
from hearth.memory import memories, store
from hearth.memory.recall import Remembered
from hearth.memory.store import Entry
from hearth.memory.terms import terms_of
from hearth.settings import Settings
from hearth.storage.database import Database, Queries
from hearth.vocabulary import Relation

if TYPE_CHECKING:
    from hearth.agent.calls import Calls

MOST_MEMORIES = 5000  # of a channel's latest, that are compared


@dataclass
class Harvest:
    """What one step commits, all together."""

    name: str
    entries: list[Entry] = field(default_factory=list)
    links: list[tuple[str, Relation, str]] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)  # ids, which are then never made again
    retired: list[str] = field(default_factory=list)  # ids, which may be
    read: list[Remembered] = field(default_factory=list)
    rests_on: list[Remembered] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)

    async def commit(self, transaction: Queries, scope: Scope, prepared: str) -> None:
        """Once it is certain that nothing that it rests on has changed."""
        await store.save(transaction, scope, prepared)
        if self.dropped:
            await store.delete(transaction, scope, self.dropped)
        for name in self.retired:
            await store.retire(transaction, scope, name)
        for origin, relation, target in self.links:
            await memories.link(transaction, scope, origin, relation, target)


@dataclass(frozen=True)
class Known:
    memory: memories.Memory
    terms: frozenset[str]

    @property
    def entry(self) -> Remembered:
        return self.memory.entry


@dataclass
class Dream:
    database: Database
    settings: Settings
    calls: Calls | None
    may_say: Callable[[str], bool]
    scope: Scope
    meter: Meter
    progress: Progress
    now: datetime

    async def ask[Output: BaseModel](self, output: type[Output], instructions: str, prompt: str) -> Output | None:
        assert self.calls
        return await self.calls.typed(output, instructions, prompt, self.meter, self.settings.answer_tokens)

    async def known(self, *, with_archived: bool = False) -> list[Known]:
        """Oldest first, without summaries and reflections."""
        found = await memories.listed(
            self.database, self.scope, limit=MOST_MEMORIES, archived=None if with_archived else False
        )
        return [Known(one, frozenset(terms_of(one.entry.text))) for one in reversed(found) if not one.detail]


Step = Callable[[Dream], Awaitable[Harvest | None]]


class Digest(BaseModel, str_strip_whitespace=True):
    text: str
    sources: Labels = []

    def fit_to_keep(self, dream: Dream) -> str | None:
        text = CITATION.sub("", self.text)
        return text if 0 < len(text) <= memories.LONGEST_MEMORY - 100 and dream.may_say(text) else None


def likeness(one: frozenset[str], other: frozenset[str]) -> float:
    return len(one & other) / max(len(one | other), 1)
