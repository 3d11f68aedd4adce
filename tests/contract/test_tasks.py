"""Tasks, from the request to the result, on a real Temporal server."""

import asyncio
import json
from importlib.metadata import version

import pytest

from hearth.chat import roster
from hearth.storage.database import DatabaseDown
from hearth.tasks import ledger, stepper
from tests.fakes.model import Call, Fail, Search
from tests.fakes.platform import Hold, free_port
from tests.harness import until
from tests.only import on_slack
from tests.tooling import Desk, approved_by

ASK = Call("ask_person", {"question": "Which quarter?"})
NOTE = Call("desk_note", {"text": "buy milk"})
LONG = "\n\n".join(f"Paragraph {number}. " + "word " * 200 + "![x](https://example.com/p.png)" for number in range(12))


@pytest.fixture
async def desk(hearth, office):
    desk = await Desk(hearth).add()
    desk.grant = await office.world.grant(office.channel, "granted", tool="desk_note")
    return desk


@on_slack
async def test_a_task_is_not_turned_away_because_the_platform_is_slow_to_tell_a_role(office, platform, monkeypatch):
    monkeypatch.setattr(roster, "PATIENCE", 0.01)
    await office.say("@hearth help")  # now hearth has the person's name
    platform.fail("user", slow := Hold(applied=False))
    asking = asyncio.create_task(office.task())
    await slow.reached.wait()
    await asyncio.sleep(0.3)
    slow.release.set()
    assert "Task 1" in (await asking).answer.versions[0]


async def test_a_task_keeps_a_checklist_and_reports_once(office, world, platform, model):
    fact = await platform.say(office.channel, "the launch code is tangerine", "bob")
    working = asyncio.Event()
    model.script(
        [Call("update_checklist", {"done": ["Look <!channel>"], "to_do": ["See evil.example.com"]}), Search("launch")],
        lambda request: [working, f"It is a tangerine zeppelin {request.label('tangerine')} @everyone"],
    )
    asked = await office.task("find the launch code")
    assert "Task 1" in asked.answer.versions[0]
    await until(lambda: "⏳ See evil" in asked.answer.text)
    assert "✅ Look" in (await office.say("@hearth status", asked)).reply
    working.set()

    result = await office.mention()
    assert (result.mentions, result.thread, len(model.requests)) == ("alice", asked.id, 2)
    assert platform.link(fact) in result.text
    await until(lambda: "done" in asked.answer.text)
    assert "zeppelin" not in str(asked.answer.versions)
    assert len(platform.posts(asked)) == 3

    assert "2 calls, 220 tokens" in (await office.say("@hearth why?", asked)).reply
    assert await world.value("SELECT tokens FROM spend WHERE account = 'task:1'") == 220
    assert [(row["actor"], row.get("tool")) for row in await world.audited("task.step")] == [
        (await world.value("SELECT external_id FROM people WHERE name = 'alice'"), tool)
        for tool in (None, "update_checklist", "search_channel", None)
    ]
    assert "the result of task 1" in (await office.say("@hearth what do you remember about zeppelin")).reply
    assert "done: find the launch code" in (await office.say("@hearth tasks")).reply


@on_slack
async def test_a_task_uses_and_records_its_channels_own_model(office, world, model):
    await office.restart(other_models="openai/small")
    await world.sql("UPDATE channels SET model = 'openai/small'")
    await office.task()
    await office.mention()
    assert model.requests[0].body["model"] == "small"
    assert await world.value("SELECT spent ->> 'model' FROM tasks") == "openai/small"


@on_slack
async def test_a_process_with_no_model_leaves_a_task_to_one_that_has_and_fails_it_if_none_comes(
    office, world, model, monkeypatch
):
    await office.restart(tasks_at_once=0)
    await office.task()
    await office.restart(**dict.fromkeys(model.settings))
    assert await until(lambda: world.hearth.parts.stepper.advance(1)) == stepper.SOON
    await office.reaches("running")
    await office.restart()
    assert (await office.mention()).text == "PONG"

    await office.restart(tasks_at_once=0)
    await office.task()
    monkeypatch.setattr(stepper, "WAIT_FOR_A_MODEL", 1.5)
    await office.restart(**dict.fromkeys(model.settings))
    assert "No model is set" in (await office.mention(2)).text


