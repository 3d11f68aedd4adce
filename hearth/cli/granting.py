"""`hearth policy`."""

import typer

from hearth.actions import granting
from hearth.actions.caller import Known, Operator
from hearth.cli.naming import channel_called, room_called
from hearth.cli.session import as_operator, with_governance
from hearth.cli.terminal import agrees, say, say_json
from hearth.cli.tooling import tools_called
from hearth.errors import HearthError
from hearth.governance import grants, tuples
from hearth.governance.bundle import Governance
from hearth.governance.fga.evaluator import Fact
from hearth.settings import Settings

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

    async def job(operator: Operator) -> None:
        database = operator.database
        if action == "read":
            facts = await _sharing(operator, who, where, giving=giving, yes=yes)
        elif action == "use":
            room = await room_called(operator, who)
            tools = await tools_called(operator.governance, operator.settings, where, known_only=giving)
            facts = await granting.grant_tools(room, tools, giving=giving)
        else:
            facts = await _role(operator, who, ROLE_VERBS.get(action, action), where, giving=giving)
        if not (facts or giving):
            raise HearthError("That was not granted.", "`hearth policy list` shows what is.")
        for line in dict.fromkeys(await grants.in_words(database, map(str, facts))):
            say(f"{'Granted' if giving else 'Revoked'}: {line}.")
        if (
            giving
            and action in ("read", "use")
            and await tuples.on(database, facts[0].subject.partition("#")[0], "external")
        ):
            say(f"{who} is shared with another organisation, so this holds only for those who are `trusted` there.")

    as_operator(job)


async def _sharing(operator: Operator, who: str, where: str, *, giving: bool, yes: bool) -> list[Fact]:
    reader, source = await room_called(operator, who), await room_called(operator, where)
    if not giving:
        return await granting.stop_sharing(source, reader.scope.channel_id)
    if source.channel.kind != "public" and reader.scope != source.scope:
        audience = await grants.audience(operator.database, reader.channel, reader.scope, by_name=True)
        say(f"{where} is {source.channel.kind}. Answers from its memory in {who} would be seen by {audience}.")
        if not agrees(yes=yes):
            raise HearthError("Nothing was granted.", "--yes goes ahead without asking.")
    return await granting.share(source, reader)


async def _role(operator: Operator, who: str, role: str, where: str, *, giving: bool) -> list[Fact]:
    if role == "member":
        return await granting.admit(await room_called(operator, where), who, giving=giving)
    granting.check_role(role)
    if (role, where.lower()) == ("blocked", "everywhere"):
        return await granting.block_everywhere(operator, await granting.person_called(operator, who), giving=giving)
    room = await room_called(operator, where)
    return await granting.grant_role(room, await granting.subject_called(room, who, role), role, giving=giving)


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

    async def job(operator: Operator) -> None:
        for found in await _explanations(operator, who, action, where):
            allowed.append(found.allowed)
            asked = f"{who} {action.replace('_', '-')} {found.target}"
            if as_json:
                say_json({"allowed": found.allowed, "check": asked, "path": found.path, "missing": found.missing})
            elif found.allowed:
                say("\n  ".join([f"Allowed: {asked}, because", *found.path]))
            else:
                say(f"Denied: {asked}. It would take that\n  " + ",\n  or that ".join(found.missing))

    as_operator(job)
    raise typer.Exit(not all(allowed))


async def _explanations(operator: Operator, who: str, action: str, where: str) -> list[granting.Explanation]:
    database = operator.database
    if action == "use":
        _, scope = await channel_called(database, who)
        tools = await tools_called(operator.governance, operator.settings, where)
        return [await granting.explain(operator, Fact(scope.channel, "granted", f"tool:{name}")) for name in tools]
    channel, scope = await channel_called(database, where)
    if action == "read" and not who.startswith(("@", "#")) and await operator.directory.for_operator(who):
        who = f"#{who}"
    return [await granting.may(operator, who, action, Known(channel, scope.channel_id, True))]
