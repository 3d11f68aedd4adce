"""The relationship tuples, and the names that things have in them."""

from collections.abc import Iterable
from urllib.parse import quote, unquote

from sqlalchemy import text

from hearth.events import Role
from hearth.governance.fga.evaluator import Fact
from hearth.storage.database import Queries

GIVEN = "unnest(CAST(:subjects AS text[]), CAST(:relations AS text[]), CAST(:objects AS text[]))"
ADD = text(f"""
    INSERT INTO tuples (subject, relation, object) SELECT * FROM {GIVEN} ORDER BY 1, 2, 3
    ON CONFLICT DO NOTHING RETURNING 1
""")
REMOVE = text(f"""
    DELETE FROM tuples t USING {GIVEN} AS gone (subject, relation, object)
    WHERE t.object = ANY(:objects) AND t.subject = ANY(:subjects)
      AND (t.subject, t.relation, t.object) = (gone.subject, gone.relation, gone.object) RETURNING 1
""")
ON = text("SELECT subject, relation, object FROM tuples WHERE object = :object AND relation = ANY(:relations)")
OF = text("""
    SELECT subject, relation, object FROM tuples
    WHERE subject IN (:subject, :subject || '#while_private') AND relation = ANY(:relations)
""")


def person(platform_id: str) -> str:
    return f"person:{quote(platform_id, safe='')}"  # OpenFGA allows no space, colon or # in an id


def id_in(name: str) -> str:
    return unquote(name.partition(":")[2].partition("#")[0])


async def add(queries: Queries, facts: Iterable[Fact]) -> int:
    """Return how many were new."""
    return len(await queries.run(ADD, **columns)) if (columns := _columns(facts)) else 0


async def remove(queries: Queries, facts: Iterable[Fact]) -> int:
    return len(await queries.run(REMOVE, **columns)) if (columns := _columns(facts)) else 0


async def on(queries: Queries, name: str, *relations: str) -> list[Fact]:
    return [Fact(*row) for row in await queries.run(ON, object=name, relations=list(relations))]


async def of(queries: Queries, subject: str, *relations: str) -> list[Fact]:
    return [Fact(*row) for row in await queries.run(OF, subject=subject, relations=list(relations))]


async def replace(queries: Queries, old: Iterable[Fact], new: Iterable[Fact]) -> None:
    old, new = set(old), set(new)
    await remove(queries, old - new)
    await add(queries, new - old)


async def set_roles(queries: Queries, workspace_id: int, roles: dict[str, Role | None]) -> None:
    workspace = f"workspace:{workspace_id}"
    await remove(queries, [Fact(person(who), one, workspace) for who in roles for one in Role if one != roles[who]])
    await add(queries, [Fact(person(who), role, workspace) for who, role in roles.items() if role])


def _columns(facts: Iterable[Fact]) -> dict[str, list[str]]:
    return dict(zip(("subjects", "relations", "objects"), map(list, zip(*facts, strict=True)), strict=False))
