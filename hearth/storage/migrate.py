"""Brings the schema up to date."""

from contextlib import suppress
from functools import partial
from importlib.resources import files

import asyncpg
from sqlalchemy import Connection, NullPool, text
from sqlalchemy.exc import DBAPIError

from hearth.errors import HearthError

SCRIPTS = files("hearth_migrations")
ONE_AT_A_TIME = text("SELECT pg_advisory_xact_lock(hashtext('hearth'), hashtext('migrations'))")


async def migrate(url: str) -> None:
    if await _is_current(url):
        return  # which spares a command the import of Alembic
    from alembic.util import CommandError
    from sqlalchemy.ext.asyncio import create_async_engine

    engine = create_async_engine(
        "postgresql+asyncpg://", async_creator=partial(asyncpg.connect, url), poolclass=NullPool
    )
    try:
        async with engine.begin() as connection:
            await connection.execute(ONE_AT_A_TIME)
            await connection.run_sync(_upgrade)
    except CommandError as error:
        raise HearthError(
            "The database was made by a newer hearth, or by another program.",
            "Upgrade hearth, or give it a database of its own.",
        ) from error
    except DBAPIError as error:
        raise HearthError(
            f"Could not set up the database: {str(error.orig).splitlines()[0]}.",
            "hearth needs an empty database of its own in which a superuser has run "
            "`CREATE EXTENSION vector` (pgvector 0.8 or newer).",
        ) from error


async def _is_current(url: str) -> bool:
    latest = max(script.name for script in (SCRIPTS / "versions").iterdir() if script.name.startswith("v"))
    connection = await asyncpg.connect(url, timeout=10)
    try:
        with suppress(asyncpg.PostgresError):
            return latest.startswith(f"v{await connection.fetchval('SELECT version_num FROM alembic_version')}_")
        return False
    finally:
        await connection.close()


def _upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    command.upgrade(config, "head")
