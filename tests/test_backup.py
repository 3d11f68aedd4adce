import json
import uuid
import zipfile
from pathlib import Path

import pytest

from tests.fakes.model import Call
from tests.harness import World, execute, until
from tests.only import on_slack

pytestmark = pytest.mark.slow
QUESTION = "@hearth when is the deploy?"


@pytest.fixture
async def empty_url(postgres):
    """With pgvector, for a user who is no superuser."""
    name = f"test_{uuid.uuid4().hex}"
    await execute(postgres, f"CREATE ROLE {name} LOGIN PASSWORD 'p@ss'")
    await execute(postgres, f"CREATE DATABASE {name} OWNER {name}")
    await execute(url := postgres.replace("/postgres?", f"/{name}?"), "CREATE EXTENSION vector")
    yield url.replace("//hearth@", f"//{name}:p%40ss@")
    await execute(postgres, f"DROP DATABASE {name} WITH (FORCE)")


@on_slack
async def test_a_backup_taken_while_serving_answers_as_the_original_did(
    office, world, platform, model, hearth, empty_url
):
    await platform.say(office.channel, "the deploy moved to Friday", "bob")
    await office.say("@hearth set instructions: answer in haiku", user="admin")
    await office.say("@hearth remind me every day at 9 to stretch")
    model.script(Call("ask_person", {"question": "Which quarter?"}), "For Q3")
    task = await office.task()
    await office.mention()
    model.reply = lambda request: f"On Friday {request.label('Friday')}" if "Friday" in request.text else "No idea"
    before = await office.say(QUESTION)
    Path(".env").write_text("HEARTH_ANSWER_TOKENS=500\n")
    await hearth.ok("backup", "all.zip")
    await world.stop()

    elsewhere = {"HEARTH_HOME": str(Path("elsewhere").resolve()), "HEARTH_DATABASE_URL": empty_url}
    assert "restored-settings/env" in await hearth.ok("restore", "all.zip", **elsewhere)
    assert Path("elsewhere/restored-settings/env").read_text() == Path(".env").read_text()
    assert Path("all.zip").stat().st_mode & 0o077 == Path("elsewhere/audit/key").stat().st_mode & 0o077 == 0
    restored = World(platform, model, empty_url)
    for table in ("entries", "embeddings", "tuples", "routines", "tasks", "spend"):
        count = f"SELECT count(*) FROM {table}"
        assert await restored.value(count) == await world.value(count) > 0

    world.database_url = empty_url
    await office.restart(home=elsewhere["HEARTH_HOME"])
    assert (await office.say(QUESTION)).reply == before.reply
    assert "haiku" in model.requests[-1].text
    await office.make_due()
    await until(lambda: any("to stretch" in said.text for said in office.mentions()), 60)
    model.reply = "For Q3"
    await office.say("@hearth the third", task)
    await until(lambda: any(said.text == "For Q3" for said in office.mentions()), 60)
    await hearth.ok("audit", "verify", **elsewhere)


async def test_an_install_moves_to_an_external_database_and_nothing_is_ever_replaced(commands, empty_url):
    await commands.ok("chat", typed="/say the deploy moved to Friday\n")
    await commands.ok("backup", "all.zip")
    assert "already there" in (await commands.run("backup", "all.zip"))[2]
    assert "not empty" in (await commands.run("restore", "all.zip"))[2]

    commands.env["HEARTH_DATABASE_URL"] = empty_url
    whole = Path("all.zip").read_bytes()
    for damaged in (b"", whole[:-100], whole[:5000] + b"?" * 9 + whole[5009:]):
        Path("damaged.zip").write_bytes(damaged)
        assert "is damaged, or is not a backup" in (await commands.run("restore", "damaged.zip"))[2]
    with zipfile.ZipFile("all.zip", "a") as archive:
        for name in ("../escaped", "restored-settings/../../escaped", "postgres/escaped"):
            archive.writestr(name, "")
    await commands.ok("restore", "all.zip")

    assert list(Path().rglob("escaped")) == []
    assert "> the deploy moved to Friday" in await commands.ok("chat", typed="when is the deploy?\n")
    await commands.ok("audit", "verify")


@pytest.mark.parametrize("stored", sorted(Path(__file__).with_name("stored").glob("*.zip")), ids=lambda path: path.stem)
async def test_what_an_earlier_hearth_stored_opens_whole(commands, stored, empty_url):
    """Each is a backup of the demo, with a row in every table. Never change one: add another with the next schema."""
    commands.env["HEARTH_DATABASE_URL"] = empty_url
    await commands.ok("restore", stored)

    found, world = json.loads(stored.with_suffix(".json").read_text()), World(None, None, f"{empty_url}&TimeZone=UTC")
    for table, (columns, digest) in found.items():
        rows = f"SELECT ({columns})::text AS one FROM {table}" + " WHERE action <> 'restore'" * (table == "audit")
        whole = f"""SELECT md5(string_agg(one, '' ORDER BY one COLLATE "C")) FROM ({rows}) t"""
        assert (table, await world.value(whole)) == (table, digest)
    await commands.ok("audit", "verify")
    assert "Mondays" in await commands.ok("memory", "search", "pager rota", "--channel", "engineering")
    assert "pager rota" in await commands.ok("export")
    for listing in ("tasks", "routines"):
        assert len((await commands.ok(listing, "--json")).splitlines()) >= 1
