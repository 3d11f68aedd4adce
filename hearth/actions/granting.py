"""Roles, shared memory and tools: who has them, giving them, and asking what they come to."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import text

from hearth.actions.caller import Caller, Known, Room
from hearth.errors import HearthError, Missing
from hearth.events import Channel, Role, Workspace
from hearth.governance import grants, policy, tuples
from hearth.governance.fga.evaluator import Fact, Verdict
from hearth.governance.policy import Denied
from hearth.memory import erasure
from hearth.memory.directory import LOCAL, PROJECT
from hearth.memory.text import storable
from hearth.tools import catalog

IN_WORKSPACE = text("""
    SELECT external_id FROM people WHERE (external_id = :who OR lower(name) = lower(ltrim(:who, '@')))
      AND external_id = ANY(:ids)
""")


@dataclass(frozen=True)
class Explanation:
    allowed: bool
    target: str
    path: list[str]
    missing: list[str]


@dataclass(frozen=True)
class Reach:
    """Other channels are None where the caller may not know of them."""

    reads: list[tuple[Known | None, bool]]  # each with whether the grant holds now
    read_by: list[tuple[Known | None, bool]]
    audience: str
    tools: list[str]
    roles: list[tuple[Fact, str]]


async def person_called(caller: Caller, name: str) -> str:
    """Their platform's id. Someone who has never spoken is known by that alone."""
    database, name = caller.database, storable(name.strip())
    if caller.workspace_id:
        roles = await tuples.on(database, f"workspace:{caller.workspace_id}", *Role)
        ids = [tuples.id_in(role.subject) for role in roles]
        found = [name] if name in ids else [row[0] for row in await database.run(IN_WORKSPACE, who=name, ids=ids)]
        if len(found) != 1:
            count = "more than one person" if found else "nobody"
            raise HearthError(f"hearth knows {count} called {name[:80]} here.", "Give the platform's id for them.")
        return found[0]
    try:
        return (await erasure.find_person(database, name))[1]
    except HearthError:
        if await tuples.of(database, tuples.person(name), *Role):
            return name
        raise


async def share(source: Room, reader: Room) -> list[Fact]:
    if reader.scope == source.scope:
        raise HearthError("A channel reads its own memory already.", "Name two channels.")
    if not source.caller.is_operator and (reader.channel.kind == "direct" or reader.channel.platform == PROJECT):
        raise HearthError("Only a chat channel can be given another's memory.", "Your own chat reads yours already.")
    fact = grants.sharing(reader.scope, source.scope, reader_kind=reader.channel.kind, source_kind=source.channel.kind)
    return await _change(source.caller, source.channel, [fact], await source.require("can_share"), giving=True)


async def stop_sharing(source: Room, reader_key: int | None) -> list[Fact]:
    """With every channel, if none is given: its members need not be able to see those that read it."""
    verdict, facts = await source.require("can_stop_sharing"), await _readers(source)
    facts = [fact for fact in facts if reader_key in (None, int(tuples.id_in(fact.subject)))]
    return await _change(source.caller, source.channel, facts, verdict, giving=False)


async def grant_tools(room: Room, names: Sequence[str], *, giving: bool) -> list[Fact]:
    """A tool acts with the operator's credentials, so managing the channel is not enough to give one."""
    caller, verdict = room.caller, await room.require("can_manage")
    if giving:
        await caller.require_oversight("admin")
        if len(await catalog.find(caller.database, caller.settings, map(storable, names))) < len(set(names)):
            raise Missing("There is no such tool.")
    facts = [Fact(room.scope.channel, "granted", f"tool:{storable(name)}") for name in names]
    return await _change(caller, room.channel, facts, verdict, giving=giving)


def check_role(role: str) -> None:
    if role not in grants.ROLES:
        raise HearthError(f"{role} cannot be granted.", f"Use read, use, {', '.join(grants.ROLES)}.")


async def grant_role(room: Room, subject: str, role: str, *, giving: bool) -> list[Fact]:
    """`subject` is as tuples name a person, or the workspace's members."""
    check_role(role)
    verdict, facts = await room.require("can_manage"), [Fact(subject, role, room.scope.channel)]
    await room.caller.require_oversight("admin")
    if giving and role == "blocked":
        await _spare_admins(room.caller, subject)
    return await _change(room.caller, room.channel, facts, verdict, giving=giving)


async def admit(project: Room, who: str, *, giving: bool) -> list[Fact]:
    """To a project, whose members no platform knows."""
    if project.channel.platform != PROJECT:
        raise HearthError("Who is in a chat channel is up to its platform.")
    verdict = await project.require("can_manage")
    person_id = who if who in await members(project) else await person_called(project.caller, who)
    if person_id == project.caller.person.id and not giving:
        raise HearthError("You cannot remove yourself.", "Archive the project instead.")
    facts = [Fact(tuples.person(person_id), "member", project.scope.channel)]
    return await _change(project.caller, project.channel, facts, verdict, giving=giving)


async def members(room: Room) -> dict[str, str]:
    """Of a project: their names, by their ids."""
    facts = await tuples.on(room.database, room.scope.channel, "member") if room.channel.platform == PROJECT else []
    ids = [tuples.id_in(fact.subject) for fact in facts]
    return {one: one for one in ids} | await room.caller.directory.names_of(ids)


async def subject_called(room: Room, who: str, role: str) -> str:
    is_everyone = (role, who.strip().lower()) == ("trusted", "members")
    return f"{room.scope.workspace}#member" if is_everyone else tuples.person(await person_called(room.caller, who))


