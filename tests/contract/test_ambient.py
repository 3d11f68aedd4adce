"""Ambient mode, from a message that was not for hearth to a post or to silence."""

import asyncio
import json
import random
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import pairwise

import pytest

from hearth.concurrency import cancel
from tests.fakes.model import Fail
from tests.fakes.platform import Hold
from tests.harness import until
from tests.lounge import DRAFT, QUESTION, Lounge, verdict
from tests.only import on_slack

POSTED = None, "posted"


@pytest.fixture
async def lounge(world):
    return await Lounge(world).open()


def quiet_now():
    now = datetime.now(UTC) + timedelta(hours=9)
    hours = [f"{now + timedelta(hours=shift):%H:%M}" for shift in (-1, 1)]
    return f"zone = 'Asia/Tokyo', quiet_from = '{hours[0]}', quiet_until = '{hours[1]}'"


async def test_from_off_through_shadow_to_live(lounge, world, platform, model):
    await lounge.ask()
    await world.settle(lounge.channel)
    assert (await world.audited("ambient.decide"), model.requests) == ([], [])

    assert "in shadow" in await lounge.tell("Go ambient!", "bob")
    await until(lambda: not getattr(platform, "reactions", None))
    shown, model.reply = len(platform.calls), lambda request: [0.6, verdict(request)]
    assert await lounge.fate(await lounge.ask()) == (None, "would have been posted")
    assert {action for action, _ in platform.calls[shown:]}.isdisjoint({"post", "sign", "edit", "whisper", "thread"})
    assert model.requests[0].tools == []

    await lounge.tell("go live", "bob")
    assert "Only an admin" in (await until(lambda: platform.whispered_to("bob")))[0]
    asking = await platform.say(lounge.channel, "@hearth go live", "admin")
    [record] = await world.answered(asking)
    assert all(
        words in record.replace("\\", "") for words in ("would have answered 1", DRAFT, platform.link(lounge.fact))
    )
    assert await world.value("SELECT mode FROM ambient_channels") == "shadow"
    assert "is live" in await lounge.tell("yes", thread=asking)

    asked = await lounge.ask()
    assert await lounge.fate(asked) == POSTED
    [post] = platform.answers(asked)
    assert post.startswith(DRAFT)
    assert platform.link(lounge.fact) in post
    assert "1 call, 110 tokens" in await lounge.tell("why?", thread=asked)
    assert await world.value("SELECT tokens FROM spend WHERE account LIKE 'ambient:%'") == 220
    assert "1 today, of at most 5" in await lounge.tell("ambient status", "guest")
    assert await lounge.fate(await lounge.ask()) == ("hard gates", "cooldown")
    await lounge.tell("ambient off", "bob")
    assert await world.value("SELECT mode FROM ambient_channels") == "off"


@on_slack
async def test_each_cheap_stage_stops_what_it_should_at_no_cost(lounge, world, platform, model):
    await lounge.set()
    await lounge.tell("ambient opt out", "guest")
    for how, fate in [
        ({"user": "robot"}, ("hard gates", "the author is a bot")),
        ({"user": "guest"}, ("hard gates", "the author opted out")),
        ({"thread": lounge.fact}, ("gate", "in a thread")),
        ({"text": "@bob yes, that is what I meant"}, ("gate", "not an opener")),
        ({"text": "Can anyone recommend a good sushi place near the office?"}, ("evidence", "below the floor")),
    ]:
        assert await lounge.fate(await lounge.ask(**how)) == fate
    for change, reason in [(quiet_now(), "quiet hours"), ("quiet_from = NULL, daily_posts = 0", "enough posts today")]:
        await lounge.set(changes=change)
        assert await lounge.fate(await lounge.ask()) == ("hard gates", reason)
    await lounge.set(changes="daily_posts = 5")
    await lounge.tell("ambient set budget 1k")
    assert await lounge.fate(await lounge.ask()) == ("hard gates", "no budget left")
    assert model.requests == []


