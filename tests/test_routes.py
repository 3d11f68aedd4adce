"""Walks every route, as a stranger and as people who must not see a private channel."""

import asyncio
import itertools
import re

import asyncpg
import pytest

from hearth_admin.api import rest
from hearth_admin.api.operations import OPERATIONS
from hearth_admin.console import app, door
from tests.agent import Refused, members_token, over_mcp, over_rest, token_for
from tests.fakes.model import Fail
from tests.only import on_slack
from tests.visitor import Team, Visitor, signed_in

SECRET = "zebrafish"
# Tables in which a refused request must change nothing of the channel's.
OF_THE_CHANNEL = """SELECT ARRAY[
    (SELECT c::text FROM (SELECT instructions, tone, model, retention, keeps_resonance FROM channels WHERE id = $1) c),
    (SELECT array_agg(e ORDER BY id)::text FROM entries e WHERE channel_id = $1),
    (SELECT array_agg(a)::text FROM ambient_channels a WHERE channel_id = $1),
    (SELECT array_agg(state)::text FROM tasks WHERE channel_id = $1),
    (SELECT array_agg(state)::text FROM routines WHERE channel_id = $1),
    (SELECT array_agg(state)::text FROM approvals WHERE channel_id = $1),
    (SELECT count(*)::text FROM ambient_feedback), (SELECT count(*)::text FROM links),
    (SELECT array_agg(t ORDER BY t)::text FROM tuples t
     WHERE relation <> 'member' AND ('channel:' || $1 IN (subject, object) OR object = 'memory:' || $1))]"""


def console_routes():
    return [(method, route.path) for page in app.PAGES for route in page.router.routes for method in route.methods]


def attempts(vault, lobby):
    """Every way to name what is in the vault, beside its own channel and beside one that the caller may read."""
    named = {
        **dict.fromkeys(("where", "source", "name"), vault.channel),
        **{name: getattr(vault, name) for name in ("draft", "task", "routine", "code")},
        "target": vault.memory,
        "text": "changed",
        "instructions": "changed",
        "days": "1",
        "sure": "on",
        "tool": "web_read",
        "mode": "off",
        "mute": "yes",
        "threshold": "0.1",
        "rating": "bad",
        "role": "manager",
        "who": "alice",
        "relation": "supports",
        "kind": "public",
        "reader": lobby.channel,
        "posts": "1",
        "cooldown": "1h",
        "time_zone": "UTC",
        "share_with": lobby.channel,
    }
    actions = ["stop", "approve", "delete", "archive", "read"]
    ids = [vault.memory, vault.question.id, vault.row, vault.session, vault.memory]
    tabs = ["saved", "messages", "review", "routines", "open"]
    for channel in (vault.channel, lobby.channel, ""):
        for action, entry, tab in zip(actions, ids, tabs, strict=True):
            query = {"channel": channel, "id": entry, "tab": tab, "where": vault.channel, "share_with": lobby.channel}
            yield query, named | {"channel": channel or vault.channel, "action": action, "id": entry}
        yield {"channel": channel, "q": "staging password", "format": "csv"}, {}


@pytest.fixture
async def team(world, temporal):
    team = await Team(world, temporal).open()
    vault = await world.platform.channel("private", "vault", members=("bob", "owner"))
    team.lobby = await team.furnish(team.channel, "admin", "goldfish", helper="bob")
    team.vault = await team.furnish(vault, "owner", SECRET, helper="bob")
    world.model.reply = "PONG"  # or the secret would come from the model
    return team


@on_slack
@pytest.mark.slow
async def test_nothing_but_health_answers_a_stranger(world):
    await world.start(http=True)
    await world.ask(await world.platform.channel(name=SECRET), f"@hearth {SECRET}?")
    described = rest.routes(world.hearth.site()).openapi()["paths"]
    api = [(method.upper(), re.sub(r"\{\w+\}", "1", path)) for path in described for method in described[path]]
    stranger, routes = Visitor(world), console_routes() + api
    others = [*door.PATHS, "/static/console.css", "/docs", "/openapi.json", "/nowhere", "//audit", "/healthz/../audit"]
    others += ["/mcp", "/api/v1/openapi.json", "/api/v1/docs", "/v1/nowhere"]
    assert len(routes) > 120
    for method, path in [*routes, *((method, path) for path in others for method in ("GET", "POST", "HEAD"))]:
        for cookie in ("", f"hearth-{world.url.rpartition(':')[2]}=guess"):
            response = await stranger.http.request(method, world.url + path, headers={"Cookie": cookie})
            assert (response.status_code, SECRET in response.text) == (401, False), (method, path)
    for path in ("/healthz", "/readyz", "/metrics"):
        assert not re.search(f"{SECRET}|alice", await stranger.read(path), re.IGNORECASE)
    assert 'hearth_up{part="slack"} 1.0' in await stranger.read("/metrics")
    for version in ("0.0.4", "1.0.0"):
        scraped = await stranger.http.get(f"{world.url}/metrics", headers={"Accept": f"text/plain;version={version}"})
        assert f"version={version}" in scraped.headers["Content-Type"]


