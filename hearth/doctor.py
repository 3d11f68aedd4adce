"""Checks everything that hearth depends on, and gives the fix for each failure."""

import difflib
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from sqlalchemy import text

from hearth.chat.adapter import Adapter
from hearth.errors import Finding, HearthError
from hearth.governance.audit import OPERATOR
from hearth.governance.bundle import Governance, open_governance
from hearth.governance.constitution import load_constitution
from hearth.governance.fga.evaluator import Fact
from hearth.governance.policy import NOWHERE, load_model
from hearth.letta.connecting import server_for
from hearth.memory.embedder import LOCAL_PREFIX, embedder_for
from hearth.plugins import Platform, platforms
from hearth.settings import Settings, read, unknown_names
from hearth.storage.database import open_database
from hearth.tools import servers
from hearth.tracing import traced
from hearth.wiring import reach_temporal

LEAST_FREE_BYTES = 500 * 2**20
VERSIONS = text("""
    SELECT split_part(current_setting('server_version'), ' ', 1), extversion FROM pg_extension WHERE extname = 'vector'
""")


async def examine() -> AsyncIterator[Finding]:
    checks: dict[str, Callable[[], Awaitable[list[Finding]]]] = {}
    try:
        settings = read(Settings)
    except HearthError as error:
        yield Finding("settings", error.cause, error.fix)
    else:
        for finding in misspelt_settings() or [Finding("settings", "All are valid.")]:
            yield finding
        own = {
            "disk": _disk,
            "database": _database,
            "policy": _policy,
            "embeddings": _embeddings,
            "model": _model,
            "temporal": _temporal,
            "letta": _letta,
            "traces": _traces,
        }
        checks = {name: partial(check, settings) for name, check in own.items()}
    checks |= {name: partial(_platform, name, platform) for name, platform in platforms().items()}
    for name, check in checks.items():
        try:
            findings = await check()
        except OSError as error:
            fix = "Check the path, HEARTH_HOME and HEARTH_CACHE."
            findings = [Finding(name, f"Cannot use {error.filename}: {error.strerror}.", fix)]
        except HearthError as error:
            findings = [Finding(name, error.cause, error.fix or "Try again in a minute.")]
        for finding in findings:
            yield finding


def misspelt_settings() -> list[Finding]:
    known = [f"HEARTH_{name}".upper() for name in Settings.model_fields]
    findings = []
    for name in unknown_names():
        close = difflib.get_close_matches(name.upper(), known, n=1, cutoff=0.8)
        fix = f"Did you mean {close[0]}?" if close else "Remove it; .env.example lists the settings."
        findings.append(Finding("settings", f"{name} is not a setting, so it is ignored.", fix))
    return findings


async def _disk(settings: Settings) -> list[Finding]:
    free = shutil.disk_usage(next(path for path in (settings.home, *settings.home.parents) if path.exists())).free
    fix = "Free at least 500 MB, or move HEARTH_HOME to a larger disk." if free < LEAST_FREE_BYTES else ""
    return [Finding("disk", f"{free / 2**30:.1f} GB is free for {settings.home}.", fix)]


async def _database(settings: Settings) -> list[Finding]:
    async with open_database(settings) as database:
        [[postgres, pgvector]] = await database.run(VERSIONS)
    kind = "External" if settings.database_url else "Embedded"
    return [Finding("database", f"{kind} Postgres {postgres} with pgvector {pgvector} is up to date.")]


@asynccontextmanager
async def _governed(settings: Settings) -> AsyncIterator[Governance]:
    """Even a test of a model is paid for, so it needs the database."""
    async with (
        open_database(settings) as database,
        open_governance(database, settings) as governance,
        governance.budgets.for_a_command(),
    ):
        yield governance


async def _policy(settings: Settings) -> list[Finding]:
    principles = load_constitution(settings).principles
    mcp_servers = [servers.checked(*entry) for entry in servers.enabled(servers.listed(settings)).items()]
    load_model(settings)
    if settings.openfga_url:
        async with _governed(settings) as governance:
            await governance.policy.check([Fact("person:nobody", "can_ask", NOWHERE.channel)])
    where = "The OpenFGA server answers" if settings.openfga_url else "It is evaluated in process"
    return [Finding("policy", f"{where}. Principles: {len(principles)}. MCP servers: {len(mcp_servers)}.")]


async def _embeddings(settings: Settings) -> list[Finding]:
    async with AsyncExitStack() as stack:
        is_paid = not settings.embedding_model.startswith(LOCAL_PREFIX)
        embedder = embedder_for(
            settings, (await stack.enter_async_context(_governed(settings))).budgets if is_paid else None
        )
        await embedder.load()
        [vector] = await embedder.entries(["test"], NOWHERE)
    return [Finding("embeddings", f"{embedder.name} works, with {len(vector)} dimensions.")]


async def _model(settings: Settings) -> list[Finding]:
    if not settings.model:
        return [Finding("model", "None is set, so answers are quotes. Set HEARTH_MODEL for written ones.")]
    from hearth.agent.gateway import open_calls

    async with open_calls(settings) as calls, _governed(settings) as governance:
        async with governance.budgets.meter(NOWHERE, "test") as meter:
            await calls.probe(meter)
        await governance.audit.record(governance.database, "model.test", None, OPERATOR, None, None, **meter.record())
    route = "directly" if settings.model_base_url else "through LiteLLM"
    return [Finding("model", f"{settings.model} answers, reached {route}.")]


async def _temporal(settings: Settings) -> list[Finding]:
    if not settings.temporal_address:
        return [Finding("temporal", "The embedded server starts with the first task, routine or consolidation.")]
    await reach_temporal(settings.temporal_address, settings)
    return [
        Finding(
            "temporal", f"{settings.temporal_address} answers, and has the namespace {settings.temporal_namespace}."
        )
    ]


async def _letta(settings: Settings) -> list[Finding]:
    if not settings.letta_url:
        return []
    async with server_for(settings) as server:
        return [Finding("letta", f"Letta {await server.check()} answers.")]


async def _traces(settings: Settings) -> list[Finding]:
    if not settings.traces_url:
        return []
    with traced(settings):
        return [Finding("traces", "OpenTelemetry is installed. No trace was sent to test the address.")]


async def _platform(name: str, platform: Platform) -> list[Finding]:
    adapter: Adapter | None = platform.configured_adapter()
    return await adapter.diagnose() if adapter else [Finding(name, f"Not connected. {platform.how_to_connect}")]
