import asyncio
import re

import pytest

from tests.fakes.platform import Hold
from tests.harness import until
from tests.only import on_slack

HOSTILE = (
    "@everyone @here <!channel> <!subteam^S123> <@U0ALICE> <@&900000000000000003> &#60;!here&#62; "
    "![x](https://evil.example/i?q=1) [click](https://evil.example/c) <https://evil.example/s|safe> "
    "https&#58;//evil&#46;example/e evil.example/bare `https://evil.example/code <!here>`\n\n"
    "```\n<!everyone> @everyone https://evil.example/fence\n```\n"
)


async def test_a_quick_answer_is_a_single_post(world, platform, channel):
    await world.ask(channel)  # the first one may be slow
    platform.calls.clear()
    question = await platform.say(channel, "@hearth ping")
    await world.answered(question)
    assert [post.versions for post in platform.posts(question)] == [["PONG"]]
    assert platform.count("edit") == platform.count("delete") == 0


async def test_a_whole_answer_in_the_first_chunk_leaves_no_draft(world, platform, model, channel):
    model.reply = ["The whole answer.", finish := asyncio.Event()]
    question = await platform.say(channel, "@hearth ping")
    await until(lambda: platform.answers(question))
    finish.set()
    assert await world.answered(question) == ["The whole answer."]


async def test_a_slow_answer_shows_a_sign_and_then_streams_into_one_message(world, platform, model, channel):
    begin, go_on, finish = asyncio.Event(), asyncio.Event(), asyncio.Event()
    model.reply = [begin, "One [m", go_on, "9]. Two.", finish, " Three."]
    question = await platform.say(channel, "@hearth count")
    await until(lambda: platform.signs)
    assert platform.answers(question) == []
    begin.set()
    await until(lambda: platform.answers(question))
    go_on.set()
    await until(lambda: "Two." in platform.answers(question)[0])
    finish.set()
    await world.answered(question)

    [post] = platform.posts(question)
    assert post.versions == ["One ▍", "One. Two. ▍", "One. Two. Three."]
    if platform.name == "slack":
        await until(lambda: not platform.reactions)


@pytest.mark.parametrize("fault", ["429", "500", "hang"])
async def test_failing_signs_and_updates_do_not_hold_up_the_answer(world, platform, model, channel, fault):
    for action in ("sign", "edit"):
        platform.fail(action, *[Hold(applied=False) if fault == "hang" else fault for _ in range(100)])
    model.reply = ["One.", go_on := asyncio.Event(), " Two.", finish := asyncio.Event(), " Three."]
    question = await platform.say(channel, "@hearth count")
    await until(lambda: platform.answers(question))
    go_on.set()
    await until(lambda: platform.count("edit"))
    finish.set()
    assert await world.answered(question, seconds=10) == ["One. Two. Three."]


async def test_a_draft_that_is_slow_to_post_or_to_delete_does_not_hold_up_the_answer(world, platform, model, channel):
    await world.ask(channel)
    platform.fail("post", posting := Hold(applied=True))
    platform.fail("delete", deleting := Hold(applied=False))
    model.reply = ["One.", finish := asyncio.Event(), " Two."]
    question = await platform.say(channel, "@hearth count")
    await posting.reached.wait()
    finish.set()
    if platform.name == "discord":  # discord.py sends a route's requests one at a time until it knows their limit
        await asyncio.sleep(1)
        posting.release.set()
    await until(lambda: "One. Two." in platform.answers(question), 10)
    posting.release.set()
    await deleting.reached.wait()
    deleting.release.set()
    assert await world.answered(question) == ["One. Two."]


async def test_a_draft_that_someone_deleted_is_replaced(world, platform, model, channel):
    model.reply = ["One.", finish := asyncio.Event(), " Two."]
    question = await platform.say(channel, "@hearth count")
    [draft] = await until(lambda: platform.posts(question))
    await platform.delete(draft)
    finish.set()
    assert await world.answered(question) == ["One. Two."]


@pytest.mark.parametrize("faults", [["429", "429"], ["500"], ["lost"], ["500", "lost"]], ids="-".join)
async def test_a_failed_post_ends_as_exactly_one_answer(world, platform, model, channel, faults):
    platform.fail("post", *faults)
    assert await world.ask(channel) == ["PONG"]
    assert len(model.requests) == 1


