"""Through letta-client, against a fake, or against the server that LETTA_TEST_URL names. See docs/letta.md."""

import asyncio
import json
import os
import subprocess
import sys
import uuid
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime, timedelta

import pytest
from letta_client import AsyncLetta, NotFoundError, omit
from sqlalchemy import text

from hearth import doctor
from hearth.actions import remembering
from hearth.actions.caller import Operator
from hearth.actions.remembering import Change
from hearth.errors import Conflict, HearthError, Missing
from hearth.events import Channel
from hearth.letta import importing, mirrors, passages, server
from hearth.letta.connecting import server_for
from hearth.letta.syncing import Syncer
from hearth.memory import erasure, memories, recall, store, summary
from hearth.settings import Settings
from hearth.storage import presence
from hearth.vocabulary import Relation
from tests.fakes.letta import EMBEDDING, TOKEN, FakeLetta, Relay
from tests.harness import kill, until
from tests.only import on_slack


class Letta:
    """Both ends: hearth's store, and Letta as another client sees it."""

    def __init__(self, memory, settings, relay, client, owner):
        self.memory, self.database, self.relay, self.client, self.owner = memory, memory.database, relay, client, owner
        self.settings, self.env = settings, {f"HEARTH_{name}".upper(): value for name, value in settings.items()}
        self.operator = Operator(memory.governance, Settings(**settings))
        self.server = server_for(self.operator.settings)
        self.syncer = Syncer(memory.governance, self.server)
        self.made = []

    async def sql(self, query):
        return await self.database.run(text(query))

    async def room(self, name="general", kind="public"):
        await self.memory.directory.observe(Channel("local", "local", name, name, kind, True))
        return await self.operator.room(name)

    async def mirror(self, *notes, **channel):
        await mirrors.start(room := await self.room(**channel))
        await self.note(room, *notes)
        self.name = (await self.standing()).name
        return room

    async def note(self, room, *notes, sources=(), **change):
        return [(await remembering.add(room, Change(note, **change), sources)).entry.id for note in notes]

    async def summarise(self, room, words):
        [said] = await self.memory.add("talk", channel=room.channel.id)
        await summary.save(
            self.database, room.scope, words, await recall.by_id(self.database, room.scope, [said.id]), None
        )
        return said.id

    async def round(self):
        """As the server's loop does, once any rest after a failure is over."""
        await self.sql("UPDATE letta_mirrors SET due_at = now() WHERE due_at < now() + interval '2 minutes'")
        while await self.syncer.round(self.owner):
            pass

    async def standing(self):
        return (await mirrors.listed(self.operator))[-1][1]

    async def blocks(self):
        return [one async for one in self.client.blocks.list(label=self.name)]

    async def archives(self):
        return [one.id async for one in self.client.archives.list(name=self.name)]

    async def passages(self):
        [archive] = await self.archives()
        return [hit.passage for hit in await self.client.passages.search(archive_id=archive, limit=100)]

    async def shown(self):
        """The block's text, and the passages'."""
        [block] = await self.blocks()
        return block.value, sorted(one.text for one in await self.passages())

    async def agent(self, blocks=None, notes=(), also=(), archive=None, name=None):
        client, name = self.client, name or f"scout-{uuid.uuid4().hex[:8]}"
        self.block = {key: (await client.blocks.create(label=key, value=value)).id for key, value in blocks or ()}
        self.archive = archive or (await client.archives.create(name=name)).id
        model = os.environ.get("LETTA_TEST_MODEL", omit)
        agent = await client.agents.create(name=name, model=model, block_ids=[*self.block.values(), *also])
        self.made += [agent.id, self.archive, *self.block.values()]
        await client.agents.archives.attach(self.archive, agent_id=agent.id)
        for note in notes:
            await client.archives.passages.create(self.archive, text=note, tags=["Field Notes"])
        return await self.server.agent(agent.id)

    async def bring(self, agent, project=None):
        self.project = await importing.project_for(self.operator, agent, project)
        return await importing.import_agent(self.project, self.server, agent)

    async def imported(self):
        return {one.entry.text: one.entry for one in await memories.listed(self.database, self.project.scope)}

    async def tidy(self):
        left = [one for row in await self.sql("SELECT archive_id, block_id FROM letta_mirrors") for one in row if one]
        for key in self.made + left:
            with suppress(NotFoundError):
                await getattr(self.client, f"{key.partition('-')[0]}s").delete(key)


