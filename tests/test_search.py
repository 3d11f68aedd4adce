import random
from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearth.chat.commands.catching_up import moment_in
from hearth.errors import HearthError
from hearth.governance import tuples
from hearth.governance.fga.evaluator import Fact
from hearth.memory import indexer, memories
from hearth.memory.dates import periods_in
from hearth.memory.embedder import embedder_for
from hearth.settings import Settings
from tests.memory import Memory

WORDS = [
    "lunch",
    "printer",
    "parking",
    "garden",
    "coffee",
    "invoice",
    "travel",
    "holiday",
    "laptop",
    "badge",
    "kitchen",
    "library",
]


def noise(count, seed=0):
    chance = random.Random(seed)
    return [" ".join(chance.sample(WORDS, 4)) for _ in range(count)]


@pytest.mark.parametrize(
    ("stored", "query"),
    [
        ("we are deploying tonight", "who deployed?"),
        ("she bought a new router", "what did she buy?"),
        ("got ERR_POOL_EXHAUSTED again", "pool_exhausted"),
        ("see ConnectionPoolManager", "pool manager"),
        ("reverted in 9fceb02d0ae598e95dc970b74767f19372d61af8", "9fceb02"),
        ("the ratelimitbucket is full", "limitbucket"),
        ("ticket ZX-4471 is blocked", "zx4471"),
        ("le café est fermé à Zürich", "cafe zurich"),
        ("der Umzug nach Koln", "Köln"),
        ("我们决定周五发布新版本", "什么时候发布"),
        ("来週のデータベース移行は延期します", "データベース移行はいつ?"),
        ("회의는 금요일입니다", "금요일"),
        ("ＦＵＬＬ　ＷＩＤＴＨ", "full width"),
    ],
)
async def test_it_is_found_by_keyword_as_soon_as_it_is_stored(memory, stored, query):
    await memory.add(*noise(20), stored, *noise(20, seed=1))
    assert (await memory.find(query))[0] == stored


async def test_it_is_found_by_meaning_once_embedded(memory):
    await memory.add(*noise(20), "my puppy is ill, so I'm taking her to the vet", *noise(20, seed=1))
    assert await memory.find("whose dog was sick?") == []
    await memory.embed()
    assert "puppy" in (await memory.find("whose dog was sick?"))[0]


async def test_an_answer_is_found_through_its_question_even_in_a_thread(memory):
    question = memory.entry("where is the offsite this year?")
    await memory.add(question, *noise(40), memory.entry("Lisbon, by the river", "bob", thread=question.id))
    assert "Lisbon, by the river" in (await memory.find("offsite location"))[:2]


async def test_a_named_speaker_comes_first_but_others_are_not_hidden(memory):
    for name, view in [("Ann Lee", "too high"), ("Bob Ray", "about right"), ("Cy Fox", "far too low")]:
        await memory.add(memory.entry(f"the budget is {view}", name), *noise(8))
    found = await memory.find("what does Bob think of the budget?")
    assert found[0] == "the budget is about right"
    assert "the budget is too high" in found


async def test_dates_in_the_query_pick_the_day(memory):
    now = datetime.now(UTC)
    tuesday = now - timedelta(days=(now.weekday() - 1) % 7 or 7)
    days = {"alpha": tuesday - timedelta(days=60), "bravo": tuesday, "delta": tuesday - timedelta(days=200)}
    await memory.add(*(memory.entry(f"we shipped {name}", at=day) for name, day in days.items()))
    assert (await memory.find("what was shipped last Tuesday?"))[0] == "we shipped bravo"
    assert (await memory.find(f"what was shipped in {days['delta']:%B}?"))[0] == "we shipped delta"
    assert await memory.find("what happened last Tuesday?") == ["we shipped bravo"]


async def test_near_duplicates_do_not_fill_the_results_and_the_latest_is_among_them(memory):
    alerts = [f"ALERT disk full on db-7 at {number}" for number in range(700)]
    await memory.add(*alerts[:300], "the disk fills up because log rotation is off", *alerts[300:])
    found = await memory.find("why is the disk full?")
    assert "the disk fills up because log rotation is off" in found
    assert alerts[-1] in found
    assert len(found) <= 4


