"""Saving, changing, shelving and forgetting memories."""

import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

from hearth.actions import reflecting
from hearth.actions.caller import Room
from hearth.errors import Conflict, HearthError, Missing
from hearth.governance.fga.evaluator import Verdict
from hearth.memory import erasure, memories, recall, store, vitality
from hearth.memory.directory import PROJECT
from hearth.memory.memories import Memory
from hearth.memory.recall import Remembered
from hearth.memory.store import Entry
from hearth.memory.text import redacted, storable
from hearth.storage.database import Queries
from hearth.vocabulary import Category, Relation

Shelving = Literal["keep", "archive", "restore"]
MOST_TAGS, LONGEST_TAG, MOST_TRIES = 30, 80, 50
KEYED = "mem-key-"  # begins the id of one that was stored with a source key


class _Overtaken(Exception):
    """Another edit came between reading a memory and saving it."""


@dataclass(frozen=True)
class Change:
    """None leaves a field as it is."""

    text: str | None = None
    category: Category | None = None
    tags: Sequence[str] | None = None
    links: Sequence[tuple[Relation, str]] = ()
    unlinks: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.text is not None and not 0 < len(self.text.strip()) <= memories.LONGEST_MEMORY:
            raise HearthError(
                f"A memory has 1 to {memories.LONGEST_MEMORY:,} characters.", "Import a longer text as a file."
            )
        if len(tags := tidy_tags(self.tags or ())) > MOST_TAGS or any(len(tag) > LONGEST_TAG for tag in tags):
            raise HearthError(f"A memory has up to {MOST_TAGS} tags, of up to {LONGEST_TAG} characters each.")

    def tags_or(self, others: tuple[str, ...]) -> tuple[str, ...]:
        return others if self.tags is None else tidy_tags(self.tags)


def tidy_tags(tags: Iterable[str]) -> tuple[str, ...]:
    each = (storable(tag).strip().lstrip("# ").casefold() for given in tags for tag in given.split(","))
    return tuple(dict.fromkeys(filter(None, each)))


async def existing(room: Room, ids: Sequence[str]) -> list[Remembered]:
    found = await recall.by_id(room.database, room.scope, map(storable, ids)) if ids else []
    if missing := set(ids) - {entry.id for entry in found}:
        raise Missing(f"This channel has nothing with the id {storable(min(missing))[:80]}.", "A search shows ids.")
    return found


async def put(room: Room, change: Change, source_key: str, session: str | None = None) -> Memory:
    """The memory with this key, new or edited in place. One that was forgotten stays so."""
    memory_id = memories.id_for(f"{room.channel.ref} {source_key}").replace("mem-", KEYED)
    await room.require("can_write")
    if await recall.never_stored(room.database, room.scope, [memory_id]):
        memory = await add(room, change, session=session, memory_id=memory_id)
        if memory.entry.text == redacted((change.text or "").strip()):  # or another was first
            return memory
    try:
        old = (memory := await get(room, memory_id)).entry
    except Missing:
        raise Conflict("The memory with that source key was forgotten, and stays so.", "Use another key.") from None
    new = redacted((change.text or "").strip()), change.category or old.title, change.tags_or(old.tags)
    if new[0] != old.text:
        anew = Entry(memory_id, room.caller.person, new[0], datetime.now(UTC), title=new[1])
        change = await _superseding(room, anew, change)
    if new != (old.text, old.title, old.tags) or session:
        memory = await edit(room, memory_id, change, session)
    if memory.archived:
        await shelve(room, [memory_id], "restore")
    return await get(room, memory_id)


async def add(
    room: Room, change: Change, sources: Sequence[str] = (), *, session: str | None = None, memory_id: str = ""
) -> Memory:
    verdict, origins = await room.require("can_write"), await existing(room, sources)
    text = (change.text or "").strip()
    entry = Entry(
        memory_id or memories.id_for(uuid.uuid4().hex),
        room.caller.person,
        text,
        datetime.now(UTC),
        "memory",
        title=change.category or memories.category_of(text),
        tags=change.tags_or(memories.tags_in(text)),
        sources=tuple(origin.key for origin in origins),
        origin=next(((origin.thread, origin.id) for origin in origins if origin.kind == "message"), None),
    )
    return await _save(room, verdict, entry, await _superseding(room, entry, change), session, origins)


async def _superseding(room: Room, entry: Entry, change: Change) -> Change:
    may_replace = entry.title == Category.DECISION and not change.links
    if may_replace and (replaced := await memories.replaced_by(room.database, room.scope, entry)):
        return replace(change, links=[(Relation.SUPERSEDES, replaced.id)])
    return change


