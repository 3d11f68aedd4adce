"""`hearth ambient replay`."""

import asyncio
import sys
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import typer

from hearth.ambient import control, report, talk
from hearth.ambient import replay as replays
from hearth.ambient.judging import USUAL_OUTPUT, Case, Judgement
from hearth.ambient.replay import History, Outcome
from hearth.ambient.rules import Rules
from hearth.amounts import quantity
from hearth.cli.session import with_governance
from hearth.cli.terminal import Problems, ProgressLine, say, say_json
from hearth.errors import HearthError
from hearth.governance import limits
from hearth.governance.audit import OPERATOR
from hearth.governance.bundle import Governance
from hearth.governance.constitution import load_constitution
from hearth.governance.meter import model_of
from hearth.governance.policy import NOWHERE
from hearth.memory import guidance
from hearth.memory.directory import Directory
from hearth.memory.embedder import LOCAL_PREFIX, Embedder, embedder_for
from hearth.memory.indexer import wait_until_embedded
from hearth.memory.search import Search
from hearth.settings import Settings
from hearth.storage.database import Database, open_database
from hearth.timing.moments import moment_in
from hearth.transfer.importer import Importer
from hearth.transfer.reading import messages_in

AT_ONCE = 4  # model calls
MOST_FAILURES = 5  # in a row


@dataclass(frozen=True)
class Asked:
    path: Path | None
    channel: str | None
    since: str | None
    as_json: bool

    def __post_init__(self) -> None:
        if not (self.path or self.channel):
            raise HearthError("There is nothing to replay.", "Give the path of an export, or --channel.")
        moment_in(self.since, is_end=False)


def gate_only(asked: Asked) -> None:
    """For a path it needs no database."""
    since, problems = moment_in(asked.since, is_end=False), Problems(ProgressLine())

    def show(channel_id: str, heard: talk.Heard) -> None:
        if asked.as_json:
            say_json({"channel": channel_id, "id": heard.message.id, "score": heard.score, "passed": heard.opens})
        else:
            words = " ".join(heard.message.text[:200].split())[:80]
            mark = "passed" if heard.opens else ""
            say(f"{mark:6} {heard.score:.2f}  {channel_id}  {heard.message.author}: {words}")

    async def stored(governance: Governance, _: Settings) -> None:
        channel, scope = await Directory(governance.database).one_for_operator(asked.channel or "")
        async for heard in replays.heard_in(governance.database, scope, since):
            show(channel.id, heard)

    if asked.path is None:
        return with_governance(stored)
    messages = messages_in(asked.path, problems.report)
    if asked.channel:
        wanted = asked.channel.lstrip("#").casefold()
        messages = [(where, one) for where, one in messages if wanted in (where.id.casefold(), where.title.casefold())]
    if not messages:
        raise HearthError(f"{asked.path} has no messages{' in that channel' * bool(asked.channel)}.")
    listeners, heard = {channel: talk.Listener() for channel, _ in messages}, {}
    for channel, message in sorted(messages, key=lambda one: talk.position(one[1])):
        heard[message.key] = listeners[channel].hear(message)
    for channel, message in messages:
        if since is None or message.sent_at >= since:
            show(channel.id, heard[message.key])
    raise typer.Exit(problems.count > 0)


def replay(asked: Asked, yes: bool, most_shown: int) -> None:
    problems = Problems(line := ProgressLine())

    async def job(governance: Governance, settings: Settings) -> None:
        async with AsyncExitStack() as stack:
            database, embedder = governance.database, embedder_for(settings, governance.budgets)
            if asked.path:
                database, embedder = await stack.enter_async_context(_scratch(asked.path, settings, line, problems))
            elif not settings.embedding_model.startswith(LOCAL_PREFIX):
                say(
                    f"Each candidate would be embedded by {settings.embedding_model}, which costs a little.", aside=True
                )
                if not _may_spend(yes):
                    raise typer.Exit(1)
            await embedder.load()
            histories = await _gather(asked, governance, settings, database, Search(database, embedder), line)
        line.clear()
        if await _estimate(governance, settings, histories, stored=asked.path is None) and _may_spend(yes):
            await _judge(governance, settings, histories, line, stored=asked.path is None)
            line.clear()
        lines = report.lines_of(histories, settings.ambient_wait)
        problems.count += lines[0]["unjudged"]
        for one in lines if asked.as_json else report.page(lines, most_shown):
            say(one) if isinstance(one, str) else say_json(one)

    with_governance(job)
    raise typer.Exit(problems.count > 0)


@asynccontextmanager
async def _scratch(
    path: Path, settings: Settings, line: ProgressLine, problems: Problems
) -> AsyncIterator[tuple[Database, Embedder]]:
    """A database of its own, so that hearth's memory is left as it is. Embedding it must cost nothing."""
    is_local = settings.embedding_model.startswith(LOCAL_PREFIX)
    model = settings.embedding_model if is_local else Settings.model_fields["embedding_model"].default
    with tempfile.TemporaryDirectory(prefix="hearth-replay-") as folder:
        aside = settings.model_copy(update={"home": Path(folder), "database_url": None, "embedding_model": model})
        async with open_database(aside) as database:
            importer = Importer(database, aside, problems.report, lambda tally: line.show(f"Reading: {tally.read:,}"))
            await importer.run(path)
            embedder = embedder_for(aside)
            await wait_until_embedded(
                database, embedder, lambda state: line.show(f"Embedding: {state.waiting:,} to go")
            )
            yield database, embedder