async def test_two_common_words_find_the_one_message_with_both(memory):
    chance = random.Random(0)
    common = [f"{word} {' '.join(chance.sample(WORDS, 3))}" for _ in range(900) for word in ("alpha", "bravo")]
    await memory.add(*common[:1200], "alpha meets bravo", *common[1200:])
    assert (await memory.find("alpha bravo"))[0] == "alpha meets bravo"


async def test_hearths_own_answers_are_not_evidence(memory):
    await memory.add(memory.entry("the launch is on Monday", "hearth", own=True), "the launch is on Friday")
    await memory.embed()
    assert await memory.find("when is the launch?") == ["the launch is on Friday"]


@pytest.mark.slow
async def test_a_small_channel_is_searched_as_if_it_were_alone(memory):
    await memory.add(*noise(30), "the launch is on Friday", "my puppy is ill")
    await memory.embed()
    scope, queries = await memory.scope(), ["launch", "sick dog", "coffee printer"]
    alone = [await memory.search(scope, query) for query in queries]
    await memory.add(*(f"the launch, a sick dog and {words}" for words in noise(700)), channel="large")
    await memory.embed()
    assert [await memory.search(scope, query) for query in queries] == alone


async def test_explaining_shows_signals_and_why_each_was_dropped(memory):
    await memory.add("disk full at 1", "disk full at 1", "disk is fine", "disk replaced today")
    hits = await memory.search(await memory.scope(), "disk full", limit=2, explain=True)
    assert [hit.dropped and hit.dropped[:15] for hit in hits] == [None, None, "nearly the same", "below the limit"]
    assert hits[0].signals["keywords"] == 1


@pytest.mark.slow
async def test_changing_the_embedding_model_embeds_again_and_a_broken_one_costs_nothing(memory, model, monkeypatch):
    await memory.add("I ate an apple", "the truck is late")
    await memory.embed()
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setenv("OPENAI_API_BASE", f"{model.url}/nowhere")
    remote = Memory(memory.governance, embedder_for(Settings(embedding_model="openai/fake"), memory.governance.budgets))
    with pytest.raises(HearthError, match="HEARTH_EMBEDDING_MODEL"):
        await remote.embed()
    assert (await indexer.progress(memory.database)).embedded == 2
    assert (await remote.find("apple"))[0] == "I ate an apple"

    monkeypatch.setenv("OPENAI_API_BASE", f"{model.url}/v1")
    assert await remote.find("vehicle") == []  # the vectors there are another model's
    await remote.embed()
    assert await remote.find("vehicle") == ["the truck is late"]
    assert (await memory.find("truck"))[0] == "the truck is late"


@pytest.mark.parametrize(
    "query", ["", "   ", "the", "'; -- \\ % _ & | ! \0 \ud83d", "x" * 50_000, "31 February 9999 weeks ago"]
)
async def test_odd_queries_are_survived(memory, query):
    await memory.add("plain")
    await memory.embed()
    assert await memory.find(query) in ([], ["plain"])


@pytest.mark.parametrize(
    ("older", "newer", "replaces"),
    [
        ("use Postgres for billing", "use MySQL for billing", True),
        ("use Postgres for billing", "use Postgres for search", False),
        ("standup is at 9", "standup is now at 10", True),
        ("standup is at 9", "retro is at 9", False),
        ("the offsite is in Berlin", "the offsite is on 3 March", False),
        ("we deploy weekly", "we deploy daily instead", True),
        ("we deploy weekly", "we hire two people", False),
    ],
)
async def test_which_decision_a_new_one_replaces(memory, older, newer, replaces):
    await memory.add(memory.entry(older, kind="memory", title="decision"))
    assert bool(await memories.replaced_by(memory.database, await memory.scope(), memory.entry(newer))) is replaces