@pytest.mark.parametrize("what", ["in its thread", "below it", "deleted", "never mind", "something else"])
async def test_people_come_first_even_while_hearth_is_down(lounge, world, platform, model, what):
    await lounge.restart(ambient_wait_seconds=600)
    await lounge.set()
    asked = await lounge.ask()
    await until(lambda: world.value("SELECT score FROM ambient_queue"))
    await world.stop()
    match what:
        case "in its thread":
            await platform.say(lounge.channel, "let me look", "bob", thread=asked)
        case "below it":
            await platform.say(lounge.channel, "I think it is weekly", "bob")
        case "deleted":
            await platform.delete(asked)
        case "never mind":
            await platform.say(lounge.channel, "nvm, found it", thread=asked)
        case "something else":
            await platform.say(lounge.channel, "@owner lunch?", "bob")
    await world.sql("UPDATE ambient_queue SET due_at = now()")
    await lounge.restart()
    stage, _ = await lounge.fate(asked)
    assert (stage, len(model.requests)) == ((None, 1) if what == "something else" else ("people first", 0))


@on_slack
async def test_the_judge_gets_one_call_and_needs_a_valid_citation(lounge, model):
    await lounge.set()
    for number, (reply, reason) in enumerate(
        [
            (partial(verdict, relevance=0.6), "below the threshold"),
            (partial(verdict, citing="anyone"), "no valid citation"),
            ('{"relevance": 1, "draft": "Trust me", "citations": [99]}', "no valid citation"),
            (partial(verdict, draft="word " * 200), "the draft is too long"),
            ("SILENT", "the model gave no verdict"),
            (partial(verdict, relevance=7), "the model gave no verdict"),
            (Fail(500), "The model's provider had an error."),
        ],
        1,
    ):
        model.reply = reply
        asked = await lounge.ask()
        assert await lounge.fate(asked) == ("judge", reason)
        assert len(model.requests) == number
        await lounge.platform.delete(asked)
    assert lounge.platform.all_answers() == []


async def test_it_points_out_a_plan_against_a_decision_once_a_thread(lounge, platform, model):
    await lounge.set()
    await lounge.tell("remember decision: we use Postgres for the billing service")
    model.reply = partial(verdict, draft="We settled on Postgres @everyone", citing="saved decision")
    plan = await lounge.ask("ok so I will move the billing service to MongoDB", thread=lounge.fact)
    assert await lounge.fate(plan) == POSTED
    again = await lounge.ask("the billing service really should be on MongoDB", thread=lounge.fact)
    assert await lounge.fate(again) == ("hard gates", "it has spoken in this thread")
    assert [said.thread for said in lounge.posts()] == [lounge.fact.id]


@pytest.mark.parametrize("how", ["be quiet", "🔇", "answered", "erased"])
async def test_a_draft_in_flight_is_dropped(lounge, world, platform, model, how):
    await lounge.set()
    model.reply = lambda request: [judged, verdict(request)]
    judged, asked = asyncio.Event(), await lounge.ask()
    await until(lambda: model.requests)
    match how:
        case "be quiet":
            await lounge.tell("BE QUIET", "guest")
        case "🔇":
            await platform.react(asked, "🔇", "guest")
            await until(lambda: world.audited("ambient.mute"))
        case "answered":
            await world.stored(await platform.say(lounge.channel, "weekly", "bob", thread=asked))
        case "erased":
            await platform.delete(lounge.fact)
            await until(lambda: world.sql("SELECT FROM entries WHERE deleted"))
    judged.set()
    assert ((await lounge.fate(asked))[0], lounge.posts()) == ("gates again", [])
    assert how != "erased" or "Friday" not in await world.dump()


