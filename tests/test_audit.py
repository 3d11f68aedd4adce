import asyncio
import csv
import io
import json
from urllib.parse import quote

import pytest

from hearth.errors import HearthError
from hearth.governance import chain
from hearth.governance.audit import Audit
from hearth.memory.directory import local_channel
from hearth.settings import Settings
from tests.harness import World, execute, until
from tests.only import on_slack


async def write(memory, count, audit=None):
    audit = audit or memory.governance.audit
    for number in range(count):
        where, actor = local_channel(["eng", "ops"][number % 2]), "=ann" if number < 3 else "ben"
        await audit.record(
            memory.database, ["reply", "memory.add"][number == 2], where, actor, f"m{number}", tokens=number
        )
    await chain.extend(memory.database, audit)


async def verified(memory):
    audit = memory.governance.audit
    return await chain.verify(memory.database, [audit.key], chain.saved_checkpoints(audit))


@pytest.mark.parametrize(
    ("tampering", "problem"),
    [
        ("SELECT 1", None),
        ("UPDATE audit SET actor = 'eve' WHERE id IN (4, 7)", "Row 4 was changed."),
        ("UPDATE audit SET detail = '{\"tokens\": 0}' WHERE id = 5", "Row 5 was changed."),
        ("UPDATE audit SET at = at + interval '1 microsecond' WHERE id = 10", "Row 10 was changed."),
        ("DELETE FROM audit WHERE id = 1", "1 row was removed before row 2."),
        ("DELETE FROM audit WHERE id IN (4, 5)", "2 rows were removed between rows 3 and 6."),
        (
            "DELETE FROM audit WHERE id = 4; UPDATE audit SET position = position - 1 WHERE id > 4",
            "Row 5 is out of order",
        ),
        ("UPDATE audit SET position = 9 - position WHERE id IN (4, 5)", "Row 5 is out of order"),
        ("ALTER TABLE audit ALTER id DROP IDENTITY; UPDATE audit SET id = 99 WHERE id = 4", "Row 99 is out of order"),
        ("DELETE FROM audit WHERE id > 7", "had 10 rows at a checkpoint, and has 7: it was cut off after row 7."),
        ("TRUNCATE audit", "had 10 rows at a checkpoint, and has 0"),
        ("DELETE FROM audit WHERE id = 8; UPDATE audit SET position = NULL WHERE id > 8", "cut off"),
        ("UPDATE audit SET key_id = 'other' WHERE id = 10", "Row 10 is signed with another key"),
        (
            "INSERT INTO audit OVERRIDING SYSTEM VALUE SELECT 50, at, action, platform, workspace, channel, thread, "
            "actor, message, verdict, detail, key_id, signature FROM audit WHERE id = 2",
            "Row 50 is a copy",
        ),
    ],
)
async def test_verify_names_the_first_row_that_was_tampered_with(memory, database_url, tampering, problem):
    await write(memory, 10)
    await execute(database_url, tampering)
    found = (await verified(memory)).problem
    assert problem in found if problem else found is None


@pytest.mark.slow
async def test_a_cut_off_tail_still_shows_after_the_log_has_grown_again(memory, database_url, hearth):
    await write(memory, 5)
    (hearth.folder / "kept.json").write_text(await hearth.ok("audit", "checkpoint"))
    await execute(database_url, "DELETE FROM audit WHERE id > 3")
    with pytest.raises(HearthError, match="no longer has its last checkpoint"):
        await write(memory, 5)
    for _ in range(2):
        assert "cut off after row 3" in (await hearth.run("audit", "verify"))[1]

    [saved] = (hearth.folder / "home/audit").glob("checkpoint-*")
    saved.unlink()
    assert "no checkpoint" in await hearth.ok("audit", "verify")
    assert "cut off or replaced" in (await hearth.run("audit", "verify", "--checkpoint", "kept.json"))[1]


async def test_writers_wait_on_nobody_and_a_late_commit_joins_the_chain(memory):
    audit = memory.governance.audit
    async with memory.database.transaction() as slow:
        await audit.record(slow, "reply", None, "ann", None)
        await asyncio.gather(*(write(memory, 20) for _ in range(3)))
    await chain.extend(memory.database, audit)
    assert await verified(memory) == chain.Report(61)


async def test_the_key_is_not_in_the_database_and_each_key_has_its_chain(memory, database_url, hearth):
    await write(memory, 3)
    path = hearth.folder / "home/audit/key"
    assert (path.stat().st_mode & 0o777, path.read_text() in await World(None, None, database_url).dump()) == (
        0o600,
        False,
    )
    (hearth.folder / "second").write_text("k" * 40 + "\n")
    await write(memory, 3, Audit(Settings(audit_key="k" * 40)))
    code, out, _ = await hearth.run("audit", "verify", "--json")
    assert (code, json.loads(out)["row"]) == (1, 4)
    assert "All 6 rows" in await hearth.ok("audit", "verify", "--key", "second")


