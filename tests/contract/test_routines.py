"""Routines and reminders, on a real Temporal server."""

import json
from datetime import UTC, datetime, time
from zoneinfo import ZoneInfo

import pytest
from temporalio.service import RPCError

from tests.fakes.model import Call, Fail
from tests.harness import until
from tests.only import on_discord, on_slack

DAILY = "@hearth Every weekday at 9 Shanghai time, summarise yesterday's incidents"


async def coming_runs(office, number=1):
    """As Temporal has them."""
    await until(lambda: office.world.value("SELECT sync_at IS NULL OR sync_at > next_at FROM routines"))
    client, name = await office.temporal(f"routine-{number}")
    return (await client.get_schedule_handle(name).describe()).info.next_action_times


async def test_a_reminder_comes_once_and_needs_no_model(office, world, platform, model):
    asked = await office.say("@hearth remind me in 2 seconds to stretch <!channel> @everyone", user="guest")
    assert "I will remind you on" in asked.reply
    reminder = await office.mention()
    assert (reminder.mentions, reminder.thread, model.requests) == ("guest", asked.id, [])
    assert reminder.text.startswith("You asked me to remind you to stretch")
    assert platform.link(asked) in reminder.text
    assert "Nothing is scheduled" in (await office.say("@hearth reminders")).reply
    assert len(office.mentions()) == 1


@on_slack
async def test_a_schedule_keeps_the_persons_zone_and_is_rebuilt_from_postgres(office, world):
    asked = await office.say("@hearth every weekday at 9, summarise yesterday's incidents")
    assert "every weekday at 09:00. The next time is" in asked.reply
    assert "at 09:00 Shanghai time" in asked.reply
    before = await coming_runs(office)
    there = [run.astimezone(ZoneInfo("Asia/Shanghai")) for run in before]
    assert sorted((run.weekday(), run.time()) for run in there) == [(day, time(9)) for day in range(5)]

    await world.stop()
    client, name = await office.temporal("routine-1")
    await client.get_schedule_handle(name).delete()
    await world.sql("UPDATE routines SET sync_at = next_at")
    await office.restart()
    assert await coming_runs(office) == before


@on_slack
async def test_runs_beyond_temporals_calendar_are_left_out_of_a_schedule(office):
    await office.say("@hearth remind me every 99 years on 3 March at 9am to stretch")
    assert [(run.month, run.day) for run in await coming_runs(office)] == [(3, 3)]


@on_slack
async def test_a_run_that_is_due_while_hearth_is_stopped_happens_once_late(office, world):
    await office.say("@hearth remind me in 3 hours to stretch")
    await until(lambda: world.value("SELECT sync_at = next_at + interval '10 seconds' FROM routines"))
    await world.stop()
    await world.sql("UPDATE routines SET next_at = now()")
    client, name = await office.temporal("routine-1")
    await client.get_schedule_handle(name).trigger()  # as Temporal does when the time has come
    await office.restart()
    await office.mention()
    await office.restart()
    await world.settle(office.channel)
    assert len(office.mentions()) == 1


async def test_many_missed_runs_make_one_and_it_reports_in_the_channel(office, world, platform, model):
    await office.say(DAILY)
    await office.make_due("9 days")
    result = await office.mention()
    checklist, _ = [said for said in platform.messages[office.channel] if said.user == "hearth" and not said.thread]
    assert (result.text, result.thread) == ("PONG", None)
    assert all(words in checklist.versions[0] for words in ("routine 1", "This is late"))
    assert "summarise yesterday's incidents" in model.requests[0].question

    client, name = await office.temporal("routine-1")
    await client.get_schedule_handle(name).trigger()
    assert (await coming_runs(office))[0] > datetime.now(UTC)
    await world.settle(office.channel)
    assert await world.value("SELECT count(*) FROM tasks") == 1


async def test_runs_do_not_overlap_and_one_is_steered_under_its_checklist(office, world, platform, model):
    model.script(Call("ask_person", {"question": "Which ones?"}), "All done")
    await office.say(DAILY)
    await office.say("@hearth run routine 1 now")
    question = await office.mention()
    await office.make_due()
    await until(lambda: world.audited("routine.skip"))
    assert await world.value("SELECT count(*) FROM tasks") == 1
    await office.say("@hearth the big ones", question)
    assert ((await office.mention(2)).text, office.mentions()[1].thread) == ("All done", None)


@pytest.mark.parametrize("loss", ["left", "demoted"])
async def test_a_routine_whose_owner_lost_access_pauses_and_says_so(office, world, platform, model, loss):
    private = await platform.channel("private")
    await office.say(DAILY, channel=private)
    await world.stop()
    await (platform.leave(private, "alice", False) if loss == "left" else platform.set_role("alice", "guest", False))
    await office.restart()
    await office.make_due()
    await until(lambda: "Routine 1 is paused, as" in platform.all_answers()[-1])
    assert ("its owner" in platform.all_answers()[-1], model.requests) == (True, [])
    assert await coming_runs(office) == []


@on_discord
@pytest.mark.parametrize("stays", [True, False])
async def test_a_private_thread_has_members_of_its_own(office, platform, stays):
    thread = await platform.channel("private thread", parent=office.channel)
    await office.say("@hearth remind me in 1 hour to stretch", channel=thread)
    platform.thread_members[thread] -= set() if stays else {"alice"}
    await office.make_due()
    await until(lambda: ("to stretch" if stays else "is paused") in platform.all_answers()[-1])


