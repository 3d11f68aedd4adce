"""Checks everything that hearth depends on, and gives the fix for each failure."""

import difflib
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from sqlalchemy import text

from hearth.chat.adapter import Adapter
from hearth.errors import Finding, HearthError
from hearth.memory.embedder import embedder_for
from hearth.plugins import Platform, platforms
from hearth.settings import Settings, read, unknown_names
from hearth.storage.database import open_database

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
        own = {"disk": _disk, "database": _database, "embeddings": _embeddings, "model": _model}
        checks = {name: partial(check, settings) for name, check in own.items()}
    checks |= {name: partial(_platform, name, platform) for name, platform in platforms().items()}
    for name, check in checks.items():
        try:
            findings = await check()
        except OSError as error:
            findings = [
                Finding(name, f"Cannot use {error.filename}: {error.strerror}.", "Check HEARTH_HOME and HEARTH_CACHE.")
            ]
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


async def _embeddings(settings: Settings) -> list[Finding]:
    embedder = embedder_for(settings)
    await embedder.load()
    [vector] = await embedder.entries(["test"])
    return [Finding("embeddings", f"{embedder.name} works, with {len(vector)} dimensions.")]


async def _model(settings: Settings) -> list[Finding]:
    if not settings.model:
        return [Finding("model", "None is set, so answers are quotes. Set HEARTH_MODEL for written ones.")]
    from hearth.agent.gateway import open_model, probe

    async with open_model(settings) as model:
        await probe(model, settings.model_timeout)
    route = "directly" if settings.model_base_url else "through LiteLLM"
    return [Finding("model", f"{settings.model} answers, reached {route}.")]


async def _platform(name: str, platform: Platform) -> list[Finding]:
    adapter: Adapter | None = platform.configured_adapter()
    return await adapter.diagnose() if adapter else [Finding(name, f"Not connected. {platform.how_to_connect}")]
