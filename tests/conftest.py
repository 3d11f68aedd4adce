import os
import uuid
from pathlib import Path

import hypothesis
import pytest
import pytest_asyncio

from hearth import logs
from hearth.governance.bundle import open_governance
from hearth.memory.embedder import embedder_for
from hearth.settings import Settings
from hearth.storage import programs
from hearth.storage.database import open_database
from hearth.storage.embedded import EmbeddedPostgres
from hearth.storage.embedded_temporal import EmbeddedTemporal
from hearth.transfer.importer import Importer
from tests.fakes.discord import FakeDiscord
from tests.fakes.model import FakeModel
from tests.fakes.slack import FakeSlack
from tests.harness import Commands, World, execute
from tests.memory import Memory
from tests.office import Office
from tests.only import PLATFORMS
from tests.scribe import Scribe

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
hypothesis.settings.load_profile("seeded")

# A developer's own tokens must never reach a test.
PREFIXES = ("hearth_", "openai_", "anthropic_", *(f"{fake.name}_" for fake in PLATFORMS))
for name in list(os.environ):
    if name.lower().startswith(PREFIXES) and name != "HEARTH_CACHE":
        del os.environ[name]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The quick run takes the whole contract on Slack, and its first part on Discord."""
    for item in items:
        platform = item.callspec.params.get("platform", FakeSlack) if hasattr(item, "callspec") else FakeSlack
        is_first_part = platform is FakeDiscord and item.path.name == "test_mentions.py"
        is_repeat = item.path.parent.name == "contract" and platform is not FakeSlack and not is_first_part
        if is_repeat or platform not in (FakeSlack, FakeDiscord):
            item.add_marker(pytest.mark.slow)
        for reason, tests in platform.cannot.items():
            if item.name.startswith(tuple(tests)):
                item.add_marker(pytest.mark.skip(reason=f"On {platform.name}, {reason}."))


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HEARTH_HOME", str(tmp_path / "home"))
    logs.configure("debug")


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def postgres(tmp_path_factory):
    """One server for each test process, with a migrated template."""
    server = EmbeddedPostgres(tmp_path_factory.mktemp("pg"), await programs.postgres(Settings().cache))
    async with server.shared() as url:
        for statement in ("ALTER SYSTEM SET fsync = off", "SELECT pg_reload_conf()"):  # no test cuts the power
            await execute(url, statement)
        await execute(url, "CREATE DATABASE migrated")
        async with open_database(Settings(database_url=url.replace("/postgres?", "/migrated?"))):
            pass
        yield url


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def temporal(tmp_path_factory, worker_id):
    """The address of one server for all test processes. Each database has a task queue of its own."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder if worker_id == "master" else folder.parent
    async with EmbeddedTemporal(folder, await programs.temporal(Settings().cache)).shared() as address:
        yield address


@pytest.fixture
async def database_url(postgres):
    name = f"test_{uuid.uuid4().hex}"
    await execute(postgres, f"CREATE DATABASE {name} TEMPLATE migrated")
    yield postgres.replace("/postgres?", f"/{name}?")
    await execute(postgres, f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
async def model():
    async with FakeModel() as fake:
        yield fake


@pytest.fixture(params=PLATFORMS, ids=lambda fake: fake.name)
async def platform(request):
    """Every test that uses it is part of the contract that all adapters keep."""
    async with request.param() as fake:
        yield fake
    assert fake.violations == []
    assert fake.notified == []
    assert fake.fetched == []


@pytest.fixture
async def world(platform, model, database_url):
    """hearth is not started yet."""
    yield (world := World(platform, model, database_url))
    await world.stop()


@pytest.fixture
async def channel(world):
    """A public channel, with hearth started and listening in it."""
    channel = await world.platform.channel()
    await world.start()
    await world.caught_up(channel)
    return channel


@pytest.fixture
async def office(world, temporal):
    """hearth is started, with Temporal, in one channel."""
    return await Office(world, temporal).open()


@pytest.fixture
def scribe(model, platform):
    platform.speed = 1000
    return Scribe(model)


@pytest.fixture
async def commands(tmp_path):
    yield (commands := Commands(tmp_path))
    await commands.stop()


@pytest.fixture
def hearth(commands, database_url):
    """The command, on the test's own database."""
    commands.env["HEARTH_DATABASE_URL"] = database_url
    return commands


@pytest.fixture
async def memory(database_url):
    settings = Settings(database_url=database_url)
    async with open_database(settings) as database, open_governance(database, settings) as governance:
        yield Memory(governance, embedder_for(settings))


@pytest.fixture
def load(memory):
    """Import, and return the problems reported."""

    async def load(path, channel=None):
        problems = []
        load.tally = await Importer(memory.database, Settings(), problems.append).run(Path(path), channel)
        return problems

    return load
