"""Exporting a channel, and adding documents or history to it."""

from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import asdict
from pathlib import Path

from hearth.actions.caller import Caller, Room
from hearth.actions.remembering import rights_over
from hearth.documents.converter import Converter
from hearth.documents.kinds import Unreadable
from hearth.errors import HearthError
from hearth.memory import browsing, recall
from hearth.memory.recall import LAST_KEY, Remembered
from hearth.memory.text import storable
from hearth.transfer import documents, exporter
from hearth.transfer.documents import Document, Outcome
from hearth.transfer.importer import Importer, Tally


async def export(room: Room) -> AsyncIterator[exporter.Line]:
    """It refuses here, and not once the lines are being read."""
    await room.record(room.database, "memory.export", await room.require("can_export"))
    return exporter.lines_of(room.database, room.channel, room.scope)


async def export_page(room: Room, limit: int, after: int) -> tuple[list[exporter.Line], int | None]:
    """Also where the next one begins."""
    await room.record(room.database, "memory.export", await room.require("can_export"))
    keys = await exporter.keys_of(room.database, room.scope, after, limit + 1)
    lines = await exporter.lines_at(room.database, room.channel, room.scope, keys[:limit])
    return lines, keys[limit - 1] if len(keys) > limit else None


async def out_of_step(room: Room, hashes: Mapping[str, str]) -> tuple[list[str], list[Remembered]]:
    """Given the SHA-256 of each of a client's files: the names to send, and the documents that it does not have."""
    stored = {one.id: one for one in await browsing.documents(room.database, room.scope, LAST_KEY)}
    ids = {name: documents.id_for(name.encode()) for name in hashes}
    new = await recall.never_stored(room.database, room.scope, ids.values())
    changed = {
        name for name, key in ids.items() if key in stored and stored[key].files[0].id != hashes[name][:16].lower()
    }
    held = {(one.files[0].name, one.files[0].id) for one in stored.values()}  # imported ones too
    missing = {name for name, key in ids.items() if key in new and (name, hashes[name][:16].lower()) not in held}
    # A client that deletes what it does not have must not be told of those that were imported from a folder.
    sent = [one for one in stored.values() if one.id == documents.id_for(one.files[0].name.encode())]
    theirs = set(ids.values())
    return [name for name in ids if name in missing or name in changed], [one for one in sent if one.id not in theirs]


async def add_document(room: Room, converter: Converter, name: str, content: bytes) -> tuple[str, Outcome]:
    """It takes the place of one with the same name. Return its id too."""
    document = Document(documents.id_for(storable(name).encode()), name, content, room.caller.person)
    replaced = await recall.by_id(room.database, room.scope, [document.id])
    verdict = await room.require(*rights_over(room, replaced)) if replaced else await room.require("can_write")
    try:
        outcome = await documents.save(
            room.database,
            room.caller.directory,
            converter,
            room.scope,
            document,
            lambda transaction: room.record(transaction, "memory.import", verdict, document.id),
        )
    except Unreadable as error:
        raise HearthError(f"{storable(name)} cannot be read: {error.cause}.") from error
    return document.id, outcome


async def import_all(
    caller: Caller,
    path: Path,
    documents_to: str | None,
    report: Callable[[str], None],
    progress: Callable[[Tally], None],
    *,
    is_upload: bool = False,
) -> Tally:
    """An export names its own channels and authors, so only an operator may bring one."""
    caller.require_operator()
    importer = Importer(caller.database, caller.settings, report, progress, path.parent if is_upload else None)
    tally = await importer.run(path, documents_to)
    if tally.stored or tally.documents_stored:
        named = await caller.directory.for_operator(documents_to) if documents_to and not tally.read else []
        await caller.record(caller.database, "memory.import", None, named[0][0] if named else None, **asdict(tally))
    return tally
