"""Starts a task. Its checklist is the answer, and the task is committed with it."""

from hearth.agent.answer import Answer
from hearth.chat.tasks.checklist import first_checklist
from hearth.chat.turn import Turn
from hearth.settings import Settings
from hearth.storage.database import Database, Queries
from hearth.tasks import records
from hearth.tasks.routines import Routine
from hearth.tasks.stepper import NO_MODEL
from hearth.timing.requests import Kind


async def may_hand_off(turn: Turn, kind: Kind) -> bool:
    """Anyone who may ask may be reminded. A bot may do neither, or two of them could schedule each other."""
    if turn.is_by_a_bot or kind == "reminder":
        return not turn.is_by_a_bot
    await turn.confirm_role(afresh=False)
    return bool(await turn.access.may("can_start_task"))


async def objection(turn: Turn, settings: Settings, kind: Kind) -> Answer | None:
    """Raises Denied."""
    if kind == "task" or turn.is_by_a_bot:
        await turn.require_role("can_start_task", afresh=False)
    return Answer(NO_MODEL, "refused") if kind == "task" and not settings.model else None


async def start(database: Database, turn: Turn, settings: Settings, routine: Routine | None = None) -> Answer:
    if refusal := await objection(turn, settings, "task"):
        return refusal
    duty, channel = turn.duty, turn.duty.place.channel
    if (task_id := await records.next_id(database, duty.scope)) is None:
        said = f"This channel has {records.MOST_UNDER_WAY:,} tasks under way, which is as many as it may. Stop some."
        return Answer(said, "refused")
    if channel.kind == "direct":
        await turn.widest_scope()
    zone = routine.rule.zone if routine else await turn.roster.time_zone(channel, turn.access.person_id) or "UTC"
    is_above_threads = duty.place.thread is None and channel.threaded and not duty.is_in_terminal
    task = {
        "id": task_id,
        "channel": duty.scope.channel_id,
        "request": (routine.request if routine else duty.question).key,
        "duty": duty.question.key,
        "routine": routine and routine.id,
        "home": duty.conversation,
        "thread": None if is_above_threads else duty.conversation,
        "zone": zone,
        "their_channels": list(turn.access.their_channels),
    }

    async def save(transaction: Queries) -> None:
        await transaction.run(records.ADD, **task)

    detail = {"task": task_id} | ({"routine": routine.id} if routine else {})
    return Answer(first_checklist(task_id, routine.id if routine else None), "task.start", effect=save, detail=detail)
