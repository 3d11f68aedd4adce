"""Who gets into the console, and for how long."""

import re

import pytest
from joserfc.jwk import ECKey

from hearth.chat import roster
from tests.fakes.oidc import FakeProvider
from tests.harness import until
from tests.only import on_slack, on_slack_and_discord
from tests.visitor import Visitor, link_for, operators_link, signed_in


@pytest.fixture
async def channel(world):
    return await world.serve_general()


@on_slack
@pytest.mark.slow
async def test_a_link_works_once_and_a_sign_in_until_it_expires_or_is_ended(world, channel, hearth):
    link = (await hearth.ok("login")).strip()
    first, second = Visitor(world), Visitor(world)
    assert (await first.open(link)).status_code == 200
    assert (await first.open(link)).status_code == 200
    refused = await second.open(link)
    assert (refused.status_code, "has been used" in refused.text) == (401, True)
    [cookie] = first.http.cookies.jar
    assert cookie.has_nonstandard_attr("HttpOnly")
    assert link.rpartition("=")[2] not in (dump := await world.dump())
    assert cookie.value not in dump
    assert (await second.open(f"/login?code={cookie.value}")).status_code == 401

    for ending in ("UPDATE sign_ins SET expires_at = now()", "command", "button"):
        visitor, unopened = await signed_in(world), await operators_link(world)
        kept = dict(visitor.http.cookies)
        if ending == "button":
            await visitor.post("/logout")
            visitor.http.cookies.update(kept)
        else:
            await (hearth.ok("logout") if ending == "command" else world.sql(ending))
            assert (await second.open(unopened)).status_code == 401
        assert (await visitor.get("/")).status_code == 401
    assert len(await world.audited("console.sign_in")) == 4


@pytest.mark.slow
async def test_a_chat_link_is_private_and_lasts_as_long_as_its_person_belongs(world, platform, channel, monkeypatch):
    monkeypatch.setattr(roster, "ROLE_LASTS", 0)
    monkeypatch.setattr(roster, "LIST_LASTS", 0)
    await world.ask(channel, "@hearth remember the launch is on Friday")
    link = await link_for(world, channel, "alice")
    code = link.rpartition("=")[2]
    assert not any(code in said.text for said in platform.messages[channel])
    await until(lambda: world.value("SELECT bool_and(body IS NULL) FROM notices"))
    assert code not in await world.dump()
    await (alice := Visitor(world)).open(link)
    assert "launch is on Friday" in await alice.read("/memory", channel=channel)
    assert [(await alice.get(path)).status_code for path in ("/audit", "/budgets", "/setup")] == [403] * 3

    other = await alice.open(await operators_link(world))
    assert "signed in as someone else" in other.text
    await world.ask(channel, "@hearth console", user="guest")
    assert len(await world.audited("console.link")) == 2
    await platform.set_role("alice", "guest", deliver=False)

    async def is_signed_out():
        return (await alice.get("/")).status_code == 401

    await until(is_signed_out)


@pytest.mark.slow
@on_slack_and_discord
async def test_a_sign_in_follows_its_persons_role_and_a_bot_gets_none(world, platform, channel, monkeypatch):
    monkeypatch.setattr(roster, "ROLE_LASTS", 0)
    await (alice := Visitor(world)).open(await link_for(world, channel, "alice"))
    await platform.set_role("alice", "admin", deliver=False)
    assert (await alice.get("/audit")).status_code == 200
    await platform.set_role("alice", "guest", deliver=False)
    assert (await alice.get("/")).status_code == 401
    await world.ask(channel, "@hearth console", user="robot")
    assert len(await world.audited("console.link")) == 1


@on_slack
async def test_leaving_a_channel_closes_it_even_if_hearth_was_not_listening(world, platform, channel, monkeypatch):
    others = [await platform.channel("private") for _ in range(2)]
    for other in others:
        await world.ask(other, "@hearth remember the launch is on Friday")
    alice = await signed_in(world, channel, "alice")

    async def statuses():
        return [(await alice.get("/memory", channel=other)).status_code for other in others]

    async def are(*expected):
        return await statuses() == list(expected)

    assert await statuses() == [200, 200]
    await platform.leave(others[0], "alice")
    await until(lambda: are(404, 200))
    monkeypatch.setattr(roster.Roster, "read_ahead", lambda *_: None)  # or hearth would soon read the members by itself
    await platform.leave(others[1], "alice", deliver=False)
    await platform.reconnect()
    await until(lambda: are(404, 404))


