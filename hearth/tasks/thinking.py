"""The step in which a task asks the model what to do next."""

from dataclasses import replace
from datetime import timedelta

from hearth.agent.failures import ModelFailed
from hearth.agent.working import Brief, Move, TaskAgent
from hearth.errors import HearthError
from hearth.governance.meter import BudgetSpent, Meter
from hearth.memory import guidance
from hearth.memory.text import redacted
from hearth.storage.database import DatabaseDown
from hearth.tasks import own_tools
from hearth.tasks.reports import Report
from hearth.tasks.stage import Stage
from hearth.tasks.steps import TaskStep

RESTS = (timedelta(seconds=15), timedelta(minutes=1))  # before asking a model that is down again
ERASED = "[This call was made, but what it said has been erased, as a message behind it changed.]"


async def think(stage: Stage, agent: TaskAgent) -> None:
    """The call's charge, its audit row and what came of it are committed together."""
    task, limit = stage.task, _limit_reached(stage)
    brief = await _brief(stage, is_last=limit is not None)
    async with stage.governance.budgets.meter(task.scope, "task", task.person_id, [f"task:{task.id}"]) as meter:
        meter.is_new_question = not (task.spent.calls or task.setbacks or task.routine_id)
        outcome: Move | HearthError
        try:
            outcome = await agent.next_move(brief, meter)
        except DatabaseDown:
            raise
        except HearthError as error:
            outcome = error
        _count(stage, meter)
        shown = stage.briefing.transcript.sources
        async with stage.ledger.committing(shown) as (transaction, stands):
            if stands:
                calls, report = (
                    _after(stage, outcome, limit) if isinstance(outcome, Move) else ([], _stalled(stage, outcome))
                )
                await stage.ledger.save(transaction, calls, report)
            ending = "discarded" if not stands else "moved" if isinstance(outcome, Move) else "failed"
            await stage.record(transaction, outcome=ending, shown=[entry.id for entry in shown], **meter.record())
            await meter.settle(transaction)


def _limit_reached(stage: Stage) -> str | None:
    """Then the coming call is for reporting what there is."""
    leg, settings = stage.task.leg, stage.settings
    if leg.steps + 1 >= settings.task_steps:
        return f"{settings.task_steps} steps"
    if leg.seconds >= settings.task_minutes * 60:
        return f"{settings.task_minutes:g} minutes of work"
    coming = 2 * leg.tokens // max(leg.steps, 1)  # this call, and the one that would report
    return f"{settings.task_tokens:,} tokens" if leg.tokens + coming >= settings.task_tokens else None


async def _brief(stage: Stage, *, is_last: bool) -> Brief:
    task, briefing, usual = stage.task, stage.briefing, stage.settings.context_tokens
    database, names = stage.governance.database, await stage.access.tools()
    task.opening = task.opening or await briefing.opening(usual)

    async def prompt(tokens: int) -> str:
        opening = task.opening if task.opening and tokens == usual else await briefing.opening(tokens)
        return opening + briefing.since_then(tokens)

    granted = await stage.toolbox.available(database, names) if names else []
    # A model that is not told of an erased call would make it again.
    steps = [
        replace(step, result=ERASED) if step.is_erased else step
        for step in stage.steps
        if not step.is_erased or (step.tool not in own_tools.BY_NAME and (step.in_doubt or step.outcome != "refused"))
    ]
    others = [tool for tool in granted if tool.name not in own_tools.BY_NAME]
    return Brief(prompt, await guidance.for_the_model(database, task.scope), steps, own_tools.TOOLS, others, is_last)


def _count(stage: Stage, meter: Meter) -> None:
    task = stage.task
    task.leg.steps += bool(meter.tokens)
    task.leg.tokens += meter.tokens
    spent = task.spent
    spent.model = meter.charges[0].tariff.model if meter.charges else spent.model
    spent.calls, spent.tokens = spent.calls + len(meter.charges), spent.tokens + meter.tokens
    spent.cost = None if spent.cost is None or meter.cost is None else spent.cost + meter.cost


def _after(stage: Stage, move: Move, limit: str | None) -> tuple[list[TaskStep], Report | None]:
    task, text = stage.task, redacted(move.text)
    task.heard, task.setbacks, task.written = len(task.steers), 0, text or task.written
    if limit:
        stage.ledger.wait("paused", stage.patience)
        return [], Report("limit", task.id, body=text, note=f"I have reached this task's limit of {limit}.")
    if move.calls or stage.ledger.is_steered:
        first = len(stage.steps) + 1
        return [
            TaskStep(call.tool, call.arguments, number=number) for number, call in enumerate(move.calls, first)
        ], None
    if not text:
        return [], _stalled(stage, HearthError("The model gave no usable answer."))
    stage.ledger.wait("done", None)
    return [], Report("result", task.id, body=text, note="\n\n".join(move.notes))


def _stalled(stage: Stage, error: HearthError) -> Report | None:
    task = stage.task
    if isinstance(error, ModelFailed) and error.may_pass and task.setbacks < len(RESTS):
        stage.ledger.wait("running", RESTS[task.setbacks])
        task.setbacks += 1
        return None
    is_limit = isinstance(error, BudgetSpent)
    stage.ledger.wait("paused" if is_limit else "failed", stage.patience)
    return Report("limit" if is_limit else "failure", task.id, body=task.written, note=str(error))
