"""Saving, recalling, summarising and forgetting, from chat."""

import asyncio
import random
import string

import pytest

from tests import samples
from tests.fakes.model import Fail
from tests.fakes.platform import Hold
from tests.harness import until
from tests.only import on_slack

DAY = 86_400


async def chatter(world, channel, count):
    for number in range(count):
        said = await world.platform.say(channel, f"routine update {number}", "bob")
    await world.stored(said)


async def summarised(world):
    return await until(lambda: world.value("SELECT text FROM entries WHERE kind = 'summary'"))


async def test_a_note_is_saved_without_a_model_and_outranks_talk(world, platform, model, channel):
    note = await platform.say(channel, "@hearth remember that the wifi is called heron #office")
    assert await world.answered(note) == ["Saved as a note."]
    await platform.say(channel, "what is the wifi called? the wifi is called something odd", "bob")

    [answer] = await world.ask(channel, "@hearth What do you remember about the wifi?")

    assert answer.index("saved a note") < answer.index("something odd")
    assert platform.link(note) in answer
    assert answer.count("heron") == 1
    assert model.requests == []


async def test_editing_the_command_rewrites_the_note_and_deleting_it_erases_it(world, platform, channel):
    note = await platform.say(channel, "@hearth remember the door code is marzipan")
    await world.answered(note)
    await platform.edit(note, "@hearth remember the door code is nougat")
    assert "nougat" in (await world.ask(channel, "@hearth what do you remember?"))[0]
    assert "marzipan" not in await world.dump()
    await platform.delete(note)
    await world.settle(channel)
    assert "nougat" not in await world.dump()


@on_slack
async def test_an_edit_that_was_refused_is_not_saved_later(world, platform, channel):
    await world.answered(note := await platform.say(channel, "@hearth remember the door code is marzipan"))
    workspace = await world.value("SELECT 'workspace:' || id FROM workspaces")
    await world.sql("INSERT INTO tuples VALUES ($1, $2, $3)", *(block := (workspace, "blocked", "person:U0ALICE")))
    await platform.edit(note, "@hearth remember the door code is nougat")
    await world.settle(channel)
    await world.revoke(block)
    read_until = await world.value("SELECT read_until FROM channels")
    await platform.invite(channel)
    await until(lambda: world.value("SELECT read_until > $1 FROM channels", read_until))
    assert await world.sql("SELECT text FROM entries WHERE kind = 'memory' AND NOT deleted") == []


@on_slack
async def test_an_edited_note_is_rewritten_once_though_the_database_fails_halfway(world, platform, channel):
    await world.answered(note := await platform.say(channel, "@hearth remember the door code is marzipan"))
    async with world.blocked_at("audit") as is_waiting:
        await platform.edit(note, "@hearth remember the door code is nougat")
        writers = "FROM pg_stat_activity WHERE datname = current_database() AND query LIKE '%INSERT INTO audit%'"
        await until(is_waiting)
        await until(lambda: world.sql(f"SELECT pg_terminate_backend(pid) {writers} AND wait_event_type = 'Lock'"))
    await world.settle(channel)
    notes = await world.sql("SELECT text FROM entries WHERE kind = 'memory' AND NOT deleted")
    assert [row["text"] for row in notes] == ["the door code is nougat"]


@on_slack
async def test_a_newer_decision_supersedes_and_the_answer_gives_its_age(world, platform, model):
    channel = await platform.channel()
    await world.start(stale_hours=2400)
    await world.ask(channel, "@hearth remember decision: use RabbitMQ for the job queue", age=90 * DAY)
    await world.ask(channel, "@hearth remember decision: use RabbitMQ for the audit feed", age=80 * DAY)
    [saved] = await world.ask(channel, "@hearth remember we decided to use Redis for the job queue", age=21 * DAY)
    assert "supersedes" in saved
    assert "RabbitMQ for the job queue" in saved
    model.reply = lambda request: (
        "Redis " + next(x.split()[0] for x in request.text.splitlines() if "(saved" in x and "Redis" in x)
    )

    [answer] = await world.ask(channel, "@hearth is it RabbitMQ?")

    assert '(saved decision, since superseded): "use RabbitMQ for the job' in model.requests[0].text
    assert '(saved decision): "use RabbitMQ for the audit' in model.requests[0].text
    assert answer.endswith("_The evidence is 3 weeks old._")


