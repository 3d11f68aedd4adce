"""The workspaces, channels and people that hearth has met."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Row, text

from hearth.events import Channel, Person
from hearth.governance import policy
from hearth.governance.policy import Scope
from hearth.memory.text import storable
from hearth.storage.database import Database

SAVE_CHANNEL = text("""
    WITH workspace AS (
        INSERT INTO workspaces (platform, external_id) VALUES (:platform, :workspace)
        ON CONFLICT (platform, external_id) DO UPDATE SET platform = excluded.platform RETURNING id
    )
    INSERT INTO channels AS c (workspace_id, platform, external_id, name, kind, threaded, first_seen_at)
    SELECT id, :platform, :id, :name, :kind, :threaded, :now FROM workspace
    ON CONFLICT (platform, external_id) DO UPDATE
    SET workspace_id = excluded.workspace_id, name = coalesce(excluded.name, c.name), kind = excluded.kind,
        threaded = excluded.threaded
    RETURNING id, workspace_id
""")
SAVE_PERSON = text("""
    INSERT INTO people AS p (workspace_id, external_id, name, is_bot) VALUES (:workspace, :id, :name, :is_bot)
    ON CONFLICT (workspace_id, external_id) DO UPDATE
    SET name = coalesce(excluded.name, p.name), is_bot = excluded.is_bot
    RETURNING id
""")
FIND_CHANNEL = text("SELECT id, workspace_id FROM channels WHERE platform = :platform AND external_id = :id")
# For queries that join `channels c` and `workspaces w`, and read the result with `channel_from`.
CHANNEL_COLUMNS = "c.platform, w.external_id AS workspace, c.external_id AS channel, c.name, c.kind, c.threaded"
LIVELIEST_FIRST = text(f"""
    SELECT {CHANNEL_COLUMNS} FROM channels c JOIN workspaces w ON w.id = c.workspace_id WHERE c.platform = :platform
    ORDER BY (SELECT max(sent_at) FROM messages WHERE channel_id = c.id) DESC NULLS LAST
""")


def channel_from(row: Row[*tuple[Any, ...]]) -> Channel:
    return Channel(row.platform, row.workspace, row.channel, row.name, row.kind, row.threaded)


class Directory:
    """Writes a row when it first sees someone or something, and again when they change."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._channels: dict[tuple[str, str], tuple[Channel, Scope]] = {}
        self._people: dict[tuple[int, str], tuple[Person, int]] = {}

    async def scope(self, channel: Channel) -> Scope:
        known = self._channels.get((channel.platform, channel.id))
        if known and known[0] == channel:
            return known[1]
        [row] = await self._database.run(
            SAVE_CHANNEL,
            platform=channel.platform,
            workspace=channel.workspace,
            id=channel.id,
            name=channel.name and storable(channel.name),
            kind=channel.kind,
            threaded=channel.threaded,
            now=datetime.now(UTC),
        )
        scope = policy.within_channel(row.id, row.workspace_id)
        self._channels[channel.platform, channel.id] = channel, scope
        return scope

    async def find_scope(self, platform: str, channel_id: str) -> Scope | None:
        rows = await self._database.run(FIND_CHANNEL, platform=platform, id=channel_id)
        return policy.within_channel(*rows[0]) if rows else None

    async def channels(self, platform: str) -> list[Channel]:
        return [channel_from(row) for row in await self._database.run(LIVELIEST_FIRST, platform=platform)]

    async def person_id(self, scope: Scope, person: Person) -> int:
        known = self._people.get((scope.workspace_id, person.id))
        if known and known[0] == person:
            return known[1]
        name = person.name and storable(person.name)
        [row] = await self._database.run(
            SAVE_PERSON, workspace=scope.workspace_id, id=person.id, name=name, is_bot=person.is_bot
        )
        self._people[scope.workspace_id, person.id] = person, row.id
        return int(row.id)
