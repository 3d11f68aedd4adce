"""Importing the transcripts of coding agents. Every sample is invented."""

import json
import random
import tracemalloc
import uuid
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest
from sqlalchemy import text as sql

from hearth.actions import issuing, projects
from hearth.actions.caller import Operator
from hearth.archive import zstd
from hearth.errors import HearthError
from hearth.memory import store
from hearth.memory.dates import periods_in
from hearth.settings import Settings
from hearth.transfer.reading import messages_in
from hearth.transfer.transcripts.passwords import without_passwords
from tests import samples
from tests.memory import stored
from tests.samples import message_file, write

WHEN, SHOP = "2026-03-02T10:00:00.000Z", "/home/dev/work/shop"
SESSION = "0b5e7a52-1111-4222-8333-444455556666"
ROLLOUT = f"rollout-2026-03-02T10-00-00-{SESSION}.jsonl"
COMMIT = "git add . && git commit -m \"$(cat <<'EOF'\nRound tax once\n\nNOISE\nEOF\n)\""
PATCH = f"*** Begin Patch\n*** Update File: {SHOP}/tax.py\n@@\n-NOISE\n+NOISE\n*** End Patch"


def jsonl(*lines):
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)


def claude(kind, content, **more):
    line = {"parentUuid": None, "cwd": SHOP, "type": kind, "message": {"role": kind, "content": content}}
    return line | {"uuid": str(uuid.uuid4()), "timestamp": WHEN} | more


def block(kind, **fields):
    return [{"type": kind, **fields}]


def envelope(kind, when=WHEN, **payload):
    return {"timestamp": when, "type": kind, "payload": payload}


def heading(session=SESSION, **more):
    return envelope("session_meta", **{"id": session, "timestamp": WHEN, "cwd": SHOP, "source": "cli"} | more)


def item(role, *texts):
    kind = "output_text" if role == "assistant" else "input_text"
    return {"type": "message", "role": role, "content": [{"type": kind, "text": text} for text in texts]}


def codex(role, *texts, when=WHEN):
    return envelope("response_item", when, **item(role, *texts))


def claude_session():
    return [
        {"type": "summary", "summary": "NOISE", "leafUuid": "x"},
        {"type": "file-history-snapshot", "snapshot": {}},
        claude("user", "NOISE", isMeta=True),
        claude("user", "<command-name>/model</command-name>\n<command-args>NOISE</command-args>"),
        claude("user", "<local-command-stdout>NOISE</local-command-stdout>"),
        claude("user", "<system-reminder>NOISE <b></system-reminder>The total is a \x1b[31mcent\x1b[0m off"),
        claude("assistant", block("thinking", thinking="NOISE")),
        claude("assistant", block("tool_use", id="1", name="Edit", input={"file_path": f"{SHOP}/tax.py"})),
        claude("user", block("tool_result", tool_use_id="1", content="NOISE"), cwd=f"{SHOP}/src"),
        claude("assistant", block("tool_use", id="2", name="Write", input={"file_path": "NOISE"})),
        claude("user", block("tool_result", tool_use_id="2", content="refused", is_error=True)),
        claude("user", block("text", text="[Request interrupted by user for tool use]")),
        claude("assistant", block("tool_use", id="3", name="Bash", input={"command": COMMIT})),
        claude("assistant", block("text", text="NOISE"), isSidechain=True),
        claude("assistant", block("text", text="Tax was rounded twice.")),
        claude("user", "NOISE", isCompactSummary=True),
        claude("user", "NOISE", origin={"kind": "task-notification"}),
        claude("attachment", "", attachment={"type": "queued_command", "prompt": "What is a <system-reminder>?"}),
        claude("user", "<command-name>/review</command-name><command-args>the tax code</command-args>"),
    ]


