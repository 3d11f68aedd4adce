"""Runs the funnel over history. Each message sees only what came before it, and nothing is posted or kept."""

from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import takewhile

from hearth.ambient import control, drafts, talk
from hearth.ambient.checks import ANSWERED
from hearth.ambient.evidence import evidence_for
from hearth.ambient.judging import Case, Judgement
from hearth.ambient.rules import Rules, Stage, Stop
from hearth.events import Channel
from hearth.governance.policy import Scope
from hearth.memory.recall import Remembered
from hearth.memory.search import Search
from hearth.storage.database import Database

SOON, LOOK_AHEAD = timedelta(minutes=30), timedelta(days=1)  # for how people answered in the end
LAST_YEAR = 9000  # beyond which a date leaves no room for arithmetic
MOST_AHEAD = 300  # messages


@dataclass(slots=True)
class Outcome:
    """As far as it would get if no hard gate were in its way."""

    at: datetime
    found: Stop | Case
    reply: Remembered | None = None  # the first that came later
    judgement: Judgement | None = None
    tokens: int = 0
    cost: float | None = None


@dataclass
class History:
    channel: Channel
    scope: Scope
    rules: Rules
    daily_tokens: float | None
    outcomes: list[Outcome] = field(default_factory=list)

    @property
    def cases(self) -> list[tuple[Outcome, Case]]:
        return [(outcome, outcome.found) for outcome in self.outcomes if isinstance(outcome.found, Case)]


@dataclass
class Run:
    """What would have come of it at one threshold."""

    stops: Counter[tuple[Stage, str]] = field(default_factory=Counter)
    judged: list[Outcome] = field(default_factory=list)
    posted: list[Outcome] = field(default_factory=list)


async def heard_in(database: Database, scope: Scope, since: datetime | None) -> AsyncIterator[talk.Heard]:
    start = (since, 0) if since else talk.BEGINNING
    listener = await talk.listener_at(database, scope, start)
    while page := await talk.page_from(database, scope, start):
        for message in page:
            yield listener.hear(message)
        start = page[-1].sent_at, page[-1].key + 1


async def gather(
    database: Database,
    search: Search,
    history: History,
    since: datetime | None,
    wait: timedelta,
    progress: Callable[[], None],
) -> None:
    """Stages 2 to 4, which cost no model call."""
    scope, ahead = history.scope, deque[talk.Heard]()
    decided, opted_out = await talk.decisions(database, scope), await control.opted_out(database)

    async def consider(heard: talk.Heard) -> None:
        message = heard.message
        if message.own or message.addressed or not 1000 < message.sent_at.year < LAST_YEAR:
            return
        found = talk.screen(heard, decided, opted_out=message.author_id in opted_out)
        if isinstance(found, Stop):
            outcome = Outcome(message.sent_at, found)
        elif talk.answered(message, takewhile(lambda one: one.message.sent_at <= message.sent_at + wait, ahead)):
            outcome = Outcome(message.sent_at, Stop(Stage.PEOPLE_FIRST, ANSWERED))
        elif (evidence := await evidence_for(search, scope, message, found)).is_enough:
            replies = (one.message for one in ahead if _seems_a_reply(one, message))
            reply = await talk.reply_in_thread(database, scope, message) or next(replies, None)
            outcome = Outcome(message.sent_at, Case(message, evidence, opens=heard.opens), reply)
        else:
            outcome = Outcome(message.sent_at, Stop(Stage.EVIDENCE, "below the floor"))
        history.outcomes.append(outcome)
        progress()

    async for heard in heard_in(database, scope, since):
        ahead.append(heard)
        while len(ahead) > MOST_AHEAD and heard.message.sent_at - ahead[0].message.sent_at > wait:
            await consider(ahead.popleft())
    while ahead:
        await consider(ahead.popleft())


def _seems_a_reply(later: talk.Heard, asked: Remembered) -> bool:
    after = later.message.sent_at - asked.sent_at
    if after <= SOON and later.message.author_id != asked.author_id:
        return talk.answered(asked, [later])
    return bool(after <= LOOK_AHEAD and later.turn and asked.author_id in later.turn.to)


def simulate(histories: Iterable[History], wait: timedelta, threshold: float | None = None) -> Run:
    """Stages 1, 5 and 6, in order. What was not judged counts as posted, which makes the result an upper bound."""
    run = Run()
    for history in histories:
        rules = replace(history.rules, mode="live", muted_until=None, threshold=threshold or history.rules.threshold)
        spoke_at, threads, spent = deque[datetime](maxlen=rules.daily_posts + 1), set[str](), Counter[object]()
        for outcome in history.outcomes:
            has_budget = history.daily_tokens is None or spent[outcome.at.date()] < history.daily_tokens
            found, now = outcome.found, outcome.at + wait
            earlier = [at for at in spoke_at if at <= outcome.at]
            if reason := rules.obstacle(outcome.at, earlier, has_budget=has_budget):
                run.stops[Stage.HARD_GATES, reason] += 1
            elif isinstance(found, Stop):
                run.stops[found.stage, found.reason] += 1
            elif reason := rules.obstacle(now, spoke_at, has_budget=True) or (
                drafts.SPOKEN_THERE if drafts.thread_of(found.message) in threads else None
            ):
                run.stops[Stage.HARD_GATES, reason] += 1
            else:
                run.judged.append(outcome)
                spent[outcome.at.date()] += outcome.tokens
                if outcome.judgement and (reason := outcome.judgement.objection(rules.threshold)):
                    run.stops[Stage.JUDGE, reason] += 1
                    continue
                run.posted.append(outcome)
                spoke_at.append(now)
                threads.add(drafts.thread_of(found.message))
    return run
