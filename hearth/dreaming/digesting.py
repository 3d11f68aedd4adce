"""Summaries of topics, and reflections. The id of each says what it covers, so it is made once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta

from sqlalchemy import text

from hearth.agent.prompt import DATA_RULE, Allowance, Transcript
from hearth.dreaming import topics
from hearth.dreaming.work import Digest, Dream, Harvest
from hearth.governance.policy import Scope
from hearth.memory import memories, recall
from hearth.memory.recall import Remembered
from hearth.memory.store import Entry
from hearth.memory.summary import HEARTH, IS_TALK
from hearth.memory.tracing import Tracer
from hearth.storage.database import Queries
from hearth.vocabulary import Category

LEAST_IN_A_DAY, LEAST_DAYS = 10, 2
LOOKS_BACK = timedelta(days=62)
RULES = f"""Write in the chat's language, and never an opinion of a person. In `sources` list the labels that it rests \
on: 2 for [m2].

{DATA_RULE}"""
TOPIC = f"Summarise what these saved memories of a group chat say about their topic, in up to 100 words. {RULES}"
REFLECT = f"""Look back on this stretch of a group chat in up to 120 words: what was decided, what moved, and what is \
still open. {RULES}"""
BUSY_DAYS = text(f"""
    SELECT CAST(m.sent_at AT TIME ZONE 'UTC' AS date) AS day FROM entries m JOIN people p ON p.id = m.author_id
    WHERE {IS_TALK} AND m.sent_at >= :since AND m.sent_at < :until AND NOT p.is_bot
    GROUP BY day HAVING count(*) >= {LEAST_IN_A_DAY} ORDER BY day
""")
POSTED = text("SELECT 1 FROM entries WHERE sources @> ARRAY[CAST(:key AS bigint)] AND own AND starts_with(text, :lead)")


async def summarise_a_topic(dream: Dream) -> Harvest | None:
    if dream.calls is None:
        return None
    wanting, stale = await topics.unsummarised(dream.database, dream.scope)
    if stale or not wanting:
        return Harvest("topic", retired=[one.id for one in stale]) if stale else None
    return await _digest(dream, "topic", TOPIC, wanting[0].lead(dream.now), wanting[0].members[::-1], rests_on_all=True)


async def reflect(dream: Dream) -> Harvest | None:
    if dream.calls is None:
        return None
    today = dream.now.astimezone(UTC).date()
    since = max(dream.progress.began_at, dream.now - LOOKS_BACK)
    days = [
        row.day
        for row in await dream.database.run(BUSY_DAYS, channel=dream.scope.channel_id, since=since, until=_start(today))
    ]
    windows = {_name(period, first): (period, first, last) for period, first, last in _windows(days, today)}
    missing = await recall.never_stored(dream.database, dream.scope, windows)
    if (name := next(filter(missing.__contains__, windows), None)) is None:
        return None
    period, first, last = windows[name]
    if period == "daily":
        talk = await recall.talk(dream.database, dream.scope, _start(first), None, 1000, _start(last + timedelta(1)))
        material = sorted((one for one in talk if not one.is_bot), key=lambda one: -len(one.text))
    else:
        material = await recall.by_id(
            dream.database, dream.scope, [_name("daily", day) for day in days if first <= day <= last]
        )
    lead = f"{period.title()} reflection, {first}{f' to {last}' * (first != last)}:"
    window = {"reflection": period, "first": first.isoformat(), "last": last.isoformat()}
    ended = _start(last + timedelta(1)) - timedelta(seconds=1)
    entry = Entry(name, HEARTH, lead, ended, "memory", title=Category.NOTE, tags=("reflection", period), detail=window)
    return await _digest(dream, "reflection", REFLECT, entry, material, rests_on_all=period != "daily")


async def latest_reflection(queries: Queries, scope: Scope, period: str) -> Remembered | None:
    found = await memories.listed(queries, scope, tags=["reflection", period], limit=100)
    return max((one.entry for one in found if one.detail), key=lambda entry: entry.sent_at, default=None)


async def was_posted(queries: Queries, reflection: Remembered) -> bool:
    return bool(await queries.run(POSTED, key=reflection.key, lead=reflection.text.partition(",")[0]))


def _windows(days: Sequence[date], today: date) -> Iterator[tuple[str, date, date]]:
    """Those that are over, the shorter first, since the longer are made from them."""
    yield from (("daily", day, day) for day in days)
    mondays, firsts = [day - timedelta(day.weekday()) for day in days], [day.replace(day=1) for day in days]
    weeks = (("weekly", one, one + timedelta(6)) for one in dict.fromkeys(mondays) if mondays.count(one) >= LEAST_DAYS)
    months = (
        ("monthly", one, (one + timedelta(31)).replace(day=1) - timedelta(1))
        for one in dict.fromkeys(firsts)
        if firsts.count(one) >= LEAST_DAYS
    )
    yield from (window for window in [*weeks, *months] if window[2] < today)


def _name(period: str, first: date) -> str:
    return f"reflection-{period}-{first}"


def _start(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


async def _digest(
    dream: Dream, step: str, instructions: str, entry: Entry, material: list[Remembered], *, rests_on_all: bool
) -> Harvest:
    transcript = Transcript()
    prompt = transcript.section("the material", Allowance(dream.settings.context_tokens).take(material, 1))
    digest = await dream.ask(Digest, instructions, prompt) if prompt else None
    said = digest and digest.fit_to_keep(dream)
    moves_on = dream.progress.note_try(worked=bool(said) or not prompt)
    if not (digest and said):
        return Harvest("malformed" if prompt else step, dropped=[entry.id] * moves_on)
    shown = list(transcript.sources)
    cited = [one for label in digest.sources if (one := transcript.sources.get(label))] or shown
    sources = shown if rests_on_all else Tracer(shown).sources_of(said, cited)
    kept = memories.derived(replace(entry, text=f"{entry.text} {said}"), sources, cited[0])
    harvest = Harvest(step, [kept], rests_on=shown)
    harvest.counts[f"{step}s"] += 1
    return harvest
