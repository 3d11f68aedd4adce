"""Someone who acts outside chat, and the one way in which they come by a channel."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from sqlalchemy import text

from hearth.errors import Conflict, HearthError, Missing
from hearth.events import Channel, Person, Place, Workspace
from hearth.governance import tuples
from hearth.governance.audit import THE_OPERATOR
from hearth.governance.bundle import Governance
from hearth.governance.fga.evaluator import Fact, Verdict, denial
from hearth.governance.policy import Denied, Scope
from hearth.memory.directory import CONSOLE, LOCAL, PROJECT, Directory, only_one
from hearth.settings import Settings
from hearth.storage.database import Database, Queries

Found = Sequence[tuple[Channel, Scope]]
OF_MEMORY = ("can_read", "can_write", "can_erase_others")
READING = ("can_read", "can_export")  # whoever may export a channel may see it
WORKSPACES = text("SELECT id, platform, external_id FROM workspaces WHERE id = coalesce(:id, id) ORDER BY id")
NO_SUCH = "There is no such channel or project, or it is not one that you may read."


@dataclass(frozen=True)
class Known:
    """A channel that the caller may know of. Its text takes a Room."""

    channel: Channel
    key: int
    is_open: bool


@dataclass(frozen=True)
class Room:
    """A channel that the caller may read."""

    caller: Caller
    channel: Channel
    scope: Scope
    verdict: Verdict

    @property
    def database(self) -> Database:
        return self.caller.database

    async def may(self, *relations: str) -> Verdict:
        """Any one is enough."""
        return (await self.caller.may_any(relations, [(self.channel, self.scope)]))[0]

    async def require(self, *relations: str, even_if_archived: bool = False) -> Verdict:
        if not (verdict := await self.may(*relations)):
            raise Denied(verdict)
        is_project_write = "can_write" in relations and self.channel.platform == PROJECT
        if is_project_write and not even_if_archived and await self.caller.directory.is_archived(self.scope):
            raise Conflict("This project is archived.", "Update it with `archived` false first.")
        return verdict

    async def record(
        self, transaction: Queries, action: str, verdict: Verdict, message: str | None = None, **detail: object
    ) -> None:
        await self.caller.record(transaction, action, verdict, self.channel, message, **detail)


@dataclass(frozen=True)
class Caller(ABC):
    governance: Governance
    settings: Settings
    person: Person
    workspace: Workspace | None = None  # None for an operator, who has them all
    workspace_id: int | None = None
    detail: dict[str, object] = field(default_factory=dict)  # for each of their rows in the audit log

    @property
    def database(self) -> Database:
        return self.governance.database

    @property
    def directory(self) -> Directory:
        return Directory(self.database)

    @property
    def is_operator(self) -> bool:
        return False

    @abstractmethod
    async def may_any(self, relations: Sequence[str], found: Found) -> list[Verdict]:
        """For each channel, the first of these that holds, or else why the first does not."""

    @abstractmethod
    async def oversees(self, relation: str) -> Verdict:
        """For a relation of the workspace."""

    @abstractmethod
    async def known(self) -> list[Known]: ...

    async def require_oversight(self, relation: str) -> Verdict:
        if verdict := await self.oversees(relation):
            return verdict
        raise Denied(verdict)

    async def may_make_projects(self) -> Verdict:
        """Raises Denied."""
        return await self.require_oversight("member")

    def rights_to_new(self, memory: str) -> list[Fact]:
        """What it takes, besides its maker's roles, for this caller to use a project that it has just made."""
        return []

    def require_operator(self) -> None:
        if not self.is_operator:
            raise Denied(denial(Fact(self.person.id, "operator", "hearth"), "they run hearth"))

    async def enter(self, found: Found) -> list[Room]:
        """Those that they may read."""
        verdicts = await self.may_any(READING, found)
        return [Room(self, *one, verdict) for one, verdict in zip(found, verdicts, strict=True) if verdict]

    async def rooms(self, keys: Iterable[int]) -> dict[int, Room]:
        return {room.scope.channel_id: room for room in await self.enter(await self.directory.with_keys(keys))}

    async def room(self, name: str) -> Room:
        rooms = await self.enter(await self.directory.for_operator(name)) if name else []
        if not rooms:
            raise Missing(NO_SUCH)
        only_one(name, [(room.channel, room.scope) for room in rooms])
        return rooms[0]

    async def workspaces(self) -> dict[str, Workspace]:
        """By their names in policy, which are also those of their budgets."""
        rows = await self.database.run(WORKSPACES, id=self.workspace_id)
        return {f"workspace:{key}": Workspace(*fields) for key, *fields in rows}

    async def every_room(self) -> list[Room]:
        return list((await self.rooms(one.key for one in await self.known() if one.is_open)).values())

    async def one_known(self, name: str) -> Known:
        keys = {scope.channel_id for _, scope in await self.directory.for_operator(name)} if name else set()
        if not (found := [one for one in await self.known() if one.key in keys]):
            raise Missing(NO_SUCH)
        if len(found) > 1:
            raise HearthError(f"More than one channel is called {name}.", "Give its id.")
        return found[0]

    async def note_refusal(self, error: HearthError) -> None:
        """If it is one of policy's."""
        if isinstance(error, Denied):
            kind, _, key = error.verdict.question.object.partition(":")
            found = await self.directory.with_keys([int(key)]) if kind in ("channel", "memory") else []
            await self.record(self.database, "refusal", error.verdict, found[0][0] if found else None, outcome="denied")

    async def record(
        self,
        transaction: Queries,
        action: str,
        verdict: Verdict | None,
        where: Place | Channel | Workspace | None = None,
        message: str | None = None,
        **detail: object,
    ) -> None:
        await self.governance.audit.record(
            transaction, action, where or self.workspace, self.person.id, message, verdict, **detail, **self.detail
        )


