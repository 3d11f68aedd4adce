"""What must hold before a candidate is judged, and again when its draft is posted."""

from datetime import UTC, datetime, timedelta

from hearth.ambient import control, drafts, talk
from hearth.ambient.control import Situation
from hearth.ambient.rules import Mode
from hearth.governance.policy import Scope
from hearth.memory.recall import Remembered
from hearth.settings import Settings
from hearth.storage.database import Queries

LATEST = timedelta(minutes=30)  # after the wait; by then the moment has passed
ANSWERED, DELETED = "someone answered", "the message was deleted"
CHANGED = "something that it rests on has changed"


async def obstacle(
    queries: Queries,
    settings: Settings,
    scope: Scope,
    situation: Situation,
    mode: Mode,
    message: Remembered,
    draft_id: int | None = None,
) -> str | None:
    """`mode` is what the channel was in when the message came."""
    if reason := situation.obstacle(to_spend=draft_id is None):
        return reason
    if situation.rules.mode != mode:
        return "the mode has changed"
    if datetime.now(UTC) > message.sent_at + settings.ambient_wait + LATEST:
        return "too late"
    if message.author_id in await control.opted_out(queries):
        return "the author opted out"
    has_spoken = await drafts.has_spoken_to(queries, scope, mode, message, draft_id or 0)
    return drafts.SPOKEN_THERE if has_spoken else None


async def since(queries: Queries, scope: Scope, message: Remembered) -> tuple[talk.Heard | None, str | None]:
    """The message as the gate hears it now, and why it no longer needs hearth, if so."""
    start = talk.position(message)
    listener = await talk.listener_at(queries, scope, start)
    heard = list(map(listener.hear, await talk.page_from(queries, scope, start)))
    if not heard or heard[0].message.key != message.key:
        return None, DELETED
    is_taken_up = heard[0].message.addressed or len(heard) == talk.PAGE or talk.answered(message, heard[1:])
    return heard[0], ANSWERED if is_taken_up else None
