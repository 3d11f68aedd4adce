"""Messages that come at the same moment are stored together."""

import asyncio

from asyncpg import PostgresError

from hearth.concurrency import cancel
from hearth.memory import store
from hearth.memory.together import Together
from tests.harness import until
from tests.only import on_slack

pytestmark = on_slack


async def saving(memory, rows):
    together, scope = Together(memory.database), await memory.scope()
    prepared = [row or await store.prepare(memory.directory, scope, [memory.entry("words")]) for row in rows]
    return [asyncio.create_task(together.save(scope, one)) for one in prepared]


async def test_only_the_message_that_is_at_fault_fails(world, memory):
    saves = await saving(memory, [None] * 20 + ["not JSON"] + [None] * 20)
    outcomes = await asyncio.gather(*saves, return_exceptions=True)
    assert [isinstance(one, PostgresError) for one in outcomes] == [False] * 20 + [True] + [False] * 20
    assert await world.value("SELECT count(*) FROM entries") == 40


async def test_the_others_are_stored_though_their_writer_is_cancelled(world, memory):
    async with world.blocked_at("entries") as is_waiting:
        first, writer, *others = await saving(memory, [None] * 6)
        await until(is_waiting)
        await cancel([writer])
    await asyncio.gather(first, *others)
    assert await world.value("SELECT count(*) FROM entries") == 5