def codex_session():
    commit = json.dumps({"command": ["bash", "-lc", "git commit -am 'Round tax once' && echo NOISE"]})
    return [
        heading(base_instructions={"text": "NOISE"}),
        codex("developer", "NOISE"),
        codex("user", "# AGENTS.md instructions for shop\nNOISE", "<environment_context>NOISE</environment_context>"),
        codex("user", "# Context from my IDE setup:\nNOISE\n## My request for Codex:\nThe total is a cent off"),
        envelope("event_msg", type="user_message", message="The total is a cent off"),
        envelope("response_item", type="reasoning", summary=block("summary_text", text="NOISE")),
        envelope("response_item", type="custom_tool_call", call_id="1", name="apply_patch", input=PATCH),
        envelope("response_item", type="function_call", call_id="2", arguments='{"cmd": "git commit -m NOISE"}'),
        envelope("response_item", type="function_call_output", call_id="2", output="Exit code: 1\nNOISE"),
        envelope("response_item", type="function_call", call_id="3", name="shell", arguments=commit),
        envelope("response_item", type="function_call", call_id="4", name="shell", arguments="{NOISE"),
        envelope("event_msg", type="agent_message", message="Tax was rounded twice."),
        codex("assistant", "Tax was rounded twice."),
        envelope("compacted", message="NOISE", replacement_history=[item("user", "NOISE")]),
    ]


async def test_both_agents_fill_one_private_project_with_what_was_said(memory, load):
    write("all/a.jsonl", jsonl(*claude_session()))
    write("all/b.jsonl", jsonl(*codex_session()))
    write("all/c.jsonl", jsonl(heading("other", source={"subagent": "review"}), codex("user", "NOISE")))
    assert await load("all") == []
    assert str(load.tally) == "6 messages read, 6 new. Projects: shop (6 new)."
    reply = "Tax was rounded twice.\n[edited: tax.py]\n[committed: Round tax once]"
    assert await stored(memory, "p.name, m.text") == [
        ("you", "The total is a cent off"),
        ("Claude", reply),
        ("you", "What is a <system-reminder>?"),
        ("you", "/review the tax code"),
        ("you", "The total is a cent off"),
        ("Codex", reply),
    ]
    ids, threads = await stored(memory, "m.external_id"), await stored(memory, "thread")
    assert threads == [None, *[ids[0]] * 3, None, ids[4]]
    [(project, _)] = await memory.directory.for_operator()
    assert (project.platform, project.workspace, project.kind, project.threaded) == (
        "project",
        "local",
        "private",
        False,
    )
    assert await load("all") == []
    assert str(load.tally) == "6 messages read, 0 new. Projects: shop (0 new)."


async def test_older_forms_of_codex(memory, load):
    about = {"id": "old", "timestamp": WHEN, "instructions": "NOISE"}
    context = item("user", f"<environment_context>\nCurrent working directory: {SHOP}\n</environment_context>")
    write("sessions/rollout-2025-04-20-a.json", json.dumps({"session": about, "items": [item("user", "first")]}))
    write("sessions/rollout-2025-08-20-b.jsonl", jsonl(about, {"record_type": "state"}, context, item("user", "next")))
    assert await load("sessions") == []
    assert await stored(memory, "c.name, m.text, sent_at::date::text") == [
        ("transcripts", "first", "2026-03-02"),
        ("shop", "next", "2026-03-02"),
    ]


async def test_a_compressed_transcript_is_read_unless_it_is_damaged_or_a_bomb(memory, load):
    packed = zstd.compress(jsonl(heading(), codex("user", "from last year")).encode())
    write("sessions/rollout-2026-01-20-a.jsonl.zst", packed)
    write("sessions/rollout-2026-01-20-b.jsonl.zst", packed[:-9])
    write("sessions/rollout-2026-01-20-c.jsonl.zst", b"not packed")
    write("sessions/rollout-2026-01-20-d.jsonl.zst", zstd.compress(b" " * 2**26))
    cut, plain, bomb = await load("sessions")
    assert "b.jsonl.zst" in cut
    assert "it is damaged" in cut
    assert "it is damaged" in plain
    assert "more than 1000 times its size" in bomb
    assert await stored(memory, "c.name, m.text") == [("shop", "from last year")]


