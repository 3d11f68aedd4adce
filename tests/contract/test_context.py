import pytest

from tests.fakes.model import Search
from tests.harness import until


async def bury(world, channel, messages=30):
    """Push what came before out of the recent talk."""
    for number in range(messages):
        said = await world.platform.say(channel, f"standup note {number}: nothing new", "bob")
    await world.stored(said)


@pytest.mark.parametrize("kind", ["direct", "private", "public"])
async def test_nothing_crosses_channels(world, platform, model, channel, kind):
    elsewhere = await platform.channel(kind)
    await world.stored(await platform.say(elsewhere, "the vault codeword is marzipan"))
    await world.settle(elsewhere)
    await world.embedded()
    model.requests.clear()

    model.script(Search("vault codeword"), "PONG")
    await world.ask(channel, "@hearth what is the vault codeword?")

    assert len(model.requests) == 2
    assert not any("marzipan" in request.text for request in model.requests)
    assert "marzipan" in (await world.prompt_for(elsewhere, "@hearth what is the vault codeword?")).text


async def test_the_prompt_tells_speakers_apart(world, platform, channel):
    await platform.say(channel, "I'm on call, ask me and not @bob", "alice")
    prompt = await world.prompt_for(channel, "@hearth am I on call?", user="bob")
    assert prompt.line("on call").endswith(''' alice: "I'm on call, ask me and not @bob"''')
    assert prompt.text.endswith("bob asks:\nam I on call?")


async def test_a_threads_first_post_is_in_the_prompt(world, platform, channel):
    root = await platform.say(channel, "the budget is 4200 euros")
    for number in range(70):
        await platform.say(channel, f"reply {number}", "bob", thread=root)
    assert "4200 euros" in (await world.prompt_for(channel, "@hearth how much was that again?", thread=root)).text


async def test_a_thread_older_than_the_backfill_is_fetched_when_asked_in(world, platform):
    channel = await platform.channel()
    root = await platform.say(channel, "the budget is 4200 euros", age=9000)
    await platform.say(channel, "plus 300 for travel", thread=root, age=8000)
    for number in range(10):
        await platform.say(channel, f"note {number}")
    await world.start(backfill_messages=5)
    await world.caught_up(channel)

    prompt = await world.prompt_for(channel, "@hearth how much in all?", thread=root)

    assert "4200 euros" in prompt.text
    assert "300 for travel" in prompt.text


async def test_talk_between_two_mentions_is_in_the_prompt(world, platform, model, channel):
    model.script("It is on Thursday.", "PONG")
    first = await platform.say(channel, "@hearth when is the review?")
    await world.answered(first)
    await platform.say(channel, "moved to Friday", "bob", thread=first)

    prompt = await world.prompt_for(channel, "@hearth when?", thread=first)

    assert prompt.text.index("the review?") < prompt.text.index("on Thursday") < prompt.text.index("moved to Friday")


async def test_old_messages_are_found_by_keyword_and_by_meaning(world, platform, channel):
    await platform.say(channel, "ticket ZX-4471 is blocked on legal")
    await platform.say(channel, "(unrelated)")
    await platform.say(channel, "my puppy is ill, so I'm taking her to the vet")
    await bury(world, channel)
    await world.embedded()

    assert "blocked on legal" in (await world.prompt_for(channel, "@hearth any news of ZX-4471?")).text
    assert "to the vet" in (await world.prompt_for(channel, "@hearth whose dog was sick?")).text


async def test_the_search_tool_digs_further_and_its_results_can_be_cited(world, platform, model, channel):
    fact = await platform.say(channel, "invoice 881 was paid twice", age=86_400)  # or it comes as context
    await bury(world, channel)
    model.script(Search("invoice"), lambda request: f"Paid twice {request.label('881')}")

    [answer] = await world.ask(channel, "@hearth anything odd in the standup note?")

    first, second = model.requests
    assert "881" not in first.text
    call, result = second.body["messages"][-2:]
    assert call["tool_calls"][0]["id"] == result["tool_call_id"]
    assert platform.link(fact) in answer


async def test_a_citation_of_nothing_is_dropped(world, model, channel):
    model.reply = "It is done [m77]. See items[3]."
    [answer] = await world.ask(channel)
    assert answer.replace("\\", "") == "It is done. See items[3]."


