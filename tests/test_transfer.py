"""Import and export."""

import csv
import io
import json
import signal
from pathlib import Path

import pytest
from sqlalchemy import text as sql

from hearth.documents import kinds
from hearth.errors import HearthError
from hearth.memory import erasure
from tests import samples
from tests.harness import until
from tests.memory import stored
from tests.only import on_slack
from tests.samples import LINE, message_file, slack_export, write


@pytest.mark.parametrize("form", ["folder", "zip", "zip with a folder on top"])
async def test_a_slack_export(memory, load, form):
    if form == "folder":
        for name, content in slack_export().items():
            path = write(f"export/{name}", content).parents[-2]
    else:
        top = "Acme export/" * (form != "zip")
        path = write("export.zip", samples.zipped({top + name: content for name, content in slack_export().items()}))
    assert await load(path) == await load(path) == []
    assert load.tally.stored == 0
    assert await stored(memory, "c.external_id, p.name, thread, m.text") == [
        ("C0ENG", "alice", None, "@hearth R&D?"),
        ("C0ENG", "alice", "1600000001.000100", "it is in Lisbon"),
    ]


async def test_two_exports_in_one_folder_stay_apart_and_what_lies_beside_them_is_read(memory, load):
    file = {"id": "F1", "mimetype": "a\0", "url_private": "u?t=xoxe-1"}
    shared = json.dumps([{"user": "U1", "ts": "1600090000.000100", "files": [file]}])
    for workspace in ("A", "B"):
        for name, content in slack_export(f"C{workspace}", **{"eng/2020-09-14.json": shared}).items():
            write(f"both/{workspace}/{name}", content.replace("Lisbon", workspace))
    write("both/notes.md", "it is in notes")
    assert await load("both") == []
    rows = await stored(memory, "c.external_id, m.text, files::text")
    assert sorted(row[:2] for row in rows if "is in" in row[1]) == [
        ("CA", "it is in A"),
        ("CB", "it is in B"),
        ("general", "it is in notes"),
    ]
    assert "xoxe" not in str(rows)
    with pytest.raises(HearthError, match=r"folder that holds channels\.json"):
        await load("both/A/eng")


async def test_a_newer_export_over_an_older_one_has_the_changed_document(memory, load):
    def export(text, edited):
        document = {"id": "d", "kind": "document", "text": "d.md", "edited": edited}
        document["files"] = [{"id": text, "name": "d.md", "media_type": "", "size": 1, "url": ""}]
        passage = {"id": f"d/{text}/1", "kind": "passage", "text": text, "sources": ["d"], "sources_edited": edited}
        return write(f"{text}.jsonl", message_file(document, passage))

    older, newer = export("marzipan", "2024-04-01"), export("nougat", "2024-05-01")
    for path in (older, newer, older):
        await load(path)
    assert await stored(memory) == ["d.md", "nougat"]


@pytest.mark.parametrize("step", [1, -1], ids=["summary last", "summary first"])
async def test_an_imported_summary_does_not_tell_of_a_forgotten_person(memory, load, step):
    await load(write("a.jsonl", message_file({"user": "zed", "channel": "other"})))
    await erasure.forget_person(memory.database, (await erasure.find_person(memory.database, "zed"))[0])
    lines = [{"user": "zed", "text": "marzipan"}, {"id": "hearth:summary", "kind": "summary", "text": "zed: marzipan"}]
    await load(write("b.jsonl", message_file(*lines[::step])))
    assert await stored(memory) == []


async def test_an_imported_retention_period_applies_at_once(memory, load):
    await load(write("a.jsonl", message_file({"retention_days": 30})))
    assert await stored(memory) == []