async def _gather(
    asked: Asked, governance: Governance, settings: Settings, database: Database, search: Search, line: ProgressLine
) -> list[History]:
    directory, histories = Directory(database), list[History]()
    for channel, scope in (
        [await directory.one_for_operator(asked.channel)] if asked.channel else await directory.for_operator()
    ):
        if channel.kind == "direct":
            continue
        rules = Rules() if asked.path else await control.rules_of(database, scope)
        standing = await limits.standing(governance.database, [control.account(NOWHERE if asked.path else scope)], 0)
        daily = next((float(one.amount) for one in standing if (one.period, one.unit) == ("day", "tokens")), None)
        histories.append(History(channel, scope, rules, daily))
        await replays.gather(
            database,
            search,
            histories[-1],
            moment_in(asked.since, is_end=False),
            settings.ambient_wait,
            lambda: line.show(f"Replaying {histories[-1].channel.title}: {len(histories[-1].outcomes):,}"),
        )
    if not any(history.outcomes for history in histories):
        raise HearthError(
            "There are no messages to replay.", "Check the path, --channel and --since. Direct messages are left out."
        )
    return histories


async def _estimate(governance: Governance, settings: Settings, histories: list[History], *, stored: bool) -> bool:
    """True if there is something to ask a model."""
    by_model: dict[str | None, list[tuple[Outcome, Case]]] = defaultdict(list)
    for history in histories:
        own = await model_of(governance.database, history.scope) if stored else None
        by_model[own or settings.model] += history.cases
    for model, cases in by_model.items():
        price = await _price_of(governance, settings, model)
        for outcome, case in cases:
            outcome.tokens = case.likely_input + USUAL_OUTPUT
            outcome.cost = float(price.of(case.likely_input, USUAL_OUTPUT)) if price else None
        if settings.model and cases:
            cost = quantity(sum(outcome.cost or 0 for outcome, _ in cases), "usd") if price else "no known price"
            tokens, calls = sum(outcome.tokens for outcome, _ in cases), quantity(len(cases), "calls")
            say(f"Drafts would take {calls} of {model}: about {tokens:,} tokens, {cost}.", aside=True)
    return bool(settings.model and any(by_model.values()))


async def _price_of(governance: Governance, settings: Settings, model: str | None) -> limits.Price | None:
    for one in settings.for_each_model():
        if one.model == model:
            from hearth.agent.prices import tariff_of

            return await limits.price_of(governance.database, await asyncio.to_thread(tariff_of, one))
    return None


def _may_spend(yes: bool) -> bool:
    if yes or sys.stdin.isatty():
        return yes or typer.confirm("Spend that?", err=True)
    say("Nothing is spent without --yes.", aside=True)
    return False


async def _judge(
    governance: Governance, settings: Settings, histories: list[History], line: ProgressLine, *, stored: bool
) -> None:
    """A stored channel pays for its own replay, though not from its ambient budget."""
    from hearth.agent.gateway import open_calls
    from hearth.agent.judge import Judge
    from hearth.chat.conduct import Conduct

    database, may_say = governance.database, Conduct(governance, load_constitution(settings), None).passes
    waiting, failures = [(history, *one) for history in histories for one in history.cases], list[str]()

    async def judge_one(judge: Judge, history: History, outcome: Outcome, case: Case) -> None:
        told = await guidance.for_the_model(database, history.scope) if stored else ""
        async with governance.budgets.meter(history.scope if stored else NOWHERE, "replay") as meter:
            outcome.judgement = judgement = await case.judged(judge, told, meter, may_say)
            async with database.transaction() as transaction:
                spent, where = meter.record(), history.channel if stored else None
                await governance.audit.record(transaction, "ambient.replay", where, OPERATOR, None, None, **spent)
                await meter.settle(transaction)
        outcome.tokens, outcome.cost = meter.tokens, meter.cost
        failures[:] = [*failures, judgement.fault or ""] if judgement.relevance is None and not meter.tokens else []

    async def work(judge: Judge) -> None:
        while waiting and len(failures) < MOST_FAILURES:
            line.show(f"Judging: {len(waiting):,} to go")
            await judge_one(judge, *waiting.pop())

    async with open_calls(settings) as calls:
        await asyncio.gather(*(work(Judge(calls, settings)) for _ in range(AT_ONCE)))
    for _, outcome, _ in waiting:
        outcome.judgement, outcome.tokens, outcome.cost = Judgement(fault="not judged"), 0, 0
    if failures:
        line.clear()
        say(f"hearth: {len(waiting) + len(failures):,} could not be judged: {failures[-1]}", aside=True)
