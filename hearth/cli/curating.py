"""The commands that list, change and erase what hearth remembers."""

from hearth.actions import channels, remembering
from hearth.actions.caller import Operator
from hearth.actions.remembering import Change
from hearth.amounts import quantity
from hearth.cli.naming import room_called
from hearth.cli.searching import entry_as_json, entry_as_text
from hearth.cli.session import as_operator
from hearth.cli.terminal import confirm, say, say_json
from hearth.errors import HearthError
from hearth.memory import erasure, memories, recall
from hearth.memory.directory import Directory, local_channel
from hearth.vocabulary import Category, Relation


def change_of(
    text: str | None, category: Category | None, tags: list[str] | None, links: list[str], unlinks: list[str]
) -> Change:
    try:
        pairs = (link.split(":", 1) for link in links)
        typed = [(Relation(name.lower().replace(" ", "-").replace("_", "-")), target) for name, target in pairs]
    except ValueError:
        raise HearthError("A link is RELATION:ID.", f"The relations are {', '.join(Relation)}.") from None
    return Change(text, category, tags, typed, unlinks)


def list_memories(
    channel: str, category: Category | None, tags: list[str], limit: int, archived: bool, as_json: bool
) -> None:
    async def job(operator: Operator) -> None:
        database, scope = operator.database, (await room_called(operator, channel)).scope
        summaries = [] if category or tags or archived else await recall.by_id(database, scope, [recall.SUMMARY_ID])
        found = await memories.listed(
            database, scope, category=category, tags=remembering.tidy_tags(tags), limit=limit, archived=archived
        )
        for memory in [*(memories.Memory(summary, [], [], False) for summary in summaries), *found]:
            _show(memory, as_json)
        if not (found or summaries):
            say("Nothing is saved here.", aside=True)

    as_operator(job)


def _show(memory: memories.Memory, as_json: bool) -> None:
    if as_json:
        links = [{"relation": relation, "to": target} for relation, target in memory.links]
        say_json(
            {**entry_as_json(memory.entry), "sources": memory.sources, "links": links, "superseded": memory.superseded}
        )
    else:
        remarks = [*(f"#{tag}" for tag in memory.entry.tags), *map(" ".join, memory.links)]
        remarks += [f"from {source}" for source in memory.sources] + ["SUPERSEDED"] * memory.superseded
        say(entry_as_text(memory.entry, "".join(f", {remark}" for remark in remarks), whole=True))


def add(channel: str, change: Change, sources: list[str], as_json: bool) -> None:
    async def job(operator: Operator) -> None:
        if not await operator.directory.for_operator(channel):
            await Directory(operator.database, importing=True).scope(local_channel(channel))
            say(f"There was no channel {channel}, so this starts a local one.", aside=True)
        _show(await remembering.add(await room_called(operator, channel), change, sources), as_json)

    as_operator(job)


def edit(channel: str, memory_id: str, change: Change, as_json: bool) -> None:
    async def job(operator: Operator) -> None:
        _show(await remembering.edit(await room_called(operator, channel), memory_id, change), as_json)

    as_operator(job)


def forget(channel: str, ids: list[str], as_json: bool) -> None:
    async def job(operator: Operator) -> None:
        gone = await remembering.forget(await room_called(operator, channel), ids)
        if as_json:
            say_json({"forgotten": gone})
        else:
            say(f"Forgotten, with all that was derived from it: {', '.join(gone)}.")

    as_operator(job)


def forget_person(who: str, yes: bool) -> None:
    confirm(f"Erase all that {who} has said, in every channel? It cannot be undone.", yes=yes)

    async def job(operator: Operator) -> None:
        database = operator.database
        key, person_id = await erasure.find_person(database, who)
        async with database.transaction() as transaction:
            count = await erasure.forget_person(transaction, key)
            await operator.record(transaction, "person.forget", None, person=person_id, entries=count)
        entries = quantity(count, "entries", singular="entry")
        say(f"Forgot {entries} by {person_id}, their name, and all that was derived from them.")

    as_operator(job)


def set_retention(channel: str, days: int, yes: bool) -> None:
    span = quantity(days, "days")
    confirm(f"Erase everything in {channel} that is older than {span}, now and from now on?", yes=yes or not days)

    async def job(operator: Operator) -> None:
        await channels.set_retention(await room_called(operator, channel), days)
        erased = await erasure.apply_retention(operator.database, operator.governance.audit)
        entries = quantity(erased, "entries were", singular="entry was")
        say(f"{channel} keeps {span}. {entries} erased." if days else f"{channel} keeps everything.")

    as_operator(job)
