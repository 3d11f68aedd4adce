"""Connections and transactions. The SQL itself lives beside the code that needs it."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import lru_cache
from typing import Any, Protocol

import asyncpg
from asyncpg.pool import PoolConnectionProxy
from sqlalchemy import TextClause, text
from sqlalchemy.engine.default import DefaultDialect

from hearth.errors import HearthError, Unavailable
from hearth.settings import Settings
from hearth.storage import programs
from hearth.storage.embedded import EmbeddedPostgres
from hearth.storage.migrate import migrate

# The last comes of a connection that the server has said it is closing, and has not closed yet.
DRIVER_ERRORS = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
# SQLSTATE classes that pass by themselves: connection, deadlock, resources, shutdown, I/O.
PASSING_FAULTS = ("08", "40", "53", "57", "58")
POOL_SIZE = 8
POOL_PATIENCE = 30  # seconds
PLAN_AFRESH = text("SET LOCAL plan_cache_mode = force_custom_plan")


class DatabaseDown(Unavailable):
    def __init__(self, reason: str) -> None:
        super().__init__(f"The database is not available ({reason}).", "`hearth doctor` checks it.")


class Row(asyncpg.Record):
    """Its columns are attributes too."""

    __slots__ = ()

    def __getattr__(self, column: str) -> Any:
        try:
            return self[column]
        except KeyError:
            raise AttributeError(column) from None


Rows = Sequence[Row]
type Connection = PoolConnectionProxy[Row]


class Queries(Protocol):
    """A database or a transaction."""

    async def run(self, statement: TextClause, **values: object) -> Rows: ...


class Transaction:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    async def run(self, statement: TextClause, **values: object) -> Rows:
        with _minding_outages(self.connection):
            return await self.connection.fetch(*_bound(statement, values))

    async def listen(self, channel: str, hear: Callable[[str], None]) -> None:
        with _minding_outages(self.connection):
            await self.connection.add_listener(channel, lambda _connection, _pid, _channel, payload: hear(str(payload)))


class Database:
    """SQLAlchemy compiles a statement once, and asyncpg runs it: an engine would cost more than most queries do."""

    def __init__(self, pool: asyncpg.Pool[Row]) -> None:
        self._pool = pool

    async def run(self, statement: TextClause, **values: object) -> Rows:
        """One statement, committed by itself in one round trip."""
        async with self._connection() as connection:
            return await Transaction(connection).run(statement, **values)

    async def run_planned(self, statement: TextClause, **values: object) -> Rows:
        """For a query whose best index depends on its values."""
        async with self.transaction() as transaction:
            await transaction.run(PLAN_AFRESH)
            return await transaction.run(statement, **values)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        async with self._connection() as connection:
            with _minding_outages(connection):
                await (begun := connection.transaction()).start()
            try:
                yield Transaction(connection)
            except Exception:
                with suppress(DatabaseDown), _minding_outages(connection):
                    await begun.rollback()
                raise
            with _minding_outages(connection):
                await begun.commit()

    async def stream(self, statement: TextClause, **values: object) -> AsyncGenerator[Rows]:
        """A large result, a thousand rows at a time."""
        async with self.transaction() as transaction:
            with _minding_outages(transaction.connection):
                cursor = await transaction.connection.cursor(*_bound(statement, values))
                while rows := await cursor.fetch(1000):
                    yield rows

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Transaction]:
        """A connection that is closed afterwards, and so may hold session locks and settings."""
        async with self._connection() as connection:
            try:
                yield Transaction(connection)
            finally:
                with suppress(*DRIVER_ERRORS):
                    await connection.close(timeout=2)

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[Connection]:
        try:
            connection = await self._pool.acquire(timeout=POOL_PATIENCE)
        except DRIVER_ERRORS as error:
            raise DatabaseDown(_reason(error)) from error
        try:
            yield connection
        except Exception:
            raise
        except BaseException:
            _drop(connection)  # to wait for a server that may be silent would hold up whoever cancelled
            raise
        finally:
            await self._pool.release(connection)


@contextmanager
def _minding_outages(connection: Connection) -> Iterator[None]:
    """Around the driver's calls alone: an OSError of the caller's own is no outage."""
    try:
        yield
    except DRIVER_ERRORS as error:
        if isinstance(error, asyncpg.PostgresError) and not str(error.sqlstate).startswith(PASSING_FAULTS):
            raise
        _drop(connection)
        raise DatabaseDown(_reason(error)) from error


def _drop(connection: Connection) -> None:
    with suppress(asyncpg.InterfaceError):  # it is gone already
        connection.terminate()


def _reason(error: Exception) -> str:
    return f"SQLSTATE {error.sqlstate}" if isinstance(error, asyncpg.PostgresError) else type(error).__name__


def _bound(statement: TextClause, values: dict[str, object]) -> tuple[str, *tuple[object, ...]]:
    query, names = _compiled(statement.text)
    return query, *(values[name] for name in names)


@lru_cache(1000)
def _compiled(source: str) -> tuple[str, Sequence[str]]:
    compiled = text(source).compile(dialect=DefaultDialect(paramstyle="numeric_dollar"))
    return compiled.string, compiled.positiontup or []


async def _prepare(connection: asyncpg.Connection[Row]) -> None:
    # Every query is written for an index. Planning one can cost more than running it, and a plan made while a table
    # was small must still be good when it is large.
    await connection.execute("SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off")
    # To cancel a statement is to drop its connection. Unless the server looks, the statement runs on and commits.
    with suppress(asyncpg.InvalidParameterValueError):  # on Windows it cannot look
        await connection.execute("SET client_connection_check_interval = '100ms'")
    for kind in ("json", "jsonb"):
        await connection.set_type_codec(kind, schema="pg_catalog", encoder=str, decoder=json.loads)


async def _keep_settings(_: asyncpg.Connection[Row]) -> None:
    """By default the pool would undo them after each use."""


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
    async with database_url(settings) as url:  # asyncpg reads libpq's options in it too, such as sslmode
        await migrate(url)
        pool = await asyncpg.create_pool(
            url,
            min_size=0,
            max_size=POOL_SIZE,
            max_inactive_connection_lifetime=0,
            init=_prepare,
            reset=_keep_settings,
            record_class=Row,
            timeout=10,
            max_cached_statement_lifetime=0,
            max_cacheable_statement_size=0,
        )
        try:
            yield Database(pool)
        finally:
            pool.terminate()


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
