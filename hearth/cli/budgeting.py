"""`hearth budget`."""

from dataclasses import dataclass
from decimal import Decimal

from hearth.actions import budgeting
from hearth.actions.caller import Operator
from hearth.actions.granting import person_called
from hearth.amounts import quantity
from hearth.cli.naming import channel_called
from hearth.cli.session import as_operator, with_governance
from hearth.cli.terminal import say, say_json
from hearth.errors import HearthError
from hearth.governance import limits, tuples
from hearth.governance.audit import OPERATOR
from hearth.governance.bundle import Governance
from hearth.governance.limits import Period, Price, Standing, Unit
from hearth.settings import Settings

Amounts = dict[tuple[Period, Unit], str | None]
MILLION = 10**6


@dataclass(frozen=True)
class Target:
    channel: str | None = None
    person: str | None = None
    workspace: str | None = None
    each: str | None = None
    ambient: bool = False
    dream: bool = False

    async def account(self, operator: Operator) -> str | None:
        job = "ambient" if self.ambient else "dream" if self.dream else None
        named = [one for one in (self.person, self.workspace, self.each, self.channel or job) if one]
        if len(named) > 1 or (self.ambient and self.dream) or "" in (self.person, self.workspace, self.channel):
            raise HearthError("A limit is on one thing.", "Give one of --channel, --person, --workspace and --each.")
        if self.channel:
            _, scope = await channel_called(operator.database, self.channel)
            return f"{job or 'channel'}:{scope.channel_id}"
        if self.person:
            return tuples.person(await person_called(operator, self.person))
        if self.workspace:
            known = {one.id: account for account, one in (await operator.workspaces()).items()}
            if self.workspace not in known:
                raise HearthError(
                    f"There is no workspace {self.workspace}.", f"hearth knows: {', '.join(known) or 'none'}."
                )
            return known[self.workspace]
        return f"{self.each or job}:*" if named else None


def set_limits(target: Target, written: Amounts) -> None:
    amounts = {kind: limits.amount_in(words, kind[1]) for kind, words in written.items() if words is not None}
    if not amounts:
        raise HearthError(
            "No limit was given.", "Use --daily-tokens, --monthly-tokens, --daily-usd, --monthly-usd or --per-minute."
        )
    if ("minute", "questions") in amounts and not (target.person or target.each == "person"):
        raise HearthError("--per-minute is a limit on a person.", "Add --person NAME or --each person.")

    async def job(operator: Operator) -> None:
        account, settings = await target.account(operator) or "workspace:*", operator.settings
        await budgeting.set_limits(operator, account, amounts)
        [name] = await limits.names(operator.database, [account])
        for (period, unit), amount in amounts.items():
            limit = (
                f"no limit of its own on {unit} a {period}"
                if amount is None
                else Standing(account, period, unit, amount)
            )
            is_default = amount is None and (account[:9], period, unit) == ("workspace", "day", "tokens")
            say(f"{name}: {limit}" + f". HEARTH_DAILY_TOKENS is {settings.daily_tokens:,}." * is_default)

    as_operator(job)


def show(target: Target, as_json: bool) -> None:
    async def job(operator: Operator) -> None:
        database, only = operator.database, await target.account(operator)
        spend, given = await limits.spend(database), await limits.limits(database)
        own = [one.account for one in given if not one.account.endswith("*")]
        accounts = [only] if only else list(dict.fromkeys([*own, *spend]))
        defaults = [] if only else await budgeting.defaults(operator)
        applying: dict[str, list[Standing]] = {one: [] for one in [*(one.account for one in defaults), *accounts]}
        for limit in [*defaults, *await limits.standing(database, accounts, operator.settings.daily_tokens)]:
            applying[limit.account].append(limit)
        for account, name in zip(applying, await limits.names(database, list(applying)), strict=True):
            _show(account, name, spend.get(account, {}), applying[account], as_json)

    as_operator(job)


def _show(account: str, name: str, spent: dict[str, Decimal | int], applying: list[Standing], as_json: bool) -> None:
    if as_json:
        figures = [
            {
                "period": one.period,
                "unit": one.unit,
                "limit": float(one.amount),
                "spent": float(one.spent),
                "held": float(one.held),
            }
            for one in applying
        ]
        numbers = {key: value if isinstance(value, int) else float(value) for key, value in spent.items()}
        say_json({"account": account, "name": name, **numbers, "limits": figures})
        return
    sums = [
        quantity(spent[f"tokens_{span}"], "tokens")
        + f" ({quantity(spent[f'usd_{span}'], 'usd')})" * bool(spent[f"usd_{span}"])
        + f" {span.replace('_', ' ')}"
        for span in ("today", "this_month")
        if spent
    ]
    say(f"{name}: {', '.join(sums)}" if sums else f"{name}:" if applying else f"{name}: no limit, and nothing spent")
    for limit in applying:
        used = "" if account.endswith("*") else f": {limit.share:.0%} used, resets {limit.resets}"
        say(f"    limit {limit}{used}")


def set_price(model: str | None, input_usd: str, output_usd: str) -> None:
    each_in, each_out = limits.amount_in(input_usd, "usd"), limits.amount_in(output_usd, "usd")
    if each_in is None or each_out is None:
        raise HearthError("A price is a number.", "Use 0 for a model that costs nothing.")

    async def job(governance: Governance, settings: Settings) -> None:
        if not (name := model or settings.model):
            raise HearthError("No model is set.", "Name one, as HEARTH_MODEL or HEARTH_EMBEDDING_MODEL has it.")
        async with governance.database.transaction() as transaction:
            await limits.set_price(transaction, name, Price(each_in / MILLION, each_out / MILLION))
            detail = {"model": name, "input": float(each_in), "output": float(each_out)}
            await governance.audit.record(transaction, "budget.price", None, OPERATOR, None, None, **detail)
        say(f"{name} costs {quantity(each_in, 'usd')} in and {quantity(each_out, 'usd')} out, for a million tokens.")
        if name not in (*settings.models, settings.embedding_model):
            say(
                f"hearth: {name} is not HEARTH_MODEL, HEARTH_EMBEDDING_MODEL or in HEARTH_OTHER_MODELS here.",
                aside=True,
            )

    with_governance(job)
