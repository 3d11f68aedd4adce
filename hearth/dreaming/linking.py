"""Links memories that share much of their wording. It needs no model."""

from collections import Counter

from hearth.dreaming.work import Dream, Harvest, likeness
from hearth.vocabulary import Relation

RELATED = 0.25
MOST_LINKS = 4  # for a memory, so that a general one cannot link to everything
AT_ONCE = 50


async def link(dream: Dream) -> Harvest | None:
    known = [one for one in await dream.known() if not one.memory.superseded]
    if not (new := [one for one in known if one.entry.key > dream.progress.linked_key][:AT_ONCE]):
        return None
    names = {one.entry.id for one in known}
    linked = {frozenset((one.entry.id, other)) for one in known for _, other in one.memory.links if other in names}
    degree, harvest = Counter(name for pair in linked for name in pair), Harvest("link")
    pairs = (
        (likeness(one.terms, older.terms), one.entry.id, older.entry.id)
        for one in new
        for older in known
        if older.entry.key < one.entry.key and len(one.terms & older.terms) >= 2
    )
    for alike, name, other in sorted(pairs, reverse=True):
        if (
            alike >= RELATED
            and frozenset((name, other)) not in linked
            and max(degree[name], degree[other]) < MOST_LINKS
        ):
            harvest.links.append((name, Relation.ABOUT, other))
            degree.update((name, other))
    dream.progress.linked_key, harvest.counts["links"] = new[-1].entry.key, len(harvest.links)
    return harvest
