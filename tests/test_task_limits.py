"""Tasks and routines at their limits."""

import asyncio

from tests.harness import until
from tests.only import on_slack

pytestmark = on_slack


async def test_a_reminder_comes_while_every_slot_is_busy(office, model):
    await office.restart(tasks_at_once=2)
    model.reply = [finish := asyncio.Event(), "Done"]
    for _ in range(3):
        await office.task()
    await until(lambda: len(model.requests) == 2)
    await office.say("@hearth remind me in 2 seconds to stretch")
    await until(office.mentions)
    assert (office.mentions()[0].text.startswith("You asked me to remind you"), len(model.requests)) == (True, 2)
    finish.set()
    await office.mention(4)
