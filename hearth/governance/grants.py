"""Giving and taking back: another channel's memory, a tool, or a role in hearth. Each change is audited."""

import re
from collections.abc import Iterable, Sequence

from sqlalchemy import text

from hearth.events import Channel, Workspace
from hearth.governance import tuples
from hearth.governance.audit import Audit
from hearth.governance.fga.evaluator import Fact, Verdict
from hearth.governance.policy import READERS, Scope
from hearth.storage.database import Queries

ROLES = ("manager", "approver", "trusted", "blocked")
MOST_NAMED = 10

GRANTED = text("""
    SELECT subject, relation, object FROM tuples WHERE relation = ANY(:relations) ORDER BY relation, subject, object
""")
NAMES = text("""
    SELECT id::text, CASE WHEN platform = 'console' THEN 'the console chat of ' || split_part(external_id, ':', -1)
                     WHEN platform = 'project' THEN 'the project ' || name
                     WHEN kind = 'direct' THEN 'the direct message ' || external_id
                     ELSE '#' || coalesce(name, external_id) END AS name, 'channel' AS kind
    FROM channels WHERE id = ANY(:numbers)
    UNION ALL SELECT id::text, 'the workspace ' || external_id, 'workspace' FROM workspaces WHERE id = ANY(:numbers)
    UNION ALL SELECT external_id, name, 'person' FROM people WHERE external_id = ANY(:ids) AND name IS NOT NULL
""")
_NAME = re.compile(r"\b(person|channel|memory|workspace|tool):([\w%.~*-]+)(?<!\.)(?:#(\w+))?")

_PHRASES = {
    r"(\S+)#while_private": r"\1 (while it is private)",
    r"\S+ is while_private of (\S+)": r"\1 is private",
    r"\w+:\* is external of (\S+)": r"\1 is shared with another organisation",
    r"\w+:\* is (\w+) of (\S+)": r"\2 is \1",
    r"(\S+) is workspace of (\S+)": r"\2 is in \1",
    r"is reader of": "may read",
    r"is reader_while_public of (\S+)": r"may read \1 while that is public",
    r"is granted of": "may use",
    r"is (trusted|blocked|present) of": r"is \1 in",
}


def sharing(reader: Scope, source: Scope, *, reader_kind: str, source_kind: str) -> Fact:
    """It holds for as long as the audience that was agreed to does."""
    if source_kind == "public":
        return Fact(reader.channel, "reader_while_public", source.memory)
    return Fact(reader.channel + "#while_private" * (reader_kind != "public"), "reader", source.memory)


def any_sharing(reader: Scope, source: Scope) -> list[Fact]:
    kinds = [("public", "public"), ("public", "private"), ("private", "private")]
    return [sharing(reader, source, reader_kind=one, source_kind=other) for one, other in kinds]


async def change(
    transaction: Queries,
    audit: Audit,
    facts: Sequence[Fact],
    channel: Channel | Workspace | None,
    actor: str,
    *,
    giving: bool,
    message: str | None = None,
    verdict: Verdict | None = None,
) -> list[Fact]:
    """Return those that this changed."""
    changed = [fact for fact in facts if await (tuples.add if giving else tuples.remove)(transaction, [fact])]
    if changed:
        action = "policy.grant" if giving else "policy.revoke"
        said = await in_words(transaction, map(str, changed), people=False)
        await audit.record(transaction, action, channel, actor, message, verdict, grants=said)
    return changed


async def listed(queries: Queries) -> list[Fact]:
    return [Fact(*row) for row in await queries.run(GRANTED, relations=[*READERS, "granted", *ROLES])]


async def audience(queries: Queries, channel: Channel, scope: Scope, *, by_name: bool) -> str:
    """Who sees what hearth says in a channel."""
    if channel.kind == "public":
        who = "everyone in the workspace, since it is public"
    else:
        members = sorted(fact.subject for fact in await tuples.on(queries, scope.channel, "member"))
        named = ", ".join(await in_words(queries, members[:MOST_NAMED])) + ", ..." * (len(members) > MOST_NAMED)
        count = f" ({len(members):,} that I know of{f': {named}' * by_name})" if members else ""
        who = f"everyone who is in it{count} or joins it later"
    external = await tuples.on(queries, scope.channel, "external")
    return who + (", and the other organisation that it is shared with" if external else ", guests included")


async def whom_to_ask(queries: Queries, scope: Scope) -> str:
    admins = await tuples.on(queries, scope.workspace, "owner", "admin")
    names = await in_words(queries, sorted(fact.subject for fact in admins)[:3])
    return f"an admin, such as {' or '.join(names)}" if names else "an admin of this workspace"


async def in_words(queries: Queries, lines: Iterable[str], *, people: bool = True) -> list[str]:
    """With what tuples call things replaced by what people call them."""
    lines = list(lines)
    ids = [tuples.id_in(found[0]) for line in lines for found in _NAME.finditer(line)]
    numbers = [int(one) for one in ids if one.isascii() and one.isdecimal() and len(one) < 18]
    rows = await queries.run(NAMES, numbers=numbers, ids=ids if people else [])
    known = {(row.kind, row.id): row.name for row in rows}

    def name(found: re.Match[str]) -> str:
        kind, key = found[1], tuples.id_in(found[0])
        called: str = known.get(("channel" if kind == "memory" else kind, key), key)
        if found[3]:
            return f"every {found[3]} of {called}"
        return {"memory": f"the memory of {called}", "tool": f"the tool {called}"}.get(kind, called)

    for written, said in _PHRASES.items():
        lines = [re.sub(written, said, line) for line in lines]
    return [_NAME.sub(name, line) for line in lines]
