"""Setting limits, and seeing where they stand."""

import asyncio
from collections.abc import Mapping
from decimal import Decimal

from sqlalchemy import text

from hearth.actions.caller import Caller, Room
from hearth.errors import HearthError, Missing
from hearth.events import Channel, Role, Workspace
from hearth.governance import limits, tuples
from hearth.governance.limits import Period, Standing, Tariff, Unit
from hearth.governance.meter import Unpriced
from hearth.memory.embedder import RemoteEmbedder, embedder_for
from hearth.settings import Settings

Amounts = Mapping[tuple[Period, Unit], Decimal | None]
OF_A_CHANNEL = ("channel", "ambient", "dream")

LIMITED = text("""
    SELECT DISTINCT account FROM limits, split_part(account, ':', 1) kind, split_part(account, ':', 2) key
    WHERE key <> '*' AND (CAST(:only AS bigint) IS NULL OR CASE kind
        WHEN 'person' THEN EXISTS (SELECT FROM tuples WHERE subject = account AND object = 'workspace:' || :only)
        WHEN 'task' THEN false WHEN 'workspace' THEN false
        ELSE EXISTS (SELECT FROM channels WHERE id = CAST(key AS bigint) AND workspace_id = :only) END)
    ORDER BY account
""")


async def set_limits(caller: Caller, account: str, amounts: Amounts) -> None:
    """None lifts one."""
    verdict, channel = await caller.require_oversight("can_change_budget"), await _within_reach(caller, account)
    if ("minute", "questions") in amounts and not account.startswith("person:"):
        raise HearthError("Questions a minute are a limit on a person.")
    if any(unit == "usd" and amount is not None for (_, unit), amount in amounts.items()):
        for tariff in await _tariffs(caller.settings):
            if await limits.price_of(caller.database, tariff) is None:
                raise Unpriced(tariff.model)
    async with caller.database.transaction() as transaction:
        for (period, unit), amount in amounts.items():
            await limits.set_limit(transaction, account, period, unit, amount)
            detail = {"account": account, "period": period, "unit": unit}
            figure = None if amount is None else float(amount)
            await caller.record(transaction, "budget.set", verdict, channel, None, **detail, amount=figure)


async def _within_reach(caller: Caller, account: str) -> Channel | Workspace | None:
    """Return the place that the account belongs to, if any."""
    kind, _, key = account.partition(":")
    if key == "*" and kind in (*OF_A_CHANNEL, "workspace", "person", "task"):
        caller.require_operator()  # it holds in every workspace
        return None
    if kind in OF_A_CHANNEL and (found := [one for one in await caller.known() if str(one.key) == key]):
        return found[0].channel
    roles = await tuples.of(caller.database, account, *Role) if kind == "person" else []
    is_theirs = any(role.object == f"workspace:{caller.workspace_id}" for role in roles)
    if is_theirs or (kind == "person" and caller.is_operator):
        return None
    if workspace := (await caller.workspaces()).get(account):
        return workspace
    raise Missing("There is no such channel, person or workspace.")


async def _tariffs(settings: Settings) -> list[Tariff]:
    def of_models() -> list[Tariff]:
        from hearth.agent.prices import tariff_of

        return list(map(tariff_of, settings.for_each_model()))

    tariffs = await asyncio.to_thread(of_models) if settings.model else []
    if isinstance(embedder := embedder_for(settings), RemoteEmbedder):
        await embedder.load()
        tariffs.append(embedder.tariff)
    return tariffs


async def defaults(caller: Caller) -> list[Standing]:
    """The limits on each account of a kind that has none of its own."""
    usual = Standing("workspace:*", "day", "tokens", Decimal(caller.settings.daily_tokens))
    given = [one for one in await limits.limits(caller.database) if one.account.endswith("*")]
    return list({(one.account, one.period, one.unit): one for one in [usual, *given]}.values())


async def standing(caller: Caller) -> list[Standing]:
    """For an admin, of the workspace and of all that has a limit of its own. For others, what limits them."""
    accounts = list(await caller.workspaces())
    if await caller.oversees("can_change_budget"):
        accounts += [row.account for row in await caller.database.run(LIMITED, only=caller.workspace_id)]
    else:
        accounts.append(tuples.person(caller.person.id))
    return await limits.standing(caller.database, dict.fromkeys(accounts), caller.settings.daily_tokens)


async def in_room(room: Room) -> list[Standing]:
    accounts = [room.scope.workspace, room.scope.channel, tuples.person(room.caller.person.id)]
    return await limits.standing(room.database, accounts, room.caller.settings.daily_tokens)