@pytest.fixture
async def letta(memory):
    async with AsyncExitStack() as stack:
        if url := os.environ.get("LETTA_TEST_URL"):
            token, embedding = os.environ["LETTA_TEST_TOKEN"], os.environ.get("LETTA_TEST_EMBEDDING")
        else:
            url, token, embedding = (await stack.enter_async_context(FakeLetta())).url, TOKEN, EMBEDDING
        relay = await stack.enter_async_context(Relay(url))
        client = await stack.enter_async_context(AsyncLetta(base_url=url, api_key=token, max_retries=0))
        settings = {"letta_url": relay.url, "letta_token": token} | (
            {"letta_embedding": embedding} if embedding else {}
        )
        letta = Letta(memory, settings, relay, client, await stack.enter_async_context(presence.held(memory.database)))
        await stack.enter_async_context(letta.server)
        stack.push_async_callback(letta.tidy)
        yield letta


async def test_a_mirror_holds_one_channels_summary_and_memories_and_rests(letta):
    room = await letta.mirror(name="Büro & planning: a very long name that goes on and on and on")
    await letta.note(room, "Deploys are on Tuesdays", tags=["ops"])
    await letta.note(await letta.room("other"), "Not mirrored")
    await letta.summarise(room, "They plan deploys.")
    await letta.round()
    assert await letta.shown() == ("They plan deploys.", ["Deploys are on Tuesdays"])
    assert sorted((await letta.passages())[0].tags) == ["note", "ops"]
    hits = await letta.client.passages.search(archive_id=(await letta.standing()).archive_id, query="Tuesdays")
    assert [hit.passage.text for hit in hits] == ["Deploys are on Tuesdays"]

    letta.relay.requests.clear()
    await letta.memory.add("only talk", channel=room.channel.id)
    await letta.round()
    assert (letta.relay.requests, (await letta.standing()).state) == ([], "up to date")


async def test_each_kind_of_change_wakes_the_mirror(letta):
    room = await letta.mirror()
    [first, second] = await letta.note(room, "one", "two")
    await letta.round()
    steps = [
        (lambda: remembering.edit(room, first, Change("uno")), ["two", "uno"]),
        (lambda: remembering.shelve(room, [first], "archive"), ["two"]),
        (lambda: remembering.shelve(room, [first], "restore"), ["two", "uno"]),
        (lambda: memories.link(letta.database, room.scope, second, Relation.SUPERSEDES, first), ["two"]),
        (lambda: memories.unlink(letta.database, room.scope, second, first), ["two", "uno"]),
        (lambda: remembering.forget(room, [second]), ["uno"]),
        (lambda: remembering.edit(room, first, Change(tags=["new"])), ["uno"]),
    ]
    for step, expected in steps:
        await step()
        await letta.round()
        assert await letta.shown() == ("", expected)
    assert "new" in (await letta.passages())[0].tags


async def test_erasures_while_letta_is_down_reach_it_afterwards(letta):
    room, memory, database = await letta.mirror("stays"), letta.memory, letta.database
    [old] = await memory.add(memory.entry("old talk", at=datetime.now(UTC) - timedelta(days=9)))
    await memory.add(
        memory.entry("from old talk", kind="memory", sources=(old.key,), by="hearth:self"),
        memory.entry("by bob", kind="memory", by="bob"),
    )
    await letta.sql("UPDATE people SET is_bot = true WHERE external_id = 'hearth:self'")
    covered = await letta.summarise(room, "A summary.")
    await letta.round()
    assert await letta.shown() == ("A summary.", ["by bob", "from old talk", "stays"])

    letta.relay.is_down = True
    await store.delete(database, room.scope, [covered])
    await erasure.forget_person(database, (await erasure.find_person(database, "bob"))[0])
    await erasure.set_retention(database, room.scope, timedelta(days=7))
    await erasure.apply_retention(database, memory.governance.audit)
    await letta.round()
    assert (standing := await letta.standing()).state == "behind"
    assert "Letta does not answer" in standing.problem
    letta.relay.is_down = False
    await letta.round()
    assert await letta.shown() == ("", ["stays"])
    assert (await letta.standing()).problem is None