@on_slack
async def test_a_single_run_reads_the_days_of_its_job_and_outlasts_retention(office, world, platform, model, hearth):
    for number in range(30):
        said = await platform.say(office.channel, f"remark number {number}", "bob", age=86400)
    await world.stored(said)
    model.script(Call("ask_person", {"question": "Which?"}), "Done")
    await office.say("@hearth on 3 March at 9 UTC, summarise yesterday")
    await world.sql("UPDATE routines SET rule = rule || jsonb_build_object('start', now())")
    await office.make_due()
    await office.mention()
    assert model.requests[0].text.count("remark number") == 30
    await world.sql("UPDATE channels SET retention = '1 millisecond'")
    await hearth.ok("routines")
    assert (await office.mention(2)).text == "Done"


@on_slack
async def test_a_routine_that_keeps_failing_pauses_and_says_so(office, world, model):
    model.reply = Fail(401)
    await office.say(DAILY)
    for number in (1, 2, 3):
        await office.make_due()
        assert ("is paused" in (await office.mention(number)).text) == (number == 3)
    assert "paused, as its last 3 runs" in (await office.say("@hearth routines")).reply
    model.reply = "Better"
    await office.say("@hearth resume routine 1")
    await office.make_due()
    assert (await office.mention(4)).text == "Better"


@on_slack
async def test_routines_are_managed_in_chat_by_those_who_may(office, world, platform):
    asked = await office.say(DAILY)
    states = []
    for who, action in [
        ("guest", "pause"),
        ("bob", "pause"),
        ("bob", "resume"),
        ("alice", "resume"),
        ("bob", "delete"),
    ]:
        await office.say(f"@hearth {action} routine 1", user=who)
        states.append(await world.value("SELECT state FROM routines"))
    assert states == ["active", "paused", "paused", "active", "active"]
    assert "no routine 1" in (await office.say("@hearth delete routine 1", channel=await platform.channel())).reply
    assert (await office.say("@hearth Delete this routine.", asked, user="admin")).reply == "Routine 1 is deleted."
    await until(lambda: world.value("SELECT sync_at IS NULL FROM routines"))
    with pytest.raises(RPCError, match=r"not found|already completed"):
        await coming_runs(office)


@on_slack
@pytest.mark.slow
async def test_routines_are_managed_on_the_command_line(office, world, hearth):
    await office.say(DAILY)
    await world.stop()
    assert await hearth.ok("routines", "pause", "1") == "Routine 1 is paused.\n"
    assert json.loads(await hearth.ok("routines", "--json"))["state"] == "paused"
    assert "Shanghai time" in await hearth.ok("routines", "resume", "1")
    await hearth.ok("routines", "run", "1")
    await hearth.ok("routines", "run", "1")
    await office.restart()
    await office.mention()
    await hearth.ok("routines", "delete", "1")
    assert "Nothing is scheduled" in await hearth.ok("routines", "list")
    assert await world.value("SELECT count(*) FROM tasks") == 1


async def test_what_is_unclear_gets_a_question(office, world, model):
    asked = await office.say("@hearth remind me every day at 7 to stretch", user="bob")
    assert "morning or in the evening" in asked.reply
    assert "Which time zone" in (await office.say("@hearth pm", asked, user="bob")).reply
    assert "at 19:00 Berlin time" in (await office.say("@hearth berlin", asked, user="bob")).reply
    assert "at 15:00 Berlin time" in (await office.say("@hearth remind me on Friday at 3", user="bob")).reply
    await office.say("@hearth set my time zone to America/New_York", user="bob")
    assert "New York time" in (await office.say("@hearth remind me tomorrow at noon", user="bob")).reply
    assert (await world.value("SELECT count(*) FROM routines"), model.requests) == (3, [])
    assert (await office.say("@hearth remind me what we decided on Friday")).reply == "PONG"


@on_slack
async def test_the_agent_schedules_what_the_grammar_does_not_know(office, model):
    model.script(
        Call("schedule", {"kind": "reminder", "when": "whenever"}),
        Call("schedule", {"kind": "reminder", "when": "2 seconds from now"}),
        Call("schedule", {"kind": "reminder", "when": "in 2 seconds"}),
    )
    assert "I will remind you on" in (await office.say("@hearth erinnere mich gleich an den Tee")).reply
    assert "not understood" in model.requests[1].results[0]
    assert "You asked: erinnere mich gleich an den Tee" in (await office.mention()).text


@on_slack
async def test_a_routine_follows_its_message_but_outlasts_retention(office, world, platform, hearth):
    asked = await office.say("@hearth remind me every day at 9 to stretch")
    await platform.edit(asked, "@hearth remind me every day at 10 to yodel")
    await until(lambda: "every day at 10:00" in platform.answers(asked)[-1])
    await world.sql("UPDATE channels SET retention = '1 millisecond'")
    await hearth.ok("routines", "run", "1")
    assert "to yodel" in (await office.mention()).text

    await platform.delete(asked)
    await until(lambda: "Routine 1 is deleted" in platform.answers(asked)[-1])
    assert "yodel" not in await world.dump()