@on_slack
async def test_a_process_with_no_model_does_not_count_the_time_that_a_task_was_elsewhere(
    office, world, model, monkeypatch
):
    await office.restart(tasks_at_once=0)
    await office.task()
    await office.restart(tasks_at_once=0, **dict.fromkeys(model.settings))
    await until(lambda: world.hearth.parts.governance.budgets.owner)
    for name in ("WAIT_FOR_A_MODEL", "TAKEN_AFTER"):
        monkeypatch.setattr(stepper, name, 0.1)
    for _ in range(3):
        await world.hearth.parts.stepper.advance(1)
        await asyncio.sleep(0.2)
    assert await world.value("SELECT state FROM tasks") == "running"


@on_slack
async def test_a_model_that_takes_no_tools_completes_a_task(office, platform, model):
    await office.world.stored(await platform.say(office.channel, "the pager fired twice", "bob", age=86400))
    model.reply = lambda request: Fail(400, "tools are not supported") if request.tools else "All quiet"
    await office.task("summarise yesterday's incidents")
    assert (await office.mention()).text == "All quiet"
    assert "the pager fired twice" in model.requests[-1].text


@on_slack
async def test_a_task_reads_its_file_and_other_days(office, platform, model):
    await office.world.stored(await platform.say(office.channel, "an old remark", "bob", age=40 * 86400))
    days = Call("read_channel", {"first_day": "2020-01-01", "last_day": "2999-01-01"})
    model.script([Call("read_channel", {"first_day": "soon"}), days], "Done")
    await office.task("add it up", file=("sums.csv", "text/csv", b"item,price\nkettle,42\n"))
    await office.mention()
    assert "kettle,42" in model.requests[0].text
    refused, read = model.requests[1].results
    assert "first_day" in refused
    assert "an old remark" in read


@pytest.mark.parametrize("allowed", [True, False])
async def test_a_long_result_comes_as_a_file_or_else_as_messages(office, platform, model, allowed):
    model.reply, platform.files_allowed = LONG, allowed
    asked = await office.task()
    assert (await office.mention()).text.startswith("Paragraph 0.")
    _, _, *rest = platform.posts(asked)
    whole = rest[0].file[1] if allowed else "".join(said.text for said in rest)
    assert [whole.count(f"Paragraph {number}.") for number in range(12)] == [1] * 12
    assert "![" not in whole
    assert not allowed or [said.file[0] for said in rest] == ["task-1.md"]


@pytest.mark.parametrize("fault", ["500", "lost", "429"])
async def test_a_result_whose_post_fails_arrives_once(office, platform, model, fault):
    platform.fail("post", None, fault)
    asked = await office.task()
    await office.mention()
    assert (platform.answers(asked)[1:], len(model.requests)) == (["PONG"], 1)


@on_slack
async def test_a_result_that_landed_unseen_is_not_made_again_when_a_source_changes(office, world, platform, model):
    source = await platform.say(office.channel, "teh plan", "bob")
    model.reply = [finish := asyncio.Event(), "PONG"]
    await office.task()
    await until(lambda: model.requests)
    platform.fail("post", landed := Hold(applied=True))
    finish.set()
    await landed.reached.wait()
    await platform.edit(source, "the plan")
    await until(lambda: world.sql("SELECT FROM inbox WHERE NOT answered"))
    await office.restart()
    await office.mention()
    await office.reaches("done")
    assert (len(office.mentions()), len(model.requests)) == (1, 1)


@on_slack
async def test_a_result_waits_out_a_long_outage(office, world, platform):
    platform.fail("post", None, hold := Hold(applied=False))
    await office.task()
    await hold.reached.wait()
    await world.stop()
    await world.sql("UPDATE inbox SET received_at = now() - interval '12 days'")
    await office.restart()
    assert (await office.mention()).text == "PONG"


