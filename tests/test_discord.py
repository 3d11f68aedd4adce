"""What is particular to Discord."""

from tests.fakes.discord import BOT_ROLE, CREATE_THREADS, FOREIGN, HISTORY, reply, user
from tests.harness import until
from tests.only import on_discord

pytestmark = on_discord


async def test_picking_the_bots_role_counts_as_a_mention(world, channel):
    assert (await world.prompt_for(channel, f"hello <@&{BOT_ROLE}>")).question == "hello @hearth"


async def test_a_reply_to_hearth_with_the_ping_on_counts_as_a_mention(world, channel):
    assert await world.ask(channel, "and then?", type=19, mentions=[user("hearth")]) == ["PONG"]


async def test_the_thread_is_named_after_the_question(world, platform, channel):
    question = await platform.say(channel, "@hearth when is\nthe deploy?")
    await world.answered(question)
    assert platform.channels[question.id]["name"] == "when is the deploy?"


async def test_a_forum_post_is_answered_in_place_from_the_forums_memory(world, platform, model):
    forum = await platform.channel("forum")
    solved = await platform.forum_post(forum, "Printer jams", "fixed by replacing roller B", deliver=False)
    await platform.archive(solved.thread)
    await world.start()
    model.reply = lambda request: f"Roller B {request.label('roller B')}"

    [answer] = await world.answered(await platform.forum_post(forum, "The printer jams again", "@hearth any idea?"))

    assert platform.link(solved) in answer
    assert model.requests[0].question == "The printer jams again\n@hearth any idea?"


async def test_a_private_thread_and_its_parent_share_nothing(world, platform, channel):
    private = await platform.channel("private thread", parent=channel)
    await platform.say(channel, "outside is nougat")
    await platform.say(private, "inside is marzipan")
    inside = await world.prompt_for(private, "@hearth inside or outside?")
    outside = await world.prompt_for(channel, "@hearth inside or outside?")
    assert ("marzipan" in inside.text, "nougat" in inside.text) == (True, False)
    assert ("marzipan" in outside.text, "nougat" in outside.text) == (False, True)


async def test_a_mention_in_a_thread_that_was_archived_while_down_is_answered(world, platform, channel):
    root = await platform.say(channel, "a topic")
    await world.stop()
    question = await platform.say(channel, "@hearth well?", thread=root)
    await platform.archive(root.id)
    await world.start()
    assert await world.answered(question) == ["PONG"]


async def test_deleting_a_thread_erases_its_messages(world, platform, channel):
    root = await platform.say(channel, "a topic")
    await world.stored(await platform.say(channel, "marzipan", thread=root))
    await platform.delete_channel(root.id)
    await until(lambda: world.sql("SELECT FROM entries WHERE deleted"))
    assert [row["text"] for row in await world.sql("SELECT text FROM entries ORDER BY id")] == ["a topic", ""]


async def test_without_the_right_to_open_threads_it_answers_in_the_channel(world, platform):
    platform.permissions &= ~CREATE_THREADS
    channel = await platform.channel()
    await world.start()
    await world.ask(channel)
    assert [(said.text, said.thread) for said in platform.messages[channel]][1:] == [("PONG", None)]


async def test_without_the_right_to_read_history_it_admits_the_gap(world, platform):
    platform.permissions &= ~HISTORY
    channel = await platform.channel()
    await world.start()
    [answer] = await world.ask(channel)
    assert "I may have missed something" in answer


async def test_in_a_server_that_is_not_approved_it_says_so_once_and_stores_nothing(world, platform, model):
    foreign, home = await platform.channel(guild=FOREIGN, name="hideout"), await platform.channel()
    await platform.say(foreign, "marzipan before", "outsider")
    for _ in range(2):
        await world.start()
        for _ in range(2):
            await platform.say(foreign, "@hearth marzipan?", "outsider")
        await until(platform.all_answers)
        await world.settle(home)
        await world.stop()

    [notice] = platform.all_answers()
    assert "not set up for this server" in notice
    assert model.requests == []
    dump = await world.dump()
    assert not any(word in dump for word in ("marzipan", "outsider", "hideout", foreign))


async def test_a_listed_server_is_served(world, platform):
    foreign = await platform.channel(guild=FOREIGN)
    await world.start(platform.adapter(server_ids=f"123, {FOREIGN}"))
    assert await world.ask(foreign, user="outsider") == ["PONG"]
    assert await world.ask(await platform.channel("direct"), "hello", user="outsider") == ["PONG"]


async def test_it_waits_for_a_gateway_that_is_down_at_first(world, platform):
    platform.refuse_sockets(seconds=1)
    channel = await platform.channel()
    await world.start()
    assert await world.ask(channel) == ["PONG"]


async def test_if_no_thread_can_be_opened_it_answers_in_the_channel(world, platform, model, channel):
    platform.has_room_for_threads = False
    await world.ask(channel)
    assert (platform.all_answers(), len(model.requests)) == (["PONG"], 1)


async def test_a_first_direct_message_survives_a_failed_membership_lookup(world, platform, channel):
    platform.fail("user", "500")
    assert await world.ask(await platform.channel("direct"), "hello") == ["PONG"]


async def test_a_channel_that_is_hidden_from_hearth_keeps_its_name_and_counts_as_private(world, platform, channel):
    await world.stored(await platform.say(hidden := await platform.channel(name="plans"), "marzipan"))
    for _ in range(2):
        await platform.hide(hidden)
    described = "SELECT name FROM channels WHERE external_id = $1 AND kind = 'private'"
    await until(lambda: world.value(described, hidden))
    await world.settle(channel)
    assert await world.value(described, hidden) == "plans"


async def test_an_answer_outlasts_a_token_that_is_refused(world, platform, channel):
    platform.fail("post", reply({"message": "401: Unauthorized", "code": 0}, 401))
    assert await world.ask(channel) == ["PONG"]