async def test_a_resumed_or_forked_session_repeats_nothing(memory, load):
    first, later = claude("user", "one"), "2026-04-01T10:00:00Z"
    write("all/a.jsonl", jsonl(first))
    write("all/b.jsonl", jsonl(first, claude("user", "two")))
    write("all/c.jsonl", jsonl(claude("user", "one", forkedFrom={"messageUuid": first["uuid"]})))
    write("all/d.jsonl", jsonl(heading(), codex("user", "go"), codex("user", "go")))
    fork = [heading("fork", forked_from_id=SESSION), heading(), *(codex("user", t, when=later) for t in ("go", "stop"))]
    write("all/e.jsonl", jsonl(*fork))
    write("all/f.jsonl", jsonl(heading("unrelated"), codex("user", "go")))
    assert await load("all") == []
    assert await stored(memory) == ["one", "two", "go", "go", "stop", "go"]


@pytest.mark.parametrize(
    ("home", "named"),
    [
        (".claude", ""),
        (".claude", "projects"),
        (".claude", "projects/-home-dev-work-shop"),
        (".claude", "zip"),
        ("backup", ""),
        (".codex", ""),
        (".codex", "sessions/2026"),
        (".codex", "zip"),
        ("codex-work", "zip"),
    ],
)
async def test_nothing_beside_the_transcripts_is_read(memory, load, home, named):
    folder = "sessions/2026/03/02" if "codex" in home else "projects/-home-dev-work-shop"
    beside = ["auth.json", "config.toml", "shell-snapshots/a.sh", "file-history/a/b@v1", f"{folder}/memory/MEMORY.md"]
    files = dict.fromkeys([*beside, f"{folder}/{SESSION}/tool-results/a.txt"], "NOISE")
    files |= {"history.jsonl": message_file({}), "plugins/a/sample.jsonl": jsonl(claude("user", "NOISE"))}
    if "codex" in home:
        files[f"{folder}/{ROLLOUT}"] = jsonl(heading(), codex("user", "kept"))
    else:
        files[f"{folder}/{SESSION}.jsonl"] = jsonl(claude("user", "kept"))
    for name, content in files.items():
        write(f"{home}/{name}", content)
    write("all.zip", samples.zipped({f"{home}/{name}": content for name, content in files.items()}))
    assert await load("all.zip" if named == "zip" else Path(home, named)) == []
    assert await stored(memory) == ["kept"]


async def test_an_agents_folder_without_transcripts_gives_nothing(memory, load):
    write(".codex/auth.json", "NOISE")
    write(f".claude/projects/-a/{SESSION}/tool-results/a.txt", "NOISE")
    for path in (".codex", ".claude", f".claude/projects/-a/{SESSION}"):
        assert len(await load(path)) == 1
    assert await stored(memory) == []


async def test_documents_beside_a_copied_transcript_are_still_read(memory, load):
    write(f"mine/{SESSION}.jsonl", jsonl(claude("user", "kept")))
    write("mine/sessions-index.json", "NOISE")
    write("mine/notes.md", "walrus")
    assert await load("mine") == []
    assert await stored(memory, "c.name, m.text") == [("general", "notes.md"), ("general", "walrus"), ("shop", "kept")]


async def test_transcripts_do_not_fall_into_a_project_that_others_read(memory, load):
    operator = Operator(memory.governance, Settings())
    await projects.create(operator, "shop")
    await projects.create(operator, "blog")
    write("all/a.jsonl", jsonl(claude("user", "one", cwd="/home/dev/blog")))
    await load("all")
    await issuing.create(operator, "theirs", ["shop", "blog"], may_write=False, life="1d", per_minute=1)
    write("all/b.jsonl", jsonl(claude("user", "two")))
    await load("all")
    assert await stored(memory, "c.name, m.text") == [("blog", "one"), ("work/shop", "two")]


