"""The step in which a task makes one tool call, or asks a person first."""

import json

from pydantic import ValidationError

from hearth.agent.prompt import supplied_urls
from hearth.memory.text import redacted
from hearth.tasks import own_tools, steps
from hearth.tasks.own_tools import AskPerson, ReadChannel, SearchChannel, UpdateChecklist
from hearth.tasks.reports import Report
from hearth.tasks.stage import Stage
from hearth.tasks.steps import OVER, TaskStep
from hearth.tools import catalog
from hearth.tools.use import ToolUse, request_for

HARMLESS = (catalog.WEB_SEARCH.name, catalog.WEB_READ.name)  # to repeat
MAY_HAVE_RUN = "An earlier attempt was cut off, and may or may not have done its work."


async def act(stage: Stage, step: TaskStep) -> None:
    if step.outcome == "running":
        step.outcome, step.in_doubt = "waiting", step.tool not in HARMLESS
    if stage.task.heard < len(stage.task.steers) or step.is_erased:
        await _give_way(stage)
    elif step.outcome == "denied":
        _refuse(step, "a person denied it")
        await stage.ledger.commit([step])
    elif step.tool in own_tools.BY_NAME:
        await _use_own(stage, step)
    else:
        await _use_granted(stage, step)


def _refuse(step: TaskStep, reason: str) -> None:
    step.outcome, step.result = "refused", f"The tool was not run: {reason}. {MAY_HAVE_RUN * step.in_doubt}".strip()


async def _give_way(stage: Stage) -> None:
    """The calls that the model wanted before someone spoke may no longer be wanted."""
    pending = [step for step in stage.steps if step.outcome not in OVER]
    for step in pending:
        if (step.tool, step.outcome) == ("ask_person", "held"):
            step.outcome, step.result = "ran", "They have answered. Their words are at the end of the user's turn."
        else:
            _refuse(step, "someone has spoken since; see the end of the user's turn")
    await stage.ledger.commit(pending)


async def _use_own(stage: Stage, step: TaskStep) -> None:
    task, briefing, tokens = stage.task, stage.briefing, stage.settings.context_tokens
    step.outcome, report = "ran", None
    try:
        call = own_tools.BY_NAME[step.tool].model_validate_json(json.dumps(step.arguments))
    except ValidationError as error:
        call = None
        _refuse(step, "; ".join(f"{' '.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()))
    match call:
        case SearchChannel():
            step.result = await briefing.search(call.query, tokens)
        case ReadChannel():
            step.result = await briefing.read(call, tokens)
        case UpdateChecklist():
            step.result = "The checklist is updated."
            task.plan = [item.model_copy(update={"text": redacted(item.text)}) for item in call.items()]
        case AskPerson():
            step.outcome, task.awaits = "held", "answer"
            stage.ledger.wait("waiting", stage.patience)
            report = Report("question", task.id, body=redacted(call.question))
    await stage.record(stage.governance.database, tool=step.tool, outcome=step.outcome)
    await stage.ledger.commit([step], report, briefing.transcript.sources)


async def _use_granted(stage: Stage, step: TaskStep) -> None:
    task, database = stage.task, stage.governance.database
    offered = await stage.toolbox.available(database, [step.tool])
    earlier = stage.steps[: step.number - 1]
    use = ToolUse(stage.toolbox, stage.governance.audit, stage.access, task.place, task.request.id, offered, [*earlier])
    verdict = await use.vet(step, lambda: supplied_urls(stage.briefing.transcript.sources), task=task.id)
    if verdict and not offered:
        _refuse(step, "its server is no longer set up")
    if not (verdict and offered):
        await stage.ledger.commit([step])
        return
    is_approved, is_repeat = step.outcome == "approved", step.in_doubt or _may_repeat(step, earlier)
    if not is_approved and (is_repeat or step.tool not in await catalog.safe(database)):
        step.outcome, task.awaits = "held", "approval"
        stage.ledger.wait("waiting", stage.patience)
        doubt = f"An earlier call of `{step.tool}` may or may not have done its work, so check before you approve."
        await stage.ledger.commit([step], Report("approval", task.id, body=request_for(step), note=doubt * is_repeat))
        return
    step.outcome = "running"
    async with stage.ledger.committing() as (transaction, stands):
        if not stands or stage.ledger.is_steered:
            return
        await stage.ledger.save(transaction, [step])
        why = "approved" if is_approved else "marked safe"
        await use.record(transaction, "tool.call", step, verdict, approval=why, task=task.id)
    await stage.toolbox.run(offered[0], step, task.channel_id)
    task.setbacks = 0
    async with stage.ledger.committing() as (transaction, stands):
        await (stage.ledger.save(transaction, [step]) if stands else steps.save(transaction, task.id, step))


def _may_repeat(step: TaskStep, earlier: list[TaskStep]) -> bool:
    """A call that timed out or broke off may have had its effect, and one that was erased cannot be compared."""
    return step.tool not in HARMLESS and any(
        other.in_doubt or other.outcome == "failed" or (other.is_erased and other.outcome == "ran")
        for other in earlier
        if other.tool == step.tool and (other.is_erased or other.arguments == step.arguments)
    )
