"""Brings the schema up to date."""

from importlib.resources import files

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncEngine

from hearth.errors import HearthError

ONE_AT_A_TIME = text("SELECT pg_advisory_xact_lock(hashtext('hearth'), hashtext('migrations'))")


async def migrate(engine: AsyncEngine) -> None:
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


def _upgrade(connection: Connection) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("hearth_migrations")).replace("%", "%%"))
    command.upgrade(config, "head")
