"""The workspaces, channels and people that hearth has met."""

from collections.abc import Iterable
from datetime import UTC, datetime

from sqlalchemy import TextClause, text

from hearth.errors import HearthError
from hearth.events import Channel, Person
from hearth.governance import policy
from hearth.governance.policy import Scope
from hearth.memory.text import storable
from hearth.storage.database import Database, Row

LOCAL = "local"  # the platform of the terminal's channels, and of those imported from a file that names none
# Channels of these are hearth's own, and share the roles and the budget of a platform's workspace.
CONSOLE, PROJECT = "console", "project"
DEFAULT_CHANNEL = "general"
MOST_PEOPLE_CACHED = 50_000

# A message file does not say which platform a channel is on, until the channel turns up there.
ADOPT_IMPORTED = text(f"""
    UPDATE channels SET platform = :platform WHERE platform = '{LOCAL}' AND external_id = :id AND imported
      AND NOT EXISTS (SELECT FROM channels WHERE platform = :platform AND external_id = :id)
""")
SAVE_CHANNEL = text(f"""
    WITH workspace AS (
        INSERT INTO workspaces (platform, external_id) VALUES (
            CASE WHEN :platform IN ('{CONSOLE}', '{PROJECT}') THEN coalesce(
                (SELECT platform FROM workspaces WHERE external_id = :workspace ORDER BY id DESC LIMIT 1), '{LOCAL}'
            ) ELSE :platform END, :workspace)
        ON CONFLICT (platform, external_id) DO UPDATE SET platform = excluded.platform RETURNING id
    )
    INSERT INTO channels AS c (workspace_id, platform, external_id, name, kind, threaded, first_seen_at, imported)
    SELECT id, :platform, :id, :name, :kind, :threaded, :now, :imported FROM workspace
    ON CONFLICT (platform, external_id) DO UPDATE
    SET workspace_id = excluded.workspace_id, name = coalesce(excluded.name, c.name), kind = excluded.kind,
        threaded = excluded.threaded, imported = false,
        first_seen_at = CASE WHEN c.imported THEN excluded.first_seen_at ELSE c.first_seen_at END
    RETURNING id, workspace_id
""")
SAVE_PERSON = text("""
    INSERT INTO people AS p (external_id, name, is_bot) VALUES (:id, :name, :is_bot)
    ON CONFLICT (external_id) DO UPDATE SET
        name = CASE WHEN p.forgotten_until >= :spoke_at THEN p.name
                    WHEN :imported THEN coalesce(p.name, excluded.name) ELSE coalesce(excluded.name, p.name) END,
        is_bot = CASE WHEN :imported THEN p.is_bot ELSE excluded.is_bot END
    RETURNING id, forgotten_until >= :spoke_at AS is_forgotten
""")
# For queries that join `channels c` and `workspaces w`, and read the result with `channel_from`.
CHANNEL_COLUMNS = "c.platform, w.external_id AS workspace, c.external_id AS channel, c.name, c.kind, c.threaded"
CHANNELS = f"SELECT c.id, c.workspace_id, {CHANNEL_COLUMNS} FROM channels c JOIN workspaces w ON w.id = c.workspace_id"
CHANGE_ID = text("""
    UPDATE channels SET external_id = :new WHERE platform = :platform AND external_id = :old
      AND NOT EXISTS (SELECT FROM channels WHERE platform = :platform AND external_id = :new)
""")
FIND_CHANNEL = text(f"{CHANNELS} WHERE c.platform = :platform AND c.external_id = :id")
FIND_LIVE = text(f"{FIND_CHANNEL.text} AND w.external_id = :workspace AND NOT c.imported")
BY_KEY = text(f"{CHANNELS} WHERE c.id = ANY(:keys)")
IN_WORKSPACE = text(f"""
    {CHANNELS} WHERE c.workspace_id = :workspace AND c.kind <> 'direct' AND NOT c.imported AND c.platform = w.platform
""")
SAME_ID = text(f"""
    {CHANNELS} WHERE c.external_id = :id AND (c.platform = :platform OR :platform = '{LOCAL}')
    ORDER BY c.platform = '{LOCAL}'
""")
LIVELIEST_FIRST = text(f"""
    {CHANNELS} WHERE c.platform = :platform AND NOT c.imported
    ORDER BY (SELECT max(sent_at) FROM entries WHERE channel_id = c.id) DESC NULLS LAST
""")
NAMES = text("SELECT external_id, name FROM people WHERE external_id = ANY(:ids) AND name IS NOT NULL")
ARCHIVED = text("SELECT FROM channels WHERE id = :channel AND archived")
EVERY = text(f"{CHANNELS} ORDER BY c.id")
NAMED = text(f"""
    {CHANNELS} WHERE c.external_id = :name OR lower(c.name) = lower(ltrim(:name, '#'))
        OR (c.platform = split_part(:name, ':', 1) AND c.external_id = substr(:name, strpos(:name, ':') + 1))
    ORDER BY c.id
""")


def channel_from(row: Row) -> Channel:
    return Channel(row.platform, row.workspace, row.channel, row.name, row.kind, row.threaded)


def _with_scope(row: Row) -> tuple[Channel, Scope]:
    key, workspace_id, *fields = row
    return Channel(*fields), policy.within_channel(key, workspace_id)