async def test_history_in_pages_with_a_429_is_all_read(world, platform):
    channel = await platform.channel()
    for number in range(330):
        await platform.say(channel, f"note {number}", age=10_000 - number)
    platform.fail("history", None, "429", None, "500")
    await world.start()
    await world.caught_up(channel)
    assert await world.value("SELECT count(*) FROM entries") == 330


async def test_a_gap_in_the_history_is_admitted(world, platform):
    channel = await platform.channel()
    platform.fail("history", *["429"] * 100)
    await world.start()
    [answer] = await world.ask(channel)
    assert answer.startswith("PONG")
    assert "I may have missed something" in answer


async def test_joining_a_channel_reads_its_history_and_threads(world, platform, channel):
    joined = await platform.channel()
    root = await platform.say(joined, "where is the offsite?", deliver=False, age=10**6)
    await platform.say(joined, "in Lisbon", "bob", thread=root, deliver=False, age=10**6 - 60)
    if platform.name == "discord":
        await platform.archive(root.id)
    await platform.invite(joined)
    await world.caught_up(joined)
    assert "in Lisbon" in (await world.prompt_for(joined, "@hearth offsite?")).text


async def test_an_alert_with_no_text_is_read(world, platform, channel):
    await platform.alert(channel, "Disk almost full", "db-7 is at 97%")
    line = (await world.prompt_for(channel, "@hearth what fired?")).line("Disk almost full")
    assert "db-7 is at 97%" in line
    assert "robot (a bot)" in line


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_an_uploaded_csv_is_read(world, model, channel, encoding):
    table = "city,sales\nZürich,4711\n"
    answers = await world.ask(channel, "@hearth who sold most?", file=("q3.csv", "text/csv", table.encode(encoding)))
    assert answers == ["PONG"]
    assert f'<file name="q3.csv">\n[m1]\n{table}' in model.requests[0].text


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        (("cat.png", "image/png", b"\x89PNG"), "damaged"),
        (("core", "application/octet-stream", bytes(range(256)) * 20), "not text"),
        (("huge.log", "text/plain", b"x" * 51 * 2**20), "larger than 50 MB"),
    ],
    ids=["image", "binary", "huge"],
)
async def test_a_file_that_cannot_be_read_is_named_with_the_reason(world, channel, file, reason):
    [answer] = await world.ask(channel, file=file)
    assert f"I could not read {file[0]}" in answer
    assert reason in answer


async def test_edits_and_deletions_are_applied_and_late_copies_do_not_undo_them(world, platform, channel):
    edited = await platform.say(channel, "the door code is 1111")
    deleted = await platform.say(channel, "my password is marzipan")
    await world.stored(deleted)
    await world.embedded()
    await platform.edit(edited, "the door code is 2222")
    await platform.delete(deleted)
    edited.text, edited.extra = "the door code is 1111", {}
    await platform.deliver(edited)
    await platform.deliver(deleted)

    prompt = await world.prompt_for(channel, "@hearth door code and password?")

    assert "code is 2222" in prompt.text
    assert "code is 1111" not in prompt.text
    assert "marzipan" not in prompt.text + await world.dump()
    assert await world.sql("SELECT FROM embeddings JOIN entries m ON m.id = entry_id WHERE deleted") == []


async def test_a_deletion_that_overtakes_its_message_wins(world, platform, channel):
    said = await platform.say(channel, "@hearth marzipan", deliver=False)
    await platform.delete(said)
    await platform.deliver(said)
    await world.settle(channel)
    assert "marzipan" not in await world.dump()
    assert platform.all_answers() == []


async def test_deleting_a_channel_erases_its_messages(world, platform, channel):
    await world.stored(await platform.say(channel, "marzipan"))
    await platform.delete_channel(channel)
    await until(lambda: world.sql("SELECT FROM entries WHERE deleted"))
    assert "marzipan" not in await world.dump()


async def test_text_that_postgres_cannot_hold_loses_nothing_else(world, platform, channel):
    await platform.say(channel, "null \0 and half a pair \ud83d and it's a back\\slash, marzipan")
    assert (
        "marzipan"
        in (await world.prompt_for(channel, "@hearth \0 it's back\\slash a:b & !c | 'd' http://x.y/a'b")).text
    )
