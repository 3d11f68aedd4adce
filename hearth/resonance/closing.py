"""Closes sessions that have gone quiet. One model call yields the summary, the scores and the updates."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import structlog
from pydantic import BaseModel, Field
from sqlalchemy import text

from hearth.agent.citations import CITATION, Labels
from hearth.agent.prompt import DATA_RULE, Allowance, Transcript, own_notes
from hearth.concurrency import Bell
from hearth.errors import HearthError
from hearth.events import Place
from hearth.governance.audit import HEARTH
from hearth.governance.bundle import Governance
from hearth.governance.meter import Meter
from hearth.governance.policy import Scope
from hearth.memory import axes, memories, recall, store, summary, tracing
from hearth.memory.directory import Directory
from hearth.memory.recall import ENTRIES, Remembered, remembered_from
from hearth.memory.store import Entry
from hearth.resonance import matters, sessions
from hearth.resonance.briefing import line_of
from hearth.resonance.matters import Occasion, Update
from hearth.resonance.sessions import Open
from hearth.settings import Settings
from hearth.storage.database import DatabaseDown, Queries
from hearth.vocabulary import Relation

if TYPE_CHECKING:
    from hearth.agent.calls import Calls

log = structlog.get_logger()

LOOK_EVERY, TRIES, MOST_MATTERS = 60, 12, 10  # seconds; ever further apart; of each kind, in the prompt
INSTRUCTIONS = f"""\
You are hearth, a teammate in a group chat. A stretch of work in which you took part has ended. Record it for \
whichever model works here next: a summary, and what it opened or changed of the unfinished business. An inquiry is a \
line of thought that spans sessions. A tension is an unresolved question. A loop is a commitment, a blocker or a next \
action, your own included. Add only what was really said, and nothing that is listed already. Write about the work, in \
the chat's language. Never rate, characterise or infer anything about a person.

{DATA_RULE}"""
SCORING = f"In `scores`, report how the collaboration went from your own side, from -1 to 1 on each axis:\n{axes.GUIDE}"
# Outside a thread, only what was said to hearth or by it belongs to the session.
TALK = text(f"""
    {ENTRIES} WHERE m.text <> '' AND m.id = ANY(ARRAY(
        (SELECT id FROM entries WHERE channel_id = :channel AND external_id = :thread) UNION ALL
        (SELECT id FROM entries WHERE channel_id = :channel AND coalesce(thread, '') = :thread AND kind = 'message'
           AND sent_at >= :since AND (thread IS NOT NULL OR own OR addressed) ORDER BY sent_at DESC, id DESC LIMIT 200)
    )) ORDER BY m.sent_at, m.id