async def test_forgetting_shows_what_would_go_and_waits_for_the_askers_yes(world, platform, model, channel):
    mine = await platform.say(channel, "my phone number is marzipan 555")
    await platform.say(channel, "my phone is nougat", "bob")
    model.reply = lambda request: f"It is marzipan {request.label('555')}"
    await world.ask(channel, "@hearth how do I ring alice?", user="bob")
    request = await platform.say(channel, "@hearth forget marzipan")

    [proposal] = await world.answered(request)
    assert platform.link(mine) in proposal
    model.reply = "PONG"
    assert (await world.ask(channel, "@hearth yes", user="bob", thread=request))[-1] == "PONG"
    assert "marzipan" in await world.dump()

    assert (await world.ask(channel, "@hearth Yes!", thread=request))[-1].startswith("Forgotten")
    await world.stop()
    await world.start()  # the platform still shows it all, and catching up reads it again
    await world.ask(channel)
    dump = await world.dump()
    assert ("marzipan" in dump, "nougat" in dump) == (False, True)


@pytest.mark.parametrize(("asker", "is_gone"), [("alice", False), ("admin", True), ("bob", True)])
async def test_people_forget_their_own_words_and_admins_anyones(world, platform, channel, asker, is_gone):
    said = await platform.say(channel, "the launch is called marzipan", "bob")
    request = await platform.say(channel, "@hearth forget the launch", asker)
    await world.answered(request)
    await world.ask(channel, "@hearth yes", user=asker, thread=request)
    assert await world.value("SELECT deleted FROM entries WHERE external_id = $1", said.id) is is_gone


@on_slack
@pytest.mark.parametrize(("reply", "kept"), [("no", ["one", "two"]), ("yes 1", ["one"]), ("yes 7", ["one", "two"])])
async def test_forgetting_can_be_declined_or_narrowed(world, platform, channel, reply, kept):
    for word in ("one", "two"):
        await platform.say(channel, f"secret {word}")
    request = await platform.say(channel, "@hearth forget what I said about the secret")
    await world.answered(request)
    await world.ask(channel, f"@hearth {reply}", thread=request)
    left = await world.sql("SELECT text FROM entries WHERE text LIKE 'secret%' ORDER BY id")
    assert [row[0].split()[1] for row in left] == kept


@on_slack
async def test_forget_me_takes_all_of_ones_own_and_an_expired_request_nothing(world, platform, channel):
    await platform.say(channel, "marzipan")
    await platform.say(channel, "nougat", "bob")
    request = await platform.say(channel, "@hearth forget me")
    await world.answered(request)
    await world.sql("UPDATE confirmations SET expires_at = now()")
    assert "expired" in (await world.ask(channel, "@hearth yes", thread=request))[-1]
    await world.ask(channel, "@hearth forget everything I said", thread=request)
    await world.ask(channel, "@hearth confirm", thread=request)
    dump = await world.dump()
    assert ("marzipan" in dump, "nougat" in dump) == (False, True)


async def test_a_source_deleted_while_the_model_writes_is_not_told(world, platform, model, channel):
    fact = await platform.say(channel, "the codeword is marzipan", "bob")
    model.script([finish := asyncio.Event(), "It is marzipan."], "I do not know.")
    question = await platform.say(channel, "@hearth codeword?")
    await until(lambda: model.requests)
    await platform.delete(fact)
    await until(lambda: world.sql("SELECT FROM entries WHERE deleted"))
    finish.set()
    assert await world.answered(question) == ["I do not know."]


@on_slack
async def test_an_answer_waiting_in_the_outbox_is_withdrawn_with_its_source(world, platform, model, channel):
    fact = await platform.say(channel, "the codeword is marzipan", "bob")
    model.script("It is marzipan.", "I do not know.")
    platform.fail("post", *["429"] * 100)
    question = await platform.say(channel, "@hearth codeword?")
    await until(lambda: platform.count("post"))
    await platform.delete(fact)
    await until(lambda: world.sql("SELECT FROM entries WHERE deleted"))
    assert "marzipan" not in await world.dump()
    platform.faults.clear()
    assert await world.answered(question) == ["I do not know."]


