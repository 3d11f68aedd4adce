"""The record of what was judged, and what people thought of it."""

import json
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import text

from hearth.ambient.judging import Case, Judgement
from hearth.ambient.rules import Mode
from hearth.amounts import quantity
from hearth.events import Place
from hearth.governance.audit import Audit
from hearth.governance.fga.evaluator import Verdict
from hearth.governance.policy import Scope
from hearth.memory import recall
from hearth.memory.recall import LAST_KEY, Remembered
from hearth.storage.database import Queries

STEP, HIGHEST = 0.05, 0.95  # of a threshold that rises by itself
SPOKEN_THERE = "it has spoken in this thread"

ADD = text("""
    INSERT INTO ambient_drafts (entry_id, channel_id, thread, mode, relevance, body, cited, sources, reason)
    VALUES (:entry, :channel, :thread, :mode, :relevance, :body, :cited, :sources, :reason) RETURNING id
""")
QUEUE_POST = text("""
    UPDATE ambient_drafts SET report_id = add_report(entry_id, :place, 'ambient', NULL, NULL, NULL, '', NULL),
        spent = :spent
    WHERE id = :id
""")
# Once it may have gone out it goes on counting, since a post whose response was lost looks like one never made.
CONCLUDE = text("""
    UPDATE ambient_drafts SET reason = :reason,
        spoke_at = CASE WHEN CAST(:reason AS text) IS NULL THEN now() ELSE spoke_at END
    WHERE id = :id
""")
SPOKEN_IN = text("""
    SELECT 1 FROM ambient_drafts
    WHERE channel_id = :channel AND thread = :thread AND mode = :mode AND spoke_at IS NOT NULL AND id <> :besides
""")
DRAFTS = """
    SELECT id, entry_id, mode, at, relevance, body, cited, sources, reason, spoke_at, spent,
           (SELECT count(*) FILTER (WHERE is_good) FROM ambient_feedback WHERE draft_id = id),
           (SELECT count(*) FILTER (WHERE NOT is_good) FROM ambient_feedback WHERE draft_id = id)
    FROM ambient_drafts WHERE channel_id = :channel
"""
BY_ID = text(f"{DRAFTS} AND id = :id")
BY_REPORT = text(f"{DRAFTS} AND report_id = :id")
BY_POST = text(f"{DRAFTS} AND posted_id = :id")
LATEST = text(f"{DRAFTS} AND (NOT :spoken OR spoke_at IS NOT NULL) AND id < :before ORDER BY id DESC LIMIT :limit")
CHANNEL_OF = text("SELECT channel_id FROM ambient_drafts WHERE id = :id")
RECORD = text("""
    SELECT count(*) AS judged, count(spoke_at) AS spoken, min(at) AS since,
           count(*) FILTER (WHERE EXISTS (SELECT FROM ambient_feedback WHERE draft_id = id AND is_good)) AS good,
           count(*) FILTER (WHERE EXISTS (SELECT FROM ambient_feedback WHERE draft_id = id AND NOT is_good)) AS bad
    FROM ambient_drafts WHERE channel_id = :channel AND mode = 'shadow'
""")
RATE = text("""
    INSERT INTO ambient_feedback AS f VALUES (:id, :person, :good)
    ON CONFLICT (draft_id, person) DO UPDATE SET is_good = :good WHERE f.is_good <> :good RETURNING 1
""")
UNRATE = text("DELETE FROM ambient_feedback WHERE (draft_id, person, is_good) = (:id, :person, :good) RETURNING 1")
RAISE = text(f"""
    WITH first AS (
        UPDATE ambient_drafts SET has_raised = true WHERE id = :id AND spoke_at IS NOT NULL AND NOT has_raised
        RETURNING channel_id
    )
    UPDATE ambient_channels SET threshold = least(round(CAST(threshold + {STEP} AS numeric), 4), {HIGHEST})
    WHERE channel_id = (TABLE first) AND threshold < {HIGHEST} RETURNING threshold
""")


@dataclass(frozen=True)
class Draft:
    id: int
    entry_key: int
    mode: Mode
    at: datetime
    relevance: float | None
    body: str | None
    cited: list[int]
    sources: list[int] | None
    reason: str | None
    spoke_at: datetime | None
    spent: str | None
    good: int
    bad: int

    @property
    def fate(self) -> str:
        if self.reason or not self.spoke_at:
            return f"not posted: {self.reason}" if self.reason else "about to be posted"
        return "posted" if self.mode == "live" else "would have been posted"

    async def entries(self, queries: Queries, scope: Scope) -> tuple[Remembered | None, list[Remembered]]:
        """The message, and what is left of its evidence."""
        found = await recall.by_key(queries, scope, [self.entry_key, *self.cited])
        return next((one for one in found if one.key == self.entry_key), None), [
            one for one in found if one.key != self.entry_key
        ]