def local_channel(name: str) -> Channel:
    return Channel(LOCAL, LOCAL, name, name, "public", threaded=True)


class Directory:
    """Writes a row when it first sees someone or something, and again when they change.

    What an import says is older than what a platform said, so with `importing` it only fills gaps.
    """

    def __init__(self, database: Database, *, importing: bool = False) -> None:
        self._database = database
        self._importing = importing
        self._channels: dict[tuple[str, str], tuple[Channel, Scope]] = {}
        self._people: dict[str, tuple[Person, int]] = {}

    async def scope(self, channel: Channel) -> Scope:
        """What is stored of a known channel stays: this description may have waited in a queue."""
        known = self._channels.get((channel.platform, channel.id))
        return known[1] if known else await self._load(channel, SAME_ID if self._importing else FIND_LIVE)

    async def observe(self, channel: Channel, *, surely: bool = False) -> Scope:
        """For a description that has just come from the platform. `surely` writes it even if it is nothing new here."""
        known = self._channels.get((channel.platform, channel.id))
        if channel.name is None or (known and known[0] == channel and not surely):  # nameless, it is not described yet
            return await self.scope(channel)
        return await self._load(channel, None)

    async def _load(self, channel: Channel, lookup: TextClause | None) -> Scope:
        key = {"platform": channel.platform, "id": channel.id}
        rows = [] if lookup is None else await self._database.run(lookup, **key, workspace=channel.workspace)
        stored = channel_from(rows[0]) if rows else channel
        if not rows:
            await self._database.run(ADOPT_IMPORTED, **key)
            rows = await self._database.run(
                SAVE_CHANNEL,
                **key,
                workspace=channel.workspace,
                name=channel.name and storable(channel.name),
                kind=channel.kind,
                threaded=channel.threaded,
                now=datetime.now(UTC),
                imported=self._importing,
            )
        scope = policy.within_channel(rows[0].id, rows[0].workspace_id)
        self._channels[channel.platform, channel.id] = stored, scope
        return scope

    async def find(self, platform: str, channel_id: str) -> tuple[Channel, Scope] | None:
        rows = await self._database.run(FIND_CHANNEL, platform=platform, id=channel_id)
        return _with_scope(rows[0]) if rows else None

    async def by_key(self, keys: Iterable[int]) -> dict[int, Channel]:
        return {scope.channel_id: channel for channel, scope in await self.with_keys(keys)}

    async def with_key(self, key: int) -> tuple[Channel, Scope]:
        return (await self.with_keys([key]))[0]

    async def with_keys(self, keys: Iterable[int]) -> list[tuple[Channel, Scope]]:
        return list(map(_with_scope, await self._database.run(BY_KEY, keys=list(keys))))

    async def beside(self, scope: Scope) -> dict[int, Channel]:
        """The channels of its workspace, without direct messages."""
        return {
            row.id: channel_from(row) for row in await self._database.run(IN_WORKSPACE, workspace=scope.workspace_id)
        }

    async def change_id(self, platform: str, old: str, new: str) -> None:
        await self._database.run(CHANGE_ID, platform=platform, old=old, new=new)
        self._channels.pop((platform, old), None)

    async def channels(self, platform: str) -> list[Channel]:
        return [channel_from(row) for row in await self._database.run(LIVELIEST_FIRST, platform=platform)]

    async def for_operator(self, name: str | None = None) -> list[tuple[Channel, Scope]]:
        """The channels with this id or name, or all. Whoever runs hearth's commands has the database anyway."""
        rows = await (self._database.run(EVERY) if name is None else self._database.run(NAMED, name=storable(name)))
        return [_with_scope(row) for row in rows]

    async def one_for_operator(self, name: str) -> tuple[Channel, Scope]:
        found = await self.for_operator(name)
        if not found:
            raise HearthError(f"There is no channel {name}.", "`hearth memory status` lists them.")
        return only_one(name, found)

    async def is_archived(self, scope: Scope) -> bool:
        return bool(await self._database.run(ARCHIVED, channel=scope.channel_id))

    async def names_of(self, person_ids: Iterable[str]) -> dict[str, str]:
        return {row.external_id: row.name for row in await self._database.run(NAMES, ids=list(person_ids))}

    async def person_id(self, person: Person, spoke_at: datetime) -> int:
        """A forgotten person gets their name back only by speaking again."""
        known = self._people.get(person.id)
        if known and known[0] == person:
            return known[1]
        name = person.name and storable(person.name)
        [row] = await self._database.run(
            SAVE_PERSON, id=person.id, name=name, is_bot=person.is_bot, imported=self._importing, spoke_at=spoke_at
        )
        if len(self._people) >= MOST_PEOPLE_CACHED:
            self._people.clear()
        if not row.is_forgotten:
            self._people[person.id] = person, row.id
        return int(row.id)


def only_one(name: str, found: list[tuple[Channel, Scope]]) -> tuple[Channel, Scope]:
    if len(found) > 1:
        choices = ", ".join(channel.ref for channel, _ in found)
        raise HearthError(f"More than one channel is called {name}.", f"Name one of these: {choices}.")
    return found[0]