@on_slack
async def test_a_failure_is_reported_with_its_cause_and_can_be_retried(office, model):
    model.script(Search("one"), Fail(401), lambda request: f"{len(request.results)} result kept")
    asked = await office.task()
    assert "Task 1 failed. The model's provider refused the key" in (await office.mention()).text
    await office.say("@hearth try again", asked)
    assert (await office.mention(2)).text == "1 result kept"


@on_slack
@pytest.mark.parametrize(
    ("setting", "named"),
    [({"task_steps": 3}, "3 steps"), ({"task_tokens": 400}, "400 tokens"), ({"task_minutes": 0.01}, "0.01 minutes")],
)
async def test_at_a_limit_it_reports_what_it_has_and_offers_to_go_on(office, model, setting, named):
    await office.restart(**setting)
    model.reply = lambda request: [0.3, Search("more")] if request.tools else "Half of it"
    asked = await office.task()
    report = (await office.mention()).text
    assert all(words in report for words in (named, "Half of it", "go on"))
    assert len(model.requests) <= 3
    model.reply = lambda request: f"All of it, from {bool(request.results)}"
    await office.say("@hearth Go on, but only Q3", asked, user="bob")
    assert (await office.mention(2)).text == "All of it, from True"
    assert "only Q3" in model.requests[-1].question


@on_slack
async def test_a_tasks_budget_stops_it_without_another_call(office, world, model):
    await world.sql("INSERT INTO limits VALUES ('task:*', 'day', 'tokens', 9000)")
    model.usage = {"prompt_tokens": 8000, "completion_tokens": 10, "total_tokens": 8010}
    model.reply = ["So far, so good", Search("more")]
    await office.task()
    report = (await office.mention()).text
    assert ("this task's budget" in report, "So far, so good" in report, len(model.requests)) == (True, True, 1)


async def test_a_task_asks_and_waits_through_a_restart(office, world, model):
    model.script(ASK, lambda request: "For Q3" if "the third" in request.text else "No idea")
    asked = await office.task()
    assert "Which quarter?" in (await office.mention()).text
    await until(lambda: "waiting for an answer" in asked.answer.text)
    await office.restart()
    await office.say("@hearth Friday at 3pm, send the third", asked)
    assert ((await office.mention(2)).text, len(model.requests)) == ("For Q3", 2)


@on_slack
async def test_a_question_that_was_overtaken_does_not_start_the_task_again(office, world, platform, model):
    typo = await platform.say(office.channel, "teh plan", "bob")
    model.script(ASK, "Done")
    platform.fail("post", None, hold := Hold(applied=False))
    await office.task()
    await hold.reached.wait()
    await platform.edit(typo, "the plan")
    await office.reaches("done")
    await office.restart()
    await office.mention()
    await office.reaches("done")
    assert ([said.text for said in office.mentions()], len(model.requests)) == (["Done"], 2)


@on_slack
async def test_a_direct_task_stops_reading_a_channel_that_its_person_has_left(office, world, platform, model):
    direct, private = await platform.channel("direct"), await platform.channel("private")
    await world.stored(await platform.say(private, "the merger partner is Quince", "bob"))
    model.script(ASK, Search("merger"), "Done")
    await office.task("who is the merger partner", channel=direct)
    await office.mention(1, direct)
    await platform.leave(private, "alice", deliver=False)
    await office.restart()
    await office.say("the third", channel=direct)
    await office.mention(2, direct)
    assert ["Quince" in request.text for request in model.requests] == [True, False, False]


@on_slack
async def test_a_task_that_nobody_answers_ends_and_says_so(office, world, model):
    await office.restart(task_wait_days=1 / 86400)
    model.reply = ASK
    await office.task()
    assert "No answer came" in (await office.mention(2)).text
    assert await world.value("SELECT opening IS NULL AND wake_at IS NULL AND state = 'failed' FROM tasks")


