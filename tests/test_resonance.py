"""Sessions, their resonance, unfinished business and the briefing."""

import json
import re
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import time_machine
from hypothesis import given
from hypothesis import strategies as st

from hearth.errors import HearthError
from hearth.memory import erasure, store, vitality
from hearth.memory.axes import AXES, scores_from
from hearth.resonance import sessions
from hearth.resonance.briefing import briefing
from hearth.resonance.drift import drift_of
from tests.fakes.model import FakeModel
from tests.harness import until
from tests.only import on_slack
from tests.scribe import chat, close_sessions, dream, job_of, scope_of, session, tell

CALM = {"exploration": -0.6, "alignment": 0.8, "momentum": 0.7}
STORMY = {"exploration": 0.7, "alignment": -0.7, "momentum": -0.6, "stakes": 0.4}


def name_in(text, kind):
    return re.search(rf"{kind}-\w+", text)[0]


def test_scores_parse_from_short_names():
    assert scores_from("exploration=-0.5, Alignment: 0.7; stakes_casual = 1") == (-0.5, 0.7, 0, 0, 0, 0, 0, 0, 0, 1, 0)


@pytest.mark.parametrize(
    ("given_", "reason"),
    [
        ("mood=1", "'mood' is not an axis"),
        ("depth=1.2", "out of range"),
        ("depth=nan", "out of range"),
        ({"depth": True}, "not a number"),
        ("depth=0, energy=0", "Every score is zero"),
        ("depth=1, depth_breadth=1", "twice"),
    ],
)
def test_bad_scores_are_refused_with_the_reason(given_, reason):
    with pytest.raises(HearthError, match=reason):
        scores_from(given_)


