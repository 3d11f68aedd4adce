"""`hearth memory ...` and `hearth forget`."""

import json
from pathlib import Path

import pytest

from tests import samples
from tests.harness import World
from tests.samples import message_file, slack_export, write

pytestmark = pytest.mark.slow  # each command starts a process


async def lines(hearth, *arguments, **env):
    out = await hearth.ok(*arguments, "--json", **env)
    return [json.loads(line) for line in out.splitlines()]


async def test_search_by_the_fixed_contract(hearth):
    write("a.jsonl", message_file({"text": "my puppy is ill \x1b[2J"}, {"channel": "ops", "text": "disk full"}))
    await lines(hearth, "import", "a.jsonl", "--wait")
    Path("q.jsonl").write_text('{"channel": "eng", "query": "sick dog"}\n\n{"channel": "#OPS", "query": "puppy"}\n')

    found, nothing = await lines(hearth, "memory", "search", "--queries", "q.jsonl")

    assert ([hit["id"] for hit in found["hits"]], nothing) == (["1"], {"hits": []})
    _, out, _ = await hearth.run("memory", "search", "puppy", "--channel", "eng", "--explain")
    assert "CHOSEN: score" in out
    assert "\x1b" not in out
    assert [(one["channel"], one["not_embedded"]) for one in await lines(hearth, "memory", "status")] == [
        ("eng", 0),
        ("ops", 0),
    ]
    code, _, err = await hearth.run("memory", "search", "puppy", "--channel", "nowhere")
    assert (code, "There is no channel nowhere" in err) == (1, True)


async def test_memories_are_added_linked_edited_and_forgotten(hearth):
    where = "--channel", "eng"
    [old] = await lines(hearth, "memory", "add", "we decided on marzipan for dessert", "--tag", "Food", *where)
    [new] = await lines(hearth, "memory", "add", "nougat for dessert", "--category", "decision", *where)
    assert (old["category"], old["tags"], new["links"]) == (
        "decision",
        ["food"],
        [{"relation": "supersedes", "to": old["id"]}],
    )
    [found] = await lines(hearth, "memory", "search", "marzipan", *where)
    assert [(hit["id"], hit.get("superseded_by")) for hit in found["hits"]] == [
        (new["id"], None),
        (old["id"], new["id"]),
    ]

    await lines(
        hearth, "memory", "edit", new["id"], "fudge", "--unlink", old["id"], "--link", f"part of:{old['id']}", *where
    )
    listed = await lines(hearth, "memory", "list", *where)
    assert [(one["text"][-7:], one["superseded"]) for one in listed] == [("fudge", False), ("dessert", False)]

    await lines(hearth, "memory", "forget", old["id"], *where)
    assert [(one["text"], one["links"]) for one in await lines(hearth, "memory", "list", *where)] == [("fudge", [])]


async def test_a_forgotten_person_stays_forgotten_through_any_import(hearth, database_url):
    write("a.jsonl", message_file({"user": "U1", "name": "Marzipan", "text": "nougat"}, {"text": "kept"}))
    write("older.jsonl", message_file({"channel": "ops", "user": "U1", "name": "Marzipan", "text": "fudge"}))
    await lines(hearth, "import", "a.jsonl")
    assert (await hearth.run("forget", "--user", "marzipan"))[0] == 0
    for name in ("a.jsonl", "older.jsonl"):
        await lines(hearth, "import", name)
    dump = await World(None, None, database_url).dump()
    assert [word for word in ("Marzipan", "nougat", "fudge", "kept") if word in dump] == ["kept"]


async def test_retention_erases_old_talk_for_good_and_keeps_notes(hearth, database_url):
    write("a.jsonl", message_file({"text": "marzipan"}))
    await lines(hearth, "import", "a.jsonl")
    await lines(hearth, "memory", "add", "nougat", "--source", "1", "--channel", "eng")
    await hearth.ok("memory", "retention", "--channel", "eng", "--days", "30")
    await lines(hearth, "import", write("b.jsonl", message_file({"id": "2", "text": "fudge"})).name)
    dump = await World(None, None, database_url).dump()
    assert [word for word in ("marzipan", "nougat", "fudge") if word in dump] == ["nougat"]


async def test_old_history_is_summarised_only_on_request_after_an_estimate(hearth, model):
    write("a.jsonl", message_file(*({"text": f"update {number}"} for number in range(300))))
    await lines(hearth, "import", "a.jsonl", **model.env)
    _, out, _ = await hearth.run("memory", "summarise", "--channel", "eng", **model.env)
    assert out.startswith("300 messages: about 2 model calls")
    assert model.summary_requests == []
    await hearth.ok("memory", "summarise", "--channel", "eng", "--yes", **model.env)
    assert sum(request.text.count('"update ') for request in model.summary_requests) == 300
    assert [one["text"] for one in await lines(hearth, "memory", "list", "--channel", "eng")] == ["SUMMARY"]


async def test_what_is_past_its_retention_is_not_summarised(hearth, world, model):
    write("a.jsonl", message_file({"text": "long expired"}))
    await lines(hearth, "import", "a.jsonl")
    await world.sql("UPDATE channels SET retention = '1 second'")  # as if it had come due since the last command
    await hearth.ok("memory", "summarise", "--channel", "eng", "--yes", **model.env)
    assert model.summary_requests == []


async def test_the_terminal_reads_an_imported_channel_only_when_asked_for_it(hearth):
    export = {
        name.replace("eng/", "general/"): content.replace('"eng"', '"general"')
        for name, content in slack_export().items()
    }
    await lines(hearth, "import", write("a.zip", samples.zipped(export)).name)
    assert "> it is in Lisbon" in (await hearth.run("chat", "--channel", "general", typed="Lisbon?"))[1]
    assert "> it is in Lisbon" not in await hearth.ok("chat", typed="Lisbon?")
    code, _, err = await hearth.run("memory", "search", "Lisbon", "--channel", "general")
    assert (code, "slack:C0ENG, local:general" in err) == (1, True)


async def test_search_works_without_the_embedder(hearth):
    broken = {"HEARTH_EMBEDDING_MODEL": "local/./missing"}
    await lines(hearth, "import", write("a.jsonl", message_file({})).name, **broken)
    [found] = await lines(hearth, "memory", "search", "hello", "--channel", "eng", **broken)
    assert len(found["hits"]) == 1


async def test_one_of_a_thing_is_singular(hearth, model):
    write("a.jsonl", message_file({"text": "marzipan"}, {"channel": "ops", "user": "U9", "text": "fudge"}))
    await lines(hearth, "import", "a.jsonl")
    here = "--channel", "eng"
    assert (await hearth.ok("memory", "summarise", *here, **model.env)).startswith("1 message: about 1 model call and")
    assert await hearth.ok("memory", "retention", *here, "--days", "1") == "eng keeps 1 day. 1 entry was erased.\n"
    assert (await hearth.ok("forget", "--user", "U9")).startswith("Forgot 1 entry by")


async def test_finding_no_session_alike_says_so(hearth):
    await lines(hearth, "import", write("a.jsonl", message_file({"text": "marzipan"})).name)
    like = "resonance", "like", "momentum=-0.8", "--channel", "eng"
    assert "no scored session" in await hearth.ok(*like)
    assert await lines(hearth, *like) == []