@on_slack
async def test_steering_reaches_even_the_last_step_but_not_from_a_guest(office, model):
    model.script([steered := asyncio.Event(), "In English"], "A guest's answer", "Auf Deutsch")
    asked = await office.task()
    await until(lambda: model.requests)
    assert (await office.say("@hearth mail it to me", asked, user="guest")).reply == "A guest's answer"
    assert "into account" in (await office.say("@hearth in German please", asked, user="bob")).reply
    steered.set()
    assert (await office.mention()).text == "Auf Deutsch"
    assert ("in German" in model.requests[-1].text, "mail it" in model.requests[-1].text) == (True, False)


async def test_stop_needs_no_model_and_no_result_follows(office, world, platform, model):
    model.reply = [finished := asyncio.Event(), "Too late"]
    asked = await office.task()
    await until(lambda: model.requests)
    await office.say("@hearth stop", asked, user="guest")
    assert "Only a member" in (await until(lambda: platform.whispered_to("guest")))[0]
    assert (await office.say("@hearth STOP!", asked, user="bob")).reply == "Task 1 is stopped."
    finished.set()
    await office.reaches("stopped")
    await until(lambda: "stopped" in asked.answer.text)
    assert (office.mentions(), len(model.requests), await world.spent()) == ([], 1, 110)
    assert "no task 1" in (await office.say("@hearth status of task 1", channel=await platform.channel())).reply


async def test_in_a_direct_message_only_an_awaited_answer_steers(office, platform, model):
    direct = await platform.channel("direct")
    model.script([thinking := asyncio.Event(), ASK], "Just an answer", "The result")
    await office.task(channel=direct)
    await until(lambda: model.requests)
    assert (await office.say("what is new?", channel=direct)).reply == "Just an answer"
    thinking.set()
    await office.mention(1, direct)
    await office.say("the third", channel=direct)
    assert (await office.mention(2, direct)).text == "The result"


@on_slack
async def test_who_may_start_a_task_is_checked_at_every_step(office, world, platform, model):
    for who in ("guest", "outsider", "robot"):
        await office.task(user=who)
    assert await world.sql("SELECT * FROM tasks") == []
    model.reply = [demoted := asyncio.Event(), Search("secrets")]
    await office.task()
    await until(lambda: model.requests)
    await platform.set_role("alice", "guest")
    await until(lambda: world.sql("SELECT FROM tuples WHERE (relation, subject) = ('guest', 'person:U0ALICE')"))
    demoted.set()
    assert "policy no longer lets" in (await office.mention()).text
    assert len(model.requests) == 1


async def test_a_task_waits_for_an_approval_by_someone_who_may(office, world, platform, model, desk):
    model.reply = lambda request: request.results[0][:14] if request.results else NOTE
    asked = await office.task()
    assert "buy milk" in (await office.mention()).text
    assert "waits for `approve`" in (await office.say("@hearth yes, thanks", asked)).reply
    [asking] = platform.with_buttons()
    await platform.press(asking, asking.buttons["Approve"], "bob")
    await until(lambda: platform.whispered_to("bob"))
    await office.restart()
    assert desk.notes == []
    await platform.press(asking, asking.buttons["Approve"], "admin")
    assert ((await office.mention(2)).text, desk.notes) == ("noted buy milk", [NOTE.arguments])
    await until(lambda: asking.text == approved_by("admin", platform) or not platform.has_buttons)
    assert [(row["task"], row["approval"]) for row in await world.audited("tool.call")] == [(1, "approved")]


@on_slack
async def test_asking_about_an_order_leaves_a_task_as_it_is(office, world, model, desk):
    model.script(NOTE, "Not yet", "Not yet", "Not yet", Fail(401), "PONG")
    asked = await office.task()
    await office.mention()
    for words in ("approved?", "stop?", "cancel?"):
        assert (await office.say(f"@hearth {words}", asked)).reply == "Not yet"
    assert await world.value("SELECT state FROM approvals") == "pending"

    await office.say("@hearth deny", asked)
    await office.reaches("failed")
    for words in ("continue?", "ok, go on with that?"):
        assert (await office.say(f"@hearth {words}", asked)).reply == "PONG"
    assert await world.value("SELECT state FROM tasks") == "failed"


