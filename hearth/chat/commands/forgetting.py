"""`forget ...` shows what would go, and `yes` erases it. People forget their own words, and admins anyone's."""

import re
from dataclasses import replace

from sqlalchemy import text

from hearth.agent.answer import Answer
from hearth.chat.adapter import Adapter, patiently
from hearth.chat.commands.grammar import parse
from hearth.chat.duties import Duty
from hearth.governance import audit
from hearth.memory import erasure
from hearth.memory.recall import Remembered
from hearth.storage.database import Database, Queries

MOST_SHOWN = 15
MINUTES = 15
_EVERYTHING = re.compile(
    r"(?:me|(?:everything|all|what) (?:that )?i(?:'ve|’ve| have)? (?:said|wrote)(?: here)?)\W*", re.I
)
_PREAMBLE = re.compile(r"^(?:everything|all|anything|what|my messages?)(?: \w+){0,3}? (?:about|on|of) ", re.IGNORECASE)

WHO = "channel_id = :channel AND thread = :thread AND person = :person"
ASK = text(f"""
    INSERT INTO confirmations VALUES (:channel, :thread, :person, :request, :keys, now() + interval '{MINUTES} minutes')
    ON CONFLICT (channel_id, thread, person)
    DO UPDATE SET (request_id, entry_ids, expires_at) = (excluded.request_id, excluded.entry_ids, excluded.expires_at)
""")
PENDING = text(f"""
    SELECT request_id, entry_ids, expires_at < now() AS expired, (SELECT text FROM entries WHERE id = request_id)
    FROM confirmations WHERE {WHO}
""")
PENDING_ELSEWHERE = text("""
    SELECT 1 FROM confirmations
    WHERE channel_id = :channel AND thread <> :thread AND person = :person AND expires_at > now()
""")
SETTLE = text(f"DELETE FROM confirmations WHERE {WHO}")


def _who(duty: Duty) -> dict[str, object]:
    return {"channel": duty.scope.channel_id, "thread": duty.place.thread or "", "person": duty.question.author_id}


def _tells(command: Remembered) -> bool:
    """An old `remember ...` that made no note is listed like any message. Other commands only repeat the words."""
    parsed = parse(command.text)
    return parsed is not None and parsed.name == "remember"


async def _is_admin(adapter: Adapter, duty: Duty) -> bool:
    return not duty.question.is_bot and await patiently(
        lambda: adapter.is_admin(duty.place, duty.question.author_id), retries=2
    )


async def propose(database: Database, adapter: Adapter, duty: Duty, words: str) -> Answer:
    asker, how = duty.question.author_id, f"Reply `@hearth yes` here within {MINUTES} minutes"
    keys: list[int] | None = None
    if _EVERYTHING.fullmatch(words):
        count = await erasure.count_said(database, duty.scope, asker)
        answer = Answer(f"I would forget all {count} of your messages and notes in this channel. {how}.", "asked")
    else:
        whose = None if await _is_admin(adapter, duty) else asker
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
    return replace(answer, effect=lambda queries: queries.run(ASK, **_who(duty), request=duty.question.key, keys=keys))


async def settle(database: Database, duty: Duty, *, agreed: bool, numbers: str) -> Answer | None:
    """None if this person was asked nothing here: then "yes" is just something that they said."""
    pending = next(iter(await database.run(PENDING, **_who(duty))), None)
    if pending is None:
        if agreed and duty.question.thread is None and await database.run(PENDING_ELSEWHERE, **_who(duty)):
            return Answer("I forgot nothing. To confirm, say that in the thread where I asked.", "refused")
        return None
    keys, picked = pending.entry_ids, [int(number) for number in re.findall(r"\d+", numbers)]
    if pending.expired or not agreed:
        said = "That request has expired, so I forgot nothing. Ask again." if agreed else "I forgot nothing."
        return Answer(said, "cancelled", effect=lambda queries: queries.run(SETTLE, **_who(duty)))
    if any(not 1 <= number <= len(keys or ()) for number in picked):
        return Answer("That number is not in the list, so I forgot nothing.", "refused")
    asker, request = duty.question.author_id, parse(pending.text)

    async def erase(transaction: Queries) -> None:
        await transaction.run(SETTLE, **_who(duty))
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
        await audit.record(transaction, "memory.forget", duty.place.channel, asker, duty.question.id, entries=gone)

    return Answer(
        "Forgotten. What the chat itself shows is unchanged: delete it there too if need be.", "forgot", effect=erase
    )