async def test_discord_chat_exporter_files(memory, load):
    author = {"id": "7", "name": "ann", "nickname": "Ann", "isBot": False}
    message = {
        "id": "11",
        "type": "Default",
        "timestamp": "2024-03-01T10:30:00.1+01:00",
        "content": "hi",
        "author": author,
    }
    channel = {"id": "5", "type": "GuildTextChat", "categoryId": "1", "category": "Text", "name": "eng"}
    thread = {"id": "11", "type": "GuildPublicThread", "categoryId": "5", "category": "eng", "name": "hi"}
    pinned = {**message, "id": "12", "type": "ChannelPinnedMessage"}
    write("d/a.json", json.dumps({"guild": {"id": "9"}, "channel": channel, "messages": [message, pinned]}))
    write("d/b.json", json.dumps({"guild": {"id": "9"}, "channel": thread, "messages": [{**message, "id": "13"}]}))
    assert await load("d") == []
    assert await stored(memory, "platform, c.external_id, c.name, thread, p.name, extract(hour FROM sent_at)") == [
        ("discord", "5", "eng", None, "Ann", 9),
        ("discord", "5", "eng", "11", "Ann", 9),
    ]


async def test_a_chatgpt_export_follows_the_branch_that_was_kept(memory, load):
    def node(name, parent, role, part):
        return {"parent": parent, "message": {"id": name, "author": {"role": role}, "content": {"parts": [part]}}}

    mapping = {
        "root": {"parent": None, "message": None},
        "q": node("q", "root", "user", "how?"),
        "dropped": node("dropped", "q", "assistant", "first try"),
        "tool": node("tool", "q", "tool", "noise"),
        "a": node("a", "tool", "assistant", "like so"),
    }
    conversations = [{"title": "Sourdough", "create_time": 1.7e9, "current_node": "a", "mapping": mapping}]
    write("gpt.zip", samples.zipped({"conversations.json": json.dumps(conversations), "chat.html": "<p>again</p>"}))
    assert await load("gpt.zip") == []
    assert await stored(memory, "c.name, thread, m.text") == [
        ("chatgpt", None, "Sourdough\nhow?"),
        ("chatgpt", "q", "like so"),
    ]


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf\r\n" + json.dumps(LINE).encode() + b"\r\n\r\n",
        json.dumps([LINE], indent=2),
        json.dumps({key.title(): value for key, value in LINE.items()}),
        json.dumps({**LINE, "id": 1, "thread": None, "bot": "FALSE"}),
        *(
            json.dumps({**LINE, "ts": ts})
            for ts in ["2024-03-01 09:30", "2024/03/01 10:30:00+01:00", 1709285400, "1709285400000"]
        ),
    ],
)
async def test_a_message_file_is_read_as_people_save_it(memory, load, content):
    assert await load(write("chat.json", content)) == []
    assert await stored(memory, "m.external_id, is_bot, sent_at::text, m.text") == [
        ("1", False, "2024-03-01 09:30:00+00", "hello")
    ]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('{"channel": "eng", "id"', "line 2: it is not JSON (column"),
        ("Exported on Monday", "line 2: it is not JSON"),
        ('{"text": "a\0b"}', "line 2: it has a NUL byte"),
        (json.dumps({**LINE, "id": "x", "user": None}), "line 2: it has no `user`"),
        (json.dumps({**LINE, "id": "x", "ts": "01/02/2024"}), "line 2: its `ts`, '01/02/2024', is not a time"),
        (json.dumps({**LINE, "text": "another"}), "message '1': an earlier one has this id"),
        (json.dumps({**LINE, "id": "x", "text": "a" * 100_001}), "line 2: its `text` is not a string of at most"),
        ("x" * 3 * 2**20, "line 2: it is longer than 1 MB"),
        ("[" * 100_000, "line 2: "),
        ("\udcff", "line 2: it is not UTF-8"),
    ],
    ids=lambda value: repr(value[:20]),
)
async def test_a_bad_line_is_named_and_costs_no_other(memory, load, line, problem):
    first, last = message_file({}, {"text": "last"}).splitlines()
    [reported] = await load(write("chat.jsonl", f"{first}\n{line}\n{last}".encode(errors="surrogateescape")))
    assert reported.startswith(f"chat.jsonl, {problem}")
    assert await stored(memory) == ["hello", "last"]


