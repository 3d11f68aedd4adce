"""Keeping a project's documents in step with a client's files."""

import base64
import string

from hearth.actions import remembering, transferring
from hearth.errors import Conflict, HearthError, Missing
from hearth.memory import browsing
from hearth.memory.recall import Remembered
from hearth_admin.api import operations, shapes
from hearth_admin.api.desk import Desk, handles, page_of


def _shown(entry: Remembered) -> shapes.Document:
    [file] = entry.files
    return shapes.Document(id=entry.id, name=file.name, hash=file.id, size=file.size, added=entry.sent_at)


@handles
async def listed(asked: operations.ListDocuments, desk: Desk) -> shapes.Page[shapes.Document]:
    room = await desk.room(asked.project)
    found = await browsing.documents(room.database, room.scope, asked.limit + 1, asked.key)
    return page_of(found, asked.limit, _shown, lambda one: one.key)


@handles
async def put(asked: operations.PutDocument, desk: Desk) -> shapes.StoredDocument:
    room = await desk.room(asked.project)
    if (asked.text is None) == (asked.base64 is None):
        raise HearthError("Give either `text` or `base64`.")
    try:
        packed = (asked.base64 or "").encode().translate(None, string.whitespace.encode())
        content = (asked.text or "").encode() or base64.b64decode(packed, validate=True)
    except ValueError:
        raise HearthError("`base64` is not in base64.") from None
    entry_id, outcome = await transferring.add_document(room, desk.kit.converter, asked.name, content)
    if outcome == "forgotten":
        raise Conflict("A document of that name was forgotten, and stays so.", "Give it another name.")
    [entry] = await remembering.existing(room, [entry_id])
    return shapes.StoredDocument(**dict(_shown(entry)), changed=outcome == "stored")


@handles
async def compare(asked: operations.Compare, desk: Desk) -> shapes.Manifest:
    wanted, extra = await transferring.out_of_step(await desk.room(asked.project), asked.hashes)
    return shapes.Manifest(send=wanted, extra=list(map(_shown, extra)))


@handles
async def delete(asked: operations.DeleteDocument, desk: Desk) -> shapes.Forgotten:
    [entry] = await remembering.existing(room := await desk.room(asked.project), [asked.document_id])
    if entry.kind != "document":
        raise Missing("There is no such document.")
    return shapes.Forgotten(forgotten=await remembering.forget(room, [entry.id], may_return=True))