async def block_everywhere(caller: Caller, person_id: str, *, giving: bool) -> list[Fact]:
    verdict, who = await caller.require_oversight("admin"), tuples.person(person_id)
    if giving:
        await _spare_admins(caller, who)
    facts = []
    for account, workspace in (await caller.workspaces()).items():
        facts += await _change(caller, workspace, [Fact(who, "blocked", account)], verdict, giving=giving)
    return facts


async def _spare_admins(caller: Caller, who: str) -> None:
    roles = [] if caller.is_operator else await tuples.of(caller.database, who, "owner", "admin")
    if any(role.object == f"workspace:{caller.workspace_id}" for role in roles):
        raise HearthError("An admin cannot block an admin.", "The operator can.")


async def _change(
    caller: Caller, channel: Channel | Workspace | None, facts: list[Fact], verdict: Verdict, *, giving: bool
) -> list[Fact]:
    """Return those that now hold, or those that were taken away."""
    async with caller.database.transaction() as transaction:
        audit, where = caller.governance.audit, channel or caller.workspace
        done = await grants.change(transaction, audit, facts, where, caller.person.id, giving=giving, verdict=verdict)
    return facts if giving else done


async def _readers(room: Room) -> list[Fact]:
    return await tuples.on(room.database, room.scope.memory, *policy.READERS)


async def listed(caller: Caller) -> list[Fact]:
    """For an admin: every grant within their workspace."""
    await caller.require_oversight("can_read_audit")
    facts = await grants.listed(caller.database)
    if caller.is_operator:
        return facts
    ours = {f"{kind}:{one.key}" for one in await caller.known() for kind in ("channel", "memory")}
    ours.add(f"workspace:{caller.workspace_id}")
    return [fact for fact in facts if _holder(fact) in ours]


def _holder(fact: Fact) -> str:
    """The channel, memory or workspace in which a grant holds."""
    return fact.subject if fact.relation == "granted" else fact.object


async def revoke(caller: Caller, fact: Fact) -> None:
    """Taking away opens nothing, so an admin may do it in a channel that they cannot read."""
    if fact not in await listed(caller):
        raise Missing("That is not granted.")
    verdict, holder = await caller.require_oversight("admin"), _holder(fact)
    found = [] if holder.startswith("workspace:") else await caller.directory.with_keys([int(tuples.id_in(holder))])
    if fact.relation == "blocked" and fact.subject == tuples.person(caller.person.id):
        raise Denied(Verdict(fact._replace(relation="can_manage"), False))
    await _change(caller, found[0][0] if found else None, [fact], verdict, giving=False)


async def reach(room: Room) -> Reach:
    database, scope = room.database, room.scope
    known = {one.key: one for one in await room.caller.known()}
    sources = {int(tuples.id_in(one.object)) for one in await tuples.of(database, scope.channel, *policy.READERS)}
    readers = {int(tuples.id_in(one.subject)) for one in await _readers(room)}
    questions = [Fact(scope.channel, "shared_with", f"memory:{key}") for key in sorted(sources)]
    questions += [Fact(f"channel:{key}", "shared_with", scope.memory) for key in sorted(readers)]
    holds = iter(await room.caller.governance.policy.check(questions))
    roles = await tuples.on(database, scope.channel, *grants.ROLES)
    return Reach(
        [(known.get(key), bool(next(holds))) for key in sorted(sources)],
        [(known.get(key), bool(next(holds))) for key in sorted(readers)],
        await grants.audience(database, room.channel, scope, by_name=True),
        sorted(tuples.id_in(one.object) for one in await tuples.of(database, scope.channel, "granted")),
        list(zip(roles, await grants.in_words(database, map(str, roles)), strict=True)),
    )


def actions(caller: Caller) -> dict[str, str]:
    """What can be asked about, each with the type that it is asked of."""
    model = caller.governance.policy.model
    names = ((name, kind) for kind in ("channel", "memory") for name in model[kind] if name.startswith("can_"))
    return {name.removeprefix("can_").replace("_", "-"): kind for name, kind in names}


async def may(caller: Caller, who: str, action: str, where: Known) -> Explanation:
    """`who` is a person, or to read a #channel. Anyone may ask about themselves."""
    if action == "read" and who.startswith("#"):
        reader = (await caller.one_known(who[1:])).key
        relation = "home" if reader == where.key else "shared_with"
        return await explain(caller, Fact(f"channel:{reader}", relation, f"memory:{where.key}"))
    if (kind := actions(caller).get(action := action.replace("_", "-"))) is None:
        raise HearthError(f"{action} is not an action.", f"The actions are use, {', '.join(actions(caller))}.")
    if (person_id := await person_called(caller, who)) != caller.person.id:
        await caller.require_oversight("can_read_audit")
    question = Fact(tuples.person(person_id), f"can_{action.replace('-', '_')}", f"{kind}:{where.key}")
    # Anyone can walk into a channel in the terminal.
    given = [Fact(question.subject, "present", f"channel:{where.key}")] * (where.channel.platform == LOCAL)
    return await explain(caller, question, given)


async def explain(caller: Caller, question: Fact, given: Sequence[Fact] = ()) -> Explanation:
    [verdict], database = await caller.governance.policy.check([question], given), caller.database
    target, *path = await grants.in_words(database, [question.object, *map(str, verdict.path)])
    return Explanation(verdict.allowed, target, path, await grants.in_words(database, verdict.missing))
