"""The embedded Postgres, under real processes."""

import asyncio
import os
import shutil
from contextlib import suppress
from pathlib import Path

import asyncpg
import psutil
import pytest
from sqlalchemy import text

from hearth.concurrency import cancel
from hearth.errors import HearthError
from hearth.settings import Settings
from hearth.storage import unprivileged
from hearth.storage.database import DatabaseDown, open_database
from tests.harness import kill, until
from tests.only import on_slack


def postgres_processes(home):
    """The postmaster first."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if f"{home}/postgres/data" in process.cmdline():
                found += [process, *process.children()]
    return found


@on_slack
@pytest.mark.parametrize("victims", ["postmaster", "hearth", "backend", "hearth and postgres"])
@pytest.mark.slow
async def test_it_recovers_from_kill_9_and_leaves_no_process_behind(commands, platform, model, victims):
    channel, home = await platform.channel(), commands.env["HEARTH_HOME"]
    server = await commands.serve(platform, **model.env)
    fact = await platform.say(channel, "the codeword is marzipan")
    await until(lambda: not platform.unacked)
    fact.text = "hidden"  # now only the database has it

    processes = postgres_processes(home)
    if "hearth" in victims:
        await kill(server)
    for process in {"postmaster": processes[:1], "backend": processes[-1:], "hearth": []}.get(victims, processes):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    question = await platform.say(channel, "@hearth what is the codeword?")
    if "hearth" in victims:
        await commands.serve(platform, **model.env)

    assert await until(lambda: platform.answers(question), 60) == ["PONG"]
    assert "marzipan" in model.requests[-1].text
    await commands.stop()
    assert postgres_processes(home) == []


@pytest.mark.slow
async def test_commands_that_start_together_share_one_server(commands):
    runs = await asyncio.gather(*(commands.run("chat", typed=f"/say fact number {n}\nhelp\n") for n in range(3)))
    assert [(code, out.count("Here is what I can do"), err) for code, out, err in runs] == [(0, 1, "")] * 3
    assert (await commands.run("chat", typed="fact number"))[1].count("> fact number") == 3
    assert postgres_processes(commands.env["HEARTH_HOME"]) == []


async def test_it_outlives_the_command_that_started_it_while_another_uses_it(tmp_path):
    settings = Settings(home=tmp_path / "a, long name" / ("deep" * 30))
    first = open_database(settings)
    await first.__aenter__()
    async with open_database(settings) as second:
        await first.__aexit__(None, None, None)
        [[addresses, sockets]] = await second.run(
            text("SELECT current_setting('listen_addresses'), current_setting('unix_socket_directories')")
        )
    assert addresses == ""
    assert os.stat(sockets.strip('"')).st_mode & 0o077 == 0  # noqa: PTH116
    assert postgres_processes(settings.home) == []
    shutil.rmtree(sockets.strip('"'))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root has to become another user")
async def test_root_without_user_namespaces_can_open_the_same_data(tmp_path, monkeypatch):
    settings = Settings(home=tmp_path)
    async with open_database(settings) as database:
        await database.run(text("CREATE TABLE kept AS SELECT 7"))
    monkeypatch.setattr(unprivileged, "WAYS", [("false", 0), *unprivileged.WAYS[1:]])
    async with open_database(settings) as database:
        assert await database.run(text("TABLE kept")) == [(7,)]


async def test_a_database_from_a_newer_hearth_is_refused(database_url):
    settings = Settings(database_url=database_url)
    async with open_database(settings) as database:
        await database.run(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(HearthError, match="newer hearth"):
        await open_database(settings).__aenter__()


async def test_a_connection_that_is_being_closed_is_an_outage_and_is_replaced(database_url):
    admin = await asyncpg.connect(database_url)
    folder = await admin.fetchval("SHOW unix_socket_directories")

    async def copy(reader, writer):
        while data := await reader.read(2**16):
            writer.write(data)
        await asyncio.sleep(2)  # the server's last words come well before the end of the connection
        writer.close()

    async def relay(reader, writer):
        from_server, to_server = await asyncio.open_unix_connection(folder.strip('"') + "/.s.PGSQL.5432")
        await asyncio.gather(copy(reader, to_server), copy(from_server, writer), return_exceptions=True)

    server = await asyncio.start_server(relay, "127.0.0.1")
    user, name = await admin.fetchrow("SELECT current_user, current_database()")
    url = f"postgresql://{user}@127.0.0.1:{server.sockets[0].getsockname()[1]}/{name}"
    async with open_database(Settings(database_url=url)) as database:
        [[backend]] = await database.run(text("SELECT pg_backend_pid()"))
        await admin.execute("SELECT pg_terminate_backend($1, 10000)", backend)
        await admin.execute("SELECT pg_sleep(0.2)")
        with pytest.raises(DatabaseDown):
            await database.run(text("SELECT 1"))
        assert tuple((await database.run(text("SELECT 1")))[0]) == (1,)
    server.close()
    await admin.close()


async def test_a_cancelled_statement_does_not_take_effect_later(database_url):
    admin = await asyncpg.connect(database_url)
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'safe_tools'::regclass"

    async def waiters_are(count):
        return await admin.fetchval(waiting) == count

    async with open_database(Settings(database_url=database_url)) as database:
        await database.run(insert := text("INSERT INTO safe_tools VALUES (:name)"), name="early")
        async with admin.transaction():
            await admin.execute("LOCK safe_tools")
            late = asyncio.create_task(database.run(insert, name="late"))
            await until(lambda: waiters_are(1))
            await cancel([late])
            await until(lambda: waiters_are(0), 5)
        assert await database.run(text("TABLE safe_tools")) == [("early",)]
    await admin.close()


async def test_a_home_that_is_a_file_is_named():
    Path("taken").touch()
    with pytest.raises(HearthError, match=r"Cannot use .*taken.* HEARTH_HOME"):
        await open_database(Settings(home="taken")).__aenter__()


async def test_a_callers_own_error_in_a_transaction_is_no_outage_and_rolls_back(database_url):
    async def write_and_fail(database):
        async with database.transaction() as transaction:
            await transaction.run(text("INSERT INTO safe_tools VALUES ('never')"))
            Path("missing").read_text()

    async with open_database(Settings(database_url=database_url)) as database:
        with pytest.raises(FileNotFoundError):
            await write_and_fail(database)
        assert await database.run(text("TABLE safe_tools")) == []
