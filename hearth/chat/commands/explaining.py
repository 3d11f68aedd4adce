"""`why?` and `budget`: what went into the last answer, and what is left to spend."""

from hearth.agent.answer import Answer
from hearth.agent.citations import Sources
from hearth.amounts import quantity
from hearth.chat.markup import escape
from hearth.chat.turn import Turn
from hearth.governance import limits, policy, trail
from hearth.governance.bundle import Governance
from hearth.governance.meter import WHOSE
from hearth.memory import recall
from hearth.memory.recall import Remembered
from hearth.storage.database import Database

EXPLAINED = [
    "answered",
    "quoted",
    "caught_up",
    "recalled",
    "held",
    "withheld",
    "task.result",
    "task.limit",
    "ambient.decide",
]
MOST_QUOTED, MOST_LINKED = 8, 20
MARKS = {"estimated": "part of it estimated", "cut_off": "with a call that broke off charged in full"}


async def why(database: Database, turn: Turn) -> Answer:
    if (row := await trail.last_answer(database, turn.duty.place, EXPLAINED)) is None:
        return Answer("I have given no answer here yet. Ask `why?` in the thread of one.", "explained")
    lines, sources = ["Here is what went into my last answer here:"], Sources()
    row |= row.get("spent", {})  # of all a task's steps
    if row["model"]:
        cost = "no known price" if row["cost"] is None else quantity(row["cost"], "usd")
        spent = [quantity(row["calls"], "calls"), quantity(row["tokens"], "tokens"), cost]
        spent += [MARKS[mark] for mark in row.get("charged_as", [])]
        lines.append(f"- **Model:** {escape(row['model'])}, {', '.join(spent)}")
    else:
        lines.append("- **Model:** none, so it cost nothing")
    tools = [f"`{step['tool']}` ({step['outcome']})" for step in row.get("tools", [])]
    lines.append(f"- **Tools:** {', '.join(tools) or 'none'}")
    lines += [f"- **Review:** {row['review']}"] if "review" in row else []
    shown = await _still_readable(database, turn, row["shown"])
    cited = [sources.add(shown[one]) for one in row["cited"] if one in shown][:MOST_QUOTED]
    others = [one for name, one in shown.items() if name not in row["cited"] and one.kind == "message"]
    others *= not turn.duty.is_in_terminal  # the terminal has no links, and would quote them all
    links = "".join(f" [m{sources.add(one)}]" for one in others[-MOST_LINKED:])
    hidden = len(row["shown"]) - len(shown)
    lines.append(
        f"- **Messages:** I read {len(row['shown'])} and cited {len(row['cited']) or 'none'}."
        + f" {hidden} can no longer be shown here." * bool(hidden)
    )
    return Answer("\n".join(lines), "explained", sources, cited, [f"Also read:{links}"] if links else [])


async def _still_readable(database: Database, turn: Turn, names: list[str]) -> dict[str, Remembered]:
    scope = await turn.widest_scope()
    found = {entry.id: entry for entry in await recall.by_id(database, scope, names)}
    for key, channel in turn.elsewhere.items():
        if ids := [name.removeprefix(f"{channel.id}/") for name in names if name.startswith(f"{channel.id}/")]:
            there = await recall.by_id(database, policy.within_channel(key, scope.workspace_id), ids)
            found |= {f"{channel.id}/{entry.id}": entry for entry in there}
    return found


async def budget(governance: Governance, turn: Turn, daily_tokens: int) -> Answer:
    """The workspace's figures are not for guests."""
    await turn.confirm_role()
    accounts = turn.meter.accounts[0 if await turn.access.may("colleague") else 1 :]
    lines = [
        f"- {WHOSE[limit.account.partition(':')[0]].capitalize()} limit is {limit}. "
        f"Used: {quantity(limit.spent, limit.unit)}. It resets {limit.resets}."
        for limit in await limits.standing(governance.database, accounts, daily_tokens)
    ]
    return Answer("\n".join(lines) or "No limit is set on you or this channel.", "budget")