@on_slack
async def test_an_answer_already_on_its_way_is_posted_once_but_not_kept(world, platform, model, channel):
    fact = await platform.say(channel, "the codeword is marzipan", "bob")
    model.reply = "It is marzipan."
    platform.fail("post", hold := Hold(applied=True))
    question = await platform.say(channel, "@hearth codeword?")
    await hold.reached.wait()
    await platform.delete(fact)
    await until(lambda: world.sql("SELECT FROM entries WHERE deleted"))
    hold.release.set()
    assert await world.answered(question) == ["It is marzipan."]
    assert "marzipan" not in await world.dump()


async def test_a_catch_up_notices_deletions_that_it_missed(world, platform, channel):
    kept, gone = await platform.say(channel, "nougat"), await platform.say(channel, "marzipan")
    await world.stored(reply := await platform.say(channel, "liquorice", thread=kept))
    await world.stop()
    await platform.delete(gone)
    await platform.delete(reply)
    await world.start()
    await until(lambda: world.value("SELECT count(*) = 2 FROM entries WHERE deleted"))
    assert [row[0] for row in await world.sql("SELECT text FROM entries WHERE NOT deleted")] == ["nougat"]


async def test_a_catch_up_notices_a_thread_that_is_gone(world, platform, channel):
    root = await platform.say(channel, "a topic")
    await world.stored(await platform.say(channel, "marzipan", thread=root))
    await world.stop()
    platform.messages[channel].clear()
    platform.channels.pop(root.id, None)
    await world.start()
    await until(lambda: world.value("SELECT bool_and(deleted) FROM entries"))


@on_slack
async def test_a_forgotten_persons_name_comes_back_only_when_they_speak(world, platform, channel, hearth):
    await world.stored(await platform.say(channel, "marzipan", "bob"))
    await world.stop()
    await hearth.ok("forget", "--user", "bob")
    await world.start()
    await world.ask(channel)
    assert await world.sql("SELECT FROM people WHERE name = 'bob'") == []
    assert "bob asks" in (await world.prompt_for(channel, user="bob")).text


@on_slack
async def test_words_inside_commands_can_be_forgotten_too(world, platform, channel):
    await platform.say(
        channel, "@hearth remember my door code is marzipan 91000", age=9 * DAY
    )  # stale: it made no note
    await world.ask(channel, "@hearth what do you remember about marzipan 91000")
    request = await platform.say(channel, "@hearth forget 91000 marzipan")
    await world.answered(request)
    assert "in the thread where I asked" in (await world.ask(channel, "@hearth yes"))[0]
    await world.ask(channel, "@hearth yes", thread=request)
    assert "marzipan" not in await world.dump()


@on_slack
async def test_rewording_a_note_from_chat_erases_its_old_words(world, channel, hearth):
    await world.ask(channel, "@hearth remember the code is marzipan")
    note = await world.value("SELECT external_id FROM entries WHERE kind = 'memory'")
    await hearth.ok("memory", "edit", note, "the code is nougat", "--channel", channel)
    dump = await world.dump()
    assert ("marzipan" in dump, "nougat" in dump) == (False, True)


async def test_keys_are_redacted_before_storage_and_identifiers_survive(world, platform, channel):
    key = "ghp_" + "".join(random.Random(1).choices(string.ascii_letters + string.digits, k=36))
    kept = "9fceb02d0ae598e95dc970b74767f19372d61af8 123e4567-e89b-12d3-a456-426614174000 ERR_POOL_EXHAUSTED"
    await platform.say(channel, f"é use {key} for the key commit {kept}")
    prompt = await world.prompt_for(
        channel, f"@hearth is {key} valid?", file=("a.env", "text/plain", f"T={key}".encode())
    )
    assert f"é use [redacted] for the key commit {kept}" in prompt.text
    assert key not in prompt.text + await world.dump()


