"""The backlog, for a visiting agent."""

import base64

from hearth.actions import backlog
from hearth.actions.backlog import LONGEST_RESULT, Item
from hearth.errors import HearthError
from hearth_admin.api import operations, shapes
from hearth_admin.api.desk import Desk, handles, page_of

PIECES = 40  # passages or memories on a page
JOBS = {
    "topic": "Summarise what these memories say about their topic, in up to 100 words.",
    "image": "Describe the image for someone who will search for it: what it shows, then any text in it.",
    "document": "Distil the document into the facts and decisions that someone will want to look up.",
}


def _shown(item: Item) -> shapes.BacklogItem:
    return shapes.BacklogItem(
        item_id=item.id, kind=item.kind, title=item.title, sources=[one.id for one in item.sources]
    )


def _place(item: Item) -> int:
    """Paging by its id, and not by a count, loses none when those before it are finished."""
    return int(item.id.removeprefix("mem-"), 16)


@handles
async def listed(asked: operations.ListBacklog, desk: Desk) -> shapes.Page[shapes.BacklogItem]:
    items = sorted(await backlog.listed(await desk.room(asked.project)), key=_place)
    wanted = [one for one in items if asked.kind in (None, one.kind) and _place(one) > (asked.key or -1)]
    return page_of(wanted, asked.limit, _shown, _place)


@handles
async def read(asked: operations.ReadBacklog, desk: Desk) -> shapes.Material:
    room, start = await desk.room(asked.project), int(asked.cursor or 0)
    item = await backlog.get(room, asked.item_id)
    pieces = (await backlog.material(room, item, start + PIECES + 1))[start:]
    jpeg = await backlog.picture(room, desk.kit, item) if item.kind == "image" else None
    return shapes.Material(
        **dict(_shown(item)),
        instructions=f"{JOBS[item.kind]} Use its language, and up to {LONGEST_RESULT:,} characters.",
        text="\n\n".join(piece.text for piece in pieces[:PIECES]),
        next_cursor=str(start + PIECES) if len(pieces) > PIECES else None,
        jpeg_base64=base64.b64encode(jpeg).decode() if jpeg else None,
    )


@handles
async def finish(asked: operations.FinishBacklog, desk: Desk) -> shapes.Finished:
    room = await desk.room(asked.project)
    if asked.skip == bool(asked.result):
        raise HearthError("Give either `result`, or `skip` true.")
    stored = await backlog.finish(room, desk.kit, await backlog.get(room, asked.item_id), asked.result)
    return shapes.Finished(item_id=asked.item_id, stored=[entry.id for entry in stored])
