"""`hearth memory summarise`."""

import math

from hearth import logs
from hearth.agent.prompt import BYTES_PER_TOKEN, LINE_OVERHEAD
from hearth.amounts import quantity
from hearth.cli import loop
from hearth.cli.terminal import ProgressLine, agrees, say
from hearth.errors import HearthError
from hearth.memory import recall, summary
from hearth.memory.directory import Directory
from hearth.memory.erasure import apply_retention
from hearth.settings import Settings, read
from hearth.wiring import open_parts

TOKENS_A_CALL = 1000  # for the instructions, and the summary going in and coming out


def summarise(channel: str, yes: bool) -> None:
    settings = read(Settings)
    if not settings.model:
        raise HearthError("Summarising needs a model.", "Set HEARTH_MODEL.")

    async def job() -> None:
        async with open_parts(settings) as parts, parts.governance.budgets.for_a_command():
            await apply_retention(parts.database, parts.governance.audit)
            found, scope = await Directory(parts.database).one_for_operator(channel)
            count, size = await summary.history_size(parts.database, scope)
            tokens = (size + count * LINE_OVERHEAD) // BYTES_PER_TOKEN
            calls = max(math.ceil(tokens / settings.context_tokens), math.ceil(count / summary.MOST_NEW))
            in_all = tokens + calls * TOKENS_A_CALL
            say(f"{quantity(count, 'messages')}: about {quantity(calls, 'model calls')} and {in_all:,} tokens.")
            if not agrees(yes=yes):
                say("Nothing was spent. --yes goes ahead without asking.")
                return
            line, last, done, spent = ProgressLine(), None, 0, 0
            while messages := await summary.history(parts.database, scope, last):
                spent += await parts.summariser.take_in(found, scope, messages, afresh=last is None)
                last, done = messages[-1], done + len(messages)
                line.show(f"{done:,} of {count:,} messages")
            line.clear()
            for written in await recall.by_id(parts.database, scope, [recall.SUMMARY_ID]):
                say(f"\n{written.text}\n\nIt took {spent:,} tokens.")

    logs.configure("error")
    loop.run(job())