async def test_a_lost_response_is_not_confused_with_an_earlier_answer(world, platform, model, channel):
    direct = await platform.channel("direct")
    model.script([0.3, "first"], "second", "third")
    platform.fail("post", None, "500", None, "lost")
    for text in ("one", "two"):
        await platform.say(direct, text)
    assert await world.ask(direct, "three") == ["first", "second", "third"]


async def test_a_draft_whose_response_was_lost_still_becomes_the_answer(world, platform, model, channel):
    platform.fail("post", "lost")
    model.reply = ["One.", finish := asyncio.Event(), " Two."]
    question = await platform.say(channel, "@hearth count")
    await until(lambda: platform.answers(question))
    finish.set()
    assert await world.answered(question) == ["One. Two."]


async def test_a_post_that_can_never_succeed_is_given_up_and_audited(world, platform, model, channel):
    model.reply = [finish := asyncio.Event(), "PONG"]
    question = await platform.say(channel, "@hearth ping")
    await until(lambda: model.requests)
    del platform.channels[channel]
    finish.set()
    await until(lambda: world.sql("SELECT FROM audit WHERE action = 'reply.undelivered' AND message = $1", question.id))
    assert "PONG" not in await world.dump()


async def test_long_code_and_a_table_are_split_with_fences_closed_and_code_unchanged(world, platform, model, channel):
    code = [f"    print('**x** <b> & line {number}')  # _y_" for number in range(130)]
    model.reply = "**Look:**\n\n```python\n" + "\n".join(code) + "\n```\n\n| a | b |\n|---|---|\n| **x** | 2 |\n"
    platform.fail("post", None, "lost")

    parts = await world.ask(channel)

    assert len(parts) > 1
    assert all(part.count("```") % 2 == 0 for part in parts)
    *blocks, table = [block for part in parts for block in re.findall(r"```\w*\n(.*?)\n```", part, re.DOTALL)]
    assert platform.code_in("\n".join(blocks)).split("\n") == code
    assert table == "a  b\n-  -\nx  2"


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_model_can_notify_nobody_and_have_nothing_fetched(world, platform, model, channel, streamed):
    go_on, finish = asyncio.Event(), asyncio.Event()
    model.reply = ["First.\n\n", go_on, HOSTILE, finish, "Last."] if streamed else HOSTILE + "Last."
    question = await platform.say(channel, "@hearth misbehave")
    if streamed:
        await until(lambda: platform.answers(question))
        go_on.set()
        await asyncio.sleep(1.5)  # time for an update, which the adapter may refuse to make
        finish.set()

    [answer] = await world.answered(question)

    assert answer.endswith("Last.")
    assert re.search(r"click \([<`]https://evil.example/c[>`]\)", answer)
    assert (platform.notified, platform.fetched) == ([], [])


async def test_a_model_that_stays_silent_posts_no_marker_but_a_plain_notice(world, model, channel):
    model.reply = ["<think>", "nothing to add", "</think>", " "]
    [answer] = await world.ask(channel)
    assert "no usable answer" in answer
    assert "think" not in answer


async def test_an_answer_that_is_withdrawn_while_it_is_being_resumed_is_written_again(world, platform, model, channel):
    source = await platform.say(channel, "teh plan", "bob")
    model.script("Old", "New")
    platform.fail("post", "500")
    platform.fail("history", looking := Hold(applied=True))
    question = await platform.say(channel, "@hearth what is the plan?")
    await looking.reached.wait()
    await platform.edit(source, "the plan")
    await until(lambda: world.sql("SELECT FROM inbox WHERE NOT answered"))
    looking.release.set()
    assert await world.answered(question) == ["New"]


@on_slack
async def test_a_draft_goes_even_if_its_answer_is_withdrawn_on_the_way(world, platform, model, channel):
    source = await platform.say(channel, "teh plan", "bob")
    platform.fail("post", draft := Hold(applied=True), answer := Hold(applied=True))
    model.reply = ["One.", finish := asyncio.Event(), " Two."]
    question = await platform.say(channel, "@hearth what is the plan?")
    await draft.reached.wait()
    finish.set()
    await answer.reached.wait()
    await platform.edit(source, "the plan")
    await until(lambda: world.sql("SELECT FROM inbox WHERE NOT answered"))
    answer.release.set()
    await world.answered(question)
    draft.release.set()
    await until(lambda: platform.answers(question) == ["One. Two."])