TODAY = date(2026, 4, 15)  # a Wednesday


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("last Tuesday", "2026-04-14", None),
        ("last Wednesday", "2026-04-08", None),
        ("yesterday", "2026-04-14", None),
        ("in March", "2026-03-01", "2026-03-31"),
        ("in May", "2025-05-01", "2025-05-31"),
        ("on 3rd of June, 2023", "2023-06-03", None),
        ("Sept 5, 2024", "2024-09-05", None),
        ("December 2023", "2023-12-01", "2023-12-31"),
        ("2024-02-29", "2024-02-29", None),
        ("last week", "2026-04-06", "2026-04-12"),
        ("last month", "2026-03-01", "2026-03-31"),
        ("two weeks ago", "2026-03-29", "2026-04-04"),
        ("the past 3 days", "2026-04-12", "2026-04-15"),
        ("in 2021", "2021-01-01", "2021-12-31"),
    ],
)
def test_dates(text, first, last):
    [period] = periods_in(f"what happened {text}?", TODAY)
    assert (str(period.first), str(period.last)) == (first, last or first)


@pytest.mark.parametrize("text", ["we may march on", "03/04", "31 February", "port 2024"])
def test_what_is_no_date(text):
    assert periods_in(text, TODAY) == []


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("for the last 2 hours", "04-15 10:00"),
        ("since 9am", "04-15 09:00"),
        ("since Monday 14:30", "04-13 14:30"),
        ("since 3pm", "04-14 15:00"),
    ],
)
def test_since_when(words, expected):
    assert f"{moment_in(words, datetime(2026, 4, 15, 12, tzinfo=UTC)):%m-%d %H:%M}" == expected


DATE_WORDS = st.sampled_from(
    [
        "in",
        "last",
        "past",
        "0",
        "29",
        "31",
        "9999",
        "2024",
        "2023-13-45",
        "feb",
        "may",
        "years",
        "days",
        "hours",
        "ago",
        "friday",
        "25:61",
        "1pm",
        ",",
        ".",
    ]
)


@given(st.lists(DATE_WORDS).map(" ".join), st.dates())
def test_any_words_give_periods_that_can_be_compared(text, day):
    moment_in(text, datetime(2026, 4, 15, tzinfo=UTC))
    for period in periods_in(text, TODAY):
        assert period.days_outside(period.first) == period.days_outside(period.last) == 0
        assert period.any_year or (period.days_outside(day) == 0) == (period.first <= day <= period.last)
        assert not period.any_year or abs(period.days_outside(day)) <= 366


async def test_many_channels_are_searched_as_one(memory):
    home = await memory.scope("home")
    for number in range(30):
        await memory.add(f"the team {number} meeting is late", "lunch is at noon", channel=f"room{number}")
    await memory.add("the kestrel meeting moved to Oslo", "we bought a truck", *["the meeting"] * 5, channel="room17")
    others = [await memory.scope(f"room{number}") for number in range(30)]
    await tuples.add(memory.database, [Fact(home.channel, "reader", one.memory) for one in others])
    scope = await memory.governance.policy.with_grants(home)
    await memory.embed()
    for query, best in (("where is the kestrel meeting?", "Oslo"), ("lorry purchase", "truck")):
        assert best in (await memory.search(scope, query))[0].entry.text
    assert await memory.search(scope, "") == []


async def test_an_earlier_question_to_hearth_comes_last_with_either_question_mark(memory):
    await memory.add(memory.entry("发布会是什么时候？", addressed=True), *noise(10), "发布会在周五")
    found = await memory.find("发布会是什么时候？")
    assert "发布会在周五" in found
    assert "发布会是什么时候？" not in found[: found.index("发布会在周五")]


async def test_an_expected_query_gets_its_own_vector_and_no_other_does(memory):
    await (embedder := memory.embedder).load()
    scope, texts = await memory.scope(), ["a sick dog", "the launch"]
    dog, launch = await embedder.entries(texts, scope)
    for text, vector in (("a sick dog", dog), ("the launch", launch)):
        embedder.expect("a sick dog")
        assert (await embedder.query(text, scope)).values == pytest.approx(vector, abs=1e-5)