@dataclass(frozen=True)
class ShadowRecord:
    judged: int
    spoken: int
    since: datetime | None
    good: int
    bad: int

    def __str__(self) -> str:
        if not self.since:
            return "Shadow mode has found nothing to say here yet."
        day = f"{self.since.day} {self.since:%B}"
        found = f"Since {day}, shadow mode found evidence for {quantity(self.judged, 'messages')}"
        return f"{found}, and would have answered {self.spoken}. Marked: {self.good} good and {self.bad} bad."


def thread_of(message: Remembered) -> str:
    return message.thread or message.id


async def add(
    transaction: Queries, scope: Scope, mode: Mode, case: Case, judgement: Judgement, reason: str | None
) -> int:
    where = {"entry": case.message.key, "channel": scope.channel_id, "thread": thread_of(case.message), "mode": mode}
    keys = {"cited": [entry.key for entry in judgement.cited], "sources": [entry.key for entry in case.shown]}
    rows = await transaction.run(
        ADD, **where, **keys, relevance=judgement.relevance, body=judgement.draft, reason=reason
    )
    return int(rows[0].id)


async def queue_post(transaction: Queries, draft_id: int, place: Place, spent: dict[str, object]) -> None:
    await transaction.run(QUEUE_POST, id=draft_id, spent=json.dumps(spent), place=place.thread or "")


async def conclude(transaction: Queries, draft_id: int, reason: str | None) -> None:
    await transaction.run(CONCLUDE, id=draft_id, reason=reason)


async def has_spoken_to(queries: Queries, scope: Scope, mode: Mode, message: Remembered, besides: int = 0) -> bool:
    where = {"channel": scope.channel_id, "thread": thread_of(message), "mode": mode}
    return bool(await queries.run(SPOKEN_IN, **where, besides=besides))


async def get(queries: Queries, scope: Scope, draft_id: int) -> Draft | None:
    return next((Draft(*row) for row in await queries.run(BY_ID, channel=scope.channel_id, id=draft_id)), None)


async def of_report(queries: Queries, scope: Scope, report_key: int) -> Draft:
    return Draft(*(await queries.run(BY_REPORT, channel=scope.channel_id, id=report_key))[0])


async def of_post(queries: Queries, scope: Scope, posted_id: str) -> Draft | None:
    return next((Draft(*row) for row in await queries.run(BY_POST, channel=scope.channel_id, id=posted_id)), None)


async def channel_of(queries: Queries, draft_id: int) -> int | None:
    """For the operator."""
    return next((row.channel_id for row in await queries.run(CHANNEL_OF, id=draft_id)), None)


async def latest(
    queries: Queries, scope: Scope, limit: int, *, spoken: bool = False, before: int | None = None
) -> list[Draft]:
    """Oldest first."""
    rows = await queries.run(LATEST, channel=scope.channel_id, spoken=spoken, before=before or LAST_KEY, limit=limit)
    return [Draft(*row) for row in reversed(rows)]


async def shadow_record(queries: Queries, scope: Scope) -> ShadowRecord:
    return ShadowRecord(*(await queries.run(RECORD, channel=scope.channel_id))[0])


async def rate(
    transaction: Queries,
    audit: Audit,
    place: Place,
    draft: Draft,
    person_id: str,
    verdict: Verdict | None,
    *,
    good: bool,
    withdrawn: bool = False,
) -> float | None:
    """Return the new threshold, if it rose. A draft raises it once, and nothing here lowers it."""
    if not await transaction.run(UNRATE if withdrawn else RATE, id=draft.id, person=person_id, good=good):
        return None
    raised = next(
        (row.threshold for row in ([] if good or withdrawn else await transaction.run(RAISE, id=draft.id))), None
    )
    rating = "withdrawn" if withdrawn else "good" if good else "bad"
    await audit.record(
        transaction,
        "ambient.feedback",
        place,
        person_id,
        None,
        verdict,
        draft=draft.id,
        rating=rating,
        threshold=raised,
    )
    return raised
