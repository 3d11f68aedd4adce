"""Setting a channel's ambient mode, and seeing what it did or would have done."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from sqlalchemy import text

from hearth.actions.caller import Caller, Room
from hearth.ambient import control, drafts
from hearth.ambient.judging import BELOW
from hearth.ambient.rules import Rules, Stage
from hearth.ambient.settings import NEEDS_A_MODEL, changes_for, for_the_audit
from hearth.errors import HearthError, Missing
from hearth.events import Place
from hearth.governance import limits, trail
from hearth.memory import recall

MOST_DECISIONS, MOST_DRAFTS, FUNNEL_SPAN = 1000, 500, timedelta(days=30)
# As in chat: anyone may ask for quiet, and it takes more to have hearth speak.
RIGHTS = {
    "off": ("can_stop_task",),
    "shadow": ("can_start_task", "can_change_ambient"),
    "live": ("can_change_ambient",),
}
# A draft that was held back for one of these might go out at another threshold.
DEPENDS_ON_THRESHOLD = (None, BELOW, "cooldown", "enough posts today", drafts.SPOKEN_THERE)

UNRATED = text(f"""
    SELECT channel_id, count(*) FROM (
        SELECT * FROM ambient_drafts WHERE channel_id + 0 = ANY(CAST(:channels AS bigint[]))
        ORDER BY id DESC LIMIT {MOST_DRAFTS}
    ) d WHERE mode = 'shadow' AND spoke_at IS NOT NULL AND body IS NOT NULL
      AND NOT EXISTS (SELECT FROM ambient_feedback WHERE draft_id = d.id) GROUP BY 1 ORDER BY 2 DESC LIMIT 5
""")


@dataclass(frozen=True)
class Sieve:
    stage: Stage | None  # None for what came through them all
    reached: int
    reasons: Counter[str]


async def change(
    room: Room,
    *,
    mode: str | None = None,
    written: Mapping[str, str | None] | None = None,
    budget: str | None = None,
    mute: bool | None = None,
) -> None:
    """`written` has settings as people write them. None leaves one as it is."""
    changes: dict[str, object] = {}
    for setting, words in (written or {}).items():
        changes |= {} if words is None else changes_for(setting, words)
    amount = None if budget is None else limits.amount_in(budget, "tokens")
    needs: list[tuple[str, ...]] = [("can_change_ambient",)] if changes else []
    needs += [] if budget is None else [("can_change_budget",)]
    needs += [] if mode is None else [RIGHTS[mode]]
    needs += [] if mute is None else [("can_stop_task", "can_ask") if mute else ("can_stop_task",)]
    if not (verdicts := [await room.require(*relations) for relations in needs]):
        raise HearthError("No setting was given.", "`hearth ambient set --help` lists them.")
    if mode == "live" and not room.caller.settings.model:
        raise HearthError(NEEDS_A_MODEL)
    if mode in ("shadow", "live") and room.channel.kind == "direct":
        raise HearthError("In a direct message hearth answers everything anyway.")
    detail = for_the_audit(changes := ({"mode": mode} if mode else {}) | changes)
    async with room.database.transaction() as transaction:
        await control.change(transaction, room.scope, changes)
        if budget is not None:
            await limits.set_limit(transaction, control.account(room.scope), "day", "tokens", amount)
            detail["budget"] = None if amount is None else float(amount)
        if mute is not None:
            detail["muted"] = mute
            await control.mute(transaction, room.scope, datetime.now(UTC), control.FOREVER if mute else None)
        await room.record(transaction, "ambient.set", verdicts[0], None, **detail)


async def rate(room: Room, number: int, *, good: bool) -> float | None:
    """Return the new threshold, if it rose."""
    verdict, caller = await room.require("can_stop_task"), room.caller
    if (draft := await drafts.get(room.database, room.scope, number)) is None:
        raise Missing(f"There is no draft {number}.")
    async with room.database.transaction() as transaction:
        audit, place = caller.governance.audit, Place(room.channel)
        return await drafts.rate(transaction, audit, place, draft, caller.person.id, verdict, good=good)


async def decisions(room: Room, limit: int, before: int | None = None) -> list[trail.Line]:
    """Newest first. They are about the channel's own messages, so its members may see them."""
    wanted = trail.Filter(channel=room.channel.id, action="ambient.decide", workspace=room.channel.workspace)
    return await trail.page(room.database, wanted, limit, before=before)


async def unrated(caller: Caller, keys: list[int]) -> list[tuple[Room, int]]:
    """The channels whose latest shadow drafts nobody has marked, with how many."""
    counts = {row.channel_id: row[1] for row in await caller.database.run(UNRATED, channels=keys)}
    return [(room, counts[key]) for key, room in (await caller.rooms(counts)).items()]


async def funnel(room: Room) -> list[Sieve]:
    """Of the latest messages."""
    wanted = trail.Filter(datetime.now(UTC) - FUNNEL_SPAN, None, room.channel.id, action="ambient.decide")
    fates = {line["message"]: line for line in reversed(await trail.page(room.database, wanted, MOST_DECISIONS))}
    stages: dict[Stage | None, Counter[str]] = {stage: Counter() for stage in [*Stage, None]}
    for line in fates.values():
        stages[line.get("stage")][line.get("reason", "")] += 1
    left, sieves = len(fates), []
    for stage, reasons in stages.items():
        sieves.append(Sieve(stage, left, reasons))
        left -= reasons.total()
    return sieves


async def posts_at(room: Room, rules: Rules) -> tuple[list[drafts.Draft], int]:
    """Which of the latest drafts these rules would have let out, oldest first, and how many were judged."""
    judged, posted, threads = await drafts.latest(room.database, room.scope, MOST_DRAFTS), list[drafts.Draft](), set()
    rules = replace(rules, mode="shadow", muted_until=None)
    sure = [one for one in judged if one.body and (one.relevance or 0) >= rules.threshold]
    asked = {one.key: one for one in await recall.by_key(room.database, room.scope, [one.entry_key for one in sure])}
    for draft in (one for one in sure if one.reason in DEPENDS_ON_THRESHOLD and one.entry_key in asked):
        recent = [one.at for one in posted[-rules.daily_posts - 1 :]]
        thread = drafts.thread_of(asked[draft.entry_key])
        if thread not in threads and not rules.obstacle(draft.at, recent, has_budget=True):
            posted.append(draft)
            threads.add(thread)
    return posted, len(judged)
