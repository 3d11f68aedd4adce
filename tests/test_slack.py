"""What is particular to Slack."""

import asyncio

import pytest
from aiohttp import web

from hearth_adapters.slack import parser
from tests.fakes.platform import Hold
from tests.fakes.slack import FakeSlack
from tests.harness import until
from tests.only import on_slack

pytestmark = on_slack


async def test_a_message_is_acknowledged_only_after_it_is_committed(world, platform, channel):
    async with world.blocked_at("entries") as is_waiting:
        await platform.say(channel, "hello")
        await until(is_waiting)
        await asyncio.sleep(0.2)
        assert platform.unacked
    await until(lambda: not platform.unacked)
    assert await world.value("SELECT text FROM entries") == "hello"


async def test_a_message_that_could_not_be_stored_comes_again(world, platform, channel):
    await world.sql("ALTER TABLE entries ADD CONSTRAINT refuse CHECK (false)")
    question = await platform.say(channel, "@hearth ping")
    await asyncio.sleep(0.5)
    await world.sql("ALTER TABLE entries DROP CONSTRAINT refuse")
    assert await world.answered(question) == ["PONG"]


async def test_events_that_it_has_no_use_for_are_acknowledged(world, platform, channel):
    await platform.emit({"type": "reaction_added", "reaction": "tada", "item": {"channel": channel}})
    await platform.emit({"type": "something_new"})
    await platform.emit({"type": "message", "channel": channel})
    await platform.say(channel, "@hearth has joined the channel", subtype="channel_join")
    await until(lambda: not platform.unacked)
    assert await world.sql("SELECT FROM entries") == []


async def test_another_workspaces_events_are_not_stored(world, platform, channel):
    event = {"type": "message", "channel": "C0ELSEWHERE", "user": "U0OUTSIDER", "text": "marzipan", "ts": "1.000001"}
    await platform.emit(event, team="T0OTHER")
    await until(lambda: not platform.unacked)
    assert "marzipan" not in await world.dump()


async def test_markup_is_stored_as_people_read_it(world, platform, channel):
    said = await platform.say(channel, "", deliver=False)
    said.text = "<!here> <@U0BOB>, see <#C1|ops> &amp; "
    said.text += "<https://a.example/?x=1&amp;y=2|the plan> or <http://b.example|b.example> &lt;3"
    await platform.deliver(said)
    await world.stored(said)
    stored = await world.value("SELECT text FROM entries")
    assert stored == "@here @bob, see #ops & the plan (https://a.example/?x=1&y=2) or http://b.example <3"


async def test_a_forwarded_mention_is_read_but_not_answered(world, platform, channel):
    await platform.say(channel, "fyi", attachments=[{"is_share": True, "from_url": "x", "text": "<@U0HEARTH> old ask"}])
    await world.settle(channel)
    assert await world.value("SELECT text FROM entries ORDER BY id") == "fyi\n@hearth old ask"
    assert platform.all_answers() == []


async def test_deleting_a_threads_first_post_keeps_its_replies(world, platform, channel):
    root = await platform.say(channel, "marzipan")
    await platform.say(channel, "a reply", thread=root)
    await platform.delete(root)
    prompt = await world.prompt_for(channel, thread=root)
    assert "a reply" in prompt.text
    assert "marzipan" not in await world.dump()


async def test_two_edits_within_a_second_keep_the_later(world, platform, channel):
    said = await platform.say(channel, "one")
    await platform.edit(said, "two")
    await platform.edit(said, "three")
    await world.settle(channel)
    assert await world.value("SELECT text FROM entries WHERE external_id = $1", said.id) == "three"


async def test_a_rate_limited_name_lookup_holds_up_no_answer(world, platform, channel):
    platform.fail("user", *["429"] * 100)
    assert "U0BOB asks" in (await world.prompt_for(channel, user="bob")).text


async def test_the_token_is_sent_only_to_slacks_file_host(world, platform, model, channel):
    async with FakeSlack() as elsewhere:
        elsewhere.files["F1"] = b"only the token gets this"
        shared = {"id": "F1", "name": "a.txt", "mimetype": "text/plain", "url_private": f"{elsewhere.url}/files/F1"}
        [answer] = await world.ask(channel, subtype="file_share", files=[shared])
    assert "could not be downloaded" in answer
    assert "only the token" not in model.requests[0].text


async def test_a_sign_in_page_is_not_taken_for_the_file(world, platform, model, channel):
    platform.scopes.remove("files:read")
    [answer] = await world.ask(channel, file=("a.csv", "text/csv", b"a,b"))
    assert "could not be downloaded" in answer
    assert "Sign in" not in model.requests[0].text