@given(st.lists(st.lists(st.integers(-10, 10), min_size=11, max_size=11), max_size=6), st.integers(1, 5))
def test_a_turning_point_is_a_shift_of_more_than_three(tenths, damping):
    tenths = [[score // damping for score in row] for row in tenths]
    drift = drift_of([SimpleNamespace(place=n, scores=tuple(x / 10 for x in row)) for n, row in enumerate(tenths)])
    shifts = {n: [abs(a - b) for a, b in zip(tenths[n], tenths[n - 1], strict=True)] for n in range(1, len(tenths))}
    assert [point.session.place for point in drift.turning_points] == [n for n in shifts if sum(shifts[n]) > 30]
    for point in drift.turning_points:
        moved = [shifts[point.session.place][list(AXES).index(name)] for name in point.moved_most]
        assert moved == sorted(shifts[point.session.place], reverse=True)[:3]


@on_slack
@pytest.mark.slow
async def test_a_month_of_talk(world, platform, model, scribe, hearth):
    def opening(request):
        inquiry = {"kind": "inquiry", "text": "How to scale the queue", "remark": "Toward sharding", "sources": [1]}
        tension = {"kind": "tension", "text": "Shard or rewrite?", "inquiry": "How to scale the queue", "sources": [1]}
        loop = {
            "kind": "loop",
            "text": "Load-test it",
            "sort": "commitment",
            "owner": "bob",
            "target": "queue-01",
            "sources": [1],
        }
        return {"summary": "We planned the queue.", "scores": CALM, "updates": [tension, inquiry, loop]}

    def crisis(request):
        updates = [
            {"kind": "inquiry", "id": name_in(request.text, "inquiry"), "remark": "Toward a rewrite"},
            {"kind": "tension", "id": name_in(request.text, "tension"), "remark": "Shards fell over"},
            {"kind": "loop", "id": name_in(request.text, "loop"), "status": "done"},
        ]
        return {"summary": "The queue fell over.", "scores": STORMY, "updates": updates}

    scribe.reviews = {
        "plan the": opening,
        "tune the": {"scores": CALM},
        "outage": crisis,
        "postmortem": {"scores": STORMY},
    }
    month = {
        1: ("plan the queue", ["infra decided: The queue is on Redis", "infra decided: The backup host is kestrel"]),
        2: (None, ["infra decided: The queues are on Redis", "infra decided: The queue limit is 500 on Redis"]),
        9: ("tune the queue", ["office changed: The standup is at 10"]),
        16: ("the outage", ["infra changed: The queue is on Postgres"]),
        23: ("the postmortem", ["infra maybe: The backup host is osprey"]),
    }
    with time_machine.travel(datetime(2027, 3, 1, 8, tzinfo=UTC)) as clock:
        channel = await platform.channel()
        await world.start()
        await world.caught_up(channel)
        parts, scope = world.hearth.parts, await scope_of(world, channel)
        await tell(world, channel, "remember decision: The standup is at 9")
        await tell(world, channel, "remember The wifi is called heron")
        for day, (words, talk) in month.items():
            clock.move_to(datetime(2027, 3, day, 9, tzinfo=UTC))
            await chat(world, channel, *talk, filler=9)
            await world.ask(channel, "@hearth just one question")
            if words:
                await session(world, channel, words)
            clock.shift(timedelta(minutes=50))
            await parts.closer.close_due()
            assert await world.value("SELECT count(*) FROM open_sessions") == 1 + bool(words)
            clock.shift(timedelta(hours=17))
            await parts.closer.close_due()
            await dream(world, channel)
        await world.embedded()
        model.reply = lambda request: (
            f"heron {request.label('(saved note)')}"
            if job_of(request) == "answer" and "wifi" in request.question
            else scribe.reply(request)
        )
        await world.ask(channel, "@hearth what is the wifi called?")
        clock.move_to(datetime(2027, 4, 1, 9, tzinfo=UTC))
        await dream(world, channel)

        closed = await sessions.latest(parts.database, scope, 10)
        assert ([one.entry.sent_at.day for one in closed], len(scribe.calls("close"))) == ([1, 9, 16, 23], 4)
        [point] = drift_of(closed).turning_points
        assert (point.session, point.total, next(iter(point.moved_most))) == (closed[2], 4.5, "alignment_tension")
        states = {
            one.entry.text: one.state for one in await vitality.standing(parts.database, scope, datetime.now(UTC))
        }
        assert {text for text, state in states.items() if state == "review" and "reflection" not in text} == {
            "The standup is at 9",
            "The queue is on Redis",
            "The backup host is kestrel",
            "The queue limit is 500 on Redis",
        }
        assert (states["The wifi is called heron"], states["The queue is on Postgres"]) == ("active", "fading")

        listed = await tell(world, channel, "What's open?")
        assert "Load-test" not in listed
        assert re.search(r"\(evolving\): Shard or rewrite\?.*\n.*standup is at 9.*\n.*kestrel.*osprey", listed)
        assert "How to scale the queue Heading: Toward a rewrite" in listed
        assert "Weekly reflection, 2027-03-01 to 2027-03-07" in await tell(world, channel, "weekly reflection")
        assert "2027-03-01 to 2027-03-31" in await tell(world, channel, "monthly reflection")

        async def as_briefed(model):
            await world.ask(channel, "@hearth where were we?")
            return re.search(r"has been going\">\n(.*)", model.requests[-1].text)[1], await tell(
                world, channel, "brief me"
            )

        short, long = await as_briefed(model)
        assert all(
            words in long for words in ("The queue fell over", "at odds", "turning point on 2027-03-16", "heron")
        )
        assert "Recent sessions" in short
        await world.stop()
        async with FakeModel() as other:
            await world.start(**other.settings | {"model": "openai/other"})
            assert await as_briefed(other) == (short, long)
        await world.stop()

    here = "--channel", channel
    saved = [json.loads(line) for line in (await hearth.ok("memory", "list", *here, "--json")).splitlines()]
    assert [one["text"] for one in saved if one["superseded"]] == ["The queue is on Redis"]
    assert [one["text"].count(";") for one in saved if one["text"].startswith("On infra")] == [3]
    assert "The queues are on Redis" not in [one["text"] for one in saved]
    shown = await hearth.ok("resonance")
    assert re.search(r"alignment +▇▇▂▂", shown)
    assert "Turning point on 2027-03-16 (4.5 in all): toward at odds" in shown
    alike = await hearth.ok("resonance", "like", "alignment=-1", *here, "--limit", "2", "--json")
    assert {json.loads(line)["id"] for line in alike.splitlines()} == {one.entry.id for one in closed[2:]}
    every = [json.loads(line) for line in (await hearth.ok("resonance", "open", *here, "--all", "--json")).splitlines()]
    assert (every[0]["sessions"], every[1]["inquiry"]) == ([closed[0].entry.id, closed[2].entry.id], every[0]["id"])
    assert (every[2]["status"], every[2]["owner"], every[2]["target"]) == ("done", "bob", "queue-01")

    await hearth.ok("export", "--output", "all.jsonl")
    elsewhere = {"HEARTH_DATABASE_URL": ""}
    await hearth.ok("import", "all.jsonl", **elsewhere)
    assert await hearth.ok("resonance", **elsewhere) == shown
    assert await hearth.ok("resonance", "open", *here, **elsewhere) == await hearth.ok("resonance", "open", *here)


@on_slack
async def test_erasing_a_message_withdraws_all_that_came_of_it_and_no_more(world, platform, scribe, channel):
    [source, *_] = await chat(world, channel, "vault decided: The key is xylophone", filler=9, age=86400)
    await chat(world, channel, "vault decided: The door is red", "vault decided: The guard is asleep")
    scribe.answer = "It is xylophone"
    loop = {"kind": "loop", "text": "Rotate xylophone", "sources": [1]}
    scribe.reviews = {
        "vault key": {"summary": "The key was xylophone.", "updates": [loop]},
        "lunch": {"summary": "Lunch."},
    }
    await session(world, channel, "the vault key")
    await close_sessions(world)
    await session(world, channel, "lunch")
    await close_sessions(world)
    await dream(world, channel)
    kinds = "SELECT array_agg(kind ORDER BY kind) FROM entries WHERE text LIKE '%xylophone%' AND kind <> 'message'"
    assert await world.value(kinds) == ["loop", "memory", "memory", "memory", "session"]
    await platform.delete(source)
    await until(lambda: world.sql("SELECT FROM entries WHERE deleted"))
    assert "xylophone" not in await world.dump()
    assert await world.value("SELECT array_agg(text) FROM entries WHERE resonance IS NOT NULL") == ["Lunch."]


@on_slack
async def test_people_add_perspectives_and_a_status_goes_with_its_message(world, platform, scribe, channel):
    scribe.reviews = {"tabs": {"updates": [{"kind": "tension", "text": "Tabs or spaces?", "sources": [1]}]}}
    first = await session(world, channel, "tabs")
    assert "closing this session" in await tell(world, channel, "close the session", thread=first)
    await until(lambda: world.audited("session.close"))
    listed = await tell(world, channel, "whats open")
    name, status = name_in(listed, "tension"), "SELECT title FROM entries WHERE kind = 'tension'"
    assert (platform.link(first) in listed, await world.value(status)) == (True, "open")
    await tell(world, channel, f"perspective on {name}: as tabs are smaller")
    assert "(evolving): Tabs or spaces? Latest: as tabs are smaller" in await tell(world, channel, "what is open")
    assert "no status of a tension" in await tell(world, channel, f"mark {name} escalated")
    assert "There is no" in await tell(world, await platform.channel(), f"mark {name} resolved")
    await world.answered(marking := await platform.say(channel, f"@hearth mark `{name}` as resolved"))
    assert await tell(world, channel, "what's open?") == "Nothing is open here."
    await platform.delete(marking)
    await until(lambda: world.value(f"SELECT ({status}) = 'evolving'"))
    assert len(scribe.calls("answer")) == 2


@on_slack
async def test_malformed_output_stores_nothing(world, model, scribe, channel):
    loop = {"kind": "loop", "text": "Fine by itself", "sources": [1]}
    for number, review in enumerate(
        [
            {"summary": ""},
            {"scores": {"mood": 1}, "updates": [loop]},
            {"scores": None},
            {"updates": [loop, {"kind": "loop", "id": "loop-nowhere", "status": "done"}]},
            {"updates": [loop | {"status": "evolving"}]},
        ]
    ):
        scribe.reviews = {"": review}
        await session(world, channel, f"topic {number}")
        await close_sessions(world)
        await close_sessions(world)
    await chat(world, channel, "infra decided: The queue is on Redis")
    good = {"text": "Redis", "category": "fact", "sources": [1]}
    for reply in ("I cannot", json.dumps({"memories": [good, good | {"text": "Invented", "sources": [999]}]})):
        model.reply = reply
        assert "could not be used" in (await dream(world, channel)).problem
    assert [row["outcome"] for row in await world.audited("session.close")] == ["malformed", "malformed, given up"] * 5
    assert await world.sql("SELECT * FROM entries WHERE kind NOT IN ('message', 'summary')") == []
    model.reply = scribe.reply
    await dream(world, channel)
    assert await world.value("SELECT text FROM entries WHERE kind = 'memory'") == "The queue is on Redis"


@on_slack
async def test_resonance_is_off_in_direct_messages_and_where_a_channel_says_so(world, platform, scribe, channel):
    scored = "SELECT array_agg(resonance IS NOT NULL ORDER BY id) FROM entries WHERE kind = 'session'"
    for where, command in [(await platform.channel("direct"), "help"), (channel, "help"), (channel, "resonance off")]:
        await tell(world, where, command)
        await session(world, where, "a topic")
        await close_sessions(world)
    assert await world.value(scored) == [False, True, False]
    assert ["alignment_tension" in request.text for request in scribe.calls("close")] == [False, True, False]
    await tell(world, channel, "delete resonance")
    assert await world.value(scored) == [False, True, False]
    await tell(world, channel, "delete resonance", user="admin")
    assert await world.value(scored) == [False] * 3


@on_slack
async def test_a_briefing_never_exceeds_its_budget(world, scribe, channel):
    loops = [
        {"kind": kind, "text": "計画 " * 300, "remark": "🙂" * 900, "sources": [1]}
        for kind in ("loop", "inquiry", "tension")
    ]
    scribe.reviews = {"": {"summary": "word " * 300, "updates": loops * 6}}
    await session(world, channel, "a topic")
    await close_sessions(world)
    database, scope = world.hearth.parts.database, await scope_of(world, channel)
    sizes = {
        tokens: len(str(await briefing(database, scope, datetime.now(UTC), tokens)).encode())
        for tokens in range(1, 5000, 97)
    }
    assert all(size <= 3 * tokens for tokens, size in sizes.items())
    assert all(size >= tokens for tokens, size in sizes.items() if tokens > 200)


@on_slack
async def test_a_task_is_a_session(office, world, scribe):
    await office.task("count the spoons")
    await office.mention()
    await close_sessions(world)
    assert "count the spoons" in scribe.calls("close")[0].text
    assert await world.value("SELECT text FROM entries WHERE kind = 'session'") == "We talked."


@on_slack
async def test_a_record_goes_with_the_answer_that_it_repeats_and_with_its_owner(world, scribe, channel):
    loops = [
        {"kind": "loop", "id": "", "text": text, "remark": None, "owner": owner, "sources": [1]}
        for text, owner in [("Rotate xylophone", None), ("Tell legal", "bob"), ("Sweep up", None)]
    ]
    scribe.answer, scribe.reviews = "It is xylophone", {"": {"summary": "I said xylophone.", "updates": loops}}
    await session(world, channel, "the key")
    await close_sessions(world)
    database, left = (
        world.hearth.parts.database,
        "SELECT array_agg(text ORDER BY text) FROM entries WHERE detail > '{}'",
    )
    answers = [row[0] for row in await world.sql("SELECT external_id FROM entries WHERE own")]
    await store.delete(database, await scope_of(world, channel), answers)
    assert await world.value(left) == ["Sweep up", "Tell legal"]
    await erasure.forget_person(database, (await erasure.find_person(database, "bob"))[0])
    assert await world.value(left) == ["Sweep up"]


@on_slack
async def test_a_session_waits_out_a_spent_budget(world, scribe, channel):
    await session(world, channel, "the key")
    await world.sql("INSERT INTO limits VALUES ('channel:*', 'day', 'tokens', 1)")
    for _ in range(8):
        await close_sessions(world)
    assert await world.value("SELECT due_at > now() + interval '1 day' FROM open_sessions")
    await world.sql("DELETE FROM limits WHERE account = 'channel:*'")
    await close_sessions(world)
    assert await world.value("SELECT text FROM entries WHERE kind = 'session'") == "We talked."