""")
MADE = text(
    f"{ENTRIES} WHERE m.sources && CAST(:keys AS bigint[]) AND m.kind = 'memory' AND m.channel_id + 0 = :channel"
)


class Change(Update):
    sources: Labels = Field([], description="The messages that it comes from: 2 for [m2]")


class Review(BaseModel, str_strip_whitespace=True):
    summary: str = Field(min_length=1, max_length=2000, description="Two to four sentences")
    scores: dict[str, float] | str | None = None
    updates: list[Change] = Field([], max_length=20)


@dataclass(frozen=True)
class _Record:
    prepared: str
    rests_on: list[Remembered]
    links: list[tuple[str, str]]
    scores: axes.Scores | None


class Closer:
    def __init__(
        self, governance: Governance, calls: Calls | None, settings: Settings, may_say: Callable[[str], bool]
    ) -> None:
        self._governance = governance
        self._database = governance.database
        self._directory = Directory(governance.database)
        self._calls = calls
        self._settings = settings
        self._may_say = may_say
        self.bell = Bell()

    async def run(self) -> None:
        while self._calls:
            try:
                await self.close_due()
            except Exception as error:
                log.warning("session.retrying", error=error)
            await self.bell.wait(LOOK_EVERY)
        await Bell().wait(None)  # with no model no session is opened

    async def close_due(self) -> None:
        while session := await sessions.take_due(self._database, datetime.now(UTC)):
            channel, scope = await self._directory.with_key(session.channel_id)
            rows = await self._database.run(
                TALK, channel=scope.channel_id, thread=session.thread, since=session.began_at
            )
            talk = list(map(remembered_from, rows))
            if session.attempts > TRIES or not any(one.own for one in talk):
                await sessions.end(self._database, session)
                continue
            async with self._governance.budgets.meter(scope, "session") as meter:
                record, outcome = await self._review(scope, session, talk, meter)
                async with self._database.transaction() as transaction:
                    if record:
                        outcome = await self._save(transaction, scope, session, record)
                    elif session.attempts >= (2 if outcome == "malformed" else TRIES):
                        outcome += ", given up"
                        await sessions.end(transaction, session)
                    place, detail = Place(channel, session.thread or None), {"session": session.name, **meter.record()}
                    await self._governance.audit.record(
                        transaction, "session.close", place, HEARTH, None, None, outcome=outcome, **detail
                    )
                    await meter.settle(transaction)

    async def _review(
        self, scope: Scope, session: Open, talk: list[Remembered], meter: Meter
    ) -> tuple[_Record | None, str]:
        assert self._calls
        transcript, allowance = Transcript(), Allowance(self._settings.context_tokens)
        known = await matters.listed(self._database, scope, which="newest", limit=MOST_MATTERS, remarks=3)
        lines = [line_of(matter, 150) for matter in known]
        prompt = own_notes("unfinished business so far", allowance.clip("\n".join(line.text for line in lines), 0.5))
        prompt += transcript.section("the session", allowance.take([talk[0], *reversed(talk)], 1))
        is_scored = await sessions.keeps_resonance(self._database, scope)
        instructions = f"{INSTRUCTIONS}\n\n{SCORING if is_scored else 'Leave `scores` null.'}"
        try:
            review = await self._calls.typed(Review, instructions, prompt, meter, self._settings.answer_tokens)
        except DatabaseDown:
            raise
        except HearthError as error:
            log.warning("session.retrying", error=error)
            return None, "failed"
        around = [*await tracing.behind(self._database, talk), *(entry for line in lines for entry in line.entries)]
        try:
            if review is None or not self._may_say(" ".join([review.summary, *(one.words for one in review.updates)])):
                return None, "malformed"
            scores = axes.scores_from(review.scores or {}) if is_scored else None
            entries, rests_on = _entries(review, session, transcript, around, known)
        except HearthError:
            return None, "malformed"
        made = await self._database.run(MADE, channel=scope.channel_id, keys=[one.key for one in talk])
        linked = [*await recall.by_key(self._database, scope, session.memories), *map(remembered_from, made)]
        links = [(session.name, memory.id) for memory in linked] + _echoes(entries, talk)
        return _Record(await store.prepare(self._directory, scope, entries), rests_on, links, scores), ""

    async def _save(self, transaction: Queries, scope: Scope, session: Open, record: _Record) -> str:
        """If it does not stand, the session stays open and is tried again."""
        if await recall.changed_since_read(transaction, record.rests_on) or not await sessions.end(
            transaction, session
        ):
            return "overtaken"
        if not await store.save(transaction, scope, record.prepared):
            return "past retention"
        for origin, target in record.links:
            await memories.link(transaction, scope, origin, Relation.ABOUT, target)
        if record.scores:
            await sessions.score(transaction, scope, session.name, record.scores)
        return "closed"


def _echoes(entries: list[Entry], talk: list[Remembered]) -> list[tuple[str, str]]:
    """Which have words of which of hearth's answers. A trigger erases them with those."""
    tracer, theirs = tracing.Tracer(one for one in talk if one.own), [one for one in talk if not one.own]
    return [
        (entry.id, one.id)
        for entry in entries
        for one in tracer.sources_of(f"{entry.text} {(entry.detail or {}).get('target', '')}", theirs)
        if one.own
    ]


def _entries(
    review: Review, session: Open, transcript: Transcript, around: list[Remembered], known: list[matters.Matter]
) -> tuple[list[Entry], list[Remembered]]:
    """Also all that they rest on. hearth's own answers are traced through, since those go with whatever was near."""
    shown = list(transcript.sources)
    theirs = [one for one in shown if not one.own]
    tracer, said = tracing.Tracer([*theirs, *around]), CITATION.sub("", review.summary)
    if not theirs and not (theirs := [one for one in around if one.addressed][-1:]):  # a routine's run has no question
        raise HearthError("Nothing is left of the session.")
    updates = []
    for change in review.updates:
        cited = [one for label in change.sources if (one := transcript.sources.get(label)) and not one.own]
        plain = change.model_copy(update={name: CITATION.sub("", getattr(change, name)) for name in ("text", "remark")})
        # So that the name goes when its bearer is forgotten.
        by_owner = [one for one in theirs if one.author.casefold() == (change.owner or "").lstrip("@").casefold()]
        updates.append((plain, tracer.sources_of(plain.words, [*(cited or theirs), *by_owner[-1:]])))
    sources, ended_at = tracer.sources_of(said, theirs), max(one.sent_at for one in shown)
    entries = matters.entries_for(updates, known, Occasion(summary.HEARTH, ended_at, session.name))
    rests_on = [*shown, *sources, *(one for _, found in updates for one in found), *(matter.entry for matter in known)]
    return [session.entry(said, ended_at, sources, shown[0]), *entries], rests_on