@on_slack
@pytest.mark.parametrize("delay", ["429", "restart"])
async def test_a_post_that_was_held_up_meets_the_gates_again(lounge, world, platform, delay):
    await lounge.set()
    platform.fail("post", "429" if delay == "429" else Hold(applied=False))
    asked = await lounge.ask()
    await until(lambda: platform.count("post"))
    if delay == "restart":
        await world.stop()
        await platform.say(lounge.channel, "@hearth be quiet", "guest")
        await lounge.restart()
    else:
        await world.sql("UPDATE people SET opted_out = true")
    await until(lambda: world.value("SELECT reason FROM ambient_drafts"))
    assert ((await lounge.fate(asked))[0], lounge.posts()) == ("gates again", [])


@on_slack
async def test_a_mute_said_during_a_long_outage_holds_and_a_post_that_went_out_counts(lounge, world, platform):
    await lounge.set()
    platform.fail("post", landed := Hold(applied=True))
    await lounge.ask()
    await landed.reached.wait()
    await world.stop()
    await platform.say(lounge.channel, "@hearth can you be quiet here, thanks", "guest", age=60)
    await lounge.restart(stale_hours=0.01)
    await until(lambda: world.value("SELECT posted_id FROM ambient_drafts"))
    assert (await lounge.fate(await lounge.ask()), len(lounge.posts())) == (("hard gates", "muted"), 1)


@on_slack
async def test_a_post_whose_response_is_lost_is_made_once(lounge, platform):
    await lounge.set()
    platform.fail("post", "lost")
    assert (await lounge.fate(await lounge.ask()), len(lounge.posts())) == (POSTED, 1)


@on_slack
async def test_a_mute_lasts_through_a_restart_until_it_is_ended(lounge, world, model):
    await lounge.set()
    assert "will not speak unasked until" in await lounge.tell("be quiet for 2 hours, thanks", "guest")
    assert await world.value("SELECT round(extract(epoch FROM muted_until - now()) / 3600) FROM ambient_channels") == 2
    await lounge.restart()
    assert await lounge.fate(await lounge.ask()) == ("hard gates", "muted")
    assert await lounge.tell("ping") == "PONG"
    await lounge.tell("speak again", "guest")
    assert "Muted" in await lounge.tell("ambient status")
    await lounge.tell("speak again", "bob")
    assert await lounge.fate(await lounge.ask()) == POSTED


async def test_bad_feedback_raises_the_threshold_and_only_a_person_lowers_it(lounge, world, platform):
    await lounge.set()
    await lounge.fate(await lounge.ask())
    [post], threshold = lounge.posts(), "SELECT threshold FROM ambient_channels"
    await platform.react(post, "🎉", "bob")
    for count, reaction in enumerate([("👍", "alice"), ("👎🏽", "bob"), ("👎🏽", "guest"), ("👎🏽", "bob", False)], 1):
        await platform.react(post, *reaction)
        await until(partial(world.value, f"SELECT count(*) = {count} FROM audit WHERE action = 'ambient.feedback'"))
    assert sorted(row[0] for row in await world.sql("SELECT is_good FROM ambient_feedback")) == [False, True]
    await lounge.tell("ambient set threshold 0.5", "bob")
    assert await world.value(threshold) == 0.75
    await lounge.tell("ambient set threshold to 50%")
    assert await world.value(threshold) == 0.5


@on_slack
async def test_with_no_model_shadow_mode_logs_evidence_and_going_live_is_refused(lounge, hearth):
    await lounge.restart(model=None, model_base_url=None)
    await lounge.tell("go ambient")
    assert await lounge.fate(await lounge.ask()) == ("judge", "no model is set")
    assert "No model is set" in await lounge.tell("go live")
    assert "No model is set" in (await hearth.run("ambient", "set", "--channel", lounge.channel, "--mode", "live"))[2]
    assert "evidence: " in (log := await hearth.ok("ambient", "log", "--channel", lounge.channel))
    assert "rotated every Friday" in log


