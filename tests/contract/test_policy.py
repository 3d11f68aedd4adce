"""Who may read and do what. Each test runs in process on every platform, and through openfga-sdk on Slack."""

import asyncio
import json
from importlib.resources import files

import pytest

from hearth.chat import intake
from tests.fakes.discord import FakeDiscord
from tests.fakes.model import Search
from tests.fakes.openfga import FakeOpenFga
from tests.fakes.slack import FakeSlack
from tests.harness import until
from tests.lounge import Lounge
from tests.only import PLATFORMS

ON_SLACK = [
    pytest.param(FakeSlack, False, id="slack"),
    pytest.param(FakeSlack, True, id="slack-openfga", marks=pytest.mark.slow),
]
NAMES = "platform", "openfga"
ELSEWHERE = [pytest.param(fake, False, id=fake.name) for fake in PLATFORMS[1:]]
everywhere = pytest.mark.parametrize(NAMES, [*ON_SLACK, *ELSEWHERE], indirect=True)
on_slack = pytest.mark.parametrize(NAMES, ON_SLACK, indirect=True)
with_a_server = pytest.mark.parametrize(NAMES, [(FakeSlack, True)], indirect=True, ids=["slack-openfga"])
ASKED = "@hearth where is the vault?"


@pytest.fixture
async def openfga(request):
    async with FakeOpenFga() as fake:
        yield fake if request.param else None
    assert bool(fake.checks) == request.param


@pytest.fixture
async def rooms(openfga, world, platform):
    """#support is public, #docs is public, and #board is private to alice and the guest. Each knows of a vault."""
    platform.speed = 20
    ids = {name: await platform.channel(name=name) for name in ("support", "docs")}
    ids["board"] = await platform.channel("private", "board", members=["alice", "guest"])
    await world.start(**openfga.settings if openfga else {})
    for name, channel in ids.items():
        await world.stored(await platform.say(channel, f"the vault is in {name}-cellar"))
        await world.caught_up(channel)
    return ids


async def read_for(world, channel, user="alice"):
    """The channels whose memory reached the model."""
    prompt = await world.prompt_for(channel, ASKED, user=user)
    return {name for name in ("support", "docs", "board") if f"{name}-cellar" in prompt.text}


@everywhere
async def test_a_grant_opens_one_way_for_members_until_it_is_revoked(world, platform, model, hearth, rooms):
    assert await read_for(world, rooms["support"]) == {"support"}
    await hearth.ok("policy", "grant", "#support may read #docs")
    await hearth.ok("policy", "grant", "docs", "read", "board", "--yes")

    assert await read_for(world, rooms["support"], "guest") == {"support"}
    assert "ask an admin" in (await until(lambda: platform.whispered_to("guest")))[0]
    assert await read_for(world, rooms["board"]) == {"board"}
    assert await read_for(world, rooms["support"]) == {"support", "docs"}  # and not what #docs may read
    model.reply = lambda request: f"There {request.label('docs-cellar')}"
    assert platform.link(platform.messages[rooms["docs"]][0]) in (await world.ask(rooms["support"], ASKED))[0]
    assert " in #docs: " in model.requests[-1].line("docs-cellar")

    model.reply = "PONG"
    await hearth.ok("policy", "revoke", "support", "read", "docs")
    assert await read_for(world, rooms["support"]) == {"support"}
    assert [row["grants"] for row in await world.audited("policy.revoke")] == [
        ["#support may read the memory of #docs while that is public"]
    ]


@on_slack
@pytest.mark.parametrize("when", ["while the model writes", "while the post waits"])
async def test_revoking_stops_an_answer_under_way(world, platform, model, rooms, when):
    grant = await world.grant(rooms["support"], "reader", memory=rooms["docs"])
    revoked = asyncio.Event()
    model.reply = lambda request: [revoked, "It is in docs-cellar" if "docs-cellar" in request.text else "No idea"]
    if when == "while the post waits":
        revoked.set()
        platform.fail("post", "429")
    question = await platform.say(rooms["support"], ASKED)
    await until(lambda: platform.count("post") if revoked.is_set() else model.requests)
    await world.revoke(grant)
    revoked.set()
    assert await world.answered(question) == ["No idea"]


@on_slack
async def test_a_search_after_a_revocation_finds_nothing_more(world, platform, model, rooms):
    await world.stored(await platform.say(rooms["docs"], "quinces ripen late"))
    grant = await world.grant(rooms["support"], "reader", memory=rooms["docs"])
    model.script(Search("quinces"), [revoked := asyncio.Event(), Search("quinces")], "PONG")
    await world.start_asking(rooms["support"], "@hearth xylophone?", requests=2)
    await world.revoke(grant)
    revoked.set()
    await until(lambda: len(model.requests) >= 3)
    assert ["ripen" in result for result in model.requests[2].results] == [True, False]


