"""Decides what may be read and written. The only maker of a Scope."""

from collections.abc import Iterable
from dataclasses import InitVar, dataclass

from sqlalchemy import text

from hearth.storage.database import Queries

# An SQL expression, so that a query on the reply path can fetch it in passing.
GRANTED = "ARRAY(SELECT source_id FROM grants WHERE reader_id = :channel)"
SET_GRANTS = text("""
    WITH revoked AS (DELETE FROM grants WHERE reader_id = :reader AND source_id <> ALL(:sources))
    INSERT INTO grants SELECT :reader, unnest(CAST(:sources AS bigint[])) ON CONFLICT DO NOTHING
""")
_POLICY_ONLY = object()


@dataclass(frozen=True, slots=True)
class Scope:
    """The right to write one channel's memory, and to read it and that of any channel granted to it."""

    channel_id: int
    workspace_id: int
    readable: tuple[int, ...]
    maker: InitVar[object]

    def __post_init__(self, maker: object) -> None:
        if maker is not _POLICY_ONLY:
            raise TypeError("Only hearth.governance.policy makes a Scope.")


def within_channel(channel_id: int, workspace_id: int, granted: Iterable[int] = ()) -> Scope:
    """Whatever happens in a channel may use that channel's memory. `granted` comes from GRANTED, and nowhere else."""
    return Scope(channel_id, workspace_id, tuple(dict.fromkeys([channel_id, *granted])), _POLICY_ONLY)


async def with_grants(queries: Queries, scope: Scope) -> Scope:
    [[granted]] = await queries.run(text(f"SELECT {GRANTED}"), channel=scope.channel_id)
    return within_channel(scope.channel_id, scope.workspace_id, granted)


async def set_grants(queries: Queries, reader: Scope, sources: Iterable[Scope]) -> None:
    """Holding a channel's scope is what it takes to share it. A grant does not pass on the source's own grants."""
    await queries.run(SET_GRANTS, reader=reader.channel_id, sources=[source.channel_id for source in sources])
