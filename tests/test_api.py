"""MCP, REST and OpenAI's protocol, through the official clients."""

import asyncio
import base64
import hashlib
import json
import os
import random
import re
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import openai
import pytest
from mcp import Client, StdioServerParameters

from hearth.chat import roster
from tests import samples, scribe
from tests.agent import Refused, http_for, members_token, over_mcp, over_rest, token_for, tools_of
from tests.fakes.model import Fail
from tests.harness import until
from tests.only import on_slack
from tests.visitor import signed_in

pytestmark = on_slack
BIN = Path(sys.executable).parent


@pytest.fixture
async def channel(world):
    return await world.serve_general()


@pytest.fixture
async def api(world, channel):
    async with over_rest(world, await token_for(world, channel)) as call:
        yield call


async def refusal(call):
    with pytest.raises(Refused) as refused:
        await call
    return str(refused.value)


async def a_whole_session(call):
    assert "Create one" in await refusal(call("memory_store", content="too early"))
    project = await call("project_create", name="Billing", description="Invoices")
    assert "already" in await refusal(call("project_create", name="billing"))
    started = await call("session_start", project="billing")
    session = started["session_id"]
    assert (started["resumed"], await call("session_start")) == (False, started | {"resumed": True})
    assert (await call("session_start", topic="other work"))["session_id"] != session

    car = await call("memory_store", content="The automobile is parked outside", session_id=session, tags=["#Fleet"])
    await call("memory_store", content="Invoices go out monthly", project="Billing", category="FACT")
    assert (await call("memory_search", query="where is the car"))["hits"][0]["id"] == car["id"]
    assert [one["id"] for one in (await call("memory_list", tags=["fleet"]))["items"]] == [car["id"]]
    assert (await call("memory_update", memory_id=car["id"], content="The truck is inside"))["tags"] == ["fleet"]
    assert (await call("memory_delete", memory_id=car["id"]))["archived"]
    assert car["id"] not in str(await call("memory_search", query="truck"))
    await call("memory_update", memory_id=car["id"], archived=False)
    assert (await call("memory_get", memory_id=car["id"]))["text"] == "The truck is inside"
    assert "It takes: content" in await refusal(call("memory_store", text="the wrong name"))

    threads, tensions = [{"text": "Rounding"}], [{"text": "Half up or half even?", "thread": "rounding"}]
    thread, tension = (await call("session_reflect", session_id=session, threads=threads, tensions=tensions))["updated"]
    assert (tension["thread"], tension["sessions"]) == (thread["id"], [session])
    spoiled = {"threads": [{"text": "Lost"}], "tensions": [{"id": "tension-0", "status": "resolved"}]}
    assert "no tension" in await refusal(call("session_reflect", **spoiled))
    await call("session_reflect", tensions=[{"id": tension["id"], "remark": "Auditors want half even"}])
    assert [one["text"] for one in (await call("thread_list"))["items"]] == ["Rounding"]
    assert [one["status"] for one in (await call("tension_list"))["items"]] == ["evolving"]
    loop = await call("loop_open", text="Back-fill", target="billing-service")
    await call("loop_update", loop_id=loop["id"], status="done")
    assert (await call("loop_list"))["items"] == []

    assert "not an axis" in await refusal(call("session_score", session_id=session, resonance="joy=1"))
    await call("session_score", session_id=session, resonance="exploration=-0.5, alignment=0.7")
    closed = await call("session_close", session_id=session, summary="Settled the rounding.")
    assert closed["resonance"]["alignment_tension"] == 0.7
    assert "closed already" in await refusal(call("session_close", session_id=session, summary="Again."))
    await call("session_score", session_id=session, resonance={"depth": 1})
    [past] = (await call("session_history"))["items"]
    assert (past["resonance"]["depth_breadth"], past["resonance"]["alignment_tension"]) == (1, 0)
    assert (await call("session_resonance_search", resonance={"depth": 0.8}))["sessions"] == [past]

    briefing = await call("hearth_briefing", project=project["id"])
    assert all(words in str(briefing) for words in ("Settled the rounding", "Auditors want", "exploration_execution"))
    assert {one["kind"] for one in (await call("hearth_context", query="rounding"))["records"]} == {
        "session",
        "inquiry",
    }
    [counted] = (await call("hearth_status"))["projects"]
    assert (counted["counts"]["memories"], counted["counts"]["sessions"]) == (2, 1)
    assert counted == await call("project_get", project="billing")
    [exported] = [one for one in (await call("hearth_export"))["records"] if one["id"] == session]
    assert (exported["user"], exported["links"]) == ("hearth:self", [{"relation": "about", "to": car["id"]}])
    assert "The truck is inside" in (await call("hearth_export", format="csv"))["csv"]

    await call("project_update", project="billing", name="Ledger")
    await call("project_archive", project="ledger")
    assert (await call("project_list"))["items"] == []
    assert "archived" in await refusal(call("memory_store", content="too late", project="ledger"))
    assert (await call("memory_search", query="truck", project="ledger"))["hits"]