async def edit(room: Room, memory_id: str, change: Change, session: str | None = None) -> Memory:
    for _ in range(MOST_TRIES):
        with suppress(_Overtaken):
            return await _edit(room, memory_id, change, session)
    raise Conflict("Others keep changing that memory.", "Try again.")


async def _edit(room: Room, memory_id: str, change: Change, session: str | None) -> Memory:
    [old] = await existing(room, [memory_id])
    if old.kind != "memory":
        raise HearthError(f"{memory_id} is a {old.kind}, and only a memory can be edited.", "It can be forgotten.")
    text = (change.text or old.text).strip()
    before, after = memories.tags_in(old.text), memories.tags_in(text)
    tags = [tag for tag in old.tags if tag in after or tag not in before] + [tag for tag in after if tag not in before]
    entry = Entry(
        old.id,
        old.speaker if text == old.text else room.caller.person,  # nobody is made to say what another wrote
        text,
        old.sent_at,
        "memory",
        edited_at=datetime.now(UTC),
        title=change.category or old.title,
        tags=change.tags_or(tuple(dict.fromkeys(tags))),
    )
    return await _save(room, await room.require(*rights_over(room, [old])), entry, change, session, edited=old)


def rights_over(room: Room, entries: Iterable[Remembered]) -> tuple[str, ...]:
    """Any one of these lets the caller change or erase them. What is in a project is all of its members' own."""
    are_own = room.channel.platform == PROJECT or all(entry.author_id == room.caller.person.id for entry in entries)
    return ("can_write", "can_erase_others") if are_own else ("can_erase_others",)


async def _save(
    room: Room,
    verdict: Verdict,
    entry: Entry,
    change: Change,
    session: str | None,
    origins: Sequence[Remembered] = (),
    edited: Remembered | None = None,
) -> Memory:
    database, scope = room.database, room.scope
    await existing(room, [*(target for _, target in change.links), *change.unlinks])
    prepared = await store.prepare(room.caller.directory, scope, [entry])
    async with database.transaction() as transaction:
        if origins and await recall.changed_since_read(transaction, origins):
            raise HearthError("One of its sources has just changed.", "Try again.")
        if edited and not await memories.hold(transaction, edited, entry):
            raise _Overtaken
        if edited and edited.text != entry.text:
            await erasure.forget_old_wording(transaction, scope, edited)
            if any(relation == Relation.SUPERSEDES for relation, _ in change.links):
                await memories.reinstate(transaction, edited)
        if edited and edited.author_id != entry.author.id:
            await memories.hand_over(transaction, edited, entry.author.id)
        await store.save(transaction, scope, prepared)
        for target in change.unlinks:
            await memories.unlink(transaction, scope, entry.id, target)
        for relation, target in change.links:
            await memories.link(transaction, scope, entry.id, relation, target)
        await room.record(transaction, "memory.edit" if edited else "memory.add", verdict, entry.id)
        saved = await get(room, entry.id, transaction)
        if session:
            await reflecting.note_memory(transaction, room, session, saved.entry)
    return saved


async def get(room: Room, memory_id: str, queries: Queries | None = None) -> Memory:
    for memory in await memories.listed(queries or room.database, room.scope, only=storable(memory_id), archived=None):
        return memory
    raise Missing("This channel has no memory with that id.", "A search shows ids.")


async def forget(room: Room, ids: Sequence[str], *, may_return: bool = False) -> list[str]:
    """Return the ids of what went, besides all that was derived from it.

    With `may_return`, a document or a keyed memory can be stored again: its own client is only keeping hearth in step.
    """
    entries = await existing(room, ids)
    verdict = await room.require(*rights_over(room, entries), even_if_archived=True)
    async with room.database.transaction() as transaction:
        gone = await erasure.forget(transaction, room.scope, [entry.key for entry in entries])
        for entry in entries:
            if may_return and (entry.kind == "document" or entry.id.startswith(KEYED)):
                await store.free_id(transaction, room.scope, entry.id)
        await room.record(transaction, "memory.forget", verdict, entries=gone)
    return gone


async def shelve(room: Room, ids: Sequence[str], action: Shelving) -> None:
    """Anyone who writes here may tend what hearth derived, and keep any."""
    entries = await existing(room, ids)
    verdict = await room.require(*rights_over(room, [one for one in entries if not (one.is_bot or action == "keep")]))
    if other := next((entry for entry in entries if entry.kind != "memory"), None):
        raise HearthError(f"{other.id} is a {other.kind}, and not a memory.")
    async with room.database.transaction() as transaction:
        await vitality.archive(transaction, room.scope, entries, datetime.now(UTC), archived=action == "archive")
        await room.record(transaction, f"memory.{action}", verdict, entries=list(ids))
