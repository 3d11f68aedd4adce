"""Messages that come at the same moment are stored together."""

import asyncio

import asyncpg

from hearth.concurrency import cancel
from hearth.memory import store, together
from tests.harness import until
from tests.only import on_slack

SOUND = "apple", {}


async def saving(memory, rows):
    """Each row is a channel's name and the fields of a message in it."""
    batches, prepared = together.Together(memory.database), []
    for channel, fields in rows:
        scope, entry = await memory.scope(channel), memory.entry(f"the {channel} harvest", **fields)
        prepared.append((scope, await store.prepare(memory.directory, scope, [entry])))
    return [asyncio.create_task(batches.save(*one)) for one in prepared]


async def test_each_keeps_its_channel(memory):
    names = ["apple", "pear", "plum"]
    await asyncio.gather(*await saving(memory, [(name, {}) for name in names]))
    for name in names:
        assert await memory.find("harvest", name) == [f"the {name} harvest"]


@on_slack
async def test_only_the_message_that_is_at_fault_fails(world, memory):
    saves = await saving(memory, [SOUND] * 20 + [("pear", {"id": None})] + [SOUND] * 20)
    outcomes = await asyncio.gather(*saves, return_exceptions=True)
    assert [isinstance(one, asyncpg.PostgresError) for one in outcomes] == [False] * 20 + [True] + [False] * 20
    assert await world.value("SELECT count(*) FROM entries") == 40


@on_slack
async def test_the_others_are_stored_though_their_writer_is_cancelled(world, memory):
    async with world.blocked_at("entries") as is_waiting:
        first, writer, *others = await saving(memory, [SOUND] * 6)
        await until(is_waiting)
        await cancel([writer])
    await asyncio.gather(first, *others)
    assert await world.value("SELECT count(*) FROM entries") == 5


@on_slack
async def test_a_channel_that_cannot_be_written_holds_up_no_other(world, memory, monkeypatch):
    monkeypatch.setattr(together, "PATIENCE", 0.5)
    await memory.scope("pear")
    holder = await asyncpg.connect(world.database_url)
    await holder.execute("BEGIN; SELECT FROM channels FOR UPDATE")
    stuck, *others = await saving(memory, [("pear", {}), SOUND, SOUND])
    await until(lambda: all(one.done() for one in others))
    assert (stuck.done(), await world.value("SELECT count(*) FROM entries")) == (False, 2)
    await holder.close()
    await stuck
    assert await world.value("SELECT count(*) FROM entries") == 3
