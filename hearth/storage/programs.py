"""Fetches programs from conda-forge into the user's cache, once."""

import asyncio
import shutil
import sys
from pathlib import Path

from hearth.errors import HearthError
from hearth.storage.locks import exclusively

TEMPORAL = "1.7"


async def postgres(cache: Path) -> Path:
    """The folder that holds `postgres` and `initdb`. The major version is fixed: a data folder depends on it."""
    return await _fetch(
        "Postgres 18 with pgvector", ["postgresql 18.*", "pgvector >=0.8"], cache / "postgres-18", "HEARTH_DATABASE_URL"
    )


async def temporal(cache: Path) -> Path:
    """The program. The version is fixed, since its data file is not migrated."""
    return (
        await _fetch(
            "Temporal", [f"temporalio-cli {TEMPORAL}.*"], cache / f"temporal-{TEMPORAL}", "HEARTH_TEMPORAL_ADDRESS"
        )
        / "temporal"
    )


async def _fetch(title: str, specs: list[str], prefix: Path, setting: str) -> Path:
    finished = prefix / ".complete"
    if not finished.exists():
        async with exclusively(prefix.with_suffix(".lock")):
            if not finished.exists():
                await _install(title, specs, prefix, setting)
                finished.touch()
    return prefix / "bin"


async def _install(title: str, specs: list[str], prefix: Path, setting: str) -> None:
    import rattler

    print(f"Fetching {title} into {prefix} ...", file=sys.stderr)
    downloads = prefix.parent / "downloads"
    await asyncio.to_thread(shutil.rmtree, prefix, ignore_errors=True)
    try:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        megabytes = sum(record.size or 0 for record in records) // 2**20
        print(f"  {len(records)} packages, {megabytes} MB", file=sys.stderr)
        await rattler.install(records, prefix, cache_dir=downloads, show_progress=sys.stderr.isatty())
    except Exception as error:  # rattler's errors share no base class
        raise HearthError(
            f"Could not fetch {title} from conda-forge: {str(error).splitlines()[0]}.",
            f"Check the network and free disk space and try again, or set {setting} to use a server of your own.",
        ) from error