async def test_nothing_derived_from_another_channel_is_mirrored(letta):
    room, memory = await letta.mirror(), letta.memory
    [ours], [theirs] = await memory.add("ours"), await memory.add("theirs", channel="secret")
    for name, source in (("local", ours), ("borrowed", theirs)):
        [answer] = await memory.add(memory.entry("an answer", own=True, sources=(source.key,)))
        await letta.note(room, f"{name} again", sources=await letta.note(room, name, sources=[answer.id]))
    await letta.round()
    assert await letta.shown() == ("", ["local", "local again"])

    await erasure.set_retention(letta.database, room.scope, timedelta(hours=1))
    await erasure.apply_retention(letta.database, memory.governance.audit)
    await letta.round()
    assert len(await memories.listed(letta.database, room.scope)) == 4
    assert await letta.shown() == ("", ["local", "local again"])


async def test_a_mirror_is_emptied_when_its_channel_is_made_private(letta):
    await letta.summarise(await letta.mirror("a note"), "A summary.")
    await letta.round()
    room = await letta.room(kind="private")
    await letta.round()
    assert (await letta.shown(), (await letta.standing()).state) == (("", []), "lapsed")
    await mirrors.start(room)
    await letta.round()
    assert await letta.shown() == ("A summary.", ["a note"])


async def test_a_summary_keeps_to_its_blocks_limit(letta):
    room = await letta.mirror()
    await letta.summarise(room, "word " * 5000)
    await letta.round()
    [block] = await letta.blocks()
    assert len(block.value) == block.limit == server.BLOCK_LIMIT
    await letta.client.blocks.update(block.id, limit=6)
    await letta.syncer.finish(room.scope.channel_id, letta.owner)
    assert await letta.shown() == ("word …", [])


@pytest.mark.parametrize("path", ["blocks", "archives", "passages"])
async def test_a_lost_response_leaves_no_duplicate(letta, path):
    await letta.mirror("one", "two")
    letta.relay.faults[path] = "lost"
    await letta.round()
    assert (await letta.standing()).problem
    await letta.round()
    assert await letta.shown() == ("", ["one", "two"])
    assert sum(method == "POST" and to.endswith("/passages") for method, to in letta.relay.requests) == 2


async def test_a_memory_forgotten_after_a_lost_response_leaves_no_orphan(letta):
    room = await letta.mirror()
    ids = await letta.note(room, "a secret")
    letta.relay.faults["passages"] = "lost"
    await letta.round()
    assert await letta.shown() == ("", ["a secret"])
    await remembering.forget(room, ids)
    await letta.round()
    assert await letta.shown() == ("", [])


async def test_a_passage_that_is_gone_already_counts_as_removed(letta):
    room = await letta.mirror()
    ids = await letta.note(room, "one")
    await letta.round()
    [passage] = await letta.passages()
    await letta.client.archives.passages.delete(passage.id, archive_id=passage.archive_id)
    await remembering.forget(room, ids)
    await letta.round()
    assert ((standing := await letta.standing()).state, standing.passages) == ("up to date", 0)


async def test_a_passage_that_letta_refuses_holds_up_no_other(letta):
    await letta.mirror("fine", "indigestible")
    letta.relay.refuses = "indigestible"
    await letta.round()
    await letta.round()
    assert await letta.shown() == ("", ["fine"])
    assert "status 500" in (problem := (await letta.standing()).problem)
    assert "indigestible" not in problem

    letta.relay.refuses = None
    await letta.sql("UPDATE letta_passages SET tried_at = tried_at - interval '2 hours'")
    await letta.round()
    assert await letta.shown() == ("", ["fine", "indigestible"])
    assert len(await letta.sql("SELECT 1 FROM letta_passages")) == 2


async def test_two_processes_take_turns_and_miss_no_change(letta):
    room = await letta.mirror("one")
    [doomed] = await letta.note(room, "two")
    hold = letta.relay.hold("passages")
    first = asyncio.create_task(letta.syncer.round(letta.owner))
    await hold.reached.wait()
    async with presence.held(letta.database) as other:
        await letta.syncer.round(other)
        assert await letta.shown() == ("", [])
        await remembering.forget(room, [doomed])
        hold.release.set()
        await first
        await letta.syncer.round(other)
    assert await letta.shown() == ("", ["one"])


@pytest.mark.slow
async def test_a_request_that_lands_after_kill_9_leaves_no_duplicate(letta, hearth):
    await letta.mirror("one")
    hold = letta.relay.hold("passages")
    process = await hearth.spawn("letta", "sync", env=letta.env)
    await until(hold.reached.is_set, 60)
    await kill(process)
    await hearth.ok("letta", "sync", **letta.env)
    hold.release.set()
    await asyncio.gather(*letta.relay.passing)
    assert await letta.shown() == ("", ["one", "one"])
    await letta.round()
    assert await letta.shown() == ("", ["one"])


