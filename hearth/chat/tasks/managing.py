"""`routines`, and `pause`, `resume`, `run` or `delete routine 3`."""

from dataclasses import replace

from hearth.agent.answer import Answer
from hearth.agent.citations import Sources
from hearth.chat.markup import escape
from hearth.chat.turn import Turn
from hearth.storage.database import Database
from hearth.tasks import routines
from hearth.tasks.routines import Action

ACTIONS: dict[str, Action] = {"pause": "pause", "stop": "pause", "resume": "resume", "unpause": "resume", "run": "run"}
MOST_LISTED = 100


async def listing(database: Database, turn: Turn) -> Answer:
    found = (await routines.in_channel(database, turn.duty.scope))[-MOST_LISTED:]
    if not found:
        return Answer("Nothing is scheduled here. Try `every weekday at 9, summarise yesterday`.", "routines")
    lines = [
        f"- **{one.name}** ({escape(one.request.author)}): {escape(one.title)}\n"
        f"  {', '.join(filter(None, [one.rule.words, one.standing]))}"
        for one in found
    ]
    hint = f"_Say `pause`, `resume`, `run` or `delete routine {found[-1].id}`._"
    return Answer("\n".join(lines), "routines", Sources(one.request for one in found), notes=[hint])


async def manage(database: Database, turn: Turn, words: str) -> Answer:
    """Any colleague may pause one. Running it uses its owner's rights, so that is for them and for admins."""
    action, number = ACTIONS.get(words.split()[0].lower(), "delete"), "".join(filter(str.isdecimal, words))
    if not number:
        thread, standing = turn.duty.conversation, await routines.in_channel(database, turn.duty.scope)
        if len(here := [one for one in standing if thread and thread in (one.thread, one.request.id)]) != 1:
            return replace(await listing(database, turn), outcome="refused")
        number = str(here[0].id)
    routine = await routines.get(database, int(number), turn.duty.scope)
    if not (routine and routine.stands):
        return Answer(f"This channel has no routine {number}. `routines` lists them.", "refused")
    if turn.is_by_a_bot or routine.person_id != turn.access.person_id:
        await turn.require_role("can_stop_task" if action == "pause" else "can_manage")
    return Answer(
        routine.once_done(action),
        f"routine.{action}",
        effect=lambda transaction: routines.act(transaction, routine, action),
        detail={"routine": routine.id},
    )