async def test_bad_parts_of_a_zip_are_named_and_cost_no_other(memory, load):
    broken = '[{"user": "U0ALICE", "ts": "1600090000.000100", "text": "kept"}, {"ts": "soon"}, {"user": "U0AL'
    bad = {"../outside.txt": "x", "eng/2020-09-14.json": broken, "eng/2020-09-15.json": " " * 2**25}
    problems = await load(write("export.zip", samples.zipped(slack_export(**bad))))
    assert problems == [
        "export.zip, '../outside.txt': its path leaves the archive.",
        "export.zip, 'eng/2020-09-15.json': it unpacks to more than 1000 times its size.",
        "export.zip/eng/2020-09-14.json, record 2: its `ts` is missing, or not a Slack timestamp.",
        "export.zip/eng/2020-09-14.json, after record 2: it is cut short, or not JSON in UTF-8.",
    ]
    assert len(await stored(memory)) == 3


async def test_a_truncated_zip_is_named(load):
    with pytest.raises(HearthError, match=r"export\.zip is cut short"):
        await load(write("export.zip", samples.zipped(slack_export())[:-40]))


@pytest.mark.slow
async def test_documents_are_found_by_content_and_bad_ones_named(memory, load, monkeypatch):
    rows = [["item", "owner"], *([f"thing {number}", "ann"] for number in range(200)), ["marzipan", "bob"]]
    good = {
        "lease.pdf": (samples.pdf("The rent is due monthly"), "rent"),
        "memo.docx": (samples.docx("The badger crossed the road"), "badger"),
        "stock.xlsx": (samples.xlsx(rows), "marzipan"),
        "deck.pptx": (samples.slides("Quarterly walrus review"), "walrus"),
        "sub/Page.HTML": ("<script>hidden()</script><h1>Heron habits</h1>", "heron"),
        "notes.md": ("Genève,3\nDido 👩‍🔬 ✅,4711", "geneve"),
        "sales.csv": (("Sales 2024\nStadt;Umsatz\n" + "Bern;1\n" * 400 + "Zürich;4711\n").encode("utf-16"), "zurich"),
    }
    bad = {
        "locked.pdf": (samples.pdf("x", encrypted=True), "it is protected by a password"),
        "broken.docx": (b"PK\x03\x04 nonsense", "it is damaged, or not docx at all"),
        "nul.txt": (b"some ordinary text\n" * 30 + b"a\0b", "it has a NUL byte on line 31, so it is not text"),
        "huge.txt": (b"a" * (2**20 + 1), "it is larger than 1 MB"),
    }
    monkeypatch.setattr(kinds, "LARGEST_FILE", 2**20)
    for name, (content, _) in (good | bad).items():
        write(f"docs/{name}", content)
    Path("docs/link.txt").symlink_to(write("outside.txt", "private").resolve())

    problems = await load("docs")

    assert set(problems) == {"docs/link.txt: it is a link that leaves the folder."} | {
        f"docs/{name}: {cause}." for name, (_, cause) in bad.items()
    }
    scope = await memory.scope()
    assert [(await memory.search(scope, query))[0].entry.title for _, query in good.values()] == list(good)
    assert (await memory.find("marzipan"))[0].startswith("| item | owner |\n")
    assert (await memory.find("zurich"))[0].startswith("Stadt;Umsatz\n")
    assert await memory.find("hidden private") == []


async def test_importing_a_folder_again_reads_only_what_changed(memory, load):
    write("a/notes.md", "marzipan")
    write("a/same.md", "walrus")
    write("b/notes.md", "badger")
    await load("a")
    await load("b")
    write("a/notes.md", "nougat")
    await load("a")
    assert (load.tally.documents, load.tally.documents_stored) == (2, 1)
    assert [await memory.find(word) for word in ("marzipan", "nougat", "badger")] == [[], ["nougat"], ["badger"]]