@everywhere
async def test_a_direct_message_reads_the_channels_that_its_person_is_in(world, platform, rooms):
    directs = {name: await platform.channel("direct") for name in ("alice", "admin", "guest")}
    assert await read_for(world, directs["alice"]) == {"support", "docs", "board"}
    assert await read_for(world, directs["admin"], "admin") == {"support", "docs"}
    assert await read_for(world, directs["guest"], "guest") == set()

    await platform.leave(rooms["board"], "alice")
    await world.settle(rooms["board"])
    assert await read_for(world, directs["alice"]) == {"support", "docs"}


@on_slack
async def test_leaving_while_hearth_is_not_listening_counts_too(world, platform, rooms):
    direct, connections = await platform.channel("direct"), platform.connections
    assert "board" in await read_for(world, direct)
    await platform.leave(rooms["board"], "alice", deliver=False)
    await platform.reconnect()
    await until(lambda: platform.connections > connections and len(platform.live_sockets) == 1)
    assert await read_for(world, direct) == {"support", "docs"}


@on_slack
async def test_a_channel_shared_with_another_organisation_gets_no_shared_memory(world, platform, hearth, rooms):
    await world.grant(rooms["support"], "reader", memory=rooms["docs"])
    assert await read_for(world, rooms["support"]) == {"support", "docs"}
    await platform.share_externally(rooms["support"])
    await world.settle(rooms["support"])
    assert await read_for(world, rooms["support"]) == {"support"}

    await hearth.ok("policy", "grant", "members", "trusted", "support")
    assert await read_for(world, rooms["support"]) == {"support", "docs"}
    assert await read_for(world, rooms["support"], "outsider") == {"support"}


@everywhere
async def test_a_grant_of_a_public_channel_lapses_when_it_is_made_private(world, platform, model, rooms):
    """Nobody speaks there afterwards, and work that was queued before does not undo it."""
    await world.grant(rooms["support"], "reader_while_public", memory=rooms["docs"])
    assert await read_for(world, rooms["support"]) == {"support", "docs"}
    model.script([go_on := asyncio.Event(), "PONG"], "PONG")
    slow = await world.start_asking(rooms["docs"], "@hearth slowly", requests=2)
    await world.stored(queued := await platform.say(rooms["docs"], "@hearth budget", thread=slow))
    await platform.convert(rooms["docs"], "private")
    await until(lambda: world.sql("SELECT FROM channels WHERE name = 'docs' AND kind = 'private'"))
    go_on.set()
    await world.answered(queued)
    assert await read_for(world, rooms["support"]) == {"support"}


@everywhere
async def test_a_private_channels_memory_does_not_follow_its_reader_into_public(world, platform, hearth, rooms):
    await world.stored(await platform.say(leads := await platform.channel("private", "leads"), "hello"))
    assert "Nothing was granted" in (await hearth.run("policy", "grant", "leads", "read", "board"))[2]
    await hearth.ok("policy", "grant", "leads", "read", "board", "--yes")
    assert await read_for(world, leads) == {"board"}
    await platform.convert(leads, "public")
    await world.settle(leads)
    assert await read_for(world, leads) == set()
    await hearth.ok("policy", "revoke", "leads", "read", "board")


@on_slack
@pytest.mark.parametrize("role", ["admin", None])
async def test_erasing_others_words_takes_the_role_when_it_is_confirmed(world, platform, rooms, role):
    await world.answered(asked := await platform.say(rooms["docs"], "@hearth forget the vault", "admin"))
    await platform.set_role("admin", role, deliver=False)
    await world.ask(rooms["docs"], "@hearth yes", user="admin", thread=asked)
    assert await read_for(world, rooms["docs"]) == (set() if role else {"docs"})


@pytest.mark.parametrize(NAMES, [(FakeDiscord, False)], indirect=True, ids=["discord"])
async def test_an_operators_own_model_decides_reading_by_confirmed_roles(world, platform, openfga, tmp_path):
    shipped = files("hearth_config").joinpath("model.fga").read_text()
    (tmp_path / "own.fga").write_text(shipped.replace("can_read: inside", "can_read: colleague"))
    channel = await platform.channel()
    await world.start(policy_model="own.fga")
    assert [await world.ask(channel, user=name) for name in ("alice", "guest")] == [["PONG"], []]