@pytest.mark.parametrize("mode", ["auto", pytest.param("legacy", marks=pytest.mark.slow)])
async def test_a_whole_session_over_http_needs_no_model(world, model, mode):
    await world.start(http=True, model=None, model_base_url=None)
    async with over_mcp(world, await token_for(world), mode=mode) as call:
        await a_whole_session(call)
    assert {row["via"] for row in await world.audited("memory.add")} == {"mcp"}
    assert "automobile" not in await world.dump()


@pytest.mark.slow
async def test_the_printed_config_serves_two_clients_from_another_folder_and_leaves_nothing_running(
    commands, platform, tmp_path
):
    [config] = json.loads(await commands.ok("mcp", "--print-config"))["mcpServers"].values()
    (elsewhere := tmp_path / "a-repository").mkdir()
    (elsewhere / ".env").write_text("HEARTH_PORT=not hearth's own\n")
    parameters = StdioServerParameters(**config, cwd=elsewhere)
    async with Client(parameters) as first, Client(parameters, mode="legacy") as second:
        tools = {tool.name: tool for tool in (await first.list_tools()).tools}
        assert tools["memory_search"].annotations.read_only_hint
        assert tools["memory_delete"].annotations.destructive_hint
        assert all(tool.description and tool.output_schema for tool in tools.values())
        await asyncio.gather(a_whole_session(tools_of(first)), tools_of(second)("project_list"))
        assert (await tools_of(second)("memory_search", query="truck", project="ledger"))["hits"]
    await until(lambda: not commands.pid_of("postgres"))

    token = (await commands.ok("token", "create", "reader", "--scope", "ledger", "--read-only")).strip()
    async with Client(StdioServerParameters(**config | {"env": config["env"] | {"HEARTH_TOKEN": token}})) as client:
        assert (await (call := tools_of(client))("memory_list", project="ledger"))["items"]
        assert "token that may write" in await refusal(call("project_create", name="mine"))
        assert json.loads(await commands.ok("token", "list", "--json"))["used"]
        await commands.ok("token", "revoke", "reader")
        assert "revoked" in await refusal(call("memory_list", project="ledger"))
    (tmp_path / ".env").write_text(f"HEARTH_TOKEN={token}\n")
    for more in ({"args": [*config["args"][:-1], str(tmp_path)]}, {"env": config["env"] | {"HEARTH_TOKEN": ""}}):
        async with Client(StdioServerParameters(**config | more)) as client:
            assert "revoked" in await refusal(tools_of(client)("memory_list", project="ledger"))
        (tmp_path / ".env").write_text("")