async def test_rows_are_filtered_and_exported(memory, hearth):
    await memory.add(memory.entry("hello", by="ben"), channel="ops")
    await write(memory, 6)

    async def found(*options):
        return [json.loads(line)["message"] for line in (await hearth.ok("audit", "export", *options)).splitlines()]

    assert await found("--channel", "ops", "--actor", "ben") == ["m3", "m5"]
    assert await found("--action", "memory", "--since", "1h", "--until", "2999-01-01") == ["m2"]
    assert await found("--until", "1h") == []
    assert len((await hearth.ok("audit", "list", "--limit", "2")).splitlines()) == 2
    rows = list(csv.DictReader(io.StringIO(await hearth.ok("audit", "export", "--format", "csv"))))
    assert [(row["actor"], row["tokens"]) for row in rows[2:4]] == [("'=ann", "2"), ("ben", "3")]
    assert "is not a time" in (await hearth.run("audit", "list", "--since", "03/04/2027"))[2]


async def test_a_reply_is_audited_by_the_platforms_ids_and_without_text(world, platform, model, channel, capsys):
    fact = await platform.say(channel, "marzipan is on Friday")
    model.reply = lambda request: f"Nougat {request.label('Friday')}"
    question = await platform.say(channel, "@hearth when is marzipan?")
    await world.answered(question)

    [row] = await world.sql("SELECT * FROM audit")

    alice = await world.value("SELECT external_id FROM people WHERE name = 'alice'")
    names = "action", "platform", "channel", "message", "actor", "verdict"
    assert [row[name] for name in names] == ["reply", platform.name, channel, question.id, alice, "allowed"]
    assert (detail := json.loads(row["detail"])).pop("seconds") > 0
    assert detail == {
        "outcome": "answered",
        "model": "openai/fake",
        "calls": 1,
        "tokens": 110,
        "cost": None,
        "shown": [fact.id],
        "cited": [fact.id],
        "check": "can_ask",
        "path": [f"person:{quote(alice)} is present of channel:1", "channel:1 is home of memory:1"],
    }
    logged = capsys.readouterr().err
    assert [json.loads(line)["event"] for line in logged.splitlines()].count("reply") == 1
    assert not any(word in logged for word in ("marzipan", "Nougat", "secret"))
    assert "Nougat" not in str(await world.sql("SELECT * FROM outbox"))
    await until(lambda: world.value("SELECT position FROM audit"))


@on_slack
async def test_nothing_is_posted_unless_its_audit_row_commits(world, platform, model, channel):
    await world.sql("ALTER TABLE audit ADD CONSTRAINT refuse CHECK (false)")
    question = await world.start_asking(channel, "@hearth ping", requests=2)
    assert (platform.all_answers(), await world.sql("SELECT FROM outbox")) == ([], [])
    await world.sql("ALTER TABLE audit DROP CONSTRAINT refuse")
    assert await world.answered(question) == ["PONG"]
    await until(lambda: world.value("SELECT bool_and(tokens = 110) FROM charges"))  # the lost answer's call too


async def test_why_shows_what_made_the_last_answer_without_a_model(world, platform, model, channel):
    platform.speed = 20
    await world.sql("INSERT INTO prices VALUES ('openai/fake', 0.00001, 0.0001)")
    fact, aside = await platform.say(channel, "the launch is on Friday"), await platform.say(channel, "lunch, anyone?")
    model.reply = lambda request: f"Friday {request.label('Friday')}"
    await world.answered(question := await platform.say(channel, "@hearth when is the launch?"))
    await world.ask(channel, "@hearth help", thread=question)

    why = (await world.ask(channel, "@hearth Why?", user="bob", thread=question))[-1]

    assert all(part in why for part in ("openai/fake", "1 call", "110 tokens", "$0.002", "> the launch is on Friday"))
    assert platform.link(fact) in why
    assert platform.link(aside) in why
    assert len(model.requests) == 1
    await platform.delete(fact)
    assert "launch is on" not in (await world.ask(channel, "@hearth why", thread=question))[-1]
    assert "no answer here yet" in (await world.ask(channel, "@hearth why?"))[0]


async def test_a_file_that_cannot_be_written_is_not_blamed_on_the_database(hearth):
    code, _, error = await hearth.run("audit", "export", "--output", ".")
    assert (code, "Cannot use .: Is a directory" in error) == (1, True), error
