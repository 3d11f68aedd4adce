"""Asks for a tool call's approval, and carries out the decision. A press arrives as the reply that it stands for."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

from hearth.agent.answer import Answer
from hearth.amounts import quantity
from hearth.chat.delivery import Withdrawn
from hearth.chat.turn import Turn
from hearth.governance.access import Access
from hearth.governance.bundle import Governance
from hearth.governance.policy import Denied
from hearth.memory import recall
from hearth.memory.recall import Remembered
from hearth.storage.database import Queries
from hearth.tasks import records
from hearth.tools import approvals
from hearth.tools.approvals import Approval
from hearth.tools.toolbox import Step, Toolbox
from hearth.tools.use import ToolUse, request_for

Settle = Callable[[str, Queries], Awaitable[bool]]
ENDINGS = {
    "running": "was already approved",
    "ran": "was already approved",
    "denied": "was denied",
    "expired": "has expired, so ask me again",
    "withdrawn": "was withdrawn, because something that it rested on changed. Ask me again",
}


@dataclass(frozen=True)
class Resumed:
    """The tool has run, and this question is still to be answered."""

    question: Remembered


class Approving:
    def __init__(self, governance: Governance, toolbox: Toolbox, *, has_buttons: bool) -> None:
        self._governance = governance
        self._database = governance.database
        self._toolbox = toolbox
        self._has_buttons = has_buttons
        self._lasts = timedelta(minutes=toolbox.settings.approval_minutes)

    def request(self, turn: Turn, question: Remembered, held: Answer) -> Answer:
        code, step, duty = approvals.new_code(), turn.steps[-1], turn.duty

        async def save(transaction: Queries) -> None:
            sources = [question.key, *(source.key for source in held.sources)]
            keys = {"question": question.key, "duty": duty.question.key}
            await approvals.add(
                transaction, code, duty.scope, **keys, steps=turn.steps, sources=sources, lasts=self._lasts
            )

        asking = replace(held, markdown=request_for(step), effect=save)
        return self._asking(asking, code, step, f"{self._lasts.total_seconds() / 60:g} minutes")

    def request_for_task(self, turn: Turn, task_id: int, step: Step, asking: Answer, lasts: timedelta) -> Answer:
        """The task keeps the call, and withdraws the request when it moves on."""
        code, duty = approvals.new_code(), turn.duty

        async def save(transaction: Queries) -> None:
            if not await approvals.add_for_task(transaction, code, task_id, duty.question.key, step.tool):
                raise Withdrawn

        hours = max(1, round(lasts / timedelta(hours=1)))
        within = quantity(hours, "hours") if hours < 48 else quantity(hours / 24, "days")
        return self._asking(replace(asking, effect=save), code, step, within)

    def _asking(self, answer: Answer, code: str, step: Step, within: str) -> Answer:
        how = "Use the buttons" if self._has_buttons else "Reply `approve` or `deny`"
        detail = {"tool": step.tool, "approval": code, "arguments": self._governance.audit.digest(step.arguments)}
        return replace(answer, notes=[f"{how} within {within}."], approval=code, detail=detail)

    async def decide(self, turn: Turn, code: str, *, approve: bool) -> Answer | Resumed | None:
        """None if nothing was asked here: then "approve" is just something that someone said."""
        duty = turn.duty
        found = await approvals.find(self._database, duty.scope, code.lower() or None, duty.place.thread)
        if not (found or code) and duty.is_in_terminal:
            found = await approvals.find(self._database, duty.scope, None, duty.conversation)
        if begun := [one for one in found if one.decided_in == duty.question.key]:
            return await self._resume(turn, begun[0])
        # A reply can only be to a request that its writer had seen.
        seen = [one for one in found if code or (one.shown_at and one.shown_at <= duty.question.sent_at)]
        pending = [one for one in seen if one.state == "pending"]
        if not found:
            return Answer("No request here has that code.", "refused", audience="asker") if code else None
        if not pending:
            said = (
                f"The request to run `{seen[-1].tool}` {ENDINGS[seen[-1].state]}." if seen else "Say that again, now."
            )
            return Answer(said, "refused", audience="asker")
        if len(pending) > 1:
            choices = ", ".join(f"`approve {one.code}` for `{one.tool}`" for one in pending)
            return Answer(f"More than one request is waiting. Say {choices}.", "refused")
        if pending[0].thread not in (duty.place.thread, duty.conversation or None):
            return Answer("Say that in the thread where I asked.", "refused", audience="asker")
        return await self._decide(turn, pending[0], approve=approve)

    async def _decide(self, turn: Turn, approval: Approval, *, approve: bool) -> Answer | Resumed:
        duty, decider = turn.duty, turn.access.person_id
        if not (asked := await recall.by_id(self._database, duty.scope, [approval.question_id])):
            return Answer(f"The request to run `{approval.tool}` {ENDINGS['withdrawn']}.", "refused", audience="asker")
        await turn.confirm_role()
        name = f"approval:{approval.code}"
        verdict = await turn.require("can_approve", name, *approvals.facts_about(name, duty.scope, asked[0].author_id))

        async def settle(state: str, transaction: Queries) -> bool:
            if decided := await approvals.decide(transaction, approval, state, duty.question.key):
                action = "approval.deny" if state == "denied" else "approval.grant"
                detail = {"tool": approval.tool, "approval": approval.code, "requester": asked[0].author_id}
                await self._governance.audit.record(
                    transaction, action, duty.place, decider, duty.question.id, verdict, **detail
                )
            return decided

        if approval.task_id:
            return await self._for_task(turn, approval, asked[0], settle, approve=approve)
        if not approve:
            turn.effects.append(partial(settle, "denied"))
            return await self._resume(turn, replace(approval, state="denied"))
        access = await self._as_requester(turn, asked[0])
        tools = await self._toolbox.available(self._database, [approval.tool])
        allowed = await access.may_use(approval.tool)
        if not allowed:
            raise Denied(allowed)
        if not tools:
            return Answer(f"I cannot run `{approval.tool}`: its server is no longer set up.", "refused")
        use = ToolUse(self._toolbox, self._governance.audit, access, duty.place, approval.question_id, tools)
        async with self._database.transaction() as transaction:
            if not await settle("running", transaction):
                return Answer(f"The request to run `{approval.tool}` has just ended.", "refused", audience="asker")
            await use.record(transaction, "tool.call", approval.steps[-1], allowed, approval=approval.code)
        await self._toolbox.run(tools[0], approval.steps[-1], duty.scope.channel_id)
        await approvals.save_result(self._database, approval)
        [approval] = await approvals.find(self._database, duty.scope, approval.code)  # an erasure may have come
        return await self._resume(turn, approval)

    async def _for_task(
        self, turn: Turn, approval: Approval, asked: Remembered, settle: Settle, *, approve: bool
    ) -> Answer:
        """The task runs the tool, as the person who asked for it."""
        if approve:
            await turn.confirm_owner(asked.author_id)

        async def save(transaction: Queries) -> None:
            if not await settle("ran" if approve else "denied", transaction):
                raise Withdrawn
            await records.decide(transaction, approval.task_id or 0, approved=approve)

        return replace(_task_goes_on(approval, approved=approve), effect=save)

    async def _resume(self, turn: Turn, approval: Approval) -> Answer | Resumed:
        if approval.task_id:
            return _task_goes_on(approval, approved=approval.state != "denied")
        turn.effects.append(partial(approvals.clear, approval=approval))
        if approval.state == "denied":
            return Answer(f"Understood. I did not run `{approval.tool}`.", "cancelled")
        if approval.state == "running":
            said = f"I was interrupted while `{approval.tool}` ran, so it may or may not have done its work."
            return Answer(f"{said} I will not run it again unless you ask me anew.", "interrupted")
        asked = await recall.by_id(self._database, turn.duty.scope, [approval.question_id])
        if not (asked and approval.steps):
            return Answer(f"I ran `{approval.tool}`, but what I was working from has since changed.", "interrupted")
        turn.steps, turn.meter.is_new_question = approval.steps, False
        turn.access, turn.meter.person = await self._as_requester(turn, asked[0]), asked[0].author_id
        return Resumed(asked[0])

    async def _as_requester(self, turn: Turn, question: Remembered) -> Access:
        """An approver lends none of their own rights."""
        if question.author_id != turn.access.person_id or not turn.access.confirmed:
            await turn.roster.confirm(turn.duty.place.channel, question.author_id, afresh=True)
        return Access(self._governance.policy, turn.duty.scope, question.author_id, confirmed=True)


def _task_goes_on(approval: Approval, *, approved: bool) -> Answer:
    return Answer(f"Task {approval.task_id} goes on{f' without `{approval.tool}`' * (not approved)}.", "decided")
