"""`hearth ambient status`, `set`, `log` and `rate`."""

from dataclasses import asdict
from datetime import UTC, datetime

from hearth.ambient import control, drafts
from hearth.ambient.report import message_line, quoted
from hearth.ambient.settings import NEEDS_A_MODEL, changes_for, described, for_the_audit
from hearth.cli.naming import channel_called
from hearth.cli.session import say, say_json, with_governance
from hearth.errors import HearthError
from hearth.events import Channel, Place
from hearth.governance import limits, trail
from hearth.governance.audit import OPERATOR
from hearth.governance.bundle import Governance
from hearth.memory.directory import Directory
from hearth.settings import Settings


def status(name: str | None, as_json: bool) -> None:
    async def job(governance: Governance, settings: Settings) -> None:
        database, shown = governance.database, 0
        for channel, scope in (
            [await channel_called(database, name)] if name else await Directory(database).for_operator()
        ):
            if name or (await control.rules_of(database, scope)).mode != "off":
                _show(channel, await control.situation(database, scope, settings.daily_tokens), as_json)
                shown += 1
        if not (shown or as_json):
            say("No channel has opted in. Say `@hearth go ambient` in one, or use `hearth ambient set --mode shadow`.")

    with_governance(job)


def _show(channel: Channel, situation: control.Situation, as_json: bool) -> None:
    if not as_json:
        say("\n".join([channel.title, *(f"  {name + ':':<13}{value}" for name, value in described(situation).items())]))
        return
    rules, own = situation.rules, [limit for limit in situation.limits if limit.account.startswith("ambient:")]
    state = {"cooldown": rules.cooldown.total_seconds(), "muted": rules.is_muted(datetime.now(UTC))}
    state_of = {
        "budget": [
            {"period": one.period, "unit": one.unit, "amount": float(one.amount), "spent": float(one.spent)}
            for one in own
        ]
    }
    say_json({"platform": channel.platform, "channel": channel.id, **for_the_audit(asdict(rules)), **state, **state_of})


def change(name: str, mode: str | None, written: dict[str, str | None], budget: str | None, mute: bool | None) -> None:
    changes: dict[str, object] = {"mode": mode} if mode else {}
    for setting, words in written.items():
        changes |= {} if words is None else changes_for(setting, words)
    amount = None if budget is None else limits.amount_in(budget, "tokens")
    if not changes and budget is None and mute is None:
        raise HearthError("No setting was given.", "`hearth ambient set --help` lists them.")

    async def job(governance: Governance, settings: Settings) -> None:
        database, (channel, scope) = governance.database, await channel_called(governance.database, name)
        if mode == "live" and not settings.model:
            raise HearthError(NEEDS_A_MODEL)
        if mode in ("shadow", "live") and channel.kind == "direct":
            raise HearthError("In a direct message hearth answers everything anyway.")
        detail = for_the_audit(changes)
        async with database.transaction() as transaction:
            await control.change(transaction, scope, changes)
            if budget is not None:
                await limits.set_limit(transaction, control.account(scope), "day", "tokens", amount)
                detail["budget"] = None if amount is None else float(amount)
            if mute is not None:
                detail["muted"] = mute
                await control.mute(transaction, scope, datetime.now(UTC), control.FOREVER if mute else None)
            await governance.audit.record(transaction, "ambient.set", channel, OPERATOR, None, None, **detail)
        _show(channel, await control.situation(database, scope, settings.daily_tokens), as_json=False)
        if mode == "live":
            say(str(await drafts.shadow_record(database, scope)))

    with_governance(job)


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
    async def job(governance: Governance, _: Settings) -> None:
        channel, _scope = await channel_called(governance.database, name)
        async for row in trail.lines(
            governance.database, trail.Filter(channel=channel.id, action="ambient.decide"), latest=limit
        ):
            score = "" if row["score"] is None else f" ({row['score']:g})"
            say_json(row) if as_json else say(
                f"{row['at'][:19]}  {row['message']}  {row['stage'] or 'passed'}: {row['reason']}{score}"
            )

    with_governance(job)


def rate(number: int, *, good: bool) -> None:
    async def job(governance: Governance, _: Settings) -> None:
        database, directory = governance.database, Directory(governance.database)
        key = await drafts.channel_of(database, number)
        found = await directory.with_key(key) if key else None
        if not (found and (draft := await drafts.get(database, found[1], number))):
            raise HearthError(f"There is no draft {number}.", "`hearth ambient log --channel C` lists them.")
        async with database.transaction() as transaction:
            raised = await drafts.rate(transaction, governance.audit, Place(found[0]), draft, OPERATOR, None, good=good)
        say(f"Noted. The threshold is now {raised:g}." if raised else "Noted.")

    with_governance(job)
