"""The visitor's own chat with hearth."""

from fastapi import Response

from hearth.memory.recall import LAST_DAY
from hearth.timing.moments import moment_in
from hearth_admin.chat import LONGEST_MESSAGE
from hearth_admin.console.visit import Page, Visit

SHOWN = 40
router = Page()


@router.shows("/chat")
async def show(visit: Visit) -> Response:
    chat, before = visit.site.chat, moment_in(visit.get("before") or None, is_end=False)
    is_busy = bool(await chat.waiting(visit.caller))  # read first, so that an answer is never missing from an idle page
    shown = await chat.shown(visit.caller, SHOWN, before or LAST_DAY)
    context = {"shown": shown, "is_busy": is_busy, "has_earlier": len(shown) == SHOWN}
    return await visit.live_page("chat", state=context, longest=LONGEST_MESSAGE, **context)


@router.takes("/chat/say")
async def say(visit: Visit) -> Response:
    await visit.site.chat.say(visit.caller, visit.field("text"), visit.zone.key)
    return visit.done(url="/chat")