@dataclass(frozen=True)
class Operator(Caller):
    """Has the database anyway, so policy is not asked. In the console, people's private talk is still not shown."""

    person: Person = THE_OPERATOR
    is_discreet: bool = False

    @property
    def is_operator(self) -> bool:
        return True

    async def may_any(self, relations: Sequence[str], found: Found) -> list[Verdict]:
        return [
            Verdict(Fact(self.person.id, relations[0], scope.channel), self._reads(channel)) for channel, scope in found
        ]

    async def oversees(self, relation: str) -> Verdict:
        return Verdict(Fact(self.person.id, relation, "hearth"), True)

    async def known(self) -> list[Known]:
        every = await self.directory.for_operator()
        return [Known(channel, scope.channel_id, self._reads(channel)) for channel, scope in every]

    def _reads(self, channel: Channel) -> bool:
        if self.is_discreet and channel.platform == CONSOLE:
            return channel.id == console_channel(self).id
        return not self.is_discreet or channel.kind == "public" or channel.workspace == LOCAL


@dataclass(frozen=True)
class Member(Caller):
    doubtful: frozenset[int] = frozenset()  # channels that the platform has not confirmed that they are still in

    async def may_any(self, relations: Sequence[str], found: Found) -> list[Verdict]:
        who = tuples.person(self.person.id)
        questions = [
            Fact(who, relation, scope.memory if relation in OF_MEMORY else scope.channel)
            for _, scope in found
            for relation in relations
        ]
        answers, verdicts = iter(await self.governance.policy.check(questions)), []
        for channel, scope in found:
            each = [self._trusted(next(answers), channel, scope) for _ in relations]
            verdicts.append(next(filter(None, each), each[0]))
        return verdicts

    def _trusted(self, verdict: Verdict, channel: Channel, scope: Scope) -> Verdict:
        if scope.workspace_id != self.workspace_id and channel.platform != PROJECT:  # they may be added to any
            return denial(verdict.question, "it is in their workspace")
        membership = Fact(verdict.question.subject, "member", scope.channel)
        is_stale = scope.channel_id in self.doubtful and membership in verdict.path
        return denial(verdict.question, membership) if is_stale else verdict

    async def oversees(self, relation: str) -> Verdict:
        question = Fact(tuples.person(self.person.id), relation, f"workspace:{self.workspace_id}")
        return (await self.governance.policy.check([question]))[0]

    async def known(self) -> list[Known]:
        """For an admin, a public channel is listed as open without a check of its own. Entering it makes one."""
        facts = await tuples.of(self.database, tuples.person(self.person.id), "member", "manager")
        keys = {int(tuples.id_in(one.object)) for one in facts if one.object.startswith("channel:")}
        if not await self.oversees("can_read_audit"):
            return [Known(room.channel, key, True) for key, room in (await self.rooms(keys)).items()]
        every = await self.directory.for_operator()
        theirs = await self.rooms(keys - {scope.channel_id for channel, scope in every if channel.kind == "public"})
        return [
            Known(channel, scope.channel_id, scope.channel_id in theirs or channel.kind == "public")
            for channel, scope in every
            if scope.workspace_id == self.workspace_id or scope.channel_id in theirs
        ]


def console_channel(caller: Caller) -> Channel:
    """Their own chat. Like any direct message, it reads the channels that they are in."""
    workspace = caller.workspace.id if caller.workspace else LOCAL
    return Channel(CONSOLE, workspace, f"{CONSOLE}:{workspace}:{caller.person.id}", None, "direct", threaded=False)