@on_slack
async def test_metrics_count_the_answers_that_failed(world, platform, model):
    channel = await platform.channel()
    await world.start(http=True)
    model.script("PONG", Fail(401))
    for _ in range(3):
        await world.ask(channel)
    counts = re.findall(r'hearth_answers{outcome="(\w+)"} (\d+)', await Visitor(world).read("/metrics"))
    assert counts == [("answered", "1"), ("failed", "2")]


@on_slack
async def test_metrics_come_while_the_queues_cannot_be_counted(world):
    await world.start(http=True)
    stranger, admin = Visitor(world), await asyncpg.connect(world.database_url)
    assert 'hearth_waiting{queue="answers"} 0.0' in await stranger.read("/metrics")
    async with admin.transaction(), asyncio.timeout(10):  # Prometheus's default patience
        await admin.execute("LOCK ambient_queue")
        assert 'hearth_up{part="slack"} 1.0' in await stranger.read("/metrics")
    await admin.close()


@on_slack
@pytest.mark.slow
@pytest.mark.parametrize("name", ["alice", "admin", None])
@pytest.mark.timeout(600)
async def test_no_route_shows_or_changes_a_private_channel_for_someone_outside_it(world, team, name):
    vault, inside = team.vault, await signed_in(world, team.vault.channel, "owner")
    outside, before = await signed_in(world, team.channel, name), await world.value(OF_THE_CHANNEL, team.vault.key)
    shown_inside = set()
    for method, path in sorted(console_routes(), key=lambda route: (route[1] == "/logout", route[0])):
        only_redirects = method == "GET" and ("POST", path) in console_routes()
        for query, form in () if only_redirects or path.startswith("/setup") else attempts(vault, team.lobby):
            response = await (outside.get(path, **query) if method == "GET" else outside.post(path, query, **form))
            assert response.status_code < 500, (path, query)
            assert SECRET not in response.text, (path, query)
            assert name != "alice" or "vault" not in response.text, (path, query)
            if method == "GET" and SECRET in (await inside.get(path, **query)).text:
                shown_inside.add(path)
    assert await world.value(OF_THE_CHANNEL, vault.key) == before
    assert shown_inside >= {"/memory", "/memory/entry", "/memory/export", "/ambient", "/ambient/preview", "/channel"}
    assert shown_inside >= {"/tasks", "/resonance", "/audit/row"}
    if name != "alice":  # they do see its audit and spend
        admin = await signed_in(world, team.channel, name)
        assert "#vault" in await admin.read("/audit/row", id=vault.row)
        assert "#vault" in await admin.read("/budgets")