async def test_a_token_reaches_only_its_scopes_and_only_while_its_maker_does(world, platform, channel, monkeypatch):
    monkeypatch.setattr(roster, "ROLE_LASTS", 0)
    private, hidden = await platform.channel("private"), await platform.channel("private", members=("bob",))
    for where in (channel, private, hidden):
        await world.ask(where, "@hearth remember the launch is on Friday", user="bob")
    alice = await signed_in(world, channel, "alice")
    assert (await alice.post("/access/token", name="more", expires="1d", scope=hidden)).status_code == 404
    writing, reading = await members_token(alice, private, writes="on"), await members_token(alice, private)
    assert writing not in await world.dump()
    async with over_rest(world, writing) as writer, over_rest(world, reading) as reader:
        [bobs] = (await reader("memory_list"))["items"]
        refusals = {await refusal(writer("memory_list", project=one)) for one in (channel, hidden, "nowhere")}
        assert [one[:3] for one in refusals] == ["404"]
        assert (await refusal(reader("memory_store", content="no"))).startswith("403")
        for tool in ("memory_delete", "DELETE /memories/{memory_id}"):
            assert (await refusal(writer(tool, memory_id=bobs["id"]))).startswith("403")
        assert (await refusal(writer("GET /audit"))).startswith("403")
        assert (await writer("memory_store", content="The deploy is on Monday"))["author"] == "alice"
        assert "on Monday" in (await world.prompt_for(private, "@hearth when is the deploy?")).text

        project = await writer("project_create", name="notes")
        bob = await signed_in(world, channel, "bob")
        assert (await bob.get("/api/v1/projects")).json()["items"] == []
        assert (await bob.post("/channels/project", name="notes")).status_code == 200
        await alice.post("/channel/member", {"channel": project["id"]}, who="bob")
        assert len((await bob.get("/api/v1/projects")).json()["items"]) == 2
        assert (await bob.http.post("/api/v1/projects", json={"name": "by cookie"})).status_code == 401

        await platform.leave(private, "alice")
        await world.settle(channel)
        assert [one["name"] for one in (await writer("project_list"))["items"]] == ["notes"]
        assert (await refusal(writer("memory_get", memory_id=bobs["id"]))).startswith("404")
        await world.sql("UPDATE tokens SET expires_at = now() WHERE NOT may_write")
        assert (await refusal(reader("project_list"))).startswith("401")
        await platform.set_role("alice", "guest", deliver=False)
        assert (await refusal(writer("project_list"))).startswith("401")

    async with http_for(world, await token_for(world, channel, per_minute=2)) as http:
        responses = [await http.get("/api/v1/channels"), await http.get("/v1/models"), await http.post("/mcp")]
    assert [response.status_code for response in responses] == [200, 200, 429]
    assert (responses[2].json()["error"]["code"], int(responses[2].headers["retry-after"]) > 0) == (
        "rate_limited",
        True,
    )