@pytest.mark.slow
@on_slack
async def test_the_summary_rolls_on_after_fifty_messages_and_is_rebuilt_without_an_erased_one(
    world, platform, model, channel
):
    model.summary = lambda request: "They chose marzipan." if "marzipan" in request.text else "Routine."
    fact = await platform.say(channel, "we chose marzipan")
    await chatter(world, channel, 48)
    await asyncio.sleep(4)
    assert model.summary_requests == []
    await chatter(world, channel, 2)
    assert await summarised(world) == "They chose marzipan."

    await chatter(world, channel, 50)
    await until(lambda: world.value("SELECT count(*) = 2 FROM audit WHERE action = 'summary'"))
    assert '"They chose marzipan."' in model.summary_requests[1].text
    assert "we chose marzipan" not in model.summary_requests[1].text
    model.reply = "Marzipan, I believe."
    assert "They chose marzipan." in (await world.prompt_for(channel, "@hearth routine update?")).text

    await asyncio.sleep(4)  # so that nothing but the deletion sets off the rebuild
    await platform.delete(fact)
    await until(lambda: world.sql("SELECT FROM entries WHERE deleted AND external_id = $1", fact.id))
    assert "arzipan" not in await world.dump()
    assert await summarised(world) == "Routine."

    calls = len(model.summary_requests)
    await platform.edit(platform.messages[channel][0], "edited")
    await asyncio.sleep(4)
    assert len(model.summary_requests) == calls  # not again within the hour


@on_slack
async def test_backfilled_history_is_not_summarised(world, platform, model):
    channel = await platform.channel()
    for number in range(80):
        await platform.say(channel, f"old news {number}")
    await world.start()
    await world.caught_up(channel)
    await chatter(world, channel, 1)
    await asyncio.sleep(4)
    assert model.summary_requests == []


async def test_catch_me_up_covers_a_thread_or_a_span_of_the_channel(world, platform, model, channel):
    await platform.say(channel, "ancient news", age=9 * DAY)
    await platform.say(channel, "older news", age=3 * DAY)
    root = await platform.say(channel, "the launch thread")
    reply = await platform.say(channel, "it slips to May", "bob", thread=root)
    await platform.say(channel, "lunch is pizza")
    model.reply = lambda request: f"- It slips {request.label('May')}"

    def seen():
        return [
            word
            for word in ("ancient", "older news", "launch", "pizza")
            if word in model.requests[-1].text.split("<chat part")[-1]
        ]

    [answer] = await world.ask(channel, "@hearth catch me up", thread=root)
    assert platform.link(reply) in answer
    assert seen() == ["launch"]
    await world.ask(channel, "@hearth Catch me up!")
    assert seen() == ["launch", "pizza"]
    await world.ask(channel, "@hearth catch me up on the last 5 days")
    assert seen() == ["older news", "launch", "pizza"]
    assert "could not tell when" in (await world.ask(channel, "@hearth catch me up since whenever"))[0]


async def test_a_shared_document_is_found_later_cited_by_name_and_goes_with_its_message(
    world, platform, model, channel
):
    shared = await platform.say(channel, "", file=("lease.pdf", "application/pdf", samples.pdf("The rent is marzipan")))
    await until(lambda: world.sql("SELECT FROM entries WHERE kind = 'passage'"), 60)
    model.reply = lambda request: f"See {request.label('rent is')}"

    [answer] = await world.ask(channel, "@hearth what is the rent?")

    assert ("alice in lease.pdf" if platform.name == "lark" else "1: lease.pdf") in answer
    assert platform.link(shared) in answer
    await platform.delete(shared)
    await world.settle(channel)
    assert "marzipan" not in await world.dump()


@on_slack
async def test_an_image_is_described_once_and_found_by_its_description(world, platform, model, channel):
    model.script("A whiteboard that says migrate on Friday.", "PONG")
    await platform.say(channel, "", file=("photo.png", "image/png", samples.png()))
    await until(lambda: world.sql("SELECT FROM entries WHERE kind = 'passage'"), 60)
    assert "migrate on Friday" in (await world.prompt_for(channel, "@hearth what was on the whiteboard?")).text
    [image] = model.requests[0].body["messages"][-1]["content"]
    assert image["image_url"]["url"].startswith("data:image/jpeg;base64,")
    assert (len(model.requests), await world.spent()) == (2, 220)


@on_slack
@pytest.mark.parametrize("blind", [Fail(400, "images are not supported"), "NO IMAGE"], ids=["refuses", "ignores"])
async def test_a_model_that_cannot_see_says_so(world, model, channel, blind):
    model.script(blind, "PONG")
    [answer] = await world.ask(channel, file=("photo.png", "image/png", samples.png()))
    assert answer == "PONG\n\nI could not read photo.png: the model cannot see images."
