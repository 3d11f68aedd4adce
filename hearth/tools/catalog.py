"""The tools that can be granted: the built-in ones, and what each server offered when the operator last asked it."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import text

from hearth.settings import Settings
from hearth.storage.database import Queries
from hearth.tools.servers import WEB

LONGEST_NAME = 64  # as OpenAI's and Anthropic's APIs allow
OWN_NAMES = ("search_channel", "read_channel", "start_task", "schedule", "update_checklist", "ask_person")

STORED = text("SELECT * FROM tools WHERE CAST(:names AS text[]) IS NULL OR name = ANY(:names) ORDER BY name")
# A grant or a mark must not wait for another tool of the same name.
DROP = text("""
    WITH gone AS (DELETE FROM tools WHERE server = :server AND own_name <> ALL(:kept) RETURNING name),
         unmarked AS (DELETE FROM safe_tools WHERE name IN (TABLE gone))
    DELETE FROM tuples WHERE object IN (SELECT 'tool:' || name FROM gone)
""")
SAVE = text("""
    INSERT INTO tools AS t VALUES (:name, :server, :own_name, :description, :parameters)
    ON CONFLICT (name) DO UPDATE SET (description, parameters) = (excluded.description, excluded.parameters)
    WHERE (t.server, t.own_name) = (excluded.server, excluded.own_name) RETURNING 1
""")
SAFE = text("SELECT name FROM safe_tools")
MARK = text("INSERT INTO safe_tools SELECT unnest(CAST(:names AS text[])) ON CONFLICT DO NOTHING")
UNMARK = text("DELETE FROM safe_tools WHERE name = ANY(:names)")


@dataclass(frozen=True)
class Tool:
    name: str
    server: str
    own_name: str
    description: str
    parameters: str  # a JSON schema


def _built_in(name: str, description: str, argument: str) -> Tool:
    schema = {"type": "object", "properties": {argument: {"type": "string"}}, "required": [argument]}
    return Tool(f"{WEB}_{name}", WEB, name, description, json.dumps(schema))


WEB_SEARCH = _built_in("search", "Search the web. Keep private details out of the query.", "query")
WEB_READ = _built_in("read", "Read a web page. The URL must be exactly one that a person or a web search gave.", "url")


async def find(queries: Queries, settings: Settings, names: Iterable[str] | None = None) -> list[Tool]:
    wanted = None if names is None else list(names)
    built_in = [WEB_READ, *[WEB_SEARCH] * bool(settings.searxng_url)]
    stored = [Tool(*row) for row in await queries.run(STORED, names=wanted)]
    return [*stored, *(tool for tool in built_in if wanted is None or tool.name in wanted)]


async def replace(transaction: Queries, server: str, offered: list[tuple[str, str, str]]) -> None:
    """Each is the server's own name for a tool, its description and its parameters."""
    await transaction.run(DROP, server=server, kept=[own_name for own_name, *_ in offered])
    known = {row.own_name: row.name for row in await transaction.run(STORED, names=None) if row.server == server}
    for own_name, description, parameters in offered:
        name = known.get(own_name) or re.sub(r"[^A-Za-z0-9_-]+", "_", f"{server}_{own_name}")[:LONGEST_NAME]
        tool = {"server": server, "own_name": own_name, "description": description, "parameters": parameters}
        if name in (WEB_READ.name, WEB_SEARCH.name, *OWN_NAMES) or not await transaction.run(SAVE, name=name, **tool):
            suffix = hashlib.sha256(f"{server} {own_name}".encode()).hexdigest()[:6]
            await transaction.run(SAVE, name=f"{name[: LONGEST_NAME - 7]}_{suffix}", **tool)


async def safe(queries: Queries) -> set[str]:
    return {row.name for row in await queries.run(SAFE)}


async def mark(queries: Queries, names: list[str], *, is_safe: bool) -> None:
    await queries.run(MARK if is_safe else UNMARK, names=names)