@on_slack
async def test_an_answer_to_a_task_may_itself_be_a_question(office, model):
    model.script(ASK, "Done")
    asked = await office.task()
    await office.mention()
    assert "goes on with that" in (await office.say("@hearth forget Q1, could you do Q2?", asked)).reply


@on_slack
@pytest.mark.parametrize("ending", ["deny", "cancel", "not that one", "revoked", "left"])
async def test_a_call_does_not_run_once_what_allowed_it_is_gone(office, world, platform, model, desk, ending):
    model.reply = lambda request: request.results[0] if request.results else NOTE
    asked = await office.task()
    await office.mention()
    [asking] = platform.with_buttons()
    button = asking.buttons["Approve"]
    if ending == "revoked":
        await world.revoke(desk.grant)
    elif ending == "left":
        await platform.leave(office.channel, "alice", deliver=False)
    else:
        await office.say(f"@hearth {ending}", asked)
        await until(lambda: not asking.buttons)
    await office.say(f"@hearth approve {button['value']}", asked, user="admin")
    if ending not in ("cancel", "left"):
        assert "was not run" in (await office.mention(2)).text
    assert (desk.notes, await world.audited("tool.call")) == ([], [])


@on_slack
async def test_a_safe_tool_that_was_cut_off_is_not_run_again_without_asking(office, platform, model, hearth, desk):
    await hearth.ok("tools", "safe", "desk")
    model.script(Call("desk_note", {"linger": 2}), lambda request: request.results[0])
    asked = await office.task()
    await until(lambda: desk.notes)
    await office.restart()
    assert "may or may not" in (await office.mention()).text
    await office.say("@hearth deny", asked)
    assert "may or may not" in (await office.mention(2)).text
    assert (len(desk.notes), len(model.requests)) == (1, 2)


@on_slack
async def test_erasure_reaches_a_waiting_task_and_temporal_holds_no_words(office, world, platform, model):
    secret = await platform.say(office.channel, "the vault opens with xylophone", "bob")
    plan = Call("update_checklist", {"done": ["Found xylophone"], "to_do": []})
    model.script(["xylophone!", plan, Search("vault"), Call("ask_person", {"question": "xylophone?"})], "Nothing found")
    await office.task("open the vault")
    await office.mention()
    await platform.delete(secret)
    assert (await office.mention(2)).text == "Nothing found"
    assert "xylophone" not in await world.dump() + json.dumps(model.requests[-1].body)

    client, name = await office.temporal("task-1")
    history = await client.get_workflow_handle(name).fetch_history()
    raw = b"".join(event.SerializeToString() for event in history.events)
    assert [word for word in (b"advance_task", b"xylophone", b"vault", b"Nothing") if word in raw] == [b"advance_task"]
    assert f"hearth-{version('hearth')}".encode() in raw  # as the worker's build, which is slow to work out otherwise


@on_slack
async def test_deleting_the_request_stops_the_task_and_a_source_takes_the_result_with_it(
    office, world, platform, model
):
    source = await platform.say(office.channel, "we sail on Friday", "bob")
    model.script("A zeppelin", [asyncio.Event()])
    await office.task()
    await office.mention()
    await platform.delete(source)
    await until(lambda: world.value("SELECT count(*) = 0 FROM entries WHERE text LIKE '%zeppelin%'"))
    await platform.delete(await office.task("never mind"))
    await until(lambda: world.sql("SELECT FROM tasks WHERE state = 'stopped'"))


@on_slack
@pytest.mark.parametrize("revoked", [False, True])
async def test_another_channels_words_last_only_as_long_as_the_grant(office, world, platform, model, revoked):
    other = await platform.channel()
    await world.stored(await platform.say(other, "the merger partner is Quince", "bob"))
    grant = await world.grant(office.channel, "reader", memory=other)
    model.reply = lambda request: [done, "It is Quince"] if "Quince" in request.text else "Unknown"
    done = asyncio.Event()
    await office.task("who is the merger partner")
    await until(lambda: model.requests)
    if revoked:
        await world.revoke(grant)
    done.set()
    assert (await office.mention()).text == ("Unknown" if revoked else "It is Quince")
    assert await world.sql("SELECT FROM entries WHERE kind = 'passage' AND text LIKE '%Quince%'") == []