async def test_source_keys_documents_and_pages(world, channel, api):
    first = await api("memory_store", content="The automobile is outside", source_key="k")
    again = await api("memory_store", content="The bananas are ripe", source_key="k")
    assert (again["id"], (await api("memory_search", query="fruit"))["hits"][0]["id"]) == (first["id"],) * 2
    await asyncio.gather(*(api("memory_store", content=f"Version {n}", source_key="raced") for n in range(4)))
    await api("DELETE /memories/{memory_id}", memory_id=first["id"])
    assert (await api("memory_store", content="Back", source_key="k"))["id"] == first["id"]
    await (await signed_in(world)).post("/memory/entry/forget", {"channel": channel, "id": first["id"]})
    assert (await refusal(api("memory_store", content="Back", source_key="k"))).startswith("409")

    stored = [(await api("memory_store", content=f"Note {number}"))["id"] for number in range(4)]
    listed, cursor = [], {}
    while cursor is not None:
        page = await api("memory_list", limit=2, **cursor)
        listed, cursor = listed + page["items"], page["next_cursor"] and {"cursor": page["next_cursor"]}
    assert [one["id"] for one in listed[:-1]] == stored[::-1]
    await api("POST /memories/{memory_id}/links", memory_id=stored[1], relation="supersedes", to=stored[0])
    assert (await api("memory_get", memory_id=stored[0]))["superseded"]
    assert (await api("DELETE /memories/{memory_id}/links/{to}", memory_id=stored[1], to=stored[0]))["links"] == []

    files = {"a/same.md": b"Alpha", "changed.md": b"Beta", "gone.md": b"Gamma"}
    for name, content in files.items():
        assert (await api("POST /documents", name=name, base64=base64.b64encode(content).decode()))["changed"]
    assert not (await api("POST /documents", name="a/same.md", text="Alpha"))["changed"]
    theirs = {"a/same.md": b"Alpha", "changed.md": b"Delta", "new.md": b"Epsilon"}
    manifest = await api(
        "POST /documents/manifest", hashes={k: hashlib.sha256(v).hexdigest() for k, v in theirs.items()}
    )
    assert (manifest["send"], [one["name"] for one in manifest["extra"]]) == (["changed.md", "new.md"], ["gone.md"])
    await api("DELETE /documents/{document_id}", document_id=manifest["extra"][0]["id"])
    assert "Gamma" not in await world.dump()
    assert (await api("POST /documents", name="gone.md", text="Gamma"))["changed"]

    for number, target in enumerate("abaa"):
        await api("loop_open", text=f"Loop {number}", target=target)
    page = await api("loop_list", target="A", limit=2)
    rest = await api("loop_list", target="A", cursor=page["next_cursor"])
    assert [one["text"] for one in page["items"] + rest["items"]] == ["Loop 0", "Loop 2", "Loop 3"]
    assert (await api("GET /audit", action="matter"))["items"][0]["token"] == 1
    assert (await api("GET /budgets"))["limits"][0]["limit"] == 5_000_000


async def test_edits_at_once_or_by_key_leave_the_latest_of_each(world, channel, api):
    for number in range(5):
        note = {"memory_id": (await api("memory_store", content=f"Old {number}"))["id"]}
        changes = {"content": "New"}, {"tags": ["t"]}, {"category": "reference"}
        await asyncio.gather(*(api("memory_update", **note, **change) for change in changes))
        now = await api("memory_get", **note)
        assert (now["text"], now["tags"], now["category"]) == ("New", ["t"], "reference")

    await api("memory_store", content="Old #alpha", source_key="t")
    tagged = await api("memory_store", content="New #beta", source_key="t")
    assert tagged["tags"] == ["beta"]
    await api("memory_delete", memory_id=tagged["id"])
    assert not (await api("memory_store", content="New #beta", source_key="t"))["archived"]

    await api("memory_store", content="We decided to use Redis for the job queue", source_key="q")
    between = await api("memory_store", content="We decided to use Kafka for the job queue")
    last = await api("memory_store", content="We decided to use Postgres for the job queue", source_key="q")
    assert (last["superseded"], (await api("memory_get", memory_id=between["id"]))["superseded"]) == (False, True)

    assert (await api("memory_store", content=f"Use {await token_for(world)} here"))["text"] == "Use [redacted] here"

    [thread] = (await api("session_reflect", threads=[{"text": "Why so slow?", "status": "parked"}]))["updated"]
    assert "cannot be changed" in await refusal(api("session_reflect", threads=[{"id": thread["id"], "text": "Other"}]))
    await api("session_reflect", tensions=[{"text": "Cache it?", "thread": thread["id"], "remark": "A giraffe's view"}])
    assert "giraffe" in str((await api("hearth_context", query="giraffe"))["records"])


