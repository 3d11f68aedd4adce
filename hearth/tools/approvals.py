"""The approvals table: tool calls that wait for a person."""

import json
import secrets
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta

from sqlalchemy import text

from hearth.governance import tuples
from hearth.governance.fga.evaluator import Fact
from hearth.governance.policy import Scope
from hearth.memory.directory import CHANNEL_COLUMNS
from hearth.storage.database import Queries
from hearth.tools.toolbox import Step

# An answer that is written again replaces the request that it made and never showed.
ADD = text("""
    WITH unshown AS (DELETE FROM approvals WHERE asked_in = :duty RETURNING 1)
    INSERT INTO approvals (code, channel_id, question_id, asked_in, tool, steps, sources, expires_at)
    SELECT :code, :channel, :question, :duty, :tool, :steps, :sources, now() + :lasts
    FROM (SELECT count(*) FROM unshown) afterwards
""")
ADD_FOR_TASK = text("""
    WITH unshown AS (DELETE FROM approvals WHERE asked_in = :duty RETURNING 1),
         task AS (SELECT * FROM tasks WHERE id = :task AND awaits = 'approval' FOR SHARE)
    INSERT INTO approvals (code, channel_id, question_id, asked_in, tool, expires_at, task_id)
    SELECT :code, channel_id, request_id, :duty, :tool, waits_until, id
    FROM task, (SELECT count(*) FROM unshown) afterwards
    WHERE EXISTS (SELECT FROM reports WHERE entry_id = :duty AND body IS NOT NULL) RETURNING 1
""")
FOUND = """
    SELECT code, nullif(i.thread, ''), q.external_id, tool, steps, decided_in,
           CASE WHEN state = 'pending' AND expires_at < now() THEN 'expired' ELSE state END,
           (SELECT m.sent_at FROM outbox o JOIN entries m ON (m.channel_id, m.external_id) = (o.channel_id, o.posted_id)
            WHERE reply_to = asked_in ORDER BY position DESC LIMIT 1), task_id
    FROM approvals a JOIN inbox i ON i.message_id = asked_in JOIN entries q ON q.id = question_id
    WHERE a.channel_id = :channel
"""
BY_CODE = text(f"{FOUND} AND code = :code")
IN_THREAD = text(f"{FOUND} AND i.thread = :thread AND expires_at > now() - interval '1 day' ORDER BY asked_in")
DECIDE = text("""
    UPDATE approvals SET state = :state, decided_in = :duty WHERE code = :code AND state = 'pending' RETURNING 1
""")
SAVE_RESULT = text(
    "UPDATE approvals SET state = 'ran', steps = CASE WHEN steps <> '' THEN :steps END WHERE code = :code"
)
CLEAR = text("UPDATE approvals SET steps = NULL, sources = NULL WHERE code = :code")
# `buttons` is the id of the message that has them.
CLOSE = text(f"""
    UPDATE approvals a SET closed = true, state = replace(state, 'pending', 'expired'),
        steps = CASE WHEN state <> 'pending' THEN steps END
    FROM inbox i, channels c JOIN workspaces w ON w.id = c.workspace_id
    WHERE NOT closed AND (state <> 'pending' OR expires_at < now())
      AND i.message_id = asked_in AND i.finished AND c.id = a.channel_id AND c.platform = :platform
    RETURNING code, a.channel_id, nullif(i.thread, '') AS thread, tool, state, {CHANNEL_COLUMNS},
        (SELECT posted_id FROM outbox WHERE reply_to = asked_in AND approval = code) AS buttons,
        (SELECT coalesce(p.name, p.external_id) FROM entries m JOIN people p ON p.id = m.author_id
         WHERE m.id = decided_in) AS decider
""")


@dataclass(frozen=True)
class Approval:
    code: str
    thread: str | None
    question_id: str
    tool: str
    steps: list[Step]  # empty once it is over, or what it drew on is gone
    decided_in: int | None
    state: str
    shown_at: datetime | None  # by the platform's clock
    task_id: int | None


def new_code() -> str:
    return f"{secrets.randbelow(10)}{secrets.token_hex(4)[1:]}"  # the digit tells it from a word


async def add(
    transaction: Queries,
    code: str,
    scope: Scope,
    *,
    question: int,
    duty: int,
    steps: list[Step],
    sources: list[int],
    lasts: timedelta,
) -> None:
    request = {"code": code, "channel": scope.channel_id, "question": question, "duty": duty, "tool": steps[-1].tool}
    await transaction.run(ADD, **request, steps=_packed(steps), sources=sources, lasts=lasts)


async def add_for_task(transaction: Queries, code: str, task_id: int, duty: int, tool: str) -> bool:
    """False if the task no longer waits for it."""
    return bool(await transaction.run(ADD_FOR_TASK, code=code, task=task_id, duty=duty, tool=tool))


async def find(queries: Queries, scope: Scope, code: str | None, thread: str | None = None) -> list[Approval]:
    """The one with the code, or else a thread's recent ones, oldest first."""
    where = {"code": code} if code else {"thread": thread or ""}
    return [
        Approval(code, thread, question, tool, [Step(**one) for one in json.loads(steps or "[]")], *rest)
        for code, thread, question, tool, steps, *rest in await queries.run(
            BY_CODE if code else IN_THREAD, channel=scope.channel_id, **where
        )
    ]


async def decide(transaction: Queries, approval: Approval, state: str, duty: int) -> bool:
    return bool(await transaction.run(DECIDE, code=approval.code, state=state, duty=duty))


async def save_result(queries: Queries, approval: Approval) -> None:
    await queries.run(SAVE_RESULT, code=approval.code, steps=_packed(approval.steps))


async def clear(queries: Queries, approval: Approval) -> None:
    await queries.run(CLEAR, code=approval.code)


def _packed(steps: list[Step]) -> str:
    return json.dumps([asdict(step) for step in steps])


def facts_about(name: str, scope: Scope, requester: str) -> tuple[Fact, Fact]:
    """What policy must be told, to say who may decide."""
    return Fact(scope.channel, "channel", name), Fact(tuples.person(requester), "requester", name)
