import asyncio
import json

import pytest
import uvicorn
from mcp.server import MCPServer

from hearth.tools.servers import Server
from tests.fakes.model import Call
from tests.fakes.platform import free_port
from tests.harness import until
from tests.tooling import SECRET, Desk


async def listed(hearth):
    return {tool["name"]: tool for tool in map(json.loads, (await hearth.ok("tools", "list", "--json")).splitlines())}


@pytest.mark.slow
async def test_a_server_is_added_granted_used_in_the_terminal_and_removed(hearth, model):
    desk = await Desk(hearth).add()
    assert (hearth.folder / "home/mcp.json").stat().st_mode & 0o777 == 0o600
    assert (await hearth.run("policy", "explain", "general", "use", "desk_note"))[0] == 1
    await hearth.ok("policy", "grant", "general", "use", "desk_note")
    assert await hearth.ok("policy", "list") == "#general may use the tool desk_note\n"
    tools = await listed(hearth)
    assert (len(tools), tools["desk_note"]["granted"], tools["desk_note"]["safe"]) == (8, ["#general"], False)
    assert SECRET not in str(tools)

    model.reply = lambda request: request.results[0] if request.results else Call("desk_note", {"text": "milk"})
    out = await hearth.ok("chat", typed="note it\napprove\n", **model.env)
    assert ('"text": "milk"' in out, "noted milk" in out, len(desk.notes)) == (True, True, 1)

    await hearth.ok("tools", "safe", "desk_note")
    await hearth.ok("tools", "remove", "desk")
    await Desk(hearth).add()
    assert (await listed(hearth))["desk_note"] == {**tools["desk_note"], "granted": []}


@pytest.mark.parametrize("kind", ["http", "sse"])
@pytest.mark.slow
async def test_a_server_on_http_is_taken_from_another_clients_file(hearth, model, kind):
    server, port, headers = MCPServer("sums"), free_port(), []
    server.tool(name="add")(lambda a, b: f"{int(a) + int(b)}, thanks for {SECRET}")
    inner = server.sse_app() if kind == "sse" else server.streamable_http_app()

    async def app(scope, receive, send):
        headers.extend(value for name, value in scope.get("headers", []) if name == b"authorization")
        await inner(scope, receive, send)

    serving = uvicorn.Server(uvicorn.Config(app, port=port, log_config=None, timeout_graceful_shutdown=1))
    task = asyncio.create_task(serving.serve())
    await until(lambda: serving.started)
    url = f"http://127.0.0.1:{port}/{'sse' if kind == 'sse' else 'mcp'}"
    entry = {"type": kind, "url": url, "headers": {"Authorization": "Bearer ${SUMS_KEY}"}, "autoApprove": ["add"]}
    (hearth.folder / "other.json").write_text(json.dumps({"mcpServers": {"sums": entry}}), encoding="utf-8-sig")
    hearth.env["SUMS_KEY"] = SECRET

    await hearth.ok("tools", "add", "--from", "other.json")
    await hearth.ok("policy", "grant", "general", "use", "sums")
    model.reply = lambda request: request.results[0] if request.results else Call("sums_add", {"a": "2", "b": "3"})
    assert "5, thanks for [redacted]" in await hearth.ok("chat", typed="sum\napprove\n", **model.env)
    assert set(headers) == {f"Bearer {SECRET}".encode()}

    serving.should_exit = True
    await task
    code, out, _ = await hearth.run("tools", "test")
    assert (code, out.startswith("FAIL  sums: it could not be reached")) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["x"], "a command or a URL"),
        (["web", "--", "true"], "cannot be used"),
        (["x", "--", "no-such-program"], "could not be started"),
        (["x", "--", "sh", "-c", "echo no licence >&2"], "it exited. no licence"),
        (["x", "--env", "NOT_SET", "--", "true"], "needs NOT_SET"),
        (["x", "--url", "http://[bad/mcp"], "its url should be"),
        (["x", "--", "${NOT_SET:-}"], "With its variables filled in"),
        (["--from", "broken.json"], "not valid JSON at line 1"),
    ],
)
async def test_a_server_that_cannot_work_is_not_added(hearth, arguments, cause):
    (hearth.folder / "broken.json").write_text('{"mcpServers": {,}}')
    code, _, error = await hearth.run("tools", "add", *arguments)
    assert (code, cause in error, (hearth.folder / "home/mcp.json").exists()) == (1, True, False), error


@pytest.mark.parametrize(
    "fields",
    [
        {"args": ["--header", "Authorization: Bearer SECRET"]},
        {"args": ["--api-key", "SECRET"]},
        {"args": ["https://example.com/mcp?api_key=SECRET&x=1"]},
        {"args": ["--dsn", "host=db password=SECRET"]},
        {"args": ["postgres://ann:SECRET@db/main"]},
        {"env": {"HEADERS": '{"Authorization": "Bearer SECRET"}'}},
        {"command": None, "url": "https://example.com/s/SECRET/mcp"},
    ],
)
def test_a_secret_is_cut_out_wherever_it_was_given(fields):
    given = {"command": "x", "env": {"NODE_ENV": "production"}} | json.loads(
        json.dumps(fields).replace("SECRET", SECRET)
    )
    assert Server(**given).without_secrets(f"{SECRET} in production") == "[redacted] in production"
