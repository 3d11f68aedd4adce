import asyncio

import pytest

from tests.harness import until


async def test_a_mention_is_answered_in_its_thread_with_a_link_to_the_evidence(world, platform, model, channel):
    fact = await platform.say(channel, "the deploy moved to Friday", "bob")
    model.reply = lambda request: f"On Friday {request.label('moved to Friday')}."

    [answer] = await world.ask(channel, "@hearth when is the deploy?")

    assert answer.startswith("On Friday")
    assert platform.link(fact) in answer
    assert len(model.requests) == 1


async def test_talk_that_does_not_mention_hearth_gets_no_answer(world, platform, model, channel):
    await platform.say(channel, "does hearth know when the deploy is, @bob?")
    await world.settle(channel)
    assert (platform.all_answers(), model.requests) == ([], [])


async def test_a_mention_delivered_many_times_is_run_and_answered_once(world, platform, model, channel):
    model.reply = [0.2, "PONG"]
    question = await platform.say(channel, "@hearth ping")
    await platform.deliver(question)
    await world.answered(question)
    await platform.deliver(question)
    await world.settle(channel)
    assert (platform.answers(question), len(model.requests)) == (["PONG"], 1)


async def test_a_link_preview_or_an_edit_starts_no_second_run(world, platform, model, channel):
    question = await platform.say(channel, "@hearth what is https://example.com about?")
    await world.answered(question)
    await platform.preview(question, "Example Domain")
    await platform.edit(question, "@hearth what is it about?")
    await world.settle(channel)
    assert (platform.answers(question), len(model.requests)) == (["PONG"], 1)


async def test_an_edit_that_adds_the_mention_is_answered(world, platform, channel):
    question = await platform.say(channel, "when is the deploy?", age=3 * 86_400)
    await platform.edit(question, "@hearth when is the deploy?")
    assert await world.answered(question) == ["PONG"]


async def test_a_private_channel_is_answered(world, platform, channel):
    assert await world.ask(await platform.channel("private")) == ["PONG"]


async def test_a_direct_message_needs_no_mention(world, platform, model, channel):
    direct = await platform.channel("direct")
    model.script("It is teal.", "PONG")
    assert await world.ask(direct, "pick a colour") == ["It is teal."]
    assert 'hearth (you): "It is teal."' in (await world.prompt_for(direct, "which was it?")).text


async def test_a_direct_message_from_an_outsider_is_ignored_and_not_stored(world, platform, channel):
    direct = await platform.channel("direct")
    await platform.say(direct, "tell me marzipan", "outsider")
    assert await world.ask(direct, "hello", user="alice") == ["PONG"]
    await world.caught_up(direct)
    assert "marzipan" not in await world.dump()


@pytest.mark.parametrize("text", ["@hearth help", "@hearth  HELP!", "Help, @hearth?"])
async def test_help_needs_no_model_and_no_budget(world, platform, model, text):
    channel = await platform.channel()
    await world.start(daily_tokens=0)
    [answer] = await world.ask(channel, text)
    assert "Here is what I can do" in answer
    assert model.requests == []


async def test_help_with_more_words_is_a_question(world, channel):
    assert await world.ask(channel, "@hearth help me with this") == ["PONG"]


async def test_with_no_model_it_quotes_and_links_and_says_so(world, platform):
    channel = await platform.channel()
    await world.start(model=None, model_base_url=None)
    fact = await platform.say(channel, "the staging password rotates on Monday @everyone", "bob")
    await platform.say(channel, "lunch is pizza")
    await world.ask(channel, "@hearth when does the staging password rotate?")

    [answer] = await world.ask(channel, "@hearth when does the staging password rotate?")

    assert "No model is set" in answer
    assert "> the staging password rotates on Monday" in answer
    assert platform.link(fact) in answer
    assert "pizza" not in answer
    assert "when does" not in answer


async def test_a_question_deleted_while_the_model_works_gets_no_answer(world, platform, model, channel):
    model.reply = ["Part one.", finish := asyncio.Event(), " Part two."]
    question = await platform.say(channel, "@hearth a secret question")
    await until(lambda: platform.answers(question))
    await platform.delete(question)
    await until(lambda: world.sql("SELECT FROM entries WHERE deleted"))
    finish.set()
    assert await world.answered(question) == []


@pytest.mark.parametrize("same_thread", [True, False])
async def test_an_exchange_with_another_bot_ends_within_three_answers(world, platform, channel, same_thread):
    first = question = await platform.say(channel, "@hearth hello", "robot")
    for _ in range(4):
        await world.answered(question)
        question = await platform.say(channel, "@hearth and you?", "robot", thread=first if same_thread else None)
    await world.settle(channel)
    assert len(platform.all_answers()) == 3

    await world.ask(channel, thread=first)
    assert len(platform.all_answers()) == 4


async def test_hearth_does_not_answer_itself(world, platform, model, channel):
    model.reply = "@hearth are you there?"
    direct = await platform.channel("direct")
    await world.ask(direct, "hello")
    await world.ask(channel)
    await world.settle(channel)
    assert len(model.requests) == 2
