"""Which topics want a summary. The id of one says what it covers, so it is made once, and again if that changes."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from hearth.dreaming.work import MOST_MEMORIES
from hearth.governance.policy import Scope
from hearth.memory import memories, recall
from hearth.memory.recall import Remembered
from hearth.memory.store import Entry
from hearth.memory.summary import HEARTH
from hearth.storage.database import Queries
from hearth.vocabulary import Category

LEAST_IN_A_TOPIC = 3


@dataclass(frozen=True)
class Topic:
    id: str  # that its summary will have
    tag: str
    members: list[Remembered]  # oldest first

    def lead(self, now: datetime) -> Entry:
        """Its summary, before any words are added."""
        about = {"topic": self.tag}
        return Entry(
            self.id, HEARTH, f"On {self.tag}:", now, "memory", title=Category.REFERENCE, tags=(self.tag,), detail=about
        )


async def unsummarised(queries: Queries, scope: Scope) -> tuple[list[Topic], list[Remembered]]:
    """Also the summaries that are out of date."""
    tagged = defaultdict(list)
    for memory in reversed(await memories.listed(queries, scope, limit=MOST_MEMORIES)):
        for tag in () if memory.detail or memory.superseded else memory.entry.tags:
            tagged[tag].append(memory.entry)
    topics = [
        Topic(memories.id_for(f"{tag} {[(one.id, one.revision) for one in members]}"), tag, members)
        for tag, members in sorted(tagged.items())
        if len(members) >= LEAST_IN_A_TOPIC
    ]
    current = {topic.id for topic in topics}
    references = await memories.listed(queries, scope, category=Category.REFERENCE, archived=None)
    missing = await recall.never_stored(queries, scope, current)
    stale = [one.entry for one in references if one.detail and one.entry.id not in current]
    return [topic for topic in topics if topic.id in missing], stale