@on_slack
async def test_guesses_are_limited_and_forms_and_hosts_are_checked(world, channel):
    operator, stranger = await signed_in(world), Visitor(world)
    form = {"account": "channel:*", "measure": "tokens a day", "amount": "5"}
    forged = [
        await operator.http.post("/budgets/limit", data=form),
        await operator.http.post("/budgets/limit", data=form | {"csrf": (await signed_in(world)).csrf}),
        await operator.http.post(
            "/budgets/limit", data=form | {"csrf": operator.csrf}, headers={"Origin": "http://127.0.0.1:1"}
        ),
    ]
    assert [response.status_code for response in forged] == [403] * 3
    assert (await operator.post("/budgets/limit", **form | {"name": "x" * 2**21})).status_code == 413
    assert await world.audited("budget.set") == []
    page = await operator.post("/budgets/limit", **form)
    assert (page.status_code, len(await world.audited("budget.set"))) == (200, 1)
    assert "unsafe" not in (policy := page.headers["content-security-policy"])
    assert policy.startswith("default-src 'none'")
    assert not re.search(r'(?:src|href|action)="(?![/#])', page.text)

    for host, status in {"localhost:1": 200, "[::1]": 200, "rebound.example": 400, "a@127.0.0.1": 400}.items():
        assert (await operator.http.get("/", headers={"Host": host})).status_code == status
    assert (await stranger.http.get("/healthz", headers={"Host": "pod.example"})).status_code == 200
    guesses = [(await stranger.open(f"/login?code={number}")).status_code for number in range(11)]
    assert guesses == [401] * 10 + [429]
    assert (await stranger.open("/login?code=1")).headers["retry-after"]
    assert (await stranger.open(await operators_link(world))).status_code == 200


@on_slack
@pytest.mark.slow
async def test_a_company_account_is_an_operator_or_whoever_it_was_tied_to(world, platform, hearth):
    channel = await platform.channel()
    async with FakeProvider() as provider:
        await world.start(http=True, **provider.settings, oidc_operators="Ops@example.com")
        await world.caught_up(channel)

        async def sign_in(**claims):
            provider.claims = {"sub": "1", **claims}
            return await Visitor(world).get("/login/oidc")

        operator = {"email": "ops@example.com", "email_verified": True}
        assert "ops@example.com" in (await sign_in(**operator)).text
        assert (await world.audited("console.sign_in"))[-1]["actor"] == "hearth:operator:ops@example.com"
        assert "console.sign_in" in await hearth.ok("audit", "list", "--actor", "hearth:operator:ops@example.com")
        faults = {"email_verified": False, "aud": "another", "iss": "http://127.0.0.1:1", "exp": 1, "nonce": "old"}
        for claim, value in faults.items():
            assert (await sign_in(**operator | {claim: value})).status_code == 401, claim
        for differs, status in [({}, 200), ({"email_verified": False}, 401), ({"sub": "2"}, 401)]:
            provider.profile = operator | differs
            assert (await sign_in(email="ops@example.com")).status_code == status, differs
        provider.profile = {}
        provider.key = ECKey.generate_key("P-256", {"kid": "one"})
        assert (await sign_in(**operator)).status_code == 401
        provider.key = provider.published
        assert (await Visitor(world).get("/login/oidc/callback", code="1", state="1")).status_code == 401

        alice, provider.claims = await signed_in(world, channel, "alice"), {"sub": "1"}
        assert "not tied" in (await alice.get("/login/oidc", tie="forged")).text
        assert "now signs you in" in await alice.read("/login/oidc", tie=alice.csrf)
        assert re.search("Signed in as .*alice", (await sign_in()).text, re.IGNORECASE)