@on_slack
async def test_the_agent_hands_work_over_and_owns_up_when_it_has_not(office, world, model):
    model.script(Call("start_task", {}), "The long result")
    asked = await office.say("@hearth go through everything that we said about pricing")
    assert "Task 1" in asked.reply
    assert (await office.mention()).text == "The long result"
    assert model.requests[-1].question.startswith("go through everything")

    model.script(Call("start_task", {}), lambda request: request.results[0])
    assert "not allowed" in (await office.say("@hearth do a lot", user="guest")).reply
    model.reply = "Sure, I'll look into it and get back to you."
    assert "Nothing is scheduled" in (await office.say("@hearth keep an eye on it")).reply


@on_slack
async def test_mentions_are_answered_while_temporal_is_down_and_tasks_wait(office):
    await office.restart(temporal_address=f"127.0.0.1:{free_port()}")
    await office.task()
    assert (await office.say("@hearth ping")).reply == "PONG"
    assert office.mentions() == []
    await office.restart()
    assert (await office.mention()).text == "PONG"


@on_slack
async def test_a_task_outlives_its_workflow(office, model):
    model.script(ASK, "Done")
    asked = await office.task()
    await office.mention()
    client, name = await office.temporal("task-1")
    await client.get_workflow_handle(name).terminate()
    await office.say("@hearth the third", asked)
    assert (await office.mention(2)).text == "Done"


@on_slack
async def test_a_step_that_loses_its_connection_leaves_the_task_to_any_worker(office, world, monkeypatch):
    await office.restart(tasks_at_once=0)
    await office.task()
    await office.reaches("running")
    database, losses = world.hearth.parts.database, [ledger.GIVE_UP, ledger.CLAIM]
    run = database.run

    async def lossy(statement, **values):
        if losses and statement is losses[-1]:
            if losses.pop() is ledger.CLAIM:
                await run(statement, **values)  # only its response is lost
            raise DatabaseDown("The connection was lost.")
        return await run(statement, **values)

    monkeypatch.setattr(database, "run", lossy)
    assert await world.hearth.parts.stepper.advance(1)
    taken_over = await ledger.claim(database, 1, owner=7)
    assert (losses, taken_over.task.setbacks) == ([], 1)


@on_slack
async def test_the_operator_lists_stops_and_resumes_tasks(office, model, hearth):
    model.script(Fail(401), ASK)
    await office.task("count the \x1b[31mspoons")
    await office.mention()
    assert await hearth.ok("tasks", "resume", "1") == "Task 1 goes on.\n"
    await office.mention(2)
    [line] = map(json.loads, (await hearth.ok("tasks", "--json")).splitlines())
    assert (line["state"], line["awaits"], line["channel"]) == ("waiting", "answer", office.channel)
    assert "waiting for an answer: count the [31mspoons\n  ask_person: held" in await hearth.ok("tasks", "show", "1")
    await hearth.ok("tasks", "stop", "1")
    assert "stopped by an operator" in (await office.mention(3)).text
    assert "There is no task 9" in (await hearth.run("tasks", "stop", "9"))[2]


@on_slack
@pytest.mark.slow
async def test_a_result_survives_export_and_import(office, model, hearth, commands, tmp_path):
    model.reply = "A zeppelin"
    await office.task()
    await office.mention()
    await hearth.ok("export", "--output", "all.jsonl")
    elsewhere = {"HEARTH_DATABASE_URL": "", "HEARTH_HOME": str(tmp_path / "second")}
    await hearth.ok("import", "all.jsonl", **elsewhere)
    assert "A zeppelin" in await hearth.ok("memory", "search", "zeppelin", "--channel", office.channel, **elsewhere)
