"""Turns a draft into a post, if the hard gates still allow it in the transaction that commits it."""

import json

from hearth.agent.answer import Answer
from hearth.agent.citations import Sources
from hearth.ambient import checks, control, drafts, queue
from hearth.ambient.drafts import Draft
from hearth.ambient.rules import Stage, Stop
from hearth.chat.delivery import Withdrawn
from hearth.chat.turn import Turn
from hearth.governance.audit import HEARTH
from hearth.memory import recall
from hearth.memory.recall import Remembered
from hearth.settings import Settings
from hearth.storage.database import Database, Queries

FOOTER = "_Nobody asked me. React with 👍 or 👎, or with 🔇 to silence me._"


async def compose(database: Database, settings: Settings, turn: Turn) -> Answer:
    scope = turn.duty.scope
    draft = await drafts.of_report(database, scope, turn.duty.question.key)
    [message] = await recall.whether_or_not_erased(database, scope, draft.entry_key)
    shown = await recall.by_key(database, scope, draft.sources or [])

    async def obstacle(queries: Queries, *, locked: bool) -> str | None:
        situation = await control.situation(queries, scope, settings.daily_tokens, locked=locked, besides=draft.id)
        if (draft.relevance or 0) < situation.rules.threshold:
            return "the threshold has risen"
        return await checks.obstacle(queries, settings, scope, situation, "live", message, draft.id)

    async def conclude(transaction: Queries) -> None:
        if not reason and await obstacle(transaction, locked=True):
            raise Withdrawn
        await drafts.conclude(transaction, draft.id, reason)

    turn.verdict = await turn.access.may_ask()
    has_thread = turn.duty.place.thread or not (turn.duty.place.channel.threaded or message.thread)
    faults = {checks.CHANGED: not draft.body, "policy": not turn.verdict, "its thread cannot be had": not has_thread}
    reason = next((fault for fault, holds in faults.items() if holds), None)
    reason = reason or await obstacle(database, locked=False) or (await checks.since(database, scope, message))[1]
    stop = Stop(Stage.GATES_AGAIN, reason, draft.relevance) if reason else None
    detail = {
        **queue.decided("live", message, stop, draft.relevance),
        "draft": draft.id,
        "spent": json.loads(draft.spent or "{}"),
    }
    said, sources = ("", Sources()) if reason else _written(draft, shown)
    return Answer(
        said,
        "ambient.decide",
        sources,
        notes=[FOOTER],
        effect=conclude,
        audience="nobody" if reason else "thread",
        detail=detail,
        about=(HEARTH, message.id),
    )


def _written(draft: Draft, shown: list[Remembered]) -> tuple[str, Sources]:
    sources = Sources()
    links = "".join(f" [m{sources.add(entry)}]" for entry in shown if entry.key in draft.cited)
    for entry in shown:
        sources.consult(entry)
    return f"{draft.body}{links}", sources
