"""Takes facts and decisions from new talk, and sets them against what is known."""

import re
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, Field
from sqlalchemy import text

from hearth.agent.citations import CITATION, Label, Labels
from hearth.agent.prompt import DATA_RULE, Allowance, Transcript, in_batches
from hearth.dreaming.progress import FIRST_READS
from hearth.dreaming.work import Dream, Harvest, Known
from hearth.errors import HearthError
from hearth.memory import memories
from hearth.memory.recall import ENTRIES, Remembered, remembered_from
from hearth.memory.store import Entry
from hearth.memory.summary import HEARTH, IS_TALK
from hearth.memory.terms import terms_of, token_terms
from hearth.memory.tracing import Tracer
from hearth.resonance import matters
from hearth.resonance.matters import Occasion, Update
from hearth.vocabulary import Relation

MOST_NOTES = 20
INSTRUCTIONS = f"""\
You keep the long-term memory of a group chat. From the new messages, take the facts and decisions that someone will \
want to look up in a month, each as one sentence that stands alone, in the chat's language. Leave out small talk, \
guesses, questions, what is saved already, what a later message here overtakes, and any opinion of a person. If one \
clearly updates a saved memory, say that it `replaces` that. If it conflicts with one, and it is unclear which holds, \
say that it `contradicts` that. Also list any two saved memories that contradict each other.

{DATA_RULE}"""
NEW_TALK = text(f"""
    {ENTRIES} WHERE {IS_TALK} AND m.sent_at >= :since AND NOT p.is_bot
      AND NOT EXISTS (SELECT FROM dreamed WHERE entry_id = m.id AND revision = m.revision)
    ORDER BY m.sent_at, m.id LIMIT 200
""")
FILLER = {"a", "an", "the", "is", "are", ".", ","}


class Finding(BaseModel, str_strip_whitespace=True):
    text: str = Field(min_length=1, max_length=600)
    category: Literal["fact", "decision"]
    topic: str = Field("", max_length=60, description="A word or two; reuse a saved topic where one fits")
    sources: Labels = Field(description="The messages that say it: 2 for [m2]")
    replaces: Label = None
    contradicts: Label = None


class Findings(BaseModel):
    memories: list[Finding] = Field(max_length=40)
    contradictions: list[Labels] = Field([], max_length=10, description="Pairs of labels")


