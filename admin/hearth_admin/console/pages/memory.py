"""Searching and tending what a channel remembers."""

from datetime import UTC, datetime
from typing import Any, get_args

from fastapi import Response

from hearth.actions import remembering
from hearth.actions.caller import Room
from hearth.actions.remembering import Change
from hearth.errors import HearthError
from hearth.memory import browsing, memories, recall, vitality
from hearth.memory.query import LONGEST_QUERY
from hearth.memory.search import SHOWN_SIGNALS
from hearth.vocabulary import Category, Relation
from hearth_admin.chat import entry_url
from hearth_admin.console.templating import link_to
from hearth_admin.console.visit import Page, Visit, one_of

ROWS, MOST_DROPPED = 30, 20
TABS = ("saved", "messages", "documents", "review", "archived")
SHELVED = {"keep": "Kept.", "archive": "Archived. Search no longer finds it.", "restore": "Restored."}
router = Page()


@router.shows("/memory")
async def show(visit: Visit) -> Response:
    room, tab, query = await visit.room(), visit.get("tab", TABS), visit.get("q")
    context: dict[str, Any] = {"room": room, "tab": "search" if query else tab, "categories": list(Category)}
    if room and query:
        hits = await visit.site.kit.search(room.scope, query[:LONGEST_QUERY], explain=True)
        dropped = [hit for hit in hits if hit.dropped]
        context |= {"hits": [hit for hit in hits if not hit.dropped], "dropped": dropped[:MOST_DROPPED]}
        context |= {"considered": len(hits), "signals": SHOWN_SIGNALS}
    elif room:
        context |= await _tab(visit, room, tab)
    return await visit.page("memory", may_write=room and await room.may("can_write"), longest=LONGEST_QUERY, **context)


async def _tab(visit: Visit, room: Room, tab: str) -> dict[str, Any]:
    database, scope, before = room.database, room.scope, visit.number("before")
    if tab == "review":
        fading = await vitality.fading(database, scope, datetime.now(UTC))
        return {"fading": fading, "at": (visit.number("skip") or 0) % max(len(fading), 1)}
    if tab in ("messages", "documents"):
        read = browsing.messages if tab == "messages" else browsing.documents
        entries, superseded = await read(database, scope, ROWS + 1, before), set()
    else:
        category = one_of(visit.get("category"), list(Category)) if visit.get("category") else None
        wanted: dict[str, Any] = {"category": category, "tags": remembering.tidy_tags([visit.get("tag")])}
        found = await memories.listed(database, scope, **wanted, limit=ROWS + 1, archived=tab != "saved", before=before)
        entries, superseded = [one.entry for one in found], {one.entry.key for one in found if one.superseded}
    is_front = tab == "saved" and not (before or visit.get("category") or visit.get("tag"))
    return {
        "entries": entries[:ROWS],
        "superseded": superseded,
        "summaries": await recall.by_id(database, scope, [recall.SUMMARY_ID]) if is_front else [],
        "older": len(entries) > ROWS and visit.url(before=entries[ROWS - 1].key),
        "newer": before and visit.url(before=None),
    }


def _change(visit: Visit) -> Change:
    category = one_of(visit.field("category"), list(Category)) if visit.field("category") else None
    return Change(visit.field("text"), category, [visit.field("tags")] if "tags" in visit.form else None)


@router.takes("/memory/add")
async def add(visit: Visit) -> Response:
    room = await visit.named_room()
    await remembering.add(room, _change(visit))
    return visit.done("Saved.", link_to("/memory", room.channel))


@router.takes("/memory/shelve")
async def shelve(visit: Visit) -> Response:
    action = one_of(visit.field("action"), get_args(remembering.Shelving))
    await remembering.shelve(await visit.named_room(), [visit.field("id")], action)
    return visit.done(SHELVED[action])


@router.shows("/memory/entry")
async def entry(visit: Visit) -> Response:
    room = await visit.named_room()
    [found], database, scope = await remembering.existing(room, [visit.get("id")]), room.database, room.scope
    in_talk = found.kind in ("message", "passage")
    return await visit.page(
        "entry",
        room=room,
        entry=found,
        memory=await remembering.get(room, found.id) if found.kind == "memory" else None,
        related=await browsing.related(database, scope, found),
        conversation=await browsing.conversation(database, scope, found, 4) if in_talk else [],
        may_change=await room.may(*remembering.rights_over(room, [found])),
        may_shelve=await room.may(*remembering.rights_over(room, [] if found.is_bot else [found])),
        categories=list(Category),
        relations=list(Relation),
    )


router.takes("/memory/entry/shelve")(shelve)


@router.takes("/memory/entry/edit")
async def edit(visit: Visit) -> Response:
    await remembering.edit(await visit.named_room(), visit.get("id"), _change(visit))
    return visit.done("Saved.")


@router.takes("/memory/entry/link")
async def link(visit: Visit) -> Response:
    room, target = await visit.named_room(), visit.field("target").strip()
    if target == visit.get("id"):
        raise HearthError("A memory cannot be linked to itself.")
    is_dropped = visit.field("relation") == "none"
    links = [] if is_dropped else [(one_of(visit.field("relation"), list(Relation)), target)]
    await remembering.edit(room, visit.get("id"), Change(links=links, unlinks=[target] * is_dropped))
    return visit.done("Unlinked." if is_dropped else "Linked.", entry_url(room.channel, visit.get("id")))


@router.takes("/memory/entry/forget")
async def forget(visit: Visit) -> Response:
    room = await visit.named_room()
    await remembering.forget(room, [visit.get("id")])
    return visit.done("Forgotten, with all that was derived from it.", link_to("/memory", room.channel))
