"""Stores a document that came from outside chat, with its passages."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from hearth.documents.converter import Converter
from hearth.documents.kinds import Unreadable, kind_of
from hearth.documents.passages import passages_of
from hearth.events import File, Person
from hearth.governance.policy import Scope
from hearth.memory import files, recall, store
from hearth.memory.directory import Directory
from hearth.memory.store import Entry
from hearth.memory.text import storable
from hearth.storage.database import Database, Queries

Outcome = Literal["stored", "unchanged", "forgotten"]


@dataclass(frozen=True)
class Document:
    id: str
    name: str
    content: bytes
    author: Person


def id_for(source: bytes) -> str:
    return f"file-{hashlib.sha256(source).hexdigest()[:16]}"


def check(name: str, size: int) -> str:
    """Return its kind. Raises Unreadable."""
    if (kind := kind_of(name, size=size)) == "image":
        raise Unreadable("an image needs a model, and importing calls none; share it in chat instead")
    return kind


async def save(
    database: Database,
    directory: Directory,
    converter: Converter,
    scope: Scope,
    document: Document,
    also: Callable[[Queries], Awaitable[object]] | None = None,
) -> Outcome:
    """One that was forgotten stays so. `also` is committed with it."""
    name, content = document.name, document.content
    kind = check(name, len(content))
    file = File(hashlib.sha256(content).hexdigest()[:16], storable(name), "", len(content))
    known = await recall.by_id(database, scope, [document.id])
    if not known and await recall.has(database, scope, document.id):
        return "forgotten"
    if known and known[0].files[0].id == file.id:
        return "unchanged"
    texts, now = await asyncio.to_thread(passages_of, name, await converter.text(kind, content)), datetime.now(UTC)
    entry = Entry(
        document.id, document.author, file.name, now, "document", edited_at=now, files=(file,), is_evidence=False
    )
    prepared = await store.prepare(directory, scope, [entry])
    async with database.transaction() as transaction:
        await store.save(transaction, scope, prepared)
        if known:
            await store.renew(transaction, scope, entry)
        for holder in await recall.by_id(transaction, scope, [document.id]):
            passages = files.passage_entries(holder, file, texts)
            await store.save(transaction, scope, await store.prepare(directory, scope, passages))
            await files.finish(transaction, holder.key, file)
        if also:
            await also(transaction)
    return "stored"
