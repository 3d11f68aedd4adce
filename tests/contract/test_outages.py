import asyncio
import time
from datetime import timedelta

import pytest
import time_machine

from tests.harness import until
from tests.only import on_discord, on_slack

DAY = 86_400


@on_discord
async def test_missed_questions_of_one_millisecond_keep_their_order(world, platform, model):
    model.reply = lambda request: request.question
    channel = await platform.channel()
    with time_machine.travel(time.time(), tick=False):
        root = await platform.say(channel, "a thread")
        asked = [await platform.say(channel, f"@hearth {word}", thread=root) for word in ("one", "two", "three")]
    await world.start()
    for question in asked:
        await world.answered(question)
    assert platform.answers(asked[0]) == ["one", "two", "three"]


async def test_a_mention_while_down_is_answered_once_however_often_it_reconnects(world, platform, model, channel):
    await world.stop()
    await platform.say(channel, "the launch slipped to May", "bob")
    question = await platform.say(channel, "@hearth when is the launch?")
    await world.start()
    assert await world.answered(question) == ["PONG"]
    assert "slipped to May" in model.requests[0].text

    for _ in range(3):
        before = platform.connections
        await platform.reconnect()
        await until(lambda: platform.connections > before)  # noqa: B023
    await world.stop()
    await world.start()
    await world.ask(channel)

    assert (platform.answers(question), len(model.requests)) == (["PONG"], 2)


async def test_missed_mentions_in_old_threads_and_direct_messages_are_answered(world, platform):
    channel, direct = await platform.channel(), await platform.channel("direct")
    root = await platform.say(channel, "an old topic", age=30 * DAY)
    await world.start()
    await world.ask(direct, "hello")
    await world.caught_up(channel)
    await world.stop()
    in_thread, in_private = (
        await platform.say(channel, "@hearth any news?", thread=root),
        await platform.say(direct, "hi"),
    )
    await world.start()
    assert await world.answered(in_thread) == ["PONG"]
    assert await world.answered(in_private) == ["PONG", "PONG"]


async def test_a_missed_mention_is_answered_before_a_later_one_in_its_thread(world, platform, model, channel):
    model.reply = lambda request: request.question.split()[-1]
    await world.stop()
    missed = await platform.say(channel, "@hearth say one")
    platform.fail("history", "429")
    await world.start()
    assert await world.ask(channel, "@hearth say two", thread=missed) == ["one", "two"]


async def test_a_stale_mention_is_remembered_but_not_answered(world, platform):
    channel = await platform.channel()
    stale = await platform.say(channel, "@hearth anyone?", age=DAY + 60)
    fresh = await platform.say(channel, "@hearth anyone?", age=DAY - 600)
    await world.start()
    assert await world.answered(fresh) == ["PONG"]
    await world.stored(stale)
    await world.settle(channel)
    assert platform.answers(stale) == []


async def test_a_new_database_does_not_answer_what_an_earlier_install_did(world, platform):
    channel = await platform.channel()
    old = await platform.say(channel, "@hearth ping", age=600)
    await platform.say(channel, "an old answer", "hearth", thread=old, age=590)
    await world.start()
    await world.caught_up(channel)
    await world.settle(channel)
    assert platform.answers(old) == ["an old answer"]


async def test_an_edit_while_down_is_applied(world, platform, channel):
    said = await platform.say(channel, "the door code is 1111")
    await world.stored(said)
    await world.stop()
    await platform.edit(said, "the door code is 2222")
    await world.start()
    assert "code is 2222" in (await world.prompt_for(channel)).text


async def test_a_silent_socket_fails_readiness_and_is_replaced(world, platform):
    channel = await platform.channel()
    await world.start(platform.adapter(impatient=True))
    assert await world.hearth.readiness() == {"database": True, platform.name: True}
    platform.refuse_sockets(seconds=3)
    await platform.go_silent()
    question = await platform.say(channel, "@hearth are you there?")

    async def readiness_is(expected):
        return (await world.hearth.readiness())[platform.name] == expected

    await until(lambda: readiness_is(False))
    assert await world.answered(question) == ["PONG"]
    await until(lambda: readiness_is(True))


async def test_losing_the_database_connections_loses_no_message_and_no_answer(world, platform, model, channel):
    model.script([asyncio.Event()], "PONG")
    first = await platform.say(channel, "@hearth one")
    await until(lambda: model.requests)
    await world.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
        " WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )
    second = await platform.say(channel, "@hearth two")
    assert await world.answered(first) == await world.answered(second) == ["PONG"]


async def test_a_platform_that_cannot_be_read_for_a_while_costs_a_resumed_answer_nothing(
    world, platform, model, channel
):
    model.script(["Half an", asyncio.Event()], "PONG")
    question = await platform.say(channel, "@hearth ping")
    await until(platform.all_answers)
    await world.stop()
    await world.sql("UPDATE inbox SET attempts = 20")  # as after so many failures to look at the thread
    await world.start()
    assert await world.answered(question) == ["PONG"]


@on_slack  # where reading is scarce
@pytest.mark.slow
async def test_resuming_answers_that_had_posted_nothing_reads_no_thread(world, platform, model, channel):
    platform.speed = 20
    model.reply = [asyncio.Event()]
    questions = [await platform.say(channel, f"@hearth question {number}") for number in range(20)]
    await until(lambda: len(model.requests) == 20)
    await world.stop()
    model.reply, reads = "PONG", platform.count("history")
    await world.start()
    assert [await world.answered(question) for question in questions] == [["PONG"]] * 20
    assert platform.count("history") - reads < len(questions)


async def test_an_answer_that_goes_stale_takes_its_draft_with_it(world, platform, model, channel):
    model.reply = ["Half an", asyncio.Event()]
    question = await platform.say(channel, "@hearth ping")
    await until(platform.all_answers)
    await world.stop()
    await world.sql("UPDATE inbox SET received_at = received_at - interval '2 days'")
    await world.start()
    assert await world.answered(question) == []
    assert await world.value("SELECT action FROM audit WHERE action LIKE 'reply%'") == "reply.undelivered"


@pytest.mark.timeout(0)  # its timer would go off too
async def test_twelve_idle_days_make_no_model_call(world, platform, model, channel, monkeypatch):
    await world.ask(channel)
    reads, loop, skipped = platform.count("history"), asyncio.get_running_loop(), 0
    platform.speed = 1000
    with time_machine.travel(time.time()) as wall_clock, monkeypatch.context() as patch:
        for _ in range(12 * 4):
            skipped += DAY / 4
            patch.setattr(loop, "time", lambda: time.monotonic() + skipped)  # noqa: B023
            wall_clock.shift(timedelta(hours=6))
            await asyncio.sleep(0.05)
        await until(lambda: platform.count("history") > reads)  # the timers did fire
        await world.stop()
    assert len(model.requests) == 1
    assert platform.all_answers() == ["PONG"]
