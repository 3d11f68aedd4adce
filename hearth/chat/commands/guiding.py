"""`set instructions: ...`, `set tone: ...` and `settings`."""

from hearth.agent.answer import Answer
from hearth.chat.markup import escape
from hearth.chat.turn import Turn
from hearth.governance import policy, tuples
from hearth.governance.bundle import Governance
from hearth.memory import guidance
from hearth.storage.database import Queries
from hearth.tools import catalog


async def guide(governance: Governance, turn: Turn, aspect: guidance.Aspect, words: str) -> Answer:
    await turn.confirm_role()
    verdict, duty, value = await turn.require("can_manage"), turn.duty, guidance.cleaned(aspect, words)

    async def save(transaction: Queries) -> None:
        await guidance.set_to(transaction, duty.scope, aspect, value)
        audit, asked = governance.audit, duty.question
        detail = {aspect: value and audit.digest(value)}
        await audit.record(transaction, "channel.set", duty.place, asked.author_id, asked.id, verdict, **detail)

    return Answer(f"I have {'set' if value else 'cleared'} this channel's {aspect}.", "guided", effect=save)


async def settings(governance: Governance, turn: Turn) -> Answer:
    database, scope = governance.database, turn.duty.scope
    await turn.widest_scope()
    safe, readers = await catalog.safe(database), await tuples.on(database, scope.memory, *policy.READERS)
    tools = [f"`{name}`" + " (no approval needed)" * (name in safe) for name in sorted(await turn.access.tools())]
    lines = {
        **{name.capitalize(): escape(value or "") for name, value in (await guidance.get(database, scope)).items()},
        "Tools for you": ", ".join(tools),
        "Other channels that I read for you": ", ".join(escape(f"#{c.name or c.id}") for c in turn.elsewhere.values()),
        "Channels that may read this one": str(len({tuples.id_in(fact.subject) for fact in readers}) or ""),
    }
    return Answer(
        "\n".join(f"- **{name}:** {' '.join(value.split()) or 'none'}" for name, value in lines.items()), "settings"
    )