async def extract(dream: Dream) -> Harvest | None:
    progress, tokens = dream.progress, dream.settings.context_tokens
    if dream.calls is None:
        return None
    since = max(progress.began_at, progress.read_at - FIRST_READS)
    rows = await dream.database.run(NEW_TALK, channel=dream.scope.channel_id, since=since)
    talk = next(iter(in_batches(map(remembered_from, rows), tokens * 2 // 3)), [])
    known = await dream.known(with_archived=True)
    current = [one for one in known if not (one.memory.superseded or one.memory.archived)]
    notes = [one for one in current if one.entry.key > progress.noted_key and not one.entry.is_bot][:MOST_NOTES]
    if not (talk or notes):
        return None
    words = set(terms_of(" ".join(one.text for one, _ in talk))).union(*(note.terms for note in notes))
    related = sorted(
        (one for one in current if one.terms & words), key=lambda one: -len(one.terms & words) / len(one.terms)
    )
    transcript, topics = Transcript(), sorted({tag for one in related[:50] for tag in one.entry.tags})
    saved = Allowance(tokens // 2).take([one.entry for one in [*notes, *related]], 1)
    prompt = transcript.section("saved memories", saved) + transcript.section("new messages", talk)
    harvest: Harvest | None = Harvest("extract")
    if talk or len(saved) > 1:
        found = await dream.ask(Findings, INSTRUCTIONS, f"{prompt}Saved topics: {', '.join(topics) or 'none'}")
        harvest = _Sorting(dream, transcript, known).harvest(found) if found else None
    moves_on, harvest = progress.note_try(worked=harvest is not None), harvest or Harvest("malformed")
    if moves_on:
        harvest.read, harvest.counts["messages"] = [one for one, _ in talk], len(talk)
        progress.read_at = max([progress.read_at, *(one.sent_at for one in harvest.read)])
        progress.noted_key = notes[-1].entry.key if notes else progress.noted_key
    return harvest


class _Sorting:
    def __init__(self, dream: Dream, transcript: Transcript, known: list[Known]) -> None:
        self._dream, self._sources, self._known = dream, transcript.sources, {one.entry.id: one for one in known}
        self._tracer = Tracer(transcript.sources)
        self._harvest = Harvest("extract", rests_on=list(transcript.sources))
        self._said = {_essence(one.entry.text): one.entry.id for one in known if not one.memory.superseded}

    def harvest(self, found: Findings) -> Harvest | None:
        """None if any of it cites what it was not shown."""
        try:
            for finding in found.memories:
                self._take(finding)
            for pair in found.contradictions:
                first, second = map(self._saved, pair)
                linked = [*self._known[first.id].memory.links, *self._known[second.id].memory.links]
                if first != second and not {(Relation.CONTRADICTS, first.id), (Relation.CONTRADICTS, second.id)} & set(
                    linked
                ):
                    self._conflict(second.id, second.text, first, [second])
        except HearthError, ValueError:
            return None
        return self._harvest

    def _saved(self, label: int) -> Remembered:
        if (entry := self._sources.get(label)) is None or entry.id not in self._known:
            raise HearthError("It names no saved memory.")
        return entry

    def _take(self, finding: Finding) -> None:
        harvest, said = self._harvest, CITATION.sub("", finding.text)
        cited = [one for label in finding.sources if (one := self._sources.get(label)) and one.kind == "message"]
        if not cited:
            raise HearthError("It cites no message.")
        other = self._saved(label) if (label := finding.replaces or finding.contradicts) else None
        if not self._dream.may_say(said):
            return
        if twin := self._said.get(_essence(said)):
            harvest.links += [(twin, Relation.ABOUT, cited[-1].id)] * (
                twin not in self._known or self._known[twin].entry.is_bot
            )
            harvest.counts["merged"] += 1
            return
        latest, sources = max(cited, key=lambda one: one.sent_at), self._tracer.sources_of(said, cited)
        topic = "-".join(re.findall(r"\w+", finding.topic.casefold()))[:40]
        name = memories.id_for(f"{[(one.id, one.revision) for one in sources]} {said}")
        memory = Entry(name, HEARTH, said, latest.sent_at, "memory", title=finding.category)
        harvest.entries.append(
            replace(
                memory,
                tags=(topic,) * bool(topic),
                sources=tuple(one.key for one in sources),
                origin=(latest.thread, latest.id),
            )
        )
        harvest.counts["memories"] += 1
        self._said[_essence(said)] = memory.id
        if other and finding.replaces and other.is_bot and not other.revision and other.sent_at <= latest.sent_at:
            harvest.links.append((memory.id, Relation.SUPERSEDES, other.id))
            harvest.counts["superseded"] += 1
        elif other:  # unclear, or a person's note or correction, which only a person may overrule
            self._conflict(memory.id, said, other, sources)

    def _conflict(self, name: str, said: str, other: Remembered, sources: list[Remembered]) -> None:
        if (name, Relation.CONTRADICTS, other.id) in self._harvest.links:
            return
        tension = Update(kind="tension", text=f"Which holds: “{other.text[:450]}” or “{said[:450]}”?")
        self._harvest.entries += matters.entries_for(
            [(tension, [*sources, other])], [], Occasion(HEARTH, self._dream.now)
        )
        self._harvest.links.append((name, Relation.CONTRADICTS, other.id))
        self._harvest.counts["tensions"] += 1


def _essence(statement: str) -> tuple[object, ...]:
    """The same for wordings that differ only in filler and endings. "Before" is not "after", nor C++ C#."""
    words = re.findall(r"\w+|\S", statement.casefold())
    return tuple(token_terms(word) or word for word in words if word not in FILLER)
