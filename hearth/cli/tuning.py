"""`hearth ambient status`, `set`, `log` and `rate`."""

from dataclasses import asdict
from datetime import UTC, datetime

from hearth.actions import tuning
from hearth.actions.caller import Operator
from hearth.ambient import control, drafts
from hearth.ambient.report import message_line, quoted
from hearth.ambient.settings import described, for_the_audit
from hearth.cli.naming import channel_called, room_called, rooms_called
from hearth.cli.session import as_operator, with_governance
from hearth.cli.terminal import say, say_json
from hearth.errors import HearthError
from hearth.events import Channel
from hearth.governance.bundle import Governance
from hearth.settings import Settings


def status(name: str | None, as_json: bool) -> None:
    async def job(operator: Operator) -> None:
        database, settings, shown = operator.database, operator.settings, 0
        for channel, scope in ((room.channel, room.scope) for room in await rooms_called(operator, name)):
            if name or (await control.rules_of(database, scope)).mode != "off":
                _show(channel, await control.situation(database, scope, settings.daily_tokens), as_json)
                shown += 1
        if not (shown or as_json):
            say("No channel has opted in. Say `@hearth go ambient` in one, or use `hearth ambient set --mode shadow`.")

    as_operator(job)


def _show(channel: Channel, situation: control.Situation, as_json: bool) -> None:
    if not as_json:
        say("\n".join([channel.title, *(f"  {name + ':':<13}{value}" for name, value in described(situation).items())]))
        return
    rules, own = situation.rules, situation.own_limits
    state = {"cooldown": rules.cooldown.total_seconds(), "muted": rules.is_muted(datetime.now(UTC))}
    state_of = {
        "budget": [
            {"period": one.period, "unit": one.unit, "amount": float(one.amount), "spent": float(one.spent)}
            for one in own
        ]
    }
    say_json({"platform": channel.platform, "channel": channel.id, **for_the_audit(asdict(rules)), **state, **state_of})


def change(name: str, mode: str | None, written: dict[str, str | None], budget: str | None, mute: bool | None) -> None:
    async def job(operator: Operator) -> None:
        room = await room_called(operator, name)
        await tuning.change(room, mode=mode, written=written, budget=budget, mute=mute)
        _show(room.channel, await control.situation(room.database, room.scope, operator.settings.daily_tokens), False)
        if mode == "live":
            say(str(await drafts.shadow_record(room.database, room.scope)))

    as_operator(job)


def log(name: str, limit: int, as_json: bool) -> None:
    async def job(governance: Governance, _: Settings) -> None:
        database, (channel, scope) = governance.database, await channel_called(governance.database, name)
        if not as_json:
            say(str(await drafts.shadow_record(database, scope)))
        for draft in await drafts.latest(database, scope, limit):
            message, cited = await draft.entries(database, scope)
            asked, evidence = message_line(message) if message else None, list(map(message_line, cited))
            if as_json:
                about = {
                    "id": draft.id,
                    "channel": channel.id,
                    "mode": draft.mode,
                    "at": draft.at.isoformat(),
                    "fate": draft.fate,
                }
                feedback = {"relevance": draft.relevance, "good": draft.good, "bad": draft.bad}
                say_json(about | feedback | {"message": asked, "draft": draft.body, "evidence": evidence})
                continue
            sureness = "" if draft.relevance is None else f", relevance {draft.relevance:g}"
            say(
                f"\nDraft {draft.id}: {draft.fate}{sureness}"
                + f"; {draft.good} good, {draft.bad} bad" * bool(draft.good + draft.bad)
            )
            lines = [quoted(asked) if asked else "(erased)", *[f"hearth: {draft.body}"] * bool(draft.body)]
            say("\n".join(f"  {line}" for line in [*lines, *(f"  evidence: {quoted(one)}" for one in evidence)]))

    with_governance(job)


def decisions(name: str, limit: int, as_json: bool) -> None:
    async def job(operator: Operator) -> None:
        for row in reversed(await tuning.decisions(await room_called(operator, name), limit)):
            score = "" if row["score"] is None else f" ({row['score']:g})"
            say_json(row) if as_json else say(
                f"{row['at'][:19]}  {row['message']}  {row['stage'] or 'passed'}: {row['reason']}{score}"
            )

    as_operator(job)


def rate(number: int, *, good: bool) -> None:
    async def job(operator: Operator) -> None:
        if (key := await drafts.channel_of(operator.database, number)) is None:
            raise HearthError(f"There is no draft {number}.", "`hearth ambient log --channel C` lists them.")
        raised = await tuning.rate((await operator.rooms([key]))[key], number, good=good)
        say(f"Noted. The threshold is now {raised:g}." if raised else "Noted.")

    as_operator(job)
