"""What ambient mode would have said, and the settings that decide it."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from fastapi import Response

from hearth.actions import tuning
from hearth.actions.caller import Room
from hearth.ambient import control, drafts
from hearth.ambient.rules import Rules
from hearth.ambient.settings import changes_for, described, in_words
from hearth.memory import browsing, recall
from hearth_admin.console.visit import Page, Visit, one_of, whole_number

DRAFTS, PREVIEWED = 8, 6
MODES = {
    "off": "Ambient mode is off here.",
    "shadow": "In shadow mode: drafts appear here, and nothing is posted.",
    "live": "It is live. Anyone in the channel can say “be quiet”.",
}
router = Page()


@router.shows("/ambient")
async def show(visit: Visit) -> Response:
    if (room := await visit.room()) is None:
        return await visit.page("ambient")
    database, scope = room.database, room.scope
    situation = await control.situation(database, scope, visit.settings.daily_tokens)
    found = (await drafts.latest(database, scope, DRAFTS + 1, before=visit.number("before")))[::-1]
    return await visit.page(
        "ambient",
        room=room,
        rules=situation.rules,
        written=_as_written(situation.rules),
        is_muted=situation.rules.is_muted(datetime.now(UTC)),
        standing=described(situation),
        record=await drafts.shadow_record(database, scope),
        funnel=await tuning.funnel(room),
        drafts=[await _in_conversation(room, draft) for draft in found[:DRAFTS]],
        older=len(found) > DRAFTS and visit.url(before=found[DRAFTS - 1].id),
        newer=visit.number("before") and visit.url(before=None),
        may={right: await room.may(right) for right in ("can_change_ambient", "can_stop_task", "can_start_task")},
        preview=await _preview(visit, room, situation.rules),
    )


@router.shows("/ambient/preview")
async def preview(visit: Visit) -> Response:
    room = await visit.named_room()
    rules = await control.rules_of(room.database, room.scope)
    return await visit.page("ambient_preview", preview=await _preview(visit, room, rules))


async def _preview(visit: Visit, room: Room, rules: Rules) -> dict[str, Any]:
    tried: Any = changes_for("threshold", visit.get("threshold")) if visit.get("threshold") else {}
    posts, judged = await tuning.posts_at(room, rules := replace(rules, **tried))
    latest = posts[::-1][:PREVIEWED]
    asked = {one.key: one for one in await recall.by_key(room.database, room.scope, [one.entry_key for one in latest])}
    shown = [(one, asked[one.entry_key]) for one in latest if one.entry_key in asked]
    return {"threshold": rules.threshold, "posts": posts, "judged": judged, "shown": shown}


async def _in_conversation(room: Room, draft: drafts.Draft) -> dict[str, Any]:
    message, cited = await draft.entries(room.database, room.scope)
    talk = await browsing.conversation(room.database, room.scope, message, 1) if message else []
    return {"draft": draft, "talk": talk, "cited": cited}


def _as_written(rules: Rules) -> dict[str, str]:
    quiet = f"{rules.quiet_from:%H:%M}-{rules.quiet_until:%H:%M}" if rules.quiet_from else "none"
    cooldown, posts = in_words(rules.cooldown).replace(",", ""), str(rules.daily_posts)
    return {"cooldown": cooldown, "posts": posts, "quiet hours": quiet, "time zone": rules.zone}


@router.takes("/ambient/mode")
async def switch(visit: Visit) -> Response:
    await tuning.change(await visit.named_room(), mode=(mode := one_of(visit.field("mode"), list(MODES))))
    return visit.done(MODES[mode])


@router.takes("/ambient/mute")
async def mute(visit: Visit) -> Response:
    await tuning.change(await visit.named_room(), mute=(is_muted := visit.field("mute") == "yes"))
    return visit.done("Muted." if is_muted else "No longer muted.")


@router.takes("/ambient/threshold")
async def set_threshold(visit: Visit) -> Response:
    await tuning.change(await visit.named_room(), written={"threshold": visit.field("threshold")})
    return visit.done("The threshold is set.", visit.url(threshold=None))


@router.takes("/ambient/rules")
async def set_rules(visit: Visit) -> Response:
    written = {name: visit.field(name.replace(" ", "_")) for name in ("cooldown", "posts", "time zone")}
    await tuning.change(
        await visit.named_room(), written=written | {"quiet hours": visit.field("quiet_hours") or "none"}
    )
    return visit.done("Saved.")


@router.takes("/ambient/rate")
async def rate(visit: Visit) -> Response:
    number = whole_number(visit.field("draft"))
    raised = await tuning.rate(await visit.named_room(), number, good=visit.field("rating") == "good")
    return visit.done(
        f"Noted. The threshold is now {raised:g}." if raised else "Noted.", f"{visit.url()}#draft-{number}"
    )