@pytest.mark.slow
async def test_what_an_agent_writes_goes_with_its_person(world, platform, hearth, tmp_path):
    private = await platform.channel("private", members=("alice", "bob"))
    await world.start(http=True)
    alices, bobs = [await members_token(await signed_in(world, private, one), writes="on") for one in ("alice", "bob")]
    async with over_rest(world, alices) as alice, over_rest(world, bobs) as bob:
        project = (await alice("project_create", name="acme/shop"))["id"]
        assert (await alice("project_get", project="acme/shop"))["id"] == project
        await alice("POST /documents", name="a.md", text="The walrus plan")
        [hit] = (await alice("memory_search", query="walrus"))["hits"]
        assert "walrus" in (await alice("memory_get", memory_id=hit["id"]))["text"]
        assert (await refusal(bob("project_get", project="acme/shop"))).startswith("404")
        async with over_rest(world, await token_for(world, project)) as operator:
            await operator("POST /documents", name="a.md", text="The narwhal plan")
            [item] = (await operator("backlog_list"))["items"]
            await alice("backlog_finish", item_id=item["item_id"], result="A marmot")
            await alice("POST /documents", name="b.md", text="First")
            await operator("POST /documents", name="b.md", text="Second")
            await alice("POST /documents", name="b.md", text="An ocelot")
            assert "marmot" in str(await operator("hearth_export"))
    await hearth.ok("export", "--channel", project, "--output", str(tmp_path / "all.jsonl"))
    lines = [json.loads(line) for line in (tmp_path / "all.jsonl").read_text().splitlines()]
    assert {source for line in lines for source in line.get("sources", ())} <= {line.get("id") for line in lines}
    await hearth.ok("forget", "--user", "alice", "--yes")
    assert [word in await world.dump() for word in ("narwhal", "marmot", "ocelot")] == [True, False, False]


async def test_search_keeps_to_a_period_however_much_matches_outside_it(world, platform, channel, api, hearth):
    for days in (*range(1, 40), 60, 100):
        await platform.say(channel, f"We fixed the parser, attempt {'x' * days}", age=days * 86400 + 3600)
    await world.settle(channel)
    await world.embedded()
    for query in ("fixed parser", "repaired the syntax analyser"):
        hits = (await api("memory_search", query=query, since="70d", until="50d"))["hits"]
        assert [hit["text"].count("x") for hit in hits] == [61]
    found = await hearth.ok("memory", "search", "parser", "--channel", channel, "--until", "90d", "--json")
    assert len(json.loads(found)["hits"]) == 1
    assert "ends before" in await refusal(api("memory_search", query="parser", since="1d", until="9d"))


@pytest.mark.slow
async def test_a_finished_item_leaves_the_backlog_until_its_source_changes(world, platform, model):
    channel = await platform.channel()
    await world.start(http=True, describe_images=False)
    photo = await platform.say(channel, "look", file=("photo.png", "image/png", samples.png()))
    await until(lambda: world.value("SELECT done FROM files"))
    token = await token_for(world, channel)
    async with over_mcp(world, token) as call, over_rest(world, token) as api:

        async def items():
            return {one["kind"]: one["item_id"] for one in (await call("backlog_list"))["items"]}

        notes = [await call("memory_store", content=f"Price {number}", tags=["pricing"]) for number in range(3)]
        await api("POST /documents", name="plan.md", text="We launch in May.")
        waiting = await items()
        assert "launch in May" in (await call("backlog_read", item_id=waiting["document"]))["text"]
        await call("backlog_read", item_id=waiting["image"])
        assert base64.b64decode(call.content[1].data).startswith(b"\xff\xd8")
        results = {"topic": "Prices rose", "image": "A marmot on a rock", "document": "The zeppelin leaves in May"}
        stored = {kind: await call("backlog_finish", item_id=waiting[kind], result=results[kind]) for kind in results}
        assert await items() == {}
        for words in results.values():
            assert words in str(await call("memory_search", query=words))
        summary = await call("memory_get", memory_id=stored["topic"]["stored"][0])
        assert set(summary["sources"]) == {note["id"] for note in notes}
        scripted = scribe.Scribe(model)
        await scribe.dream(world, channel)
        assert scripted.calls("topic") == []

        await call("memory_store", content="Price 3", tags=["pricing"])
        await api("POST /documents", name="plan.md", text="We launch in June.")
        await platform.edit(photo, "look again")
        await world.settle(channel)
        assert "has changed" in await refusal(call("backlog_finish", item_id=waiting["document"], result="Stale"))
        again = await items()
        assert again.keys() == results.keys()
        await until(lambda: world.value("SELECT bool_and(done) FROM files"))
        for item in again.values():
            await call("backlog_finish", item_id=item, skip=True)
        assert await items() == {}
    dump = await world.dump()
    assert not any(words in dump for words in results.values())