async def test_each_repository_has_one_project(memory, load):
    await projects.create(Operator(memory.governance, Settings()), "Blog")
    await memory.scope("eng")
    wanted = {
        SHOP: "shop",
        f"{SHOP}/.claude/worktrees/quick": "shop",
        "/home/dev/.codex/worktrees/1f2e/shop": "shop",
        "/home/dev/play/shop": "play/shop",
        "/home/dev/blog": "Blog",
        "/home/dev/eng": "dev/eng",
        "C:\\src\\tools": "tools",
        "c:/src/tools/": "tools",
        "/srv/a:b": "a b",
    }
    for number, folder in enumerate(wanted):
        write(f"all/{number}.jsonl", jsonl(claude("user", folder, cwd=folder)))
    assert await load("all") == await load("all/3.jsonl") == await load("all") == []
    assert sorted(await stored(memory, "m.text, c.name")) == sorted(wanted.items())


async def test_a_named_project_takes_everything_and_a_chat_channel_nothing(memory, load):
    write("all/a.jsonl", jsonl(claude("user", "one")))
    write("all/b.jsonl", jsonl(claude("user", "two", cwd="/elsewhere")))
    await memory.scope("eng")
    for name, cause in {"#eng": "is a chat channel", "general": "is a chat channel", "a:b": "cannot be called"}.items():
        with pytest.raises(HearthError, match=cause):
            await load("all", name)
    assert await load("all", "Coding") == await load("all", "coding") == []
    await memory.database.run(sql("UPDATE channels SET archived = true WHERE name = 'Coding'"))
    [problem] = await load(write("c.jsonl", jsonl(claude("user", "three"), claude("user", "four"))), "coding")
    assert "Coding is archived" in problem
    assert await stored(memory, "platform, c.name, m.text") == [("project", "Coding", word) for word in ("one", "two")]


async def test_what_was_forgotten_stays_so(memory, load):
    await load(path := write("a.jsonl", jsonl(claude("user", "one"), claude("user", "two"))))
    _, scope = await memory.directory.one_for_operator("shop")
    await store.delete(memory.database, scope, (await stored(memory, "m.external_id"))[:1])
    await load(path)
    assert await stored(memory) == ["two"]


async def test_a_long_message_is_kept_whole_and_without_its_secrets(memory, load):
    words = [f"word{number}" for number in range(20_000)]
    pasted = "DB_PASSWORD=marzipan\nand AKIA" + "Q3EGRT5WZ7XN2MLP"
    assert await load(write("a.jsonl", jsonl(claude("user", pasted), claude("user", " ".join([*words, pasted]))))) == []
    clean = ["DB_PASSWORD=[redacted]", "and", "[redacted]"]
    assert " ".join(await stored(memory)).split() == [*clean, *words, *clean]


@pytest.mark.parametrize(
    "pasted",
    [
        "export STRIPE_KEY=marzipan",
        "A=1\r\nSMTP_PASS=red marzipan\r\nB=2",
        "SECRET_KEY_BASE='red marzipan'",
        "PGPASSWORD=marzipan psql -h db",
        "  POSTGRES_PASSWORD: marzipan",
        "  password: marzipan\n",
        '{"apiKey": "marzipan"}',
        "DATABASE_URL=postgres://app:m@rzipan@db/shop",
        "curl -H 'Authorization: Bearer marzipan'",
        '{"authorization": "Bearer marzipan"}',
        "api_key: marzipan",
        "[db]\npassword = marzipan",
        "mysql --password marzipan shop",
    ],
)
def test_a_secret_is_known_by_its_name(pasted):
    assert "rzipan" not in without_passwords(pasted)