@on_slack
@pytest.mark.parametrize("form", ["slack export", "message file"])
@pytest.mark.parametrize("live_first", [True, False])
async def test_an_import_joins_the_live_channel_and_costs_nothing(world, platform, model, load, form, live_first):
    channel = await platform.channel()
    lines = message_file(*({"channel": channel, "text": f"it is in Lisbon {number}"} for number in range(60)))
    path = write("a.zip", samples.zipped(slack_export(channel))) if form == "slack export" else write("a.jsonl", lines)
    if live_first:
        await world.start()
        await world.caught_up(channel)
    assert await load(path) == []
    await world.stop()
    await world.start()
    assert "Lisbon" in (await world.prompt_for(channel, "@hearth Lisbon?")).text
    assert (len(model.requests), model.summary_requests, platform.all_answers()) == (1, [], ["PONG"])
    assert await world.value("SELECT count(*) FROM channels") == 1


@pytest.mark.slow
async def test_an_interrupted_import_is_resumed(hearth, memory):
    write("big.jsonl", message_file(*({"text": f"message {number}"} for number in range(20_000))))
    importing = await hearth.spawn("import", "big.jsonl")
    await until(lambda: memory.database.run(sql("SELECT 1 FROM entries LIMIT 1")), 60)
    importing.send_signal(signal.SIGINT)
    assert await importing.wait() == 130
    _, out, _ = await hearth.run("import", "big.jsonl", "--json")
    assert 0 < json.loads(out)["stored"] < 20_000
    assert await memory.database.run(sql("SELECT count(*) FROM entries")) == [(20_000,)]


@pytest.mark.slow
@on_slack
async def test_an_export_imports_again_whole_and_brings_back_nothing_erased(
    world, platform, model, channel, hearth, tmp_path
):
    root = await platform.say(channel, "=1+1 is our marzipan", file=("a.txt", "text/plain", b"walrus facts"))
    await platform.delete(await platform.say(channel, "gone"))
    await platform.edit(await platform.say(channel, "tpyo", "bob", thread=root), "typo\nfixed")
    for number in range(50):
        await platform.say(channel, f"update {number}", "robot")
    await until(lambda: world.sql("SELECT FROM entries WHERE kind = 'summary'"))
    for decision in ("use A for billing #money", "use B for billing"):
        await world.ask(channel, f"@hearth remember decision: {decision}")
    model.reply = "It is marzipan."
    await world.ask(channel, thread=root)
    await world.stop()
    await hearth.ok("memory", "retention", "--channel", channel, "--days", "400")
    elsewhere = {"HEARTH_DATABASE_URL": "", "HEARTH_HOME": str(tmp_path / "other")}

    await hearth.ok("export", "--output", "all.jsonl")
    assert (await hearth.run("import", "all.jsonl", **elsewhere))[0] == 0
    _, copy, _ = await hearth.run("export", **elsewhere)

    def comparable(lines):
        entries = [json.loads(line) for line in lines.splitlines()]
        return {
            e["id"]: "deleted" if e.get("deleted") else e | {"sources": sorted(e.get("sources", []))} for e in entries
        }

    original = comparable(Path("all.jsonl").read_text())
    assert comparable(copy) == original
    assert {entry["kind"] for entry in original.values() if entry != "deleted"} == {
        "message",
        "passage",
        "memory",
        "summary",
    }
    assert Path("all.jsonl").stat().st_mode & 0o077 == 0

    _, table, _ = await hearth.run("export", "--format", "csv")
    assert next(csv.DictReader(io.StringIO(table)))["text"].startswith("'=1+1")

    await hearth.ok("memory", "forget", root.id, "--channel", channel)
    await hearth.ok("import", "all.jsonl")
    dump = await world.dump()
    assert not any(word in dump for word in ("marzipan", "walrus", "SUMMARY"))
