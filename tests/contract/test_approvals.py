"""Tools, from the grant to the answer."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.fakes.model import Call, Fail
from tests.harness import kill, until
from tests.only import on_slack
from tests.tooling import SECRET, Desk, approved_by

OWN_TOOLS = ["search_channel", "start_task", "schedule"]
NOTE = Call("desk_note", {"text": "buy `milk` <!channel>\u200b\U000e0101\u3164", "to": "https://example.com/a_b"})


@pytest.fixture
async def desk(hearth, world, platform, model, channel):
    """desk_note is granted, and the model calls it once and then reports its result."""
    platform.speed = 20
    desk = await Desk(hearth).add()
    desk.grant = await world.grant(channel, "granted", tool="desk_note")
    model.reply = lambda request: f"It says {request.results[-1][:5]}" if request.results else NOTE
    return desk


async def held(world, channel, **how):
    """The question, and the message with the buttons."""
    question = await world.platform.say(channel, "@hearth note that down", **how)
    await world.answered(question)
    return question, world.platform.posts(question)[-1]


async def press(world, asking, label, name, buttons=None):
    done = "SELECT count(*) FROM inbox WHERE finished"
    before = await world.value(done)
    await world.platform.press(asking, (buttons or asking.buttons)[label], name)
    await until(lambda: world.value(f"SELECT ({done}) > {before}"))


async def test_a_tool_runs_once_after_an_approval_by_someone_who_may(world, platform, model, channel, desk):
    question, asking = await held(world, channel)
    buttons, shown = asking.buttons, platform.code_in(platform.answers(question)[0])
    assert json.loads(re.search(r"```(?:json)?\n(.*)\n```", shown, re.DOTALL)[1]) == NOTE.arguments
    assert shown.isascii()

    await press(world, asking, "Approve", "bob")
    await world.ask(channel, "@hearth approve", user="guest", thread=question)
    await until(lambda: platform.whispered_to("bob") and platform.whispered_to("guest"))
    assert "Only the person who asked" in platform.whispered_to("bob")[0]
    assert desk.notes == []

    await world.stop()
    await world.start()
    await press(world, asking, "Approve", "alice")
    await press(world, asking, "Approve", "admin", buttons)
    assert desk.notes == [NOTE.arguments]
    assert re.fullmatch(r"It says noted\s+.I used `desk_note`\..", platform.answers(question)[-1])
    await until(lambda: platform.whispered_to("admin"))
    assert len(platform.answers(question)) == 2 + platform.has_buttons
    if platform.has_buttons:
        await until(lambda: not asking.buttons)
        assert asking.text == approved_by("alice", platform)

    actions = [row["action"] for row in await world.sql("SELECT action FROM audit WHERE thread <> '' ORDER BY id")]
    assert actions == ["approval.request", "refusal", "refusal", "approval.grant", "tool.call", "reply", "reply"]
    assert "milk" not in str(await world.sql("SELECT * FROM audit, approvals"))
    assert "`desk_note` (ran)" in (await world.ask(channel, "@hearth why?", thread=question))[-1]


async def test_a_denied_tool_does_not_run(world, platform, model, channel, desk):
    question, asking = await held(world, channel)
    await press(world, asking, "Deny", "admin")
    await world.ask(channel, "@hearth approve", thread=question)
    assert (desk.notes, len(model.requests)) == ([], 1)
    assert "did not run" in platform.answers(question)[-1]
    assert "was denied" in (await until(lambda: platform.whispered_to("alice")))[0]


async def test_an_approval_works_in_a_direct_message(world, platform, channel, desk):
    direct = await platform.channel("direct")
    await world.stored(await platform.say(direct, "help"))
    await world.grant(direct, "granted", tool="desk_note")
    _, asking = await held(world, direct)
    await press(world, asking, "Approve", "alice")
    assert len(desk.notes) == 1


@on_slack
@pytest.mark.parametrize("ending", ["expired", "revoked", "demoted", "deleted", "none"])
async def test_an_approval_holds_only_while_all_behind_it_does(world, platform, channel, desk, ending):
    question, asking = await held(world, channel)
    buttons = asking.buttons
    match ending:
        case "expired":
            await world.sql("UPDATE approvals SET expires_at = now()")
            await until(lambda: "expired" in asking.text and not asking.buttons)
        case "revoked":
            await world.revoke(desk.grant)
        case "demoted":
            await platform.set_role("alice", "guest", deliver=False)
        case "deleted":
            await platform.delete(question)
            await until(lambda: "withdrawn" in asking.text)
    await press(world, asking, "Approve", "admin", buttons)
    assert len(desk.notes) == (ending == "none")
    assert ending in ("revoked", "demoted") or "milk" not in str(await world.sql("SELECT * FROM approvals"))


@on_slack
async def test_a_reply_approves_only_what_its_writer_had_seen(world, platform, model, channel, desk):
    model.reply = lambda request: [0.3, Call("desk_note", {"text": len(request.results)})]
    question, _ = await held(world, channel)
    await platform.say(channel, "@hearth approve", thread=question)
    await world.ask(channel, "@hearth Approve!", user="admin", thread=question)
    assert desk.notes == [{"text": 0}]
    await world.ask(channel, "@hearth approve", user="admin", thread=question)
    assert desk.notes == [{"text": 0}, {"text": 1}]


@on_slack
async def test_a_tool_is_off_until_granted_and_asks_until_marked_safe(world, platform, model, hearth, channel, desk):
    other = await platform.channel()
    assert (await world.prompt_for(channel)).tools == [*OWN_TOOLS, "desk_note"]
    assert platform.with_buttons()  # though the server calls it read-only
    await hearth.ok("tools", "safe", "desk_note")
    for where, who in ((other, "alice"), (channel, "guest"), (channel, "outsider"), (channel, "robot")):
        before = len(model.requests)
        await world.ask(where, user=who)
        assert (model.requests[before].tools, desk.notes) == (OWN_TOOLS, [])
    await world.ask(channel)
    assert len(desk.notes) == 1


@on_slack
async def test_a_model_that_fails_after_a_tool_does_not_run_it_again(world, model, hearth, channel, desk):
    await hearth.ok("tools", "safe", "desk")
    model.script(NOTE, Fail(500), lambda request: request.results[0][:5])
    assert (await world.ask(channel))[0].startswith("noted")
    assert len(desk.notes) == 1


@on_slack
async def test_arguments_too_long_to_show_are_not_offered_for_approval(world, platform, model, channel, desk):
    padded = json.loads("[" * 25 + ",".join("0" * 1500) + "]" * 25)
    model.script(Call("desk_note", {"pad": padded, "to": "hidden"}), lambda request: request.results[0])
    assert "longer than 6,000" in (await world.ask(channel))[0]
    assert platform.with_buttons() == []


@on_slack
async def test_one_channels_faulty_tools_cost_nothing_else(world, platform, model, hearth, channel, desk):
    model.reply = lambda request: Fail(400, "Invalid 'tools'") if "desk_note" in request.tools else "PONG"
    assert "could not work with this channel's tools" in (await world.ask(channel))[0]
    assert (await world.prompt_for(await platform.channel())).tools == OWN_TOOLS

    model.reply, path = "PONG", hearth.folder / "home/mcp.json"
    entries = json.loads(path.read_text())["mcpServers"]
    for more, offered in (
        ({"other": {"serverUrl": 1}}, True),
        ({"desk": {**entries["desk"], "disabled": True}}, False),
    ):
        path.write_text(json.dumps({"mcpServers": entries | more}))
        assert ("desk_note" in (await world.prompt_for(channel)).tools) == offered


@on_slack
async def test_a_model_that_only_ever_calls_tools_is_stopped(world, model, hearth, channel, desk):
    await hearth.ok("tools", "safe", "desk")
    model.reply = lambda request: NOTE if request.tools else "Enough"
    assert (await world.ask(channel))[0].startswith("Enough")
    assert len(desk.notes) == 8


@on_slack
async def test_a_bad_server_spoils_one_call_and_keeps_its_secrets(world, platform, model, hearth, monkeypatch):
    monkeypatch.setenv("HEARTHS_OWN_SECRET", "not-for-servers")
    platform.speed, channel = 20, await platform.channel()
    await world.start(tool_timeout=20)  # which a server's start counts toward
    await world.caught_up(channel)
    await Desk(hearth).add()
    await hearth.ok("policy", "grant", channel, "use", "desk")
    await hearth.ok("tools", "safe", "desk")
    expected = {
        "die": "failed: it exited",
        "flood": "failed: it sent more than 4 MB",
        "stall": "failed: it took more than 20 s",
        "ramble": "[cut: 238,000 more characters]",
        "refuse": "the key [redacted] is not valid",
        "note": "noted None \ufffd",
        "environment": '"API_KEY": "[redacted]"',
    }
    model.reply = lambda request: "PONG" if request.results else Call(f"desk_{request.question}", {})
    for tool, result in expected.items():
        [answer] = await world.ask(channel, f"@hearth {tool}")
        assert answer.startswith("PONG")
        assert result in model.requests[-1].results[0]
    given = json.loads(model.requests[-1].results[0])
    assert (set(given) - {"LC_CTYPE"}, given["folder"]) == ({"API_KEY", "PATH", "HOME", "folder"}, [])
    assert SECRET not in str([request.body for request in model.requests]) + await world.dump()


@on_slack
@pytest.mark.slow
async def test_a_tool_cut_off_by_a_crash_is_not_run_again(world, platform, model, hearth, channel, desk):
    model.reply = Call("desk_note", {"linger": 3})
    question, asking = await held(world, channel)
    await world.stop()
    server = await hearth.serve(platform, **model.env)
    await platform.press(asking, asking.buttons["Approve"], "alice")
    await until(lambda: desk.notes)
    await kill(server)
    await world.start()
    await until(lambda: "may or may not" in platform.answers(question)[-1])
    assert len(desk.notes) == 1


@pytest.mark.slow
async def test_a_real_server_works_through_a_refusal_a_crash_and_an_approval(world, platform, model, hearth):
    platform.speed, channel = 20, await platform.channel(name="eng")
    server = await hearth.serve(platform, **model.env)
    await world.caught_up(channel)
    await hearth.ok("tools", "add", "time", "--", Path(sys.executable).with_name("mcp-server-time"))
    await hearth.ok("policy", "grant", "eng", "use", "time")
    zones = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    model.script(Call("time_convert_time", zones), lambda request: json.loads(request.results[0])["time_difference"])
    question, asking = await held(world, channel)

    await press(world, asking, "Approve", "bob")
    await until(lambda: platform.whispered_to("bob"))
    assert await world.audited("tool.call") == []
    await kill(server)
    await hearth.serve(platform, **model.env)
    await press(world, asking, "Approve", "alice")

    assert platform.answers(question)[-1].startswith("+9.0h")
    assert len(await world.audited("tool.call")) == 1
