"""`hearth policy`."""

import sys

import typer

from hearth.cli.naming import channel_called, person_called
from hearth.cli.session import say, say_json, with_governance
from hearth.cli.tooling import tools_called
from hearth.errors import HearthError
from hearth.events import Channel
from hearth.governance import grants, tuples
from hearth.governance.audit import OPERATOR
from hearth.governance.bundle import Governance
from hearth.governance.fga.evaluator import Fact
from hearth.memory.directory import LOCAL, Directory
from hearth.settings import Settings
from hearth.storage.database import Database

FILLERS = ("may", "can", "is", "in", "of")
ROLE_VERBS = {"approve": "approver", "manage": "manager", "trust": "trusted", "block": "blocked"}


def _sentence(words: list[str]) -> tuple[str, str, str]:
    """ "#support may read #docs" in one argument is as good as three."""
    words = words[0].split() if len(words) == 1 else words
    middle = [word.lower() for word in words[1:-1] if word.lower() not in FILLERS]
    if not middle:
        raise HearthError("Give WHO ACTION WHERE.", "A shell drops what follows #, so leave it off or use quotes.")
    return words[0], "_".join(middle).replace("-", "_").removeprefix("can_"), words[-1]


def change(words: list[str], *, giving: bool, yes: bool) -> None:
    who, action, where = _sentence(words)

    async def job(governance: Governance, settings: Settings) -> None:
        database = governance.database
        channel: Channel | None
        if action == "read":
            channel, facts = await _sharing(database, who, where, giving=giving, yes=yes)
        elif action == "use":
            channel, scope = await channel_called(database, who)
            facts = [
                Fact(scope.channel, "granted", f"tool:{name}")
                for name in await tools_called(governance, settings, where, known_only=giving)
            ]
        else:
            channel, facts = await _role(database, who, ROLE_VERBS.get(action, action), where)
        async with database.transaction() as transaction:
            changed = await grants.change(transaction, governance.audit, facts, channel, OPERATOR, giving=giving)
        if not (changed or giving):
            raise HearthError("That was not granted.", "`hearth policy list` shows what is.")
        for line in dict.fromkeys(await grants.in_words(database, map(str, facts if giving else changed))):
            say(f"{'Granted' if giving else 'Revoked'}: {line}.")
        if (
            giving
            and action in ("read", "use")
            and await tuples.on(database, facts[0].subject.partition("#")[0], "external")
        ):
            say(f"{who} is shared with another organisation, so this holds only for those who are `trusted` there.")

    with_governance(job)


async def _sharing(database: Database, who: str, where: str, *, giving: bool, yes: bool) -> tuple[Channel, list[Fact]]:
    (reading, reader), (read, source) = await channel_called(database, who), await channel_called(database, where)
    if not giving:
        return read, grants.any_sharing(reader, source)
    if reader == source:
        raise HearthError("A channel reads its own memory already.", "Name two channels.")
    if read.kind != "public":
        audience = await grants.audience(database, reading, reader, by_name=True)
        say(f"{where} is {read.kind}. Answers from its memory in {who} would be seen by {audience}.")
        if not yes and not (sys.stdin.isatty() and typer.confirm("Go ahead?")):
            raise HearthError("Nothing was granted.", "--yes goes ahead without asking.")
    return read, [grants.sharing(reader, source, reader_kind=reading.kind, source_kind=read.kind)]


async def _role(database: Database, who: str, role: str, where: str) -> tuple[Channel | None, list[Fact]]:
    if role not in grants.ROLES:
        raise HearthError(f"{role} cannot be granted.", f"Use read, use, {', '.join(grants.ROLES)}.")
    if (role, where.lower()) == ("blocked", "everywhere"):
        person = tuples.person(await person_called(database, who))
        workspaces = {scope.workspace for _, scope in await Directory(database).for_operator()}
        return None, [Fact(person, role, workspace) for workspace in sorted(workspaces)]
    channel, scope = await channel_called(database, where)
    everyone = (role, who.lower()) == ("trusted", "members")
    subject = f"{scope.workspace}#member" if everyone else tuples.person(await person_called(database, who))
    return channel, [Fact(subject, role, scope.channel)]


def list_grants(as_json: bool) -> None:
    async def job(governance: Governance, _: Settings) -> None:
        facts = await grants.listed(governance.database)
        for fact, line in zip(facts, await grants.in_words(governance.database, map(str, facts)), strict=True):
            say_json({**fact._asdict(), "text": line}) if as_json else say(line)
        if not facts:
            say("Nothing has been granted: each channel has its own memory, and no tool.", aside=True)

    with_governance(job)


def explain(words: list[str], as_json: bool) -> None:
    who, action, where = _sentence(words)
    allowed: list[bool] = []

    async def job(governance: Governance, settings: Settings) -> None:
        database = governance.database
        questions = await _questions(governance, settings, who, action, where)
        # Anyone can walk into a channel in the terminal.
        local = [scope for channel, scope in await Directory(database).for_operator(where) if channel.platform == LOCAL]
        given = [Fact(questions[0].subject, "present", scope.channel) for scope in local]
        for verdict in await governance.policy.check(questions, given):
            allowed.append(verdict.allowed)
            [target] = await grants.in_words(database, [verdict.question.object])
            asked = f"{who} {action.replace('_', '-')} {target}"
            path = await grants.in_words(database, map(str, verdict.path))
            missing = await grants.in_words(database, verdict.missing)
            if as_json:
                say_json({"allowed": verdict.allowed, "check": asked, "path": path, "missing": missing})
            elif verdict:
                say("\n  ".join([f"Allowed: {asked}, because", *path]))
            else:
                say(f"Denied: {asked}. It would take that\n  " + ",\n  or that ".join(missing))

    with_governance(job)
    raise typer.Exit(not all(allowed))


async def _questions(governance: Governance, settings: Settings, who: str, action: str, where: str) -> list[Fact]:
    database, model = governance.database, governance.policy.model
    if action == "use":
        _, scope = await channel_called(database, who)
        return [
            Fact(scope.channel, "granted", f"tool:{name}") for name in await tools_called(governance, settings, where)
        ]
    _, scope = await channel_called(database, where)
    if (
        action == "read"
        and not who.startswith("@")
        and (who.startswith("#") or await Directory(database).for_operator(who))
    ):
        _, reader = await channel_called(database, who)
        return [Fact(reader.channel, "home" if reader == scope else "shared_with", scope.memory)]
    actions = {name: kind for kind in ("channel", "memory") for name in model[kind] if name.startswith("can_")}
    if (kind := actions.get(f"can_{action}")) is None:
        known = ", ".join(name.removeprefix("can_").replace("_", "-") for name in actions)
        raise HearthError(f"{action} is not an action.", f"The actions are use, {known}.")
    return [Fact(tuples.person(await person_called(database, who)), f"can_{action}", f"{kind}:{scope.channel_id}")]