async def test_the_openai_client_chats_streamed_and_not(world, platform, model, channel):
    await platform.say(channel, "The launch is on Friday")
    await world.settle(channel)
    token, entries = await token_for(world, channel, may_write=False), await world.value("SELECT count(*) FROM entries")
    async with openai.AsyncOpenAI(base_url=f"{world.url}/v1", api_key=token, max_retries=0) as client:
        assert [one.id async for one in client.models.list()] == ["general"]
        assert (await client.models.retrieve("general")).id == "general"
        talk = [{"role": "user", "content": "I am asking about the launch"}, {"role": "assistant", "content": "Go on"}]
        asked = {
            "model": "general",
            "messages": [*talk, {"role": "user", "content": [{"type": "text", "text": "When?"}]}],
        }
        go_on = asyncio.Event()
        model.reply = lambda request: ["It is on Fri", go_on, f"day {request.label('Friday')}. ![a](http://b.example)"]
        pieces = []
        async for chunk in await client.chat.completions.create(
            **asked, stream=True, stream_options={"include_usage": True}
        ):
            pieces += [choice.delta.content or "" for choice in chunk.choices]
            if "".join(pieces) == "It is on":
                go_on.set()
        whole = await client.chat.completions.create(**asked, temperature=0)
        assert "".join(pieces) == whole.choices[0].message.content
        assert re.fullmatch(
            r"It is on Friday \[1\]\. !\u200b\[a.*\n\n\[1\] alice.*\n> The launch is on Friday", "".join(pieces)
        )
        assert (whole.usage, whole.usage.completion_tokens) == (chunk.usage, 10)
        assert "asking about the launch" in model.requests[-1].text
        assert (await world.spent(), len(await world.audited("reply"))) == (220, 2)
        assert await world.value("SELECT count(*) FROM entries") == entries

        with pytest.raises(openai.NotFoundError):
            await client.chat.completions.create(**asked | {"model": "another"})
        model.reply = Fail(400)
        with pytest.raises(openai.InternalServerError):
            await client.chat.completions.create(**asked, stream=True)
        await world.sql("INSERT INTO limits VALUES ('channel:*', 'day', 'tokens', 1)")
        with pytest.raises(openai.RateLimitError, match="budget"):
            await client.chat.completions.create(**asked, stream=True)


