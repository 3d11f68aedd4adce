"""`forget ...` shows what would go, and `yes` erases it. People forget their own words, and admins anyone's."""

import re
from dataclasses import replace

from hearth.agent.answer import Answer
from hearth.chat.commands import confirming
from hearth.chat.commands.grammar import parse
from hearth.chat.turn import Turn
from hearth.governance.bundle import Governance
from hearth.memory import erasure
from hearth.memory.recall import Remembered
from hearth.storage.database import Database, Queries

MOST_SHOWN = 15
_EVERYTHING = re.compile(
    r"(?:me|(?:everything|all|what) (?:that )?i(?:'ve|’ve| have)? (?:said|wrote)(?: here)?)\W*", re.I
)
_PREAMBLE = re.compile(r"^(?:everything|all|anything|what|my messages?)(?: \w+){0,3}? (?:about|on|of) ", re.IGNORECASE)


def _tells(command: Remembered) -> bool:
    """An old `remember ...` that made no note is listed like any message. Other commands only repeat the words."""
    parsed = parse(command.text)
    return parsed is not None and parsed.name == "remember"


async def _may_erase_others(turn: Turn) -> bool:
    await turn.confirm_role()
    return bool(await turn.access.may("can_erase_others", turn.duty.scope.memory))


async def propose(database: Database, turn: Turn, words: str) -> Answer:
    duty, asker, how = turn.duty, turn.duty.question.author_id, confirming.HOW
    keys: list[int] | None = None
    if _EVERYTHING.fullmatch(words):
        count = await erasure.count_said(database, duty.scope, asker)
        answer = Answer(f"I would forget all {count} of your messages and notes in this channel. {how}.", "asked")
    else:
        whose = None if await _may_erase_others(turn) else asker
        words = _PREAMBLE.sub("", words)
        found = await erasure.containing(database, duty.scope, words, whose, MOST_SHOWN + 1)
        found += [one for one in await erasure.commands_containing(database, duty.scope, words, whose) if _tells(one)]
        if not found:
            limits = "Nothing here" if whose is None else "Nothing that you said here"
            others = "" if whose is None else " Only an admin can have me forget what others said."
            return Answer(f"{limits} has all of those words, so I have nothing to forget.{others}", "not_found")
        keys = [entry.key for entry in found[:MOST_SHOWN]]
        notes = [f"{how} to go ahead" + (", or `@hearth yes 1 2` for only some." if len(keys) > 1 else ".")]
        notes += ["There are more; ask again afterwards."] * (len(found) > MOST_SHOWN)
        lead = "I would forget these, with any files that they are part of and all that I derived from them:"
        answer = replace(Answer.quoting(lead, "asked", found[:MOST_SHOWN]), notes=notes)
    return replace(answer, effect=confirming.ask(duty, "forget", keys))


async def confirm(governance: Governance, turn: Turn, pending: confirming.Pending, numbers: str) -> Answer:
    duty, keys, picked = turn.duty, pending.keys, [int(number) for number in re.findall(r"\d+", numbers)]
    if of_others := await erasure.any_by_others(governance.database, keys or [], duty.question.author_id):
        await turn.confirm_role()
    verdict = await turn.require("can_erase_others" if of_others else "can_write", duty.scope.memory)
    if any(not 1 <= number <= len(keys or ()) for number in picked):
        return Answer("That number is not in the list, so I forgot nothing.", "refused")
    asker, request = duty.question.author_id, parse(pending.text)

    async def erase(transaction: Queries) -> None:
        await confirming.settle(duty)(transaction)
        if keys is None:
            gone = await erasure.forget_said(transaction, duty.scope, asker, keep=duty.question.key)
        else:
            chosen = [keys[number - 1] for number in picked] or keys
            gone = await erasure.forget(transaction, duty.scope, [*chosen, pending.request_id])
            if request:
                words = _PREAMBLE.sub("", request.argument)
                echoes = await erasure.commands_containing(transaction, duty.scope, words, asker)
                spent = [one.key for one in echoes if not _tells(one) and one.key != duty.question.key]
                await erasure.forget(transaction, duty.scope, spent)
        await governance.audit.record(
            transaction, "memory.forget", duty.place, asker, duty.question.id, verdict, entries=gone
        )

    return Answer(
        "Forgotten. What the chat itself shows is unchanged: delete it there too if need be.", "forgot", effect=erase
    )