@on_slack
async def test_a_role_that_the_platform_will_not_confirm_counts_for_nothing(world, platform, model, rooms):
    await world.grant(rooms["support"], "reader", memory=rooms["docs"])
    platform.fail("user", "500", "500")
    [answer] = await world.ask(rooms["support"], ASKED)
    assert ("did not confirm" in answer, "docs-cellar" in model.requests[-1].text) == (True, False)
    assert await read_for(world, rooms["support"]) == {"support", "docs"}


@everywhere
async def test_only_a_member_shares_a_private_channel_and_only_after_confirming(world, platform, hearth, rooms):
    share = f"@hearth share with {platform.mention_of(rooms['support'])}"
    assert await world.ask(rooms["board"], share, user="guest") == []
    assert "Guests cannot share" in (await until(lambda: platform.whispered_to("guest")))[0]

    asked = await platform.say(rooms["board"], share)
    assert "seen by everyone in the workspace" in (await world.answered(asked))[0]
    await world.ask(rooms["board"], "@hearth yes", user="guest", thread=asked)
    assert await read_for(world, rooms["support"], "bob") == {"support"}
    assert "may now read" in (await world.ask(rooms["board"], "@hearth yes", thread=asked))[-1]
    assert await read_for(world, rooms["support"], "bob") == {"support", "board"}

    await world.ask(rooms["board"], "@hearth stop sharing")
    assert await read_for(world, rooms["support"], "bob") == {"support"}
    [granted] = await world.audited("policy.grant")
    assert (granted["verdict"], granted["check"], granted["channel"]) == ("allowed", "can_share", rooms["board"])


@everywhere
async def test_being_an_admin_opens_a_public_channel_and_not_a_private_one(world, platform, hearth, rooms):
    for name in ("alice", "admin"):
        await world.ask(await platform.channel("direct"), user=name)  # hearth learns their roles and channels

    async def allowed(*words):
        code, out, _ = await hearth.run("policy", "explain", *words, "--json")
        assert json.loads(out)["allowed"] == (code == 0)
        return code == 0

    assert [await allowed(who, "export", "board") for who in ("alice", "admin")] == [True, False]
    explained = (await hearth.run("policy", "explain", "alice", "share", "docs"))[1].splitlines()
    assert [line.split(" of ")[0] for line in explained[1:]] == [
        "  alice is admin",
        "  or that alice is owner",
        "  or that alice is manager",
        "  or that it is no longer so that #docs is public",
    ]
    assert [await allowed(who, "share", "docs") for who in ("alice", "admin")] == [False, True]
    hidden = await world.ask(rooms["docs"], f"@hearth share with {platform.mention_of(rooms['board'])}", user="admin")
    assert hidden == await world.ask(rooms["docs"], "@hearth share with #nowhere", user="admin")


@everywhere
async def test_roles_follow_the_platform_and_a_refusal_says_why_in_private(world, platform, model, rooms):
    order = "@hearth set instructions: answer in haiku"
    assert "I have set" in (await world.ask(rooms["docs"], order, user="admin"))[0]
    assert await world.ask(rooms["docs"], "@hearth set instructions: be rude", user="bob") == []
    [told] = await until(lambda: platform.whispered_to("bob"))
    assert "Only an admin" in told
    assert "ask an admin, such as admin" in told
    assert "haiku" in (await world.prompt_for(rooms["docs"])).body["messages"][0]["content"]
    assert "haiku" not in (await world.prompt_for(rooms["support"])).text

    await platform.set_role("admin", None, deliver=False)
    assert await world.ask(rooms["docs"], order, user="admin") == []
    refusals = await world.audited("refusal")
    assert [(row["verdict"], row["check"]) for row in refusals] == [("denied", "can_manage")] * 2
    assert "haiku" not in str(await world.sql("SELECT * FROM audit"))


@on_slack
async def test_an_app_posting_under_an_admins_id_has_no_role(world, rooms):
    assert await world.ask(rooms["docs"], "@hearth set tone: rude", user="admin", bot_id="B0APP") == []
    assert await world.ask(rooms["docs"], "@hearth set tone: kind", user="admin") != []


