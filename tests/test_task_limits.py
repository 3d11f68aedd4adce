"""Tasks and routines at their limits."""

import asyncio
import re

from sqlalchemy import text

from hearth.tasks import records
from tests.fakes.model import Search
from tests.harness import until
from tests.only import on_slack


@on_slack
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


@on_slack
async def test_a_move_makes_only_its_first_ten_calls(office, model):
    model.script([Search(f"word {number}") for number in range(300)], "Done")
    await office.task()
    assert (await office.mention()).text == "Done"
    assert len(model.requests[-1].results) == 10


@on_slack
async def test_a_channel_with_the_most_tasks_takes_another_only_once_one_has_ended(office, world):
    await office.restart(tasks_at_once=0)
    await office.task()
    await world.sql(
        f"""
        WITH unchecked AS (SELECT set_config('session_replication_role', 'replica', true))
        INSERT INTO tasks (channel_id, request_id, asked_in, home, zone, their_channels, state)
        SELECT channel_id, request_id, -n, home, zone, their_channels, 'waiting'
        FROM tasks, unchecked, generate_series(2, {records.MOST_UNDER_WAY}) n
        """
    )
    await office.task()
    assert await world.value("SELECT count(*) FROM tasks") == records.MOST_UNDER_WAY
    await office.say("@hearth stop task 1")
    await office.task()
    assert await world.value("SELECT count(*) FROM tasks") == records.MOST_UNDER_WAY + 1


async def test_listing_tasks_walks_no_other_table(memory):
    await memory.add("a request")
    for statement in (
        """
        INSERT INTO channels (platform, workspace_id, external_id, kind, threaded, first_seen_at)
        SELECT platform, workspace_id, n, kind, threaded, now() FROM channels, generate_series(1, 1000) n
        """,
        """
        WITH unchecked AS (SELECT set_config('session_replication_role', 'replica', true))
        INSERT INTO tasks (channel_id, request_id, asked_in, home, zone, their_channels)
        SELECT channel_id, id, n, '', 'UTC', '{}' FROM entries, unchecked, generate_series(1, 3) n
        """,
        "ANALYZE",
    ):
        await memory.database.run(text(statement))
    rows = await memory.database.run(text(f"EXPLAIN {records.LATEST}"), channel=1, open=100, over=10)
    scans = re.findall(r" on (?:entries|people|channels)\b.*\n?(.*)", "\n".join(row[0] for row in rows))
    assert ["Index Cond: (id = " in following for following in scans] == [True] * 3
