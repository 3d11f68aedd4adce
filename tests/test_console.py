"""The console in Chromium: each page's main job, hostile text, and accessibility."""

import asyncio
import csv
import io
import json
import re
import shutil
from pathlib import Path

import pytest
from axe_playwright_python.async_playwright import Axe
from playwright.async_api import async_playwright, expect

from tests.agent import Refused, over_rest
from tests.fakes.model import Call
from tests.harness import until
from tests.only import on_slack
from tests.visitor import Team, link_for, operators_link

pytestmark = pytest.mark.slow
HOSTILE = """=1+"'></textarea></title><img src=x onerror=alert(1) class=owned>{{7*7}}[a](javascript:b)"""
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
expect.set_options(timeout=30_000)


@pytest.fixture
async def page():
    """A test fails if its pages raise an error, break their content security policy, or ask another host."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "These tests need Chromium on the PATH."
    async with async_playwright() as playwright:
        browser, faults = await playwright.chromium.launch(executable_path=chromium, args=QUIET), []
        page = await (await browser.new_context(timezone_id="Asia/Tokyo", locale="en-GB")).new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda asked: asked.url.startswith("http://127.0.0.1:") or faults.append(asked.url))
        page.on("response", lambda response: response.status < 500 or faults.append(response.url))
        yield page
        await browser.close()
    assert faults == []


@pytest.fixture
async def team(world, temporal):
    return await Team(world, temporal).open()


async def press(page, name, role="button"):
    await page.get_by_role(role, name=name).first.click()


async def says(page, words):
    await expect(page.locator("main")).to_contain_text(words)


async def check_access(page):
    """In light and wide, and in dark on a phone."""
    for scheme, width in (("light", 1280), ("dark", 375)):
        await page.emulate_media(color_scheme=scheme)
        await page.set_viewport_size({"width": width, "height": 800})
        violations = (await Axe().run(page, options={"preload": False})).response["violations"]
        serious = [
            (one["id"], one["nodes"][0]["html"]) for one in violations if one["impact"] in ("serious", "critical")
        ]
        assert serious == [], (page.url, scheme)
        assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), (page.url, width)
    await page.set_viewport_size({"width": 1280, "height": 800})


async def test_the_first_run_leads_from_the_printed_link_to_an_answer(hearth, page, tmp_path):
    with hearth.log.open("w") as log:
        await hearth.spawn("serve", "--link", stdin=asyncio.subprocess.DEVNULL, stdout=log, stderr=log)
    [link] = await until(lambda: re.findall(r"http\S+code=\w+", hearth.log.read_text()), 90)
    home = link.partition("/login")[0]
    await page.goto(home)
    await says(page, "hearth login")
    await check_access(page)
    await page.goto(link)
    await says(page, "Connect a platform")
    await expect(page.get_by_role("status")).to_contain_text("Every check passed", timeout=120_000)
    await check_access(page)
    (tmp_path / ".env").write_text("HEARTH_MODLE=x\n")
    await press(page, "Check again")
    await expect(page.locator("main")).to_contain_text("Did you mean HEARTH_MODEL?", timeout=120_000)
    for path in ("", "chat", "memory", "ambient", "tasks", "resonance", "channels", "budgets", "access"):
        await page.goto(f"{home}/{path}")
        await check_access(page)

    await page.goto(f"{home}/memory")
    await press(page, "import", "link")
    lines = [{"channel": "ops", "id": "1", "user": "ops", "ts": "2026-05-01T10:00:00Z", "text": "The deploy is Friday"}]
    (tmp_path / "talk.jsonl").write_text(json.dumps(lines[0]) + "\nnot JSON\n")
    await page.get_by_label("File").set_input_files(tmp_path / "talk.jsonl")
    await press(page, "Import")
    await says(page, "1 message read, 1 new")
    await says(page, "talk.jsonl, line 2")
    await press(page, "Chat", "link")
    await page.keyboard.type("when is the deploy?\n")
    await page.locator(".answer a").first.click()
    await expect(page.locator(".entry")).to_contain_text("The deploy is Friday")
    await expect(page.locator("time")).to_contain_text("19:00")  # in Tokyo


@on_slack
async def test_chat_streams_cites_and_forgets(world, model, team, page):
    hidden = await world.platform.channel("private", members=("bob",))
    await world.ask(hidden, "@hearth remember the launch password is zebrafish", user="bob")
    await world.ask(team.channel, "@hearth remember the launch is on Friday")
    await page.goto(await link_for(world, team.channel, "alice"))
    await press(page, "Chat", "link")
    model.reply = lambda request: ["It is on ", finish, f"Friday {request.label('Friday')}. ![x](http://a.example/)"]
    finish = asyncio.Event()
    await page.keyboard.type("when is the launch?\n")
    await expect(page.locator(".answer")).to_have_text(re.compile("It is on ▍"))
    await expect(page.get_by_label("Message")).to_have_value("")
    finish.set()
    await expect(page.locator(".answer")).to_contain_text("Friday 1")
    assert "zebrafish" not in model.requests[-1].text
    assert await page.locator(".answer img").count() == 0
    teams = await world.value("SELECT 'workspace:' || workspace_id FROM channels WHERE external_id = $1", team.channel)
    assert await world.value("SELECT array_agg(DISTINCT accounts[1]) FROM charges") == [teams]
    await check_access(page)

    await page.locator(".answer a[href^='/']").click()
    await page.get_by_text("Forget it…").click()
    await press(page, "Forget for good")
    await press(page, "Chat", "link")
    await says(page, "This answer was erased")
    assert "on Friday" not in await world.dump()

    await page.get_by_label("Message").fill("   ")
    await press(page, "Send")
    await expect(page.get_by_role("alert")).to_contain_text("A message has 1 to")
    said = await world.platform.say(team.channel, "the code is marmot", "bob")
    await world.stored(said)
    model.script(Call("update_checklist", {"to_do": ["check marmot"]}), "Done.")
    await page.get_by_label("Message").fill("task: check the code")
    await press(page, "Send")
    await says(page, "✅ check marmot")
    await world.platform.delete(said)
    await expect(page.locator("#log")).not_to_contain_text("marmot")


@on_slack
async def test_audit_and_budgets(world, team, page):
    lobby = await team.furnish(team.channel, "admin", "goldfish", helper="bob")
    for _ in range(50):
        await world.hearth.parts.governance.audit.record(world.hearth.parts.database, "filler", None, "hearth", None)
    await page.goto(await operators_link(world))
    await says(page, "hearth asks to run web_read")
    await says(page, "1 shadow draft to mark")
    await press(page, "Audit", "link")
    first = await page.locator("tbody").inner_text()
    await press(page, "Older", "link")
    await expect(page.locator("tbody")).to_contain_text("task.start")
    await press(page, "Newer", "link")
    await expect(page.locator("tbody")).to_have_text(first, use_inner_text=True)
    await page.get_by_label("From").fill("last Tuesday")
    await page.get_by_label("Action").select_option("reply")
    await press(page, "Filter")
    await says(page, "is not a time")
    await expect(page.get_by_label("From")).to_have_value("last Tuesday")
    await page.get_by_label("From").fill("1h")
    await press(page, "Filter")
    await expect(page).to_have_url(re.compile("action=reply.*since=1h"))
    async with page.expect_download() as saving:
        await press(page, "Export CSV", "link")
    exported = list(csv.DictReader(io.StringIO(Path(await (await saving.value).path()).read_text("utf-8-sig"))))
    assert [row["action"] for row in exported] == ["reply"] * await page.locator("tbody tr").count()
    await page.locator(f"a[href$='id={lobby.row}']").click()
    for words in ("what about goldfish?", "is home of the", "Cited (1)", "rotated every Friday", "110 tokens"):
        await says(page, words)
    await press(page, "All rows", "link")
    await press(page, "Verify the chain")
    await says(page, "are as they were written")
    await world.sql("UPDATE audit SET actor = 'someone' WHERE id = 2")
    await press(page, "Verify the chain")
    await says(page, "Row 2 was changed")

    await press(page, "Budgets", "link")
    await press(page, "Purpose", "link")
    spent = await world.value("SELECT sum(tokens) FROM charges WHERE purpose = 'reply'")
    await expect(page.get_by_role("row", name="reply")).to_contain_text(f"{spent:,}")
    await page.get_by_label("On", exact=False).first.select_option("channel")
    await page.get_by_label("Which channel").fill(team.channel)
    await page.get_by_label("Amount").fill("lots")
    await press(page, "Set the limit")
    await says(page, "is not an amount")
    await page.get_by_label("Amount").fill("1")
    await press(page, "Set the limit")
    await says(page, "1 token a day")
    assert "budget" in (await world.ask(team.channel))[0]


@on_slack
async def test_channels_memory_and_access(world, model, team, page, tmp_path):
    other = await world.platform.channel(name="support")
    await team.restart(other_models="openai/small")
    await world.ask(team.channel, "@hearth remember decision: the launch is on Friday", user="bob")
    await page.goto(await link_for(world, other, "admin"))
    await press(page, "Channels", "link")
    await press(page, "#room-1", "link")
    await page.get_by_label("Instructions").fill("Answer in French.")
    await page.get_by_label("Model").last.select_option("openai/small")
    await press(page, "Save")
    await press(page, "Turn on web_read")
    await says(page, "The tool is on")
    request = await world.prompt_for(team.channel)
    assert ("in French" in request.text, request.body["model"], "web_read" in request.tools) == (True, "small", True)
    assert (await world.prompt_for(other)).body["model"] == "fake"
    await page.get_by_label("Let another channel").select_option(label="#support")
    await press(page, "Share…")
    await says(page, "seen by everyone in the workspace")
    await press(page, "Share it")
    await says(page, "Shared.")
    assert "on Friday" in (await world.prompt_for(other, "@hearth when is the launch?")).text
    await page.get_by_label("Days to keep").fill("30")
    await press(page, "Set retention")
    await says(page, "Tick the box")
    await page.get_by_label("Erase what is older").check()
    await press(page, "Set retention")
    await says(page, "older than 30 days")

    await page.goto(f"{world.url}/memory?channel={team.channel}")
    await page.get_by_role("searchbox").fill("launch day")
    await press(page, "Search")
    await expect(page.locator(".signals").first).to_contain_text("words")
    await page.locator("a.said").first.click()
    await says(page, "@hearth remember decision")
    await page.get_by_label("Text").fill("the launch is on Monday")
    await press(page, "Save")
    await says(page, "Saved.")
    assert "on Friday" not in await world.dump()
    await world.sql("UPDATE entries SET sent_at = now() - interval '29 days', edited_at = NULL WHERE kind = 'memory'")
    await page.goto(f"{world.url}/memory?channel={team.channel}&tab=review")
    await press(page, "Archive")
    await says(page, "Nothing is fading")
    await press(page, "Archived", "link")
    await says(page, "on Monday")
    await press(page, "Import and export", "link")
    (tmp_path / "notes.txt").write_text("The office code is changed monthly.")
    await page.get_by_label("File").set_input_files(tmp_path / "notes.txt")
    await press(page, "Import")
    await says(page, "It is in memory now")
    async with page.expect_download() as saving:
        await press(page, "JSON Lines", "link")
    assert "changed monthly" in Path(await (await saving.value).path()).read_text()

    await press(page, "Access", "link")

    async def ask():
        await page.get_by_label("Who", exact=True).fill("alice")
        await page.get_by_label("Action").select_option("manage")
        await press(page, "Ask")

    await ask()
    await says(page, "Denied. It would take")
    await page.get_by_label("Person").fill("alice")
    await page.locator("#access-role [name=where]").select_option(label="#room-1")
    await press(page, "Grant the role")
    await says(page, "Allowed, because")
    await press(page, re.compile("Revoke #support may read"))
    await says(page, "Revoked.")
    assert "changed monthly" not in (await world.prompt_for(other, "@hearth the office code?")).text
    await page.get_by_label("Token name").fill("My editor")
    await page.get_by_label("Channels and projects").select_option(label="#support")
    await press(page, "Make the token")
    async with over_rest(world, await page.locator("#secret").inner_text()) as api:
        assert [one["name"] for one in (await api("project_list"))["items"]] == ["support"]
        await press(page, "Revoke the token")
        await says(page, "The token is revoked")
        with pytest.raises(Refused, match="401"):
            await api("project_list")
    await page.goto(f"{world.url}/api/v1/docs")
    await page.get_by_text("memory_store").click()
    await check_access(page)
    await team.restart()
    assert "no longer on offer" in (await world.ask(team.channel))[0]


@on_slack
@pytest.mark.parametrize("name", ["admin", None])
async def test_ambient_tasks_and_resonance(world, team, page, name):
    lobby = await team.furnish(team.channel, "admin", "goldfish", helper="bob")
    await page.goto(await link_for(world, team.channel, name) if name else await operators_link(world))
    await press(page, "Ambient", "link")
    await expect(page.locator(f"#draft-{lobby.draft}")).to_contain_text("how often the staging")
    await expect(page.locator(".draft")).to_contain_text("Fridays goldfish")
    await says(page, "Opened a conversation")
    await expect(page.locator("#preview")).to_contain_text("would have posted 1 of")
    await page.get_by_role("slider").fill("0.9")
    await expect(page.locator("#preview")).to_contain_text("At 0.90, hearth would have posted 0 of")
    await press(page, "Use this threshold")
    await press(page, "Good draft")
    await says(page, "Marked: 1 good")
    await press(page, "Go live")
    await says(page, "It is live")
    assert tuple((await world.sql("SELECT mode, threshold FROM ambient_channels"))[0]) == ("live", 0.9)

    await press(page, "Resonance", "link")
    await expect(page.locator(".radar")).to_have_attribute("aria-label", "agreed, a wide survey")
    await expect(page.get_by_role("row", name="Depth")).to_contain_text("-0.4")
    await says(page, "Heading: goldfish")

    await press(page, "Tasks", "link")
    await expect(page.locator(".checklist")).to_contain_text("goldfish")
    await expect(page.locator("pre")).to_contain_text("https://example.com/")
    await press(page, "Deny")
    await says(page, "No task is under way")
    assert "It is done." in (await team.mention(2)).text
    await team.task("read https://example.com/ again", user="alice")
    await team.mention(3)
    await press(page, "Approve")
    await team.mention(4)
    assert [len(await world.audited(action)) for action in ("approval.deny", "approval.grant")] == [1, 1]
    await team.task("read https://example.com/ once more", user="alice")
    await team.mention(5)
    await press(page, "Stop task 3")
    await team.reaches("stopped", 3)
    await press(page, "Routines", "link")
    await press(page, "Pause")
    await says(page, "Routine 1 is paused")
    await press(page, "Delete…")
    await press(page, "Delete it")
    await says(page, "Nothing is scheduled")


@on_slack
async def test_hostile_text_stays_text_on_every_page_and_axe_finds_nothing_serious(world, team, page, tmp_path):
    lobby = await team.furnish(team.channel, "admin", HOSTILE, helper="bob")
    await world.sql("INSERT INTO tools VALUES ('odd', 'odd', 'odd', $1, '{}')", HOSTILE)
    await world.sql("UPDATE task_steps SET content = $1", json.dumps({"arguments": {"url": HOSTILE}}))
    await page.goto(await link_for(world, team.channel, "admin"))
    await page.goto(f"{world.url}/chat")
    await page.get_by_label("Message").fill(f"What happens every Friday? {HOSTILE}")
    await press(page, "Send")
    await expect(page.locator(".answer")).to_contain_text("onerror")
    await page.goto(f"{world.url}/memory?channel={team.channel}")
    for field in ("Text", "Tags"):
        await page.get_by_label(field).fill(HOSTILE[:75])
    await press(page, "Save")
    await page.goto(f"{world.url}/memory/transfer?channel={team.channel}")
    document = {"name": "<img src=x class=owned onerror=a>.txt", "mimeType": "text/plain", "buffer": HOSTILE.encode()}
    await page.get_by_label("File").set_input_files(document)
    await press(page, "Import")
    await says(page, "It is in memory now")
    await world.sql("UPDATE entries SET sent_at = now() - interval '99 days' WHERE external_id = $1", lobby.memory)
    await page.goto(f"{world.url}/access")
    await page.get_by_label("Token name").fill(HOSTILE[:75])
    await page.get_by_label("It may write").check()
    await press(page, "Make the token")
    await says(page, "Copy it now")
    await world.sql("UPDATE people SET name = $1", HOSTILE)
    await world.sql("UPDATE channels SET name = $1 WHERE id = $2", HOSTILE, lobby.key)

    paths = ["?", "chat?", "channels?", "channel?", "audit?", f"audit/row?id={lobby.row}", "budgets?by=person"]
    paths += ["budgets?", "ambient?", "resonance?", "tasks?", "tasks?tab=routines", "memory?", "memory/transfer?"]
    paths += [f"memory?tab={tab}" for tab in ("messages", "documents", "review")] + [f"memory?q={HOSTILE}"]
    paths += [f"memory/entry?id={one}" for one in (lobby.memory, lobby.question.id, HOSTILE)]
    paths += [f"access?who={HOSTILE}&action=ask&where={team.channel}", f"audit?actor={HOSTILE}&since={HOSTILE}"]
    for path in paths:
        await page.goto(f"{world.url}/{path}&channel={team.channel}")
        assert "<img src=x" in await page.locator("main").text_content(), path
        assert await page.locator(".owned, img, a[href^=javascript]").count() == 0, path
        await check_access(page)
    await page.goto(f"{world.url}/channel?channel={team.channel}")
    await expect(page.get_by_label("Instructions")).to_have_value(HOSTILE)
    exported = await (await page.request.get(f"{world.url}/memory/export?channel={team.channel}&format=csv")).text()
    cells = [cell for row in csv.reader(io.StringIO(exported)) for cell in row]
    assert f"'{HOSTILE}" in cells
    assert not any(cell.startswith("=") for cell in cells)


async def test_the_demo_is_marked_filled_and_apart_from_the_real_home(hearth, page, tmp_path):
    (tmp_path / ".env").write_text("SLACK_BOT_TOKEN=xoxb-real\nHEARTH_MODEL=real\n")
    scratch = tmp_path / "t"
    scratch.mkdir()
    demo = await hearth.spawn("demo", env={"TMPDIR": str(scratch)}, stdout=asyncio.subprocess.PIPE)
    link = (await demo.stdout.readline()).decode().strip()
    await page.goto(link)
    filled = {"Memory": "job queue", "Ambient": "Draft 1", "Tasks": "May hearth run", "Resonance": "Toward stuck"}
    filled |= {"Budgets": "#engineering", "Audit": "task.start", "Access": "#support may read", "Channels": "#leads"}
    for name, words in filled.items():
        await page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).click()
        await says(page, words)
        await expect(page.get_by_label("Demo")).to_contain_text("This is a demo")
    demo.terminate()
    assert await demo.wait() == 0
    assert not list(scratch.glob("hearth-demo-*"))
    assert not (tmp_path / "home").exists()
    assert await hearth.ok("audit", "export") == ""