async def test_a_shared_channels_file_is_looked_up(world, platform, channel):
    platform.files["F9"] = b"marzipan"
    stub = {"id": "F9", "file_access": "check_file_info"}
    assert "marzipan" in (await world.prompt_for(channel, subtype="file_share", files=[stub])).text


@pytest.mark.slow
async def test_many_slow_answers_leave_enough_edits_to_finish_them_all(world, platform, model):
    channels = [await platform.channel() for _ in range(30)]
    await world.start()
    for channel in channels:
        await world.caught_up(channel)
    model.reply = [step for _ in range(6) for step in ("word ", 1)] + ["end"]
    questions = [await platform.say(channels[number % 30], "@hearth go on") for number in range(60)]
    answers = [await world.answered(question, 40) for question in questions]
    assert answers == [["word " * 6 + "end"]] * 60
    assert 0 < platform.count("edit") <= 50
    assert platform.count("delete") == 0


async def test_an_answer_that_meets_a_missing_scope_waits_for_it_and_fails_readiness(world, platform, channel):
    platform.scopes.remove("chat:write")
    question = await platform.say(channel, "@hearth ping")
    await until(lambda: platform.count("post") == 2)
    assert not (await world.hearth.readiness())["slack"]
    platform.scopes.add("chat:write")
    assert await world.answered(question) == ["PONG"]


async def test_slow_name_lookups_for_many_speakers_overlap(world, platform, channel, monkeypatch):
    monkeypatch.setattr(parser, "LIVE_PATIENCE", 600)  # so one after another, they would never all be reached
    platform.fail("user", *(holds := [Hold(applied=False) for _ in range(12)]))
    for number in range(12):
        await platform.say(channel, "hello", f"person{number}")
    await until(lambda: all(hold.reached.is_set() for hold in holds))


async def test_a_channel_whose_id_changes_keeps_its_memory(world, platform, channel):
    await world.stored(fact := await platform.say(channel, "marzipan"))
    renamed = await platform.channel()
    platform.messages[renamed].append(fact)
    fact.text = "hidden"
    await platform.emit({"type": "channel_id_changed", "old_channel_id": channel, "new_channel_id": renamed})
    await until(lambda: not platform.unacked)
    assert "marzipan" in (await world.prompt_for(renamed)).text


@pytest.mark.parametrize("told_by", ["file_deleted", "message_changed"])
async def test_a_deleted_file_is_erased_and_its_message_kept(world, platform, channel, told_by):
    said = await platform.say(channel, "see this", file=("nougat.txt", "text/plain", b"marzipan"))
    await until(lambda: world.sql("SELECT FROM entries WHERE kind = 'passage'"))
    file_id = said.extra["files"][0]["id"]
    said.extra["files"] = [{"id": file_id, "mode": "tombstone"}]
    if told_by == "file_deleted":
        await platform.emit({"type": "file_deleted", "file_id": file_id})
    else:
        await platform.preview(said, "")
    await until(lambda: not platform.unacked)
    dump = await world.dump()
    assert [word for word in ("marzipan", "nougat", "see this") if word in dump] == ["see this"]


async def test_an_answer_outlasts_the_workspaces_move_into_an_enterprise(world, platform, channel):
    platform.fail("post", web.json_response({"ok": False, "error": "org_login_required"}))
    assert await world.ask(channel) == ["PONG"]


async def test_a_server_that_is_stopped_clears_the_sign_on_its_last_answer(platform, model, hearth):
    channel = await platform.channel()
    server = await hearth.serve(platform, **model.env)
    model.reply = [finish := asyncio.Event(), "PONG"]
    platform.fail("unsign", "429")
    question = await platform.say(channel, "@hearth ping")
    await until(lambda: platform.reactions and model.requests)
    server.terminate()
    finish.set()
    assert await server.wait() == 0
    assert (platform.answers(question), platform.reactions) == (["PONG"], set())


async def test_a_rush_of_questions_gets_no_more_signs_than_slack_allows(world, platform, model, channel):
    platform.speed, model.reply = 10**6, [finish := asyncio.Event(), "PONG"]
    questions = [await platform.say(channel, "@hearth ping", user=["alice", "bob"][n % 2]) for n in range(56)]
    await until(lambda: len(model.requests) == 56 and len(platform.signs) >= 50, 60)
    finish.set()
    assert [await world.answered(question) for question in questions] == [["PONG"]] * 56
    assert len(platform.signs) == 50
