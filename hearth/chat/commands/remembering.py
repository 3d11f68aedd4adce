"""`remember ...` and `what do you remember about ...`."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace

from hearth.agent.answer import Answer, worth_quoting
from hearth.chat import duties
from hearth.chat.commands.grammar import parse
from hearth.chat.turn import Turn
from hearth.events import Message, Place
from hearth.governance.access import Access
from hearth.governance.bundle import Governance
from hearth.governance.fga.evaluator import Verdict
from hearth.governance.policy import Scope
from hearth.memory import memories, recall, store
from hearth.memory.directory import Directory
from hearth.memory.recall import Remembered
from hearth.memory.search import Search
from hearth.memory.store import Entry
from hearth.storage.database import Database, Queries
from hearth.vocabulary import Category, Relation

SHOWN = 8
# Only in ASCII: otherwise a Turkish İ matches an i, and does not become one in lower case.
_CATEGORY = re.compile(rf"(?:(?:as )?(?:an?|the) )?((?a:{'|'.join(Category)}|howto))\s*:\s*(?=\S)", re.IGNORECASE)


async def remember(governance: Governance, turn: Turn, statement: str) -> Answer:
    duty, verdict = turn.duty, await turn.require("can_write", turn.duty.scope.memory)
    if len(statement) > memories.LONGEST_MEMORY:
        return Answer(
            f"That is more than {memories.LONGEST_MEMORY:,} characters. Share it as a file instead.", "refused"
        )
    category, replaced, save = await _note(governance, turn.directory, duty.place, duty.question, statement, verdict)
    if replaced:
        answer = Answer.quoting("Saved as a decision. It supersedes this one:", "remembered", [replaced])
    else:
        answer = Answer(f"Saved as a {category}.", "remembered")
    return replace(answer, effect=save)


async def renew_notes(governance: Governance, directory: Directory, scope: Scope, messages: list[Message]) -> None:
    """Editing `remember ...` has withdrawn its note, and the new wording takes its place. It is safe to repeat."""
    database = governance.database
    edited = {one.id for one in messages if one.edited_at and one.addressed}
    for message in await recall.by_id(database, scope, edited) if edited else []:
        command = parse(message.text)
        if not (command and command.name == "remember" and len(command.argument) <= memories.LONGEST_MEMORY):
            continue
        if not await memories.was_made(database, scope, _id_for(message), message):
            verdict = await Access(governance.policy, scope, message.author_id).may("can_write", scope.memory)
            place = Place(messages[0].channel, message.thread)
            *_, save = await _note(governance, directory, place, message, command.argument, verdict)
            async with database.transaction() as transaction:
                if verdict and not await recall.changed_since_read(transaction, [message]):
                    await save(transaction)
                elif not (verdict or await duties.is_pending(transaction, message.key)):  # its answer decides
                    await store.delete(transaction, scope, [_id_for(message)])  # or a later read would save it unasked


def _id_for(command: Remembered) -> str:
    return memories.id_for(f"{command.id} {command.revision}")


async def _note(
    governance: Governance, directory: Directory, place: Place, message: Remembered, statement: str, verdict: Verdict
) -> tuple[Category, Remembered | None, Callable[[Queries], Awaitable[None]]]:
    database, scope = governance.database, await directory.scope(place.channel)
    if named := _CATEGORY.match(statement):
        category, statement = Category(named[1].lower().replace("howto", "how-to")), statement[named.end() :]
    else:
        category = memories.category_of(statement)
    note = Entry(
        _id_for(message),
        message.speaker,
        statement,
        message.sent_at,
        "memory",
        title=category,
        tags=memories.tags_in(statement),
        sources=(message.key,),
        origin=(message.thread, message.id),
    )
    replaced = await memories.replaced_by(database, scope, note) if category == Category.DECISION else None
    prepared = await store.prepare(directory, scope, [note])

    async def save(transaction: Queries) -> None:
        await store.save(transaction, scope, prepared)
        if replaced:
            await memories.link(transaction, scope, note.id, Relation.SUPERSEDES, replaced.id)
        await governance.audit.record(
            transaction, "memory.add", place, message.author_id, message.id, verdict, entries=[note.id]
        )

    return category, replaced, save


async def what_is_remembered(database: Database, search: Search, turn: Turn, topic: str) -> Answer:
    duty = turn.duty
    if topic:
        found = worth_quoting(await search(await turn.widest_scope(), topic, asking=duty.question.key))[:SHOWN]
        return Answer.quoting("Here is what I have:" if found else "Nothing, in this channel.", "recalled", found)
    saved = [memory.entry for memory in await memories.listed(database, duty.scope) if not memory.superseded]
    more = "Here is the latest that people have saved:" if saved else "Say `remember ...` to save a note."
    return Answer.quoting(f"I keep this channel's messages and files. {more}", "recalled", saved[:SHOWN])