@pytest.mark.slow
@pytest.mark.parametrize("way", [over_mcp, over_rest], ids=["mcp", "rest"])
async def test_no_call_reads_or_changes_anything_outside_its_tokens_scopes(world, way):
    await world.start(http=True)
    chance, names, ids, crossed = random.Random(1), [f"room{n}" for n in range(4)], {"none": "room0"}, 0
    async with AsyncExitStack() as stack:
        owner = await stack.enter_async_context(way(world, await token_for(world)))
        for name in names:
            await owner("project_create", name=name)
        holders = [(owner, names, True)]
        for reach, writes in [(chance.sample(names, size), size != 2) for size in (1, 2, 3)]:
            token = await token_for(world, *reach, may_write=writes)
            holders.append((await stack.enter_async_context(way(world, token)), reach, writes))
        for _ in range(500):
            (call, reach, writes), name, known = chance.choice(holders), chance.choice(names), chance.choice(list(ids))
            home, words = ids[known], f"{chance.choice(['deploy', 'invoice'])} secret-of-"
            among = chance.choice([{}, {"project": name}])
            changes = {
                "memory_store": (name, {"project": name, "content": words + name, "tags": ["all"]}),
                "session_start": (name, {"project": name}),
                "loop_open": (name, {"project": name, "text": words + name}),
                "session_reflect": (name, {"project": name, "threads": [{"text": words + name}]}),
                "memory_update": (home, {"memory_id": known, "content": words + home, **among}),
                "memory_delete": (home, {"memory_id": known, **among}),
                "session_close": (home, {"session_id": known, "summary": words + home, "resonance": "depth=1"}),
                "loop_update": (home, {"loop_id": known, "remark": words + home, **among}),
            }
            listing = "memory_list session_history thread_list loop_list hearth_briefing hearth_export backlog_list"
            reads = dict.fromkeys(listing.split(), among) | {
                "memory_search": {"query": words, **among},
                "hearth_context": {"query": words, **among},
                "memory_get": {"memory_id": known, **among},
                "session_resonance_search": {"session_id": known, **among},
            }
            tool = chance.choice([*changes, *reads])
            changed, arguments = changes.get(tool) or (None, reads[tool])
            try:
                result = await call(tool, **arguments)
            except Refused as refused:
                result = {"refused": str(refused)}
            else:
                assert changed is None or (writes and changed in reach), tool
                ids |= {result[key]: changed for key in ("id", "session_id") if changed and key in result}
            seen = set(re.findall(r"secret-of-(room\d)", str(result)))
            assert seen <= set(reach), tool
            crossed += len(seen) > 1 and call is not owner
    assert crossed
    rows = await world.sql(
        "SELECT name, text FROM entries JOIN channels c ON c.id = channel_id WHERE text LIKE '%-of-%'"
    )
    assert len(rows) > 30
    assert all(text.endswith(name) for name, text in rows)


async def run(*command, **env):
    streams = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
    process = await asyncio.create_subprocess_exec(*command, env=os.environ | env, **streams)
    output, _ = await process.communicate()
    assert process.returncode == 0, output.decode()[-6000:]


@pytest.mark.slow
async def test_the_examples_in_the_docs_work(world, model, channel):
    model.reply = lambda request: request.line("five days")
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (Path(__file__).parents[1] / "docs/api.md").read_text(), re.DOTALL)
    script = "".join(code if kind == "sh" else f"python - <<'END'\n{code}END\n" for kind, code in blocks)
    assert len(blocks) >= 5
    env = {"HEARTH_URL": world.url, "HEARTH_DATABASE_URL": world.database_url, "PATH": f"{BIN}:{os.environ['PATH']}"}
    await run("bash", "-euo", "pipefail", "-c", script, **env)


@pytest.mark.slow
@pytest.mark.timeout(1200)
async def test_schemathesis_finds_no_server_error_or_mismatch(world, channel, api, tmp_path):
    """Once with made-up names, and once with those of real records, so that it gets past the first check."""
    session, project = (await api("session_start"))["session_id"], await api("project_create", name="real")
    known = {"project": channel, "session_id": session, "path.project": project["id"]}
    known |= {"memory_id": (await api("memory_store", content="A note", project=channel))["id"]}
    known |= {"loop_id": (await api("loop_open", text="A loop", project=channel))["id"]}
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    for parameters, scopes in (({}, [channel]), (known, [channel, "real"])):
        lines = [f'"{name}" = "{value}"' for name, value in parameters.items()]
        (tmp_path / "schemathesis.toml").write_text("\n".join(["[parameters]", *lines]))
        await run(
            BIN / "schemathesis",
            *("run", f"{world.url}/api/v1/openapi.json", "--checks", checks, "--seed", "1", "--max-examples", "15"),
            *("--phases", "coverage,fuzzing" if parameters else "fuzzing", "--suppress-health-check", "all"),
            *("--header", f"Authorization: Bearer {await token_for(world, *scopes)}"),
            *["--exclude-operation-id", "CreateProject"] * (not parameters),  # or it would no longer have just one
        )
