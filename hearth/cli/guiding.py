"""`hearth channel`."""

from hearth.cli.naming import channel_called
from hearth.cli.session import say, say_json, with_governance
from hearth.governance.audit import OPERATOR
from hearth.governance.bundle import Governance
from hearth.memory import guidance
from hearth.settings import Settings


def set_and_show(name: str, given: dict[guidance.Aspect, str | None], as_json: bool) -> None:
    values = {aspect: guidance.cleaned(aspect, words) for aspect, words in given.items() if words is not None}

    async def job(governance: Governance, _: Settings) -> None:
        channel, scope = await channel_called(governance.database, name)
        async with governance.database.transaction() as transaction:
            for aspect, value in values.items():
                await guidance.set_to(transaction, scope, aspect, value)
                detail = {str(aspect): value and governance.audit.digest(value)}
                await governance.audit.record(transaction, "channel.set", channel, OPERATOR, None, None, **detail)
            now = await guidance.get(transaction, scope)
        if as_json:
            say_json({"channel": channel.id, **now})
        else:
            say("\n".join(f"{aspect.capitalize()}: {value or 'none'}" for aspect, value in now.items()))

    with_governance(job)
