"""Work that needs a model, which a visiting agent can do instead. An item's id changes when its source does."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

from hearth.actions.caller import Room
from hearth.actions.kit import Kit
from hearth.chat.adapter import PlatformError, patiently
from hearth.chat.attachments import LATER, NO_EYES
from hearth.documents.kinds import CANNOT_SEE, LARGEST_FILE, Unreadable, check_size, is_image
from hearth.documents.passages import passages_of
from hearth.dreaming import topics
from hearth.dreaming.work import Harvest
from hearth.errors import Conflict, HearthError, Missing, Unavailable
from hearth.events import File, Place
from hearth.memory import files, memories, recall, store
from hearth.memory.recall import Remembered
from hearth.memory.store import Entry
from hearth.memory.summary import HEARTH
from hearth.vocabulary import Category

Kind = Literal["topic", "image", "document"]
LONGEST_RESULT = memories.LONGEST_MEMORY - 400  # the rest is for what hearth puts before it
UNDESCRIBED = (LATER, NO_EYES, CANNOT_SEE)
SKIPPED = "whoever was to describe it skipped it"
GONE = "That is not in the backlog: it is done, or its source has changed."


@dataclass(frozen=True)
class Item:
    id: str
    kind: Kind
    title: str
    sources: list[Remembered]
    file: File | None = None
    lead: Entry | None = None  # the memory that its result goes into
    outdates: tuple[str, ...] = ()


async def listed(room: Room) -> list[Item]:
    database, scope, now = room.database, room.scope, datetime.now(UTC)
    wanting, stale = await topics.unsummarised(database, scope)
    items = [
        Item(
            one.id, "topic", one.tag, one.members, None, one.lead(now), tuple(s.id for s in stale if one.tag in s.tags)
        )
        for one in wanting
    ]
    documents = []
    for holder, file, edited_at, is_read, problem in await files.in_channel(database, scope):
        name = memories.id_for(f"{holder.id} {file.id} {edited_at}")
        if is_image(file.name) and (problem in UNDESCRIBED or not is_read):
            items.append(Item(name, "image", file.name, [holder], file))
        elif is_read and not (problem or is_image(file.name)):
            lead = Entry(name, HEARTH, f"From {file.name[:300]}:", now, "memory", title=Category.REFERENCE)
            documents.append(Item(name, "document", file.name, [holder], file, lead))
    missing = await recall.never_stored(database, scope, [one.id for one in documents])
    return items + [one for one in documents if one.id in missing]


async def get(room: Room, item_id: str) -> Item:
    for item in await listed(room):
        if item.id == item_id:
            return item
    raise Missing(GONE, "List it again.")


async def material(room: Room, item: Item, most: int) -> list[Remembered]:
    """A topic's memories, a document's passages, or the message that an image came with."""
    if item.kind == "document" and item.file:
        return await files.passages(room.database, room.scope, item.sources[0], item.file, most)
    return item.sources[:most]


async def picture(room: Room, kit: Kit, item: Item) -> bytes:
    """As a small JPEG. hearth keeps no files, so it takes a connection to the platform."""
    message, file = item.sources[0], item.file
    if file is None or (adapter := kit.adapters.get(room.channel.platform)) is None:
        raise Conflict("Only `hearth serve` can fetch an image, from its platform.", "Use its /mcp, or skip the item.")
    try:
        place = Place(room.channel, message.thread)
        content = await patiently(lambda: adapter.download(place, message.id, file, LARGEST_FILE + 1))
        check_size(len(content))
        return await kit.converter.small_jpeg(content)
    except (PlatformError, Unreadable) as error:
        raise Unavailable(f"The image could not be fetched: {error.cause.removesuffix('.')}.") from error


async def finish(room: Room, kit: Kit, item: Item, result: str | None) -> list[Entry]:
    """None skips it. What is stored goes when its sources do, or its writer is forgotten."""
    verdict, scope, first = await room.require("can_write"), room.scope, item.sources[0]
    if result is not None and not 0 < len(result := result.strip()) <= LONGEST_RESULT:
        raise HearthError(f"A result has 1 to {LONGEST_RESULT:,} characters.")
    if result and not kit.conduct.passes(result):
        raise HearthError("That text trips one of this team's rules of conduct.", "Reword it, or skip the item.")
    harvest = Harvest(item.kind, rests_on=item.sources, retired=list(item.outdates))
    if item.lead and result:
        harvest.entries = [memories.derived(replace(item.lead, text=f"{item.lead.text} {result}"), item.sources, first)]
    elif item.lead:
        harvest.dropped = [item.id]
    elif item.file and result:
        described = files.passage_entries(first, item.file, passages_of("", result))
        harvest.entries = [replace(one, author=HEARTH) for one in described]  # not the words of whoever shared it
    writer = await room.caller.directory.person_id(room.caller.person, datetime.now(UTC))
    prepared = await store.prepare(room.caller.directory, scope, harvest.entries)
    async with room.database.transaction() as transaction:
        if await recall.changed_since_read(transaction, harvest.rests_on):
            raise Missing(GONE, "List it again.")
        await harvest.commit(transaction, scope, prepared)
        if harvest.entries:
            await memories.credit(transaction, scope, harvest.entries, writer)
        if item.kind == "image" and item.file:
            await files.finish(transaction, first.key, item.file, None if result else SKIPPED)
        await room.record(transaction, f"backlog.{'finish' if result else 'skip'}", verdict, item.id, kind=item.kind)
    return harvest.entries
