"""A channel's own settings."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import text

from hearth.actions.caller import Caller, Room
from hearth.errors import HearthError
from hearth.memory import erasure, guidance
from hearth.resonance import sessions
from hearth.vocabulary import LONGEST_RETENTION

GET = text("""
    SELECT id, instructions, tone, model, extract(day FROM retention)::int, keeps_resonance,
           coalesce((SELECT mode FROM ambient_channels WHERE channel_id = id), 'off'),
           (SELECT max(sent_at) FROM entries WHERE channel_id = c.id AND kind = 'message')
    FROM channels c WHERE id = ANY(:channels)
""")
SET_MODEL = text("UPDATE channels SET model = :model WHERE id = :channel")


@dataclass(frozen=True)
class Setup:
    instructions: str | None
    tone: str | None
    model: str | None
    retention_days: int | None
    keeps_resonance: bool
    ambient: str
    active_at: datetime | None


async def setup_of(room: Room) -> Setup:
    return (await setups(room.caller, [room]))[room.scope.channel_id]


async def setups(caller: Caller, rooms: Iterable[Room]) -> dict[int, Setup]:
    rows = await caller.database.run(GET, channels=[room.scope.channel_id for room in rooms])
    return {key: Setup(*fields) for key, *fields in rows}


async def change(room: Room, given: Mapping[guidance.Aspect, str | None], model: str | None = None) -> None:
    """None leaves a setting as it is. The model "" or "none" is the default one."""
    verdict, now, offered = await room.require("can_manage"), await setup_of(room), room.caller.settings.models
    values = {aspect: guidance.cleaned(aspect, words) for aspect, words in given.items() if words is not None}
    chosen = now.model if model is None else None if model.lower() in ("", "none") else model
    if chosen not in (None, now.model, *offered):
        fix = f"The models are {', '.join(offered)}." if offered else "No model is set."
        raise HearthError("That model is not on offer.", f"{fix} HEARTH_OTHER_MODELS adds more.")
    async with room.database.transaction() as transaction:
        for aspect, value in values.items():
            if value != getattr(now, aspect):
                await guidance.set_to(transaction, room.scope, aspect, value)
                detail = {str(aspect): value and room.caller.governance.audit.digest(value)}
                await room.record(transaction, "channel.set", verdict, None, **detail)
        if chosen != now.model:
            await transaction.run(SET_MODEL, channel=room.scope.channel_id, model=chosen)
            await room.record(transaction, "channel.set", verdict, chosen_model=chosen)


async def set_retention(room: Room, days: int) -> None:
    """0 keeps everything. `erasure.apply_retention` then erases what is older."""
    verdict = await room.require("can_erase_others")
    if not 0 <= days <= LONGEST_RETENTION:
        raise HearthError(f"Retention is 1 to {LONGEST_RETENTION:,} days.", "0 keeps everything.")
    async with room.database.transaction() as transaction:
        await erasure.set_retention(transaction, room.scope, timedelta(days=days) if days else None)
        await room.record(transaction, "retention.set", verdict, days=days)


async def switch_resonance(room: Room, action: str) -> int:
    """`action` is on, off or delete. Return how many sessions lost their scores."""
    verdict = await room.require("can_stop_task" if action == "off" else "can_manage")
    if room.channel.kind == "direct":
        raise HearthError("Resonance is always off in a direct message.")
    async with room.database.transaction() as transaction:
        deleted = await sessions.switch_resonance(transaction, room.scope, action)
        await room.record(transaction, f"resonance.{action}", verdict, sessions=deleted)
    return deleted
