"""Tells a person why hearth will not do something, and whom to ask."""

from datetime import UTC, datetime

from hearth.agent.answer import Answer
from hearth.chat.markup import escape
from hearth.chat.turn import Turn
from hearth.governance import grants, notices
from hearth.governance.fga.evaluator import Verdict
from hearth.governance.meter import BudgetSpent
from hearth.governance.reasons import NOT_PRIVILEGED, reason_for
from hearth.storage.database import Database


async def denied(database: Database, turn: Turn, verdict: Verdict) -> Answer:
    turn.verdict = verdict
    reason = reason_for(verdict)
    return Answer(
        f"I cannot do that for you. {reason} {await _whom_to_ask(database, turn)}", "denied", audience="asker"
    )


async def over_budget(database: Database, turn: Turn, spent: BudgetSpent) -> Answer:
    """The channel hears it once. After that each person who asks hears it once, in private."""
    channel, question, limit = turn.duty.scope.channel, turn.duty.question, spent.limit
    told = f"I could not answer. {spent} Commands such as `help` still work. {await _whom_to_ask(database, turn)}"
    if not spent.is_exhausted:
        return Answer(f"I could not answer. {spent} A smaller request may still fit.", "over_budget")
    is_personal = limit.account.startswith("person:")
    new_to_them = await notices.is_news(database, f"{limit.key} {channel} {question.author_id}", question.key)
    new_to_all = (
        new_to_them and not is_personal and await notices.is_news(database, f"{limit.key} {channel}", question.key)
    )
    detail = {"limit": f"{limit.account.partition(':')[0]}: {limit}"}
    return Answer(
        told, "over_budget", audience="thread" if new_to_all else "asker" if new_to_them else "nobody", detail=detail
    )


async def note_what_was_withheld(database: Database, turn: Turn) -> None:
    """Once a day, to someone who is answered without the tools or shared memory that the channel has."""
    duty = turn.duty
    if turn.access.confirmed and not await turn.access.may("can_use_tools"):
        key = f"withheld {duty.scope.channel} {turn.access.person} {datetime.now(UTC):%F}"
        told = (
            f"I answer you from this channel's own memory alone. {NOT_PRIVILEGED} {await _whom_to_ask(database, turn)}"
        )
        await notices.add(
            database, key, duty.scope.channel_id, told, thread=duty.question.thread, person=turn.access.person_id
        )


async def _whom_to_ask(database: Database, turn: Turn) -> str:
    return f"To change that, ask {escape(await grants.whom_to_ask(database, turn.duty.scope))}."