async def test_a_sync_repairs_either_side_over_several_pages(letta, monkeypatch):
    monkeypatch.setattr(server, "PAGE", 2)
    monkeypatch.setattr(passages, "AT_ONCE", 2)
    room = await letta.mirror(*"abcde")
    await letta.round()
    [archive], [block] = await letta.archives(), await letta.blocks()
    by_text = {one.text: one.id for one in await letta.passages()}
    await letta.client.archives.passages.delete(by_text["a"], archive_id=archive)
    await letta.client.blocks.update(block.id, value="scribbled")
    await letta.sql(f"DELETE FROM letta_passages WHERE passage_id = '{by_text['e']}'")  # as after a restore
    counts = await letta.syncer.finish(room.scope.channel_id, letta.owner)
    assert (counts, await letta.shown()) == ({"added": 2, "removed": 1, "summaries": 1}, ("", list("abcde")))

    await letta.client.archives.delete(archive)
    await letta.client.blocks.delete(block.id)
    await letta.note(room, "f")
    await letta.round()
    assert await letta.shown() == ("", list("abcdef"))


@pytest.mark.parametrize("is_shared", [False, True])
async def test_unmirroring_removes_what_hearth_wrote_and_no_more(letta, is_shared):
    room = await letta.mirror("ours")
    await letta.round()
    if is_shared:
        await letta.agent(notes=["the agent's own"], archive=(await letta.archives())[0])
    letta.relay.is_down = True
    await mirrors.stop(room)
    await letta.round()
    assert (await letta.standing()).state == "being removed"
    letta.relay.is_down = False
    await letta.round()
    assert await letta.blocks() == await mirrors.listed(letta.operator) == []
    if is_shared:
        assert [one.text for one in await letta.passages()] == ["the agent's own"]
    else:
        assert await letta.archives() == []


async def test_importing_again_adds_only_what_is_new_or_changed(letta, monkeypatch):
    monkeypatch.setattr(server, "PAGE", 2)
    monkeypatch.setattr(importing, "AT_ONCE", 3)
    agent = await letta.agent([("human", "Likes tea"), ("persona", "Terse"), ("empty", "")], list("abcde"))
    assert await letta.bring(agent) == {"added": 7}
    first, project = await letta.imported(), letta.project
    assert (project.channel.kind, project.channel.name) == ("private", f"letta-{agent.name}")
    assert (first["Likes tea"].tags, first["a"].tags) == (("letta", "human"), ("letta", "field notes"))

    await remembering.edit(project, first["a"].id, Change("a, corrected"))
    await remembering.forget(project, [first["b"].id, first["Terse"].id])
    await letta.client.blocks.update(letta.block["human"], value="Likes coffee")
    await letta.client.blocks.update(letta.block["persona"], value="Terse and kind")
    for note in "bf":
        await letta.client.archives.passages.create(letta.archive, text=note)
    await letta.sql("UPDATE channels SET name = 'renamed'")
    assert await letta.bring(agent) == {"added": 1, "changed": 1, "unchanged": 4, "forgotten": 3}
    assert {*await letta.imported()} == {"Likes coffee", "a, corrected", *"cdef"}

    await erasure.forget_person(letta.database, (await erasure.find_person(letta.database, agent.name))[0])
    assert await letta.bring(agent) == {"forgotten": 9}
    assert await letta.imported() == {}


async def test_a_long_block_is_split_and_can_shrink_and_grow(letta):
    agent, long = await letta.agent([("notes", "short")]), " ".join(f"Line {number}." for number in range(900))
    for value, parts in ((long, 3), ("short", 1), (long, 3)):
        await letta.client.blocks.update(letta.block["notes"], value=value)
        await letta.bring(agent)
        found = await letta.imported()
        assert (len(found), " ".join(reversed(found))) == (parts, value)


async def test_what_hearth_mirrored_is_not_imported_back(letta):
    await letta.summarise(await letta.mirror("ours"), "A summary.")
    await letta.round()
    standing = await letta.standing()
    agent = await letta.agent(notes=["theirs"], also=[standing.block_id], archive=standing.archive_id)
    assert await letta.bring(agent) == {"added": 1, "mirrored": 2}
    assert [*await letta.imported()] == ["theirs"]