@on_slack
@pytest.mark.slow
async def test_a_member_changes_only_what_chat_would_let_them(world, team):
    alice, lobby = await signed_in(world, team.channel, "alice"), team.lobby
    refused = {
        "/channel/guidance": {"instructions": "changed"},
        "/channel/retention": {"days": "1", "sure": "on"},
        "/channel/tool": {"tool": "web_read", "turn": "off"},
        "/memory/entry/edit": {"text": "changed"},
        "/memory/entry/shelve": {"id": lobby.memory, "action": "archive"},
        "/memory/entry/forget": {},
        "/ambient/mode": {"mode": "live"},
        "/ambient/threshold": {"threshold": "0.1"},
        "/tasks/decide": {"channel": lobby.channel, "code": lobby.code, "action": "approve"},
        "/tasks/routine": {"routine": lobby.routine, "action": "run"},
        "/resonance/switch": {"action": "delete"},
        "/budgets/limit": {"account": "channel", "name": lobby.channel, "measure": "tokens a day", "amount": "1"},
        "/access/role": {"who": "alice", "role": "manager", "where": lobby.channel},
        "/access/revoke": {"subject": f"channel:{lobby.key}", "relation": "granted", "object": "tool:web_read"},
    }
    before, where = await world.value(OF_THE_CHANNEL, lobby.key), {"channel": lobby.channel, "id": lobby.memory}
    for path, form in refused.items():
        assert (await alice.post(path, where, **form)).status_code == 403, path
    assert (await alice.get("/memory/export", **where)).status_code == 403
    assert await world.value(OF_THE_CHANNEL, lobby.key) == before

    admin = await signed_in(world, team.channel, "admin")
    rows = await world.value("SELECT max(id) FROM audit")
    for path, form in sorted(refused.items(), key=lambda one: one[0] in ("/channel/retention", "/tasks/decide")):
        if path not in ("/channel/tool", "/tasks/decide"):
            assert (await admin.post(path, where, **form)).status_code == 200, path
            mine = "SELECT max(id) FROM audit WHERE id > $1 AND verdict = 'allowed' AND actor ILIKE '%admin%'"
            assert (rows := await world.value(mine, rows)), path
    each = await admin.post("/budgets/limit", account="workspace:*", measure="tokens a day", amount="none")
    assert each.status_code == 403


@on_slack
@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_no_operation_shows_or_changes_a_private_channel_for_a_token_outside_it(world, team):
    vault, lobby, reading = team.vault, team.channel, await token_for(world, team.vault.channel, may_write=False)
    before = await world.value(OF_THE_CHANNEL, vault.key)
    admins = await members_token(await signed_in(world, lobby, "admin"), lobby, writes="on")
    named = {"memory_id": vault.memory, "session_id": vault.session, "loop_id": vault.loop, "task_id": vault.task}
    named |= {"to": vault.memory, "document_id": vault.memory, "item_id": vault.memory, "relation": "about"}
    named |= dict.fromkeys(("content", "summary", "text", "name", "remark", "query"), "what about staging")
    named |= {"resonance": "depth=1", "hashes": {}, "skip": True}
    shown_inside = set()
    async with (
        over_rest(world, admins) as by_rest,
        over_mcp(world, admins) as by_mcp,
        over_rest(world, reading) as inside,
    ):
        for operation, project in itertools.product(OPERATIONS, (vault.channel, lobby, None)):
            given = {name: value for name, value in named.items() if name in operation.model_fields}
            given |= {"project": project} if project and "project" in operation.model_fields else {}
            if "{project}" in operation.route and not project:
                continue
            for call, name in [(by_rest, operation.route), (by_mcp, operation.tool), (inside, operation.route)]:
                try:
                    said = str(await call(name, **given)) if name else ""
                except Refused as refused:
                    said = str(refused)
                assert call is inside or not re.search(f"{SECRET}|vault", said), (name, project)
                shown_inside |= {operation.tool or operation.route} if SECRET in said else set()
    assert await world.value(OF_THE_CHANNEL, vault.key) == before
    assert len(shown_inside) >= 12


@on_slack
@pytest.mark.slow
async def test_the_console_opens_no_way_round_chats_rules(world, platform, team):
    lobby, where = team.lobby, {"channel": team.channel, "id": team.lobby.memory}
    owner, admin = await signed_in(world, team.vault.channel, "owner"), await signed_in(world, team.channel, "admin")
    await owner.post("/chat/say", text="help")
    own_chat = await world.value("SELECT external_id FROM channels WHERE platform = 'console'")
    shared = await owner.post("/channel/share", {"channel": team.vault.channel, "share_with": own_chat}, kind="direct")
    assert "Only a chat channel" in shared.text
    for place in ("everywhere", team.channel):
        assert (
            "cannot block an admin" in (await admin.post("/access/role", who="owner", role="blocked", where=place)).text
        )

    await (await signed_in(world)).post("/memory/entry/edit", where, text="I resign")
    [[author]] = await world.sql("SELECT name FROM entries JOIN people p ON p.id = author_id WHERE text = 'I resign'")
    assert author == "the operator"
    await world.sql("UPDATE entries SET deleted = true WHERE author_id = (SELECT id FROM people WHERE name = 'admin')")
    assert "I resign" not in await world.dump()

    await platform.set_role("admin", "member", deliver=False)
    assert (await admin.post("/access/role", who="admin", role="manager", where=lobby.channel)).status_code == 403
    assert (await world.audited("refusal"))[-1]["via"] == "console"
