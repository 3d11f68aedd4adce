import asyncio

import pytest

from tests.harness import until


async def test_a_threads_answers_keep_their_order(world, platform, model, channel):
    model.reply = lambda request: [0.3 if request.question.endswith("1") else 0, request.question[-1]]
    first = await platform.say(channel, "@hearth say 1")
    await platform.say(channel, "@hearth say 2", "bob", thread=first)
    assert await world.ask(channel, "@hearth say 3", thread=first) == ["1", "2", "3"]


async def test_a_stalled_model_call_delays_no_other_channel_or_thread(world, platform, model, channel):
    model.reply = lambda request: [asyncio.Event()] if "stall" in request.question else "PONG"
    stalled = await platform.say(channel, "@hearth stall")
    await until(lambda: model.requests)
    assert await world.ask(await platform.channel()) == await world.ask(channel) == ["PONG"]
    assert platform.answers(stalled) == []


@pytest.mark.slow
@pytest.mark.heavy
async def test_two_hundred_mentions_are_all_in_flight_together(world, platform, model):
    platform.speed = 20
    channels = [await platform.channel() for _ in range(20)]
    await world.start()
    for channel in channels:
        await world.caught_up(channel)
    model.reply = [finish := asyncio.Event(), "PONG"]

    questions = [await platform.say(channels[number % 20], f"@hearth question {number}") for number in range(200)]
    await until(lambda: len(model.requests) == 200, 60)
    finish.set()

    assert [await world.answered(question, 60) for question in questions] == [["PONG"]] * 200


async def test_two_servers_on_one_database_answer_each_mention_once_and_in_order(world, platform, model, channel):
    platform.speed = 20
    await world.start()
    model.reply = lambda request: [0.05, request.question[-1]]
    roots = [await platform.say(channel, "@hearth say 0") for _ in range(5)]
    for number in (1, 2):
        await world.settle(channel)
        last = [await platform.say(channel, f"@hearth say {number}", thread=root) for root in roots]
    assert [await world.answered(question) for question in last] == [["0", "1", "2"]] * 5
    assert len(model.requests) == 15