async def test_an_import_needs_one_agent_and_a_project_that_is_one(letta):
    agent = await letta.agent()
    await letta.room()
    with pytest.raises(Conflict, match="--channel"):
        await letta.bring(agent, "general")
    for name in (f"{agent.name}-not", f"agent-{uuid.uuid4()}"):
        with pytest.raises(Missing):
            await letta.server.agent(name)
    await letta.agent(name=agent.name)
    with pytest.raises(HearthError, match=f"More than one.*{agent.id}"):
        await letta.server.agent(agent.name)


@pytest.mark.slow
async def test_the_commands_ask_first_and_are_audited_without_text(letta, hearth):
    hearth.env |= letta.env
    await letta.note(await letta.room("board", "private"), "The merger is off")
    code, out, err = await hearth.run("letta", "mirror", "board")
    assert (code, "whoever can use Letta" in out, "Nothing was mirrored" in err) == (1, True, True)
    assert letta.relay.requests == await mirrors.listed(letta.operator) == []

    letta.relay.is_down = True
    code, out, err = await hearth.run("letta", "mirror", "board", "--yes")
    assert (code, "board: behind" in out, "Letta does not answer" in err) == (1, True, True)
    letta.relay.is_down = False
    assert "board: up to date, passages: 1" in await hearth.ok("letta", "sync")
    letta.name = json.loads(await hearth.ok("letta", "status", "--json"))["name"]
    assert await letta.shown() == ("", ["The merger is off"])
    assert "removed from Letta" in await hearth.ok("letta", "unmirror", "board")
    assert await letta.archives() == await letta.blocks() == []
    assert "not mirrored" in (await hearth.run("letta", "unmirror", "board"))[2]

    agent = await letta.agent([("human", "Against the merger")])
    assert "into scouting: 1 added" in await hearth.ok("letta", "import", agent.name, "--project", "scouting")
    assert json.loads(await hearth.ok("letta", "import", agent.id, "--channel", "board", "--json"))["added"] == 1
    rows = await letta.sql("SELECT action, detail FROM audit WHERE starts_with(action, 'letta.')")
    assert {row.action[6:] for row in rows} == {"mirror", "unmirror", "sync", "status", "update", "import"}
    assert "merger" not in str(rows)


@pytest.mark.slow
@on_slack
async def test_a_server_mirrors_by_itself_and_answers_while_letta_hangs(letta, world):
    channel = await world.platform.channel()
    await world.start(**letta.settings)
    await world.caught_up(channel)
    hold = letta.relay.hold("passages")
    await mirrors.start(room := await letta.operator.room(channel))
    await world.ask(channel, "@hearth remember the door code changes on Mondays")
    await until(hold.reached.is_set)
    assert await world.ask(channel) == ["PONG"]
    hold.release.set()
    await until(lambda: letta.sql("SELECT 1 FROM letta_passages WHERE passage_id IS NOT NULL"))
    letta.name = (await letta.standing()).name
    assert await letta.shown() == ("", ["the door code changes on Mondays"])
    await remembering.forget(room, [one.entry.id for one in await memories.listed(letta.database, room.scope)])
    await until(lambda: world.value("SELECT count(*) = 0 FROM letta_passages"))
    assert await letta.shown() == ("", [])


async def test_the_doctor_names_what_is_wrong(letta, monkeypatch):
    def examine(**changes):
        return doctor._letta(Settings(**letta.settings | changes))

    assert [(one.check, one.fix) for one in await examine()] == [("letta", "")]
    monkeypatch.setenv("LETTA_API_KEY", letta.settings["letta_token"])
    for changes, fix in (({"letta_token": None}, "TOKEN"), ({"letta_embedding": "no/such"}, "EMBEDDING")):
        with pytest.raises(HearthError, match=f"HEARTH_LETTA_{fix}"):
            await examine(**changes)
    letta.relay.is_down = True
    with pytest.raises(HearthError, match="HEARTH_LETTA_URL"):
        await examine()
    monkeypatch.setitem(sys.modules, "letta_client", None)
    with pytest.raises(HearthError, match="`letta` extra"):
        await examine()


@pytest.mark.slow
def test_the_client_is_not_imported_without_an_address():
    script = "import sys, hearth.doctor, hearth.wiring, hearth.cli.mirroring; sys.exit('letta_client' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
