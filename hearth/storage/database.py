"""Connections and transactions. The SQL itself lives beside the code that needs it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, Protocol

import asyncpg
from sqlalchemy import Row, TextClause, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from hearth.errors import HearthError, Unavailable
from hearth.settings import Settings
from hearth.storage import programs
from hearth.storage.embedded import EmbeddedPostgres
from hearth.storage.migrate import migrate

Rows = Sequence[Row[*tuple[Any, ...]]]
# The last comes of a connection that the server has said it is closing, and has not closed yet.
DRIVER_ERRORS = (
    *(DBAPIError, PoolTimeout, OSError),
    *(asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError),
)
# SQLSTATE classes that pass by themselves: connection, deadlock, resources, shutdown, I/O.
PASSING_FAULTS = ("08", "40", "53", "57", "58")
POOL_SIZE = 8
PLAN_AFRESH = text("SET LOCAL plan_cache_mode = force_custom_plan")


class DatabaseDown(Unavailable):
    pass


class Queries(Protocol):
    """A database or a transaction."""

    async def run(self, statement: TextClause, **values: object) -> Rows: ...


class Transaction:
    def __init__(self, connection: AsyncConnection) -> None:
        self._connection = connection

    async def run(self, statement: TextClause, **values: object) -> Rows:
        result = await self._connection.execute(statement, values)
        return result.all() if result.returns_rows else []

    async def listen(self, channel: str, hear: Callable[[str], None]) -> None:
        driver: Any = (await self._connection.get_raw_connection()).driver_connection
        await driver.add_listener(channel, lambda _connection, _pid, _channel, payload: hear(payload))


class Database:
    def __init__(self, url: str) -> None:
        self.engine = create_async_engine(
            "postgresql+asyncpg://",
            async_creator=lambda: _connect(url),
            pool_size=POOL_SIZE,
            max_overflow=0,
            pool_use_lifo=True,
            hide_parameters=True,
        )
        self._autocommit = self.engine.execution_options(isolation_level="AUTOCOMMIT")

    async def run(self, statement: TextClause, **values: object) -> Rows:
        """One statement, committed by itself in one round trip."""
        async with _outages(), self._autocommit.connect() as connection:
            return await Transaction(connection).run(statement, **values)

    async def run_planned(self, statement: TextClause, **values: object) -> Rows:
        """For a query whose best index depends on its values."""
        async with self.transaction() as transaction:
            await transaction.run(PLAN_AFRESH)
            return await transaction.run(statement, **values)

    async def fetch(self, query: str, *values: object) -> Sequence[Sequence[Any]]:
        """Straight through asyncpg, with its $1 parameters. For a short query SQLAlchemy's part would be the larger."""
        async with _outages(), self.engine.connect() as connection:
            driver: Any = (await connection.get_raw_connection()).driver_connection
            try:
                rows: Sequence[Sequence[Any]] = await driver.fetch(query, *values)
            except DRIVER_ERRORS:
                await connection.invalidate()  # the pool did not see it fail
                raise
        return rows

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        async with _outages(), self.engine.begin() as connection:
            yield Transaction(connection)

    async def stream(self, statement: TextClause, **values: object) -> AsyncGenerator[Rows]:
        """A large result, a thousand rows at a time."""
        async with _outages(), self.engine.connect() as connection:
            async for rows in (await connection.stream(statement, values)).partitions(1000):
                yield rows

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Transaction]:
        """A connection that is closed afterwards, and so may hold session locks and settings."""
        async with _outages(), self._autocommit.connect() as connection:
            try:
                yield Transaction(connection)
            finally:
                await asyncio.shield(connection.invalidate())


async def _connect(url: str) -> asyncpg.Connection[Any]:
    connection = await asyncpg.connect(url, timeout=10)  # it reads libpq's options too, such as sslmode
    # Every query is written for an index. Planning one can cost more than running it, and a plan made while a table
    # was small must still be good when it is large.
    await connection.execute("SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off")
    return connection


@asynccontextmanager
async def _outages() -> AsyncIterator[None]:
    try:
        yield
    except DRIVER_ERRORS as error:
        cause = error.orig if isinstance(error, DBAPIError) else error
        state = getattr(cause, "sqlstate", None)
        lost = not isinstance(error, DBAPIError) or error.connection_invalidated
        if lost or (state or "").startswith(PASSING_FAULTS):
            reason = f"SQLSTATE {state}" if state else type(cause).__name__
            raise DatabaseDown(f"The database is not available ({reason}).", "`hearth doctor` checks it.") from error
        raise


@asynccontextmanager
async def database_url(settings: Settings) -> AsyncIterator[str]:
    """Of the external database if one is set, else of the embedded one, which runs meanwhile."""
    if settings.database_url:
        await _check_external(url := settings.database_url.get_secret_value())
        yield url
    else:
        async with (await _embedded(settings)).shared() as url:
            yield url


@asynccontextmanager
async def open_database(settings: Settings) -> AsyncIterator[Database]:
    """Running and migrated."""
    async with AsyncExitStack() as stack:
        database = Database(await stack.enter_async_context(database_url(settings)))
        stack.push_async_callback(database.engine.dispose)
        await migrate(database.engine)
        yield database


async def _embedded(settings: Settings) -> EmbeddedPostgres:
    try:
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        return EmbeddedPostgres(settings.home, await programs.postgres(settings.cache))
    except OSError as error:
        raise HearthError(
            f"Cannot use {error.filename} as a folder: {error.strerror}.",
            "Point HEARTH_HOME and HEARTH_CACHE at folders that you can write to.",
        ) from error


async def _check_external(url: str) -> None:
    fix = "Check the URL, and that the server is running and reachable from here."
    try:
        await (await asyncpg.connect(url, timeout=10)).close()
    except ValueError as error:  # its message may quote part of the password
        raise HearthError("HEARTH_DATABASE_URL is malformed.", "Percent-encode any @ : / ? # in it.") from error
    except DRIVER_ERRORS as error:
        raise HearthError(f"Cannot connect to HEARTH_DATABASE_URL: {str(error) or 'timed out'}.", fix) from error
