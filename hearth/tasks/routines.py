"""The routines table. `next_at` says whether a run is due, so a schedule may fire late, twice or for nothing."""

from datetime import UTC, datetime
from typing import Literal

from sqlalchemy import text

from hearth.governance.policy import Scope
from hearth.storage.database import Database, Queries
from hearth.tasks import reports
from hearth.tasks.jobs import Job, selecting
from hearth.tasks.reports import Report
from hearth.timing.requests import Kind
from hearth.timing.rule import Rule

Action = Literal["pause", "resume", "run", "delete"]
MOST_EACH = 50  # for a person in a channel
MOST_FAILURES = 3
STANDING = "t.state IN ('active', 'paused')"

NEXT_ID = text(f"""
    SELECT nextval('routines_id_seq') FROM (
        SELECT count(*) FROM routines t JOIN entries m ON m.id = request_id JOIN people p ON p.id = m.author_id
        WHERE t.channel_id = :channel AND {STANDING} AND p.external_id = :person
    ) theirs WHERE count < {MOST_EACH}
""")
ADD = text("""
    INSERT INTO routines (id, channel_id, request_id, asked_in, thread, kind, rule, next_at)
    VALUES (:id, :channel, :request, :duty, :thread, :kind, CAST(CAST(:rule AS text) AS jsonb), :next_at)
""")
ROUTINES = selecting("routines")
BY_ID = text(f"{ROUTINES} WHERE t.id = :id AND t.channel_id = coalesce(:channel, t.channel_id)")
LOCKED = text(f"{ROUTINES} WHERE t.id = :id FOR NO KEY UPDATE OF t")
IN_CHANNEL = text(f"{ROUTINES} WHERE t.channel_id = :channel AND {STANDING} ORDER BY t.id")
SET = text("""
    UPDATE routines SET state = :state, next_at = :next_at, reason = :reason, sync_at = now(),
        failures = CASE WHEN state = 'paused' AND :state = 'active' THEN 0 ELSE failures END
    WHERE id = :id AND state <> 'deleted'
""")
RETIME = text("""
    UPDATE routines SET rule = CAST(CAST(:rule AS text) AS jsonb), sync_at = now(),
        next_at = CASE state WHEN 'active' THEN CAST(:next_at AS timestamptz) END
    WHERE id = :id
""")
RUN_IS_WAITING = text("SELECT 1 FROM reports WHERE routine_id = :id AND kind IN ('due', 'run')")


def noun_for(kind: Kind, rule: Rule) -> str:
    return "reminder" if kind == "reminder" and not rule.words else "routine"


class Routine(Job):
    kind: Kind
    rule: Rule
    reason: str | None
    next_at: datetime | None
    failures: int
    sync_at: datetime | None

    @property
    def name(self) -> str:
        return f"{noun_for(self.kind, self.rule).title()} {self.id}"

    @property
    def stands(self) -> bool:
        return self.state in ("active", "paused")

    @property
    def standing(self) -> str:
        if self.state == "active" and self.next_at:
            return f"next on {self.rule.local(self.next_at)}"
        return f"{self.state}, as {self.reason}" if self.reason else self.state

    def resumes_at(self) -> datetime:
        """Runs that were paused away are not made up for, unless there was to be only one."""
        return self.rule.next_after(datetime.now(UTC)) or self.rule.start

    def once_done(self, action: Action) -> str:
        if action == "resume":
            return f"{self.name} is on. The next time is {self.rule.local(self.next_at or self.resumes_at())}."
        return f"{self.name} " + {"pause": "is paused.", "run": "runs now.", "delete": "is deleted."}[action]


async def next_id(queries: Queries, scope: Scope, person_id: str) -> int | None:
    """None if they have as many as they may."""
    return next((row[0] for row in await queries.run(NEXT_ID, channel=scope.channel_id, person=person_id)), None)


async def get(queries: Queries, routine_id: int, scope: Scope | None) -> Routine | None:
    """With no scope it is for the operator."""
    return next(map(Routine.of, await queries.run(BY_ID, id=routine_id, channel=scope and scope.channel_id)), None)


async def in_channel(queries: Queries, scope: Scope) -> list[Routine]:
    return list(map(Routine.of, await queries.run(IN_CHANNEL, channel=scope.channel_id)))


async def act(transaction: Queries, routine: Routine, action: Action, reason: str | None = None) -> None:
    [routine] = map(Routine.of, await transaction.run(LOCKED, id=routine.id))
    if action == "run":
        await _ask_for_run(transaction, routine, Report("run", routine_id=routine.id))
    elif action != "resume":
        state = "paused" if action == "pause" else "deleted"
        await transaction.run(SET, id=routine.id, state=state, next_at=None, reason=reason)
    elif routine.state == "paused":
        await transaction.run(SET, id=routine.id, state="active", next_at=routine.resumes_at(), reason=None)


async def retime(queries: Queries, routine: Routine, rule: Rule, next_at: datetime) -> None:
    await queries.run(RETIME, id=routine.id, rule=rule.model_dump_json(), next_at=next_at)


async def fire(database: Database, routine_id: int) -> None:
    """However many runs are overdue, one happens."""
    async with database.transaction() as transaction:
        for routine in map(Routine.of, await transaction.run(LOCKED, id=routine_id)):
            now = datetime.now(UTC)
            if routine.state == "active" and routine.next_at and routine.next_at <= now:
                following = routine.rule.next_after(now)
                state = "active" if following else "done"
                await transaction.run(SET, id=routine.id, state=state, next_at=following, reason=None)
                await _ask_for_run(transaction, routine, Report("due", routine_id=routine.id, due_at=routine.next_at))


async def _ask_for_run(transaction: Queries, routine: Routine, report: Report) -> None:
    """A process that can ask the platform about the owner begins it. Runs do not pile up while there is none."""
    if not await transaction.run(RUN_IS_WAITING, id=routine.id):
        await reports.add(transaction, routine, routine.thread, report)
