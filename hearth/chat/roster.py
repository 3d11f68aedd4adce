"""Keeps roles and membership as the platform has them.

Events apply at once. Since events can be missed, the platform is asked again before a role counts for anything, and a
channel's members before their direct messages may read it.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from functools import partial

import structlog
from sqlalchemy import text

from hearth.chat.adapter import Adapter, PlatformError, Refused, patiently
from hearth.concurrency import KeyedLimit
from hearth.errors import Unavailable
from hearth.events import Channel, MemberChanged, Role, RoleChanged, RosterEvent, SharedExternally
from hearth.governance import tuples
from hearth.governance.audit import is_operator
from hearth.governance.fga.evaluator import Fact
from hearth.governance.policy import Scope
from hearth.memory.directory import CONSOLE, Directory
from hearth.storage.database import Database, Queries
from hearth.timing.zones import zone_called

log = structlog.get_logger()

PATIENCE = 4  # seconds that a question waits for the platform, if it can be answered without
INSISTENCE = 45  # seconds, if it would have to be turned away
ROLE_LASTS = 60  # seconds
LIST_LASTS = 1500  # a little under the time between rounds
LATER = 5  # seconds by which reading ahead gives way to the answers that set it off
FEW = 10
LONG_AGO = datetime.fromtimestamp(0, UTC)

WORKSPACE = text("SELECT id FROM workspaces WHERE platform = :platform AND external_id = :id")
CHANGES = text("SELECT roster_changes FROM channels WHERE id = :channel FOR NO KEY UPDATE")
COUNT_CHANGE = text("UPDATE channels SET roster_changes = roster_changes + 1 WHERE id = :channel")
ZONE = text("SELECT time_zone FROM people WHERE external_id = :id")
SET_ZONE = text("UPDATE people SET time_zone = :zone WHERE external_id = :id")


class Unconfirmable(Unavailable):
    def __init__(self) -> None:
        super().__init__("The platform has not told me what your role is.", "Try again in a minute.")


class Roster:
    def __init__(self, database: Database, directory: Directory, adapter: Adapter) -> None:
        self._database = database
        self._directory = directory
        self._people = adapter.people
        self._asked_at: dict[Hashable, float] = {}
        self._one_asker = KeyedLimit()
        self._ahead: asyncio.Queue[Callable[[], Awaitable[None]]] = asyncio.Queue()
        self._met: set[tuple[str, str]] = set()
        self._doubtful: dict[Hashable, frozenset[int]] = {}

    def mind_the_gap(self) -> None:
        self._asked_at = {}

    async def apply(self, event: RosterEvent) -> None:
        if isinstance(event, RoleChanged):
            for [workspace] in await self._database.run(WORKSPACE, platform=event.platform, id=event.workspace):
                await self._save_roles(workspace, {event.person_id: event.role})
        elif found := await self._directory.find(event.platform, event.channel_id):
            await self._change_channel(found[1], event)

    async def _change_channel(self, scope: Scope, event: MemberChanged | SharedExternally) -> None:
        async with self._database.transaction() as transaction:
            await transaction.run(COUNT_CHANGE, channel=scope.channel_id)
            if isinstance(event, SharedExternally):
                await tuples.add(transaction, [Fact("person:*", "external", scope.channel)])
            elif event.person_id is None:
                await tuples.remove(transaction, await tuples.on(transaction, scope.channel, "member"))
            else:
                change = tuples.add if event.is_member else tuples.remove
                await change(transaction, [Fact(tuples.person(event.person_id), "member", scope.channel)])

    async def confirm(self, channel: Channel, person_id: str, *, afresh: bool, briefly: bool = False) -> None:
        """Bring up to date a person's role, and whether the channel is shared with another organisation."""
        if is_operator(person_id):
            return
        scope = await self._directory.scope(channel)

        async def flag() -> list[Fact]:
            is_external = await patiently(partial(self._people.is_external, channel), retries=1)
            return [Fact("person:*", "external", scope.channel)] * is_external

        try:
            async with asyncio.timeout(PATIENCE if briefly else INSISTENCE):
                await self._read_role(channel, person_id, 0 if afresh else ROLE_LASTS)
                await self._unless_recent(
                    ("external", channel.id),
                    0 if afresh else 10 * ROLE_LASTS,
                    partial(self._replace, scope, "external", flag),
                )
        except (PlatformError, TimeoutError) as error:
            raise Unconfirmable from error

    async def vouch(self, anywhere: Channel, person_id: str, *, afresh: bool) -> frozenset[int]:
        """For someone who acts outside chat. Returns the channels that they may have left without hearth hearing."""
        key = "channels", anywhere.workspace, person_id

        async def read() -> None:
            theirs, _ = await self.channels_of(anywhere, person_id)
            beside = await self._directory.beside(await self._directory.scope(anywhere))
            self._doubtful[key] = frozenset(await self._memberships(person_id, beside) - theirs.keys())

        try:
            async with asyncio.timeout(PATIENCE):
                await self._read_role(anywhere, person_id, 0 if afresh else ROLE_LASTS)
        except (PlatformError, TimeoutError) as error:
            raise Unconfirmable from error
        await self._unless_recent(key, 0 if afresh else LATER if self._doubtful.get(key) else ROLE_LASTS, read)
        return self._doubtful[key]

    async def is_in(self, channel: Channel, person_id: str) -> bool:
        """For acting in the name of someone who has not just written there."""
        try:
            async with asyncio.timeout(INSISTENCE):
                return await patiently(partial(self._people.is_in, channel, person_id), retries=1)
        except Refused:  # hearth has left it
            return False
        except (PlatformError, TimeoutError) as error:
            raise Unconfirmable from error

    async def time_zone(self, channel: Channel, person_id: str) -> str | None:
        """What they told hearth comes before what the platform says."""
        if told := await self.told_zone(person_id):
            return told
        zone = await self._people.time_zone(channel.workspace, person_id)
        return zone and zone_called(zone)

    async def told_zone(self, person_id: str) -> str | None:
        return next((row.time_zone for row in await self._database.run(ZONE, id=person_id)), None)

    async def set_time_zone(self, queries: Queries, person_id: str, zone: str) -> None:
        await queries.run(SET_ZONE, id=person_id, zone=zone)

    async def channels_of(self, where: Channel, person_id: str) -> tuple[dict[int, Channel], bool]:
        """The workspace's channels that a person is in now, and whether the platform has confirmed them all."""
        beside = await self._directory.beside(await self._directory.scope(where))
        stored = await self._memberships(person_id, beside)
        try:
            async with asyncio.timeout(PATIENCE):
                listed = await patiently(partial(self._people.channels_of, where.workspace, person_id), retries=1)
        except PlatformError, TimeoutError:
            return {}, False
        if listed is not None:
            theirs, who = {key: one for key, one in beside.items() if one.id in listed}, tuples.person(person_id)
            old, new = ([Fact(who, "member", f"channel:{key}") for key in keys] for keys in (stored, theirs))
            await tuples.replace(self._database, old, new)
            return theirs, True
        unread = {key: one for key, one in beside.items() if ("members", one.id) not in self._asked_at}
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                wanted = [one for key, one in unread.items() if key in stored or len(unread) <= FEW]
                await asyncio.gather(*map(self._read_members, wanted), return_exceptions=True)
        current = {key: one for key, one in beside.items() if ("members", one.id) in self._asked_at}
        stored = await self._memberships(person_id, beside)
        return {key: current[key] for key in stored if key in current}, stored <= current.keys()

    async def _memberships(self, person_id: str, among: dict[int, Channel]) -> set[int]:
        facts = await tuples.of(self._database, tuples.person(person_id), "member")
        return {int(tuples.id_in(fact.object)) for fact in facts if fact.object.startswith("channel:")} & among.keys()

    def read_ahead(self, channel: Channel) -> None:
        """So that `hearth policy explain` knows people, and hearth knows whom to warn."""
        for job in (self._read_roles, self._read_members):
            asyncio.get_running_loop().call_later(LATER, self._ahead.put_nowait, partial(job, channel))

    def meet(self, channel: Channel, person_id: str) -> None:
        """Likewise, where the platform cannot list everyone."""

        async def learn() -> None:
            await self.confirm(channel, person_id, afresh=False, briefly=True)
            await self.channels_of(channel, person_id)

        async def admit() -> None:
            scope = await self._directory.scope(channel)
            await tuples.add(self._database, [Fact(tuples.person(person_id), "member", scope.channel)])

        if is_operator(person_id):
            return
        must_ask = not (self._people.lists_everyone or channel.platform == CONSOLE)
        if must_ask and (channel.workspace, person_id) not in self._met:
            self._met.add((channel.workspace, person_id))
            asyncio.get_running_loop().call_later(LATER, self._ahead.put_nowait, learn)
        if channel.kind == "direct" and (channel.id, person_id) not in self._met:  # no platform lists these
            self._met.add((channel.id, person_id))
            self._ahead.put_nowait(admit)

    async def run(self) -> None:
        while True:
            job = await self._ahead.get()
            try:
                await job()
            except Exception as error:
                log.warning("roster.unread", error=error)

    async def _read_role(self, channel: Channel, person_id: str, lasts: float) -> None:
        async def read() -> None:
            found = await patiently(partial(self._people.role, channel.workspace, person_id), retries=1)
            await self._save_roles((await self._directory.scope(channel)).workspace_id, {person_id: found})

        await self._unless_recent((channel.workspace, person_id), lasts, read)

    async def _read_roles(self, channel: Channel) -> None:
        async def read() -> None:
            workspace = (await self._directory.scope(channel)).workspace_id
            async with aclosing(self._people.roles(channel.workspace)) as pages:
                async for page in pages:
                    await self._save_roles(workspace, {person.id: role for person, role in page})
                    for person, role in page:
                        if role in (Role.OWNER, Role.ADMIN):  # for their names
                            await self._directory.person_id(person, LONG_AGO)

        await self._unless_recent(("roles", channel.workspace), LIST_LASTS, read)

    async def _read_members(self, channel: Channel) -> None:
        async def members() -> list[Fact]:
            try:
                ids = await self._people.members(channel)
            except Refused:  # hearth has left it
                ids = []
            return [Fact(tuples.person(one), "member", scope.channel) for one in ids]

        if self._people.lists_everyone and channel.kind != "direct":
            scope = await self._directory.scope(channel)
            await self._unless_recent(
                ("members", channel.id), LIST_LASTS, partial(self._replace, scope, "member", members)
            )

    async def _replace(self, scope: Scope, relation: str, fetch: Callable[[], Awaitable[list[Fact]]]) -> None:
        """What was fetched before an event must not undo the event."""
        for _ in range(3):
            before, facts = await self._database.run(CHANGES, channel=scope.channel_id), await fetch()
            async with self._database.transaction() as transaction:
                if await transaction.run(CHANGES, channel=scope.channel_id) == before:
                    await tuples.replace(transaction, await tuples.on(transaction, scope.channel, relation), facts)
                    return
        raise PlatformError("The channel's members keep changing.")

    async def _save_roles(self, workspace_id: int, roles: dict[str, Role | None]) -> None:
        async with self._database.transaction() as transaction:
            await tuples.set_roles(transaction, workspace_id, roles)

    async def _unless_recent(self, key: Hashable, lasts: float, ask: Callable[[], Awaitable[None]]) -> None:
        needed_at = time.monotonic()
        async with self._one_asker(key):
            asked_at, began = self._asked_at, time.monotonic()  # a gap meanwhile replaces the dictionary
            if asked_at.get(key, float("-inf")) < needed_at - lasts:
                await ask()
                asked_at[key] = began