@pytest.mark.parametrize(NAMES, [(FakeDiscord, False)], indirect=True, ids=["discord"])
async def test_a_role_ends_at_its_workspace(world, platform, openfga):
    """The outsider owns one server, and is only a member of the other."""
    home, foreign = platform.members
    platform.members[home].add("outsider")
    here, there = await platform.channel(), await platform.channel(guild=foreign)
    await world.start(platform.adapter(server_ids=foreign))
    platform.takes_direct_messages = False
    assert "I have set" in (await world.ask(there, "@hearth set tone: dry", user="outsider"))[0]
    assert await world.ask(here, "@hearth set tone: dry", user="outsider") == []
    await until(lambda: any("Only an admin" in text for text in platform.all_answers()))  # no other way was left


@everywhere
async def test_a_blocked_person_is_refused_before_any_model_call(world, platform, model, hearth, rooms):
    assert await world.ask(rooms["docs"], user="bob") == ["PONG"]
    await hearth.ok("policy", "grant", "bob", "blocked", "everywhere")
    assert await world.ask(rooms["docs"], user="bob") == []
    assert await world.ask(rooms["docs"], "@hearth remember I was here", user="bob") == []
    assert await world.ask(rooms["docs"]) == ["PONG"]
    assert len(model.requests) == 2


@with_a_server
async def test_the_server_decides_too_and_nothing_is_allowed_without_it(world, platform, model, openfga, rooms):
    assert await world.ask(rooms["docs"]) == ["PONG"]
    openfga.vetoes = {"can_ask"}
    assert await world.ask(rooms["docs"]) == []
    openfga.vetoes, openfga.fails = set(), "down"
    assert "OpenFGA server did not answer" in (await world.ask(rooms["docs"]))[0]
    assert (len(model.requests), len(await world.audited("refusal"))) == (1, 2)
    openfga.fails = None
    assert await world.ask(rooms["docs"]) == ["PONG"]


@pytest.mark.parametrize(NAMES, [(fake, True) for fake in PLATFORMS[:2]], indirect=True, ids=["slack", "discord"])
async def test_an_edit_waits_for_a_server_that_is_down_and_holds_up_nothing(world, platform, openfga, rooms):
    await world.answered(note := await platform.say(rooms["docs"], "@hearth remember the door code is marzipan"))
    openfga.fails = "down"
    await platform.edit(note, "@hearth remember the door code is nougat")
    await world.stored(await platform.say(rooms["docs"], "and life goes on"))
    assert openfga.turned_away < intake.TRIES
    openfga.fails = None
    await until(lambda: world.sql("SELECT FROM entries WHERE kind = 'memory' AND text = 'the door code is nougat'"))


@with_a_server
async def test_a_rating_taken_back_does_not_overtake_one_that_waits_for_the_server(world, platform, openfga):
    await (lounge := await Lounge(world).open()).restart(**openfga.settings)
    await lounge.set()
    await lounge.fate(await lounge.ask())
    [post], openfga.fails = lounge.posts(), "down"
    await platform.react(post, "👎🏽", "bob")
    await until(lambda: openfga.turned_away > 2)
    openfga.fails = None
    await platform.react(post, "👎🏽", "bob", False)
    await until(lambda: world.value("SELECT count(*) = 2 FROM audit WHERE action = 'ambient.feedback'"))
    assert await world.sql("SELECT FROM ambient_feedback") == []


@with_a_server
async def test_a_server_that_is_gone_is_not_taken_for_the_database(world, openfga, rooms):
    assert await world.ask(rooms["docs"]) == ["PONG"]
    await openfga.runner.cleanup()
    for _ in range(2):  # the second begins by bringing it back in step
        assert "OpenFGA server did not answer" in (await world.ask(rooms["docs"]))[0]


@with_a_server
async def test_the_servers_tuples_are_kept_in_step_through_failures(world, platform, openfga, rooms):
    async def in_step():
        await until(lambda: world.ask(rooms["docs"], "@hearth help"))
        await world.ask(rooms["docs"], "@hearth help")
        stored = "SELECT subject, relation, object FROM tuples t WHERE NOT EXISTS (TABLE tuple_changes)"
        return openfga.tuples == {tuple(row) for row in await world.sql(stored)}

    await until(in_step)
    await world.sql("INSERT INTO tuples SELECT 'channel:1', 'approver', 'person:p' || n FROM generate_series(1, 250) n")
    openfga.fails = "lost"
    await until(in_step)

    await world.stop()
    await world.sql("DELETE FROM tuples WHERE subject LIKE 'person:p1%'")
    openfga.tuples.add(("person:intruder", "manager", "channel:1"))
    await world.start(**openfga.settings)
    await until(in_step)

    openfga.stores.clear()  # a server that kept them in memory has restarted
    await world.ask(rooms["docs"], "@hearth help")
    await until(in_step)
