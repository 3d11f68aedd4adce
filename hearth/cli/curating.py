"""The commands that list, change and erase what hearth remembers."""

import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from hearth.cli.searching import entry_as_json, entry_as_text
from hearth.cli.session import confirm, say, say_json, with_governance
from hearth.errors import HearthError
from hearth.events import Channel
from hearth.governance.bundle import Governance
from hearth.governance.policy import Scope
from hearth.memory import erasure, memories, recall, store
from hearth.memory.directory import Directory, local_channel
from hearth.memory.recall import Remembered
from hearth.memory.store import Entry
from hearth.settings import Settings
from hearth.storage.database import Database
from hearth.transfer.importer import OPERATOR
from hearth.vocabulary import Category, Relation


@dataclass(frozen=True)
class Change:
    """None leaves a field as it is."""

    text: str | None
    category: Category | None
    tags: list[str] | None
    links: list[str]

    def __post_init__(self) -> None:
        if self.text is not None and not 0 < len(self.text.strip()) <= memories.LONGEST_MEMORY:
            raise HearthError(
                f"A memory has 1 to {memories.LONGEST_MEMORY:,} characters.", "Import a longer text as a file."
            )

    def typed_links(self) -> list[tuple[Relation, str]]:
        try:
            pairs = (link.split(":", 1) for link in self.links)
            return [(Relation(name.lower().replace(" ", "-").replace("_", "-")), target) for name, target in pairs]
        except ValueError:
            raise HearthError("A link is RELATION:ID.", f"The relations are {', '.join(Relation)}.") from None

    def tags_or(self, others: tuple[str, ...]) -> tuple[str, ...]:
        return others if self.tags is None else _tidy(self.tags)


def _tidy(tags: list[str]) -> tuple[str, ...]:
    return tuple(
        dict.fromkeys(filter(None, (tag.strip(" #").casefold() for given in tags for tag in given.split(","))))
    )


async def existing(database: Database, scope: Scope, ids: list[str]) -> list[Remembered]:
    found = await recall.by_id(database, scope, ids)
    if missing := set(ids) - {entry.id for entry in found}:
        raise HearthError(f"This channel has nothing with the id {min(missing)}.", "`hearth memory search` shows ids.")
    return found


def list_memories(
    channel: str, category: Category | None, tags: list[str], limit: int, archived: bool, as_json: bool
) -> None:
    async def job(governance: Governance, _: Settings) -> None:
        database = governance.database
        _channel, scope = await Directory(database).one_for_operator(channel)
        summaries = [] if category or tags or archived else await recall.by_id(database, scope, [recall.SUMMARY_ID])
        found = await memories.listed(
            database, scope, category=category, tags=_tidy(tags), limit=limit, archived=archived
        )
        for memory in [*(memories.Memory(summary, [], [], False) for summary in summaries), *found]:
            _show(memory, as_json)
        if not (found or summaries):
            say("Nothing is saved here.", aside=True)

    with_governance(job)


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
    async def job(governance: Governance, _: Settings) -> None:
        database = governance.database
        directory, text = Directory(database), (change.text or "").strip()
        if await directory.for_operator(channel):
            found, scope = await directory.one_for_operator(channel)
        else:
            found, scope = (
                local_channel(channel),
                await Directory(database, importing=True).scope(local_channel(channel)),
            )
            say(f"There was no channel {channel}, so this starts a local one.", aside=True)
        origins = await existing(database, scope, sources)
        entry = Entry(
            memories.id_for(uuid.uuid4().hex),
            OPERATOR,
            text,
            datetime.now(UTC),
            "memory",
            title=change.category or memories.category_of(text),
            tags=change.tags_or(memories.tags_in(text)),
            sources=tuple(origin.key for origin in origins),
            origin=next(((origin.thread, origin.id) for origin in origins if origin.kind == "message"), None),
        )
        links = change.typed_links()
        if (
            entry.title == Category.DECISION
            and not links
            and (replaced := await memories.replaced_by(database, scope, entry))
        ):
            links = [(Relation.SUPERSEDES, replaced.id)]
        await _save(governance, found, scope, "memory.add", entry, links, [], as_json)

    with_governance(job)