@pytest.mark.parametrize(
    "code", ["MAX_TOKENS=4096", "API_KEY=$OTHER", "if TOKEN == x:", "password: str", "http://db:80/a@b", "token = f()"]
)
def test_code_and_prose_are_left_as_they_are(code):
    assert without_passwords(f"{code}\nSet A_TOKEN=x and retry") == f"{code}\nSet A_TOKEN=[redacted] and retry"


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('{"type": "us', "it is not JSON"),
        ("[1]", "it is not a JSON object"),
        (json.dumps(claude("user", 7)), "one of its fields"),
        (json.dumps(claude("user", "x", timestamp="soon")), "its `timestamp`, 'soon', is not a time"),
    ],
    ids=range(4),
)
async def test_a_bad_line_is_named_and_costs_no_other(memory, load, line, problem):
    [reported] = await load(write("a.jsonl", f"{jsonl(claude('user', 'one'))}{line}\n{jsonl(claude('user', 'two'))}"))
    assert reported.startswith(f"a.jsonl, line 2: {problem}")
    assert await stored(memory) == ["one", "two"]


async def test_lines_that_end_in_carriage_returns_are_not_taken_for_a_half_written_one(load):
    [problem] = await load(write("a.jsonl", jsonl(*claude_session()).replace("\n", "\r")))
    assert problem.startswith("a.jsonl, line 1: it is not JSON")


def test_a_tools_huge_result_is_never_held():
    huge = claude("user", block("tool_result", tool_use_id="1", content="x" * 40 * 2**20))
    path, problems = write("a.jsonl", jsonl(huge, claude("user", "kept"))), []
    messages_in(write("b.jsonl", jsonl(claude("user", "loads the readers"))), problems.append)
    tracemalloc.start()
    found = messages_in(path, problems.append)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ([one.text for _, one in found], problems) == (["kept"], [])
    assert peak < 8 * 2**20


@pytest.mark.parametrize("session", [claude_session, codex_session])
async def test_importing_as_it_grows_comes_to_the_same_as_importing_once(memory, load, session):
    chance, (first, *rest) = random.Random(7), session()
    lines = [*rest, *(one for _ in range(8) for one in chance.sample(session()[1:], 6))]
    start, whole = jsonl(first).encode(), jsonl(*lines).replace("cent", "céntimo 🪙").encode()
    for end in [*sorted(chance.sample(range(len(whole)), 10)), whole.index("🪙".encode()) + 1, len(whole)]:
        assert await load(write("a.jsonl", start + whole[:end]), "grown") == []
    await load("a.jsonl", "once")
    rows = await stored(memory, "c.name, m.external_id, thread, m.text, sent_at")
    grown, once = ([row[1:] for row in rows if row[0] == name] for name in ("grown", "once"))
    assert grown == once
    assert len(once) > 5


async def test_what_did_i_fix_two_months_ago(memory, load):
    faults = {3: "login loop", 30: "slow search", 61: "double rounding", 125: "broken upload", 200: "stale cache"}
    for days, fault in faults.items():
        when = (datetime.now(UTC) - timedelta(days)).isoformat()
        turns = {"user": f"Please fix the {fault}", "assistant": f"I fixed the {fault}, and the tests pass."}
        write(f"all/{days}.jsonl", jsonl(*(claude(kind, text, timestamp=when) for kind, text in turns.items())))
    await load("all")
    _, scope = await memory.directory.one_for_operator("shop")
    for when, days in {"two months ago": 61, "a couple of months back": 61, "4 months ago": 125}.items():
        hits = await memory.search(scope, f"what did I fix in this repository {when}?")
        assert all(faults[days] in hit.entry.text for hit in hits[:2]), when
        assert len(hits) >= 2


def test_a_rough_count_covers_what_it_can_mean():
    [period] = periods_in("a few weeks ago", date(2026, 4, 30))
    assert (period.first, period.last) == (date(2026, 3, 30), date(2026, 4, 19))
