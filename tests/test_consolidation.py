"""Consolidation and vitality."""

import asyncio
import json

import pytest

from hearth.dreaming import dreamer
from hearth.memory import memories
from hearth.storage.database import DatabaseDown
from tests.harness import kill, until
from tests.only import on_slack
from tests.scribe import chat, dream, job_of, scope_of, tell

pytestmark = on_slack
TABLES = "entries", "links", "dreams", "charges", "audit"


@pytest.mark.slow
async def test_vitality_leaves_ranking_alone_and_only_a_person_archives(world, hearth, scribe, channel):
    here = "--channel", channel
    for text in ("the pager rota is weekly", "the pager rota has a backup", "the pager is loud"):
        await tell(world, channel, f"remember {text}")
    await world.sql("UPDATE entries SET sent_at = sent_at - interval '90 days' WHERE kind = 'memory'")
    await dream(world, channel)
    await world.embedded()

    async def found():
        return json.loads(await hearth.ok("memory", "search", "pager rota", *here, "--json"))["hits"]

    before = await found()
    assert len((await hearth.ok("memory", "review", *here, "--json")).splitlines()) == len(before) == 3
    await hearth.ok("memory", "keep", before[-1]["id"], *here)
    await world.sql("UPDATE memory_use SET uses = 1000")
    assert (len((await hearth.ok("memory", "review", *here, "--json")).splitlines()), await found()) == (2, before)
    await hearth.ok("memory", "archive", before[0]["id"], *here)
    assert {hit["id"] for hit in await found()} == {hit["id"] for hit in before[1:]}
    assert before[0]["id"] in await hearth.ok("memory", "list", "--archived", *here)
    await hearth.ok("memory", "restore", before[0]["id"], *here)
    assert await found() == before


async def test_without_a_model_memories_are_linked_and_none_becomes_a_hub(world, hearth, scribe, channel):
    for words in ["", *(f"step{number} part{number}" for number in range(8))]:
        await tell(world, channel, f"remember deploy checklist {words}")
    assert "links" in await hearth.ok("dream")
    degrees = await world.sql("SELECT count(*) FROM links, unnest(ARRAY[from_id, to_id]) AS id GROUP BY id")
    assert (max(row[0] for row in degrees), "nothing new" in await hearth.ok("dream")) == (4, True)


async def test_it_runs_at_night_on_temporal_where_enough_was_said_and_a_reflection_can_be_a_routine(
    office, world, platform, scribe
):
    idle = await platform.channel()
    await chat(world, idle, "infra decided: The cache is off", filler=12, age=86400)
    await chat(world, office.channel, "infra decided: The queue is on Redis", filler=30, age=86400)
    await office.restart()
    await until(lambda: world.value("SELECT wake_at IS NULL FROM dreams"), 60)
    assert (len(scribe.calls("extract")), len(scribe.calls("reflect"))) == (1, 1)
    await office.say("@hearth every day at 9, post the daily reflection")
    await office.make_due()
    await until(lambda: platform.all_answers()[-1].startswith("Daily reflection"))
    await office.make_due()
    await until(lambda: world.audited("routine.skip"))
    assert await world.value("SELECT count(*) FROM dreams") == 1
    assert await world.sql("SELECT * FROM tasks") == []


@pytest.mark.slow
async def test_consolidation_survives_a_kill_and_a_second_run_changes_nothing(world, model, hearth, scribe, channel):
    for days in (3, 2):
        await chat(
            world,
            channel,
            *(f"infra decided: Host{days}{n} is in rack{n}" for n in range(3)),
            filler=9,
            age=days * 86400,
        )
    await world.stop()
    hearth.env |= model.env
    for job in ("extract", "topic", "reflect"):
        model.reply = lambda request, job=job: [asyncio.Event()] if job_of(request) == job else scribe.reply(request)
        dreaming = await hearth.spawn("dream", stdout=asyncio.subprocess.DEVNULL)
        await until(lambda job=job: scribe.calls(job), 60)
        await kill(dreaming)
    model.reply = scribe.reply
    await hearth.ok("dream")
    assert [len(scribe.calls(job)) for job in ("extract", "topic")] == [2, 2]
    assert await world.value("SELECT count(*) FROM entries WHERE title = 'decision'") == 6

    async def everything():
        return [await world.sql(f"SELECT t::text FROM {table} t ORDER BY 1") for table in TABLES], len(model.requests)

    before = await everything()
    assert await hearth.ok("dream") == "room-1: nothing new.\n"
    assert await everything() == before


@pytest.mark.parametrize("error", [RuntimeError, DatabaseDown])
async def test_a_step_that_raises_leaves_the_channel_to_another_process(world, hearth, channel, monkeypatch, error):
    async def broken(_):
        await world.sql("UPDATE dreams SET wake_at = now() + interval '1 day'")
        assert dreamer.BUSY in "".join((await hearth.run("dream"))[1:])
        raise error("It broke.")

    await chat(world, channel, "hello")
    monkeypatch.setattr(dreamer, "STEPS", [broken])
    with pytest.raises(error, match="It broke"):
        await dream(world, channel)
    assert await world.value("SELECT wake_at FROM dreams")  # the run is still owed
    assert await hearth.ok("dream") == "room-1: nothing new.\n"


async def current(world, channel):
    found = await memories.listed(world.hearth.parts.database, await scope_of(world, channel))
    return {one.entry.text for one in found if not (one.superseded or one.detail)}


async def test_consolidation_follows_edits_late_arrivals_and_small_words(world, platform, scribe, channel):
    await chat(world, channel, "a decided: The deploy is before lunch", "b decided: The queue is on Redis")
    await dream(world, channel)
    [_, typo] = await chat(world, channel, "a changed: The deploy is after lunch", "b changed: The queue is on Kafak")
    await dream(world, channel)
    await platform.edit(typo, "b changed: The queue is on Kafka")
    await until(lambda: world.sql("SELECT FROM entries WHERE deleted"))
    await chat(world, channel, "c decided: The host is kestrel", age=3600)
    await dream(world, channel)
    assert await current(world, channel) == {
        "The deploy is after lunch",
        "The queue is on Kafka",
        "The host is kestrel",
    }


async def test_a_summary_or_reflection_outlasts_one_bad_reply_and_a_change_undone(
    world, platform, model, scribe, channel
):
    await chat(world, channel, *(f"infra decided: Host{n} is in rack{n}" for n in range(3)), filler=9, age=86400)
    model.reply = lambda request: "I cannot" if job_of(request) == "reflect" else scribe.reply(request)
    assert "could not be used" in (await dream(world, channel)).problem
    model.reply, digests = scribe.reply, "SELECT array_agg(text ORDER BY text) FROM entries WHERE detail IS NOT NULL"
    await dream(world, channel)
    before = await world.value(digests)
    [fourth] = await chat(world, channel, "infra decided: Host9 is in rack9")
    await dream(world, channel)
    assert "Host9" in (await world.value(digests))[1]
    await platform.delete(fourth)
    await until(lambda: world.value("SELECT count(*) = 0 FROM entries WHERE text LIKE '%Host9%'"))
    await dream(world, channel)
    assert await world.value(digests) == before
