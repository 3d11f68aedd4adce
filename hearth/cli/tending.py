"""`hearth dream`, and the review, archiving and restoring of memories."""

from collections import Counter
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from typing import cast

import typer

from hearth.actions import remembering
from hearth.actions.caller import Operator
from hearth.chat.conduct import Conduct
from hearth.cli.naming import room_called
from hearth.cli.searching import entry_as_json, entry_as_text
from hearth.cli.session import as_operator, with_governance
from hearth.cli.terminal import ProgressLine, say, say_json
from hearth.dreaming import progress
from hearth.dreaming.dreamer import Dreamer
from hearth.governance.bundle import Governance
from hearth.governance.constitution import load_constitution
from hearth.memory import vitality
from hearth.memory.directory import Directory
from hearth.settings import Settings
from hearth.timing.moments import moment_in


def dream(name: str | None, since: str | None, as_json: bool) -> None:
    line, problems, start = ProgressLine(), list[str](), moment_in(since, is_end=False)

    async def job(governance: Governance, settings: Settings) -> None:
        directory, calls = Directory(governance.database), None
        every = [one for one in await directory.for_operator() if one[0].kind != "direct"]
        async with AsyncExitStack() as stack:
            if settings.model:
                from hearth.agent.gateway import open_calls

                calls = await stack.enter_async_context(open_calls(settings))
            else:
                say("No model is set, so memories are only linked.", aside=True)
            dreamer = Dreamer(
                governance, calls, settings, Conduct(governance, load_constitution(settings), None).passes
            )
            for channel, scope in [await directory.one_for_operator(name)] if name else every:
                if start:
                    await progress.rewind(governance.database, scope, start)
                counts = (outcome := await dreamer.step(scope.channel_id)).counts
                while outcome.has_more:
                    line.show(f"{channel.title}: {_in_words(counts)}")
                    counts += (outcome := await dreamer.step(scope.channel_id)).counts
                line.clear()
                problems.extend(filter(None, [outcome.problem]))
                if as_json:
                    say_json({"channel": channel.id, **counts, "problem": outcome.problem})
                else:
                    say(f"{channel.title}: {_in_words(counts)}. {outcome.problem or ''}".strip())

    with_governance(job)
    raise typer.Exit(bool(problems))


def _in_words(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items()) or "nothing new"


def review(name: str, every: bool, as_json: bool) -> None:
    async def job(governance: Governance, _: Settings) -> None:
        _channel, scope = await Directory(governance.database).one_for_operator(name)
        found = [
            one
            for one in reversed(await vitality.standing(governance.database, scope, datetime.now(UTC)))
            if every or one.state == "review"
        ]
        for one in found:
            about = {"state": one.state, "vitality": round(one.vitality, 2), "uses": one.uses, "sessions": one.sessions}
            remark = f", {one.state}: idle {one.idle.days} days, used {one.uses}, sessions {one.sessions}"
            say_json(entry_as_json(one.entry) | about) if as_json else say(entry_as_text(one.entry, remark, whole=True))
        if not as_json:
            say(
                "`hearth memory keep ID` or `archive ID` decides." if found else "Nothing is up for review.", aside=True
            )

    with_governance(job)


def shelve(name: str, ids: list[str], action: str) -> None:
    async def job(operator: Operator) -> None:
        await remembering.shelve(await room_called(operator, name), ids, cast(remembering.Shelving, action))
        say(f"{'Archived' if action == 'archive' else 'Active'}: {', '.join(ids)}.")

    as_operator(job)