@on_slack
async def test_the_operator_tunes_a_running_server(lounge, world, platform, hearth):
    here = "--channel", lounge.channel
    await hearth.ok("ambient", "set", *here, "--mode", "shadow", "--cooldown", "1h", "--budget", "50k")
    await lounge.fate(await lounge.ask())
    assert await hearth.ok("ambient", "rate", "1", "bad") == "Noted. The threshold is now 0.75.\n"
    assert "Noted" in await lounge.tell("ambient good 1", "bob")
    status = json.loads(await hearth.ok("ambient", "status", "--json"))
    assert (status["cooldown"], status["budget"][0]["amount"], status["budget"][0]["spent"]) == (3600, 50000, 110)
    await platform.delete(lounge.fact)
    await until(lambda: world.value("SELECT body IS NULL FROM ambient_drafts"))
    line = json.loads(await hearth.ok("ambient", "log", *here, "--json"))
    assert (line["message"]["text"], line["draft"], line["evidence"], line["good"], line["bad"]) == (
        QUESTION,
        None,
        [],
        1,
        1,
    )
    assert "passed: would have been posted" in await hearth.ok("ambient", "log", *here, "--all")


@on_slack
@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
async def test_no_timeline_gets_a_post_past_a_hard_gate(lounge, world, platform, model, seed):
    chance, cooldown, allowed = random.Random(seed), 1.5, []
    model.reply = lambda request: [chance.uniform(0, 1.2), verdict(request, citing="saved decision")]
    await lounge.set(changes=f"cooldown = '{cooldown} seconds', daily_posts = 12")
    await lounge.tell("remember decision: the billing service stays on Postgres")
    await world.start(ambient_wait_seconds=0)
    barriers = {
        "shadow": (partial(lounge.tell, "go ambient"), partial(lounge.set, changes="daily_posts = 12")),
        "mute": (partial(lounge.tell, "be quiet"), partial(lounge.tell, "speak again")),
        "hours": (partial(lounge.set, changes=quiet_now()), partial(lounge.tell, "ambient set quiet hours none")),
        "budget": (partial(lounge.tell, "ambient set budget 0"), partial(lounge.tell, "ambient set budget none")),
    }

    async def talk():
        next_fault = 0
        while True:
            root = await platform.say(lounge.channel, ".", "robot")
            await platform.say(lounge.channel, "let us move the billing service off Postgres", thread=root)
            # One at a time, and with a rest: faults that come faster than retries back off would stop every post.
            if chance.random() < 0.2 and not platform.faults["post"] and platform.count("post") >= next_fault:
                platform.fail("post", chance.choice(["429", "500", "lost"]))
                next_fault = platform.count("post") + 2
            await asyncio.sleep(chance.uniform(0.2, 0.8))

    async def pass_time():
        await asyncio.sleep(chance.uniform(1.5, 3.5))
        if chance.random() < 0.4:
            await cancel([world.running.pop(chance.randrange(2))])
            await world.start(ambient_wait_seconds=0)

    talking, since = asyncio.create_task(talk()), time.monotonic()
    try:
        for name in chance.sample([*barriers] * 2, 8):
            await pass_time()
            await barriers[name][0]()
            await until(lambda: world.value("SELECT count(*) = 0 FROM outbox WHERE body IS NOT NULL"), 60)
            await asyncio.sleep(0.3)  # a request that was already on its way
            allowed.append((since, time.monotonic()))
            await pass_time()
            since = time.monotonic()
            await barriers[name][1]()
    finally:
        await cancel([talking])
    allowed.append((since, float("inf")))
    await until(lambda: world.value("SELECT NOT EXISTS (TABLE ambient_queue) AND bool_and(finished) FROM inbox"), 60)

    posts = lounge.posts()
    assert 2 <= len(posts) <= 12
    assert all(any(start <= said.at <= end for start, end in allowed) for said in posts)
    assert all(second.at - first.at >= cooldown for first, second in pairwise(posts))
    assert len({said.thread for said in posts}) == len(posts)
    reasons = {row["reason"] for row in await world.audited("ambient.decide")}
    assert reasons >= {"muted", "quiet hours", "cooldown", "no budget left"}
