"""kill -9 at each step from a mention to its answer. hearth is held at a step from outside, by the fakes or a lock."""

import asyncio
from contextlib import asynccontextmanager

import asyncpg
import pytest

from tests.fakes.platform import Hold
from tests.harness import kill, until

LONG = "\n\n".join(f"Paragraph {number}. " + "word " * 300 + "end." for number in range(4))


@asynccontextmanager
async def held_at(world, action, *faults):
    world.platform.fail(action, *faults)
    yield faults[-1].reached.is_set
    world.platform.faults[action].clear()


@asynccontextmanager
async def calling_the_model(world):
    world.model.script([asyncio.Event()], "PONG")
    yield lambda: world.model.requests


@asynccontextmanager
async def streaming(world):
    world.model.script(["Half an", asyncio.Event()], "PONG")
    yield world.platform.all_answers


@asynccontextmanager
async def finishing_the_draft(world, applied):
    world.model.reply = ["PO", 2, "NG"]
    async with held_at(world, "edit", Hold(applied)) as reached:
        yield reached


@asynccontextmanager
async def recording_the_post(world):
    world.platform.fail("post", hold := Hold(applied=True))
    connection = await asyncpg.connect(world.database_url)

    async def reached():
        if hold.reached.is_set() and not hold.release.is_set():
            await connection.execute("BEGIN; LOCK TABLE outbox IN SHARE MODE")
            hold.release.set()
        return await world.sql("SELECT FROM pg_locks WHERE NOT granted AND relation = 'outbox'::regclass")

    yield reached
    await connection.close()


# Each step, with the model calls that it ends up costing.
STEPS = {
    "storing the message": (lambda world: world.blocked_at("entries"), 1),
    "reserving tokens": (lambda world: world.blocked_at("charges"), 1),
    "calling the model": (calling_the_model, 2),
    "streaming": (streaming, 2),
    "committing the answer": (lambda world: world.blocked_at("audit"), 2),
    "before the post": (lambda world: held_at(world, "post", Hold(applied=False)), 1),
    "after the post": (lambda world: held_at(world, "post", Hold(applied=True)), 1),
    "recording the post": (recording_the_post, 1),
    "before the last edit": (lambda world: finishing_the_draft(world, applied=False), 1),
    "after the last edit": (lambda world: finishing_the_draft(world, applied=True), 1),
}


async def crash(world, commands, holding):
    platform, channel = world.platform, await world.platform.channel()
    commands.env |= {"HEARTH_DATABASE_URL": world.database_url, **world.model.env}
    server = await commands.serve(platform, quickly=True)
    await world.caught_up(channel)
    async with holding as reached:
        question = await platform.say(channel, "@hearth ping")
        await until(reached)
        await kill(server)
    for remembered in ("nonces", "uuids", "transactions"):  # as after a long outage
        getattr(platform, remembered, {}).clear()
    await commands.serve(platform, quickly=True)
    answers = await world.answered(question)
    assert await world.value("SELECT count(*) FROM audit WHERE action = 'reply'") == 1
    return answers


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.slow
async def test_the_thread_ends_with_exactly_one_answer(world, model, commands, step):
    hold, calls = STEPS[step]
    assert await crash(world, commands, hold(world)) == ["PONG"]
    assert len(model.requests) == calls


@pytest.mark.slow
@pytest.mark.parametrize("applied", [False, True])
async def test_a_long_answer_resumes_at_the_right_part(world, model, commands, applied):
    model.reply = LONG
    parts = await crash(world, commands, held_at(world, "post", None, Hold(applied)))
    assert "\n\n".join(parts) == LONG