def edit(channel: str, memory_id: str, change: Change, unlinks: list[str], as_json: bool) -> None:
    async def job(governance: Governance, _: Settings) -> None:
        database = governance.database
        found, scope = await Directory(database).one_for_operator(channel)
        [old] = await existing(database, scope, [memory_id])
        if old.kind != "memory":
            raise HearthError(f"{memory_id} is a {old.kind}, and only a memory can be edited.", "It can be forgotten.")
        entry = Entry(
            old.id,
            old.speaker,
            (change.text or old.text).strip(),
            old.sent_at,
            "memory",
            edited_at=datetime.now(UTC),
            title=change.category or old.title,
            tags=change.tags_or(old.tags),
        )
        await _save(governance, found, scope, "memory.edit", entry, change.typed_links(), unlinks, as_json)

    with_governance(job)


async def _save(
    governance: Governance,
    channel: Channel,
    scope: Scope,
    action: str,
    entry: Entry,
    links: list[tuple[Relation, str]],
    unlinks: list[str],
    as_json: bool,
) -> None:
    database = governance.database
    await existing(database, scope, [*(target for _, target in links), *unlinks])
    prepared = await store.prepare(Directory(database), scope, [entry])
    async with database.transaction() as transaction:
        for old in await recall.by_id(transaction, scope, [entry.id]):
            if old.text != entry.text:
                await erasure.forget_old_wording(transaction, scope, old)
        await store.save(transaction, scope, prepared)
        for target in unlinks:
            await memories.unlink(transaction, scope, entry.id, target)
        for relation, target in links:
            await memories.link(transaction, scope, entry.id, relation, target)
        await governance.audit.record(transaction, action, channel, OPERATOR.id, entry.id)
    for memory in await memories.listed(database, scope, only=entry.id, archived=None):
        _show(memory, as_json)


def forget(channel: str, ids: list[str], as_json: bool) -> None:
    async def job(governance: Governance, _: Settings) -> None:
        database = governance.database
        found, scope = await Directory(database).one_for_operator(channel)
        keys = [entry.key for entry in await existing(database, scope, ids)]
        async with database.transaction() as transaction:
            gone = await erasure.forget(transaction, scope, keys)
            await governance.audit.record(transaction, "memory.forget", found, OPERATOR.id, None, entries=gone)
        if as_json:
            say_json({"forgotten": gone})
        else:
            say(f"Forgotten, with all that was derived from it: {', '.join(gone)}.")

    with_governance(job)


def forget_person(who: str, yes: bool) -> None:
    confirm(f"Erase all that {who} has said, in every channel? It cannot be undone.", yes=yes)

    async def job(governance: Governance, _: Settings) -> None:
        database = governance.database
        key, person_id = await erasure.find_person(database, who)
        async with database.transaction() as transaction:
            count = await erasure.forget_person(transaction, key)
            await governance.audit.record(
                transaction, "person.forget", None, OPERATOR.id, None, person=person_id, entries=count
            )
        say(f"Forgot {count:,} entries by {person_id}, their name, and all that was derived from them.")

    with_governance(job)


def set_retention(channel: str, days: int, yes: bool) -> None:
    confirm(f"Erase everything in {channel} that is older than {days} days, now and from now on?", yes=yes or not days)

    async def job(governance: Governance, _: Settings) -> None:
        database = governance.database
        found, scope = await Directory(database).one_for_operator(channel)
        async with database.transaction() as transaction:
            await erasure.set_retention(transaction, scope, timedelta(days=days) if days else None)
            await governance.audit.record(transaction, "retention.set", found, OPERATOR.id, None, days=days)
        erased = await erasure.apply_retention(database, governance.audit)
        say(f"{channel} keeps {days} days. {erased:,} entries were erased." if days else f"{channel} keeps everything.")

    with_governance(job)
