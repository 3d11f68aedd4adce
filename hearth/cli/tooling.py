"""`hearth tools`. A server runs a command or reaches a host, so nothing but this and its file can add one."""

import re
from contextlib import aclosing
from pathlib import Path

import typer

from hearth.amounts import quantity
from hearth.cli.session import with_governance
from hearth.cli.terminal import say, say_json
from hearth.documents.converter import Converter
from hearth.errors import HearthError
from hearth.governance import grants, tuples
from hearth.governance.audit import OPERATOR
from hearth.governance.bundle import Governance
from hearth.settings import Settings
from hearth.tools import catalog, servers
from hearth.tools.catalog import Tool
from hearth.tools.toolbox import Toolbox
from hearth.tools.web import Network

Offered = list[tuple[str, str, str]]


def from_words(
    name: str | None, command: list[str] | None, url: str | None, env: list[str] | None, headers: list[str] | None
) -> dict[str, object]:
    words = command or []
    if not url and len(words) == 1 and re.match("https?://", words[0]):
        url, words = words[0], []
    if not name or bool(words) == bool(url):
        raise HearthError("Give a name, and a command or a URL.", "Write NAME -- COMMAND ARGUMENTS, or NAME --url URL.")
    pairs = [re.split(r"\s*[:=]\s*", header, maxsplit=1) for header in headers or []]
    if any(len(pair) != 2 for pair in pairs):
        raise HearthError("A header has no value.", "Write it as 'Name: value'.")
    variables = {
        key: value if given else f"${{{key}}}" for key, given, value in (one.partition("=") for one in env or [])
    }
    # A server starts in an empty folder, unless its command line needs this one.
    is_relative = any(word and not Path(word).is_absolute() and _exists(word) for word in words)
    fields = {"command": words[0] if words else None, "args": words[1:], "env": variables, "url": url}
    return {name: {**fields, "headers": dict(pairs), "cwd": str(Path.cwd()) if is_relative else None}}


def _exists(word: str) -> bool:
    return len(word) < 255 and Path(word).exists()


def from_file(path: Path, only: str | None) -> dict[str, object]:
    found = {name: one for name, one in servers.enabled(servers.entries_in(path)).items() if only in (None, name)}
    if not found:
        raise HearthError(f"{path} has no server{f' called {only}' if only else ''}.", servers.FORM)
    return found


def add(given: dict[str, object]) -> None:
    failed = []

    async def job(governance: Governance, settings: Settings) -> None:
        for name, fields in given.items():
            try:
                server = servers.checked(name, fields)
                taken = servers.listed(settings).get(name) if servers.path_of(settings).exists() else None
                if taken and servers.checked(name, taken) != server:
                    raise HearthError(
                        "there is another server by that name", f"`hearth tools remove {name}` removes it."
                    )
                offered = await _ask(settings, name, fields)
            except HearthError as error:
                failed.append(name)
                say(f"hearth: {name} was not added: {error.cause.removesuffix('.')}. {error.fix}".strip(), aside=True)
                continue
            servers.save(settings, name, server)
            names = await _take_on(governance, settings, name, offered, "tools.add")
            say(f"Added {name}, with {quantity(len(names), 'tools')}: {', '.join(names)}.")
            say(f"They are off until granted: hearth policy grant CHANNEL use {name}")

    with_governance(job)
    raise typer.Exit(bool(failed))


async def _ask(settings: Settings, name: str, fields: object) -> Offered:
    async with aclosing(Toolbox(settings, Converter(settings), Network())) as toolbox:
        offered, faulty = await toolbox.offered_by(servers.checked(name, fields))
    if faulty:
        say(
            f"hearth: Left out of {name}, since their JSON schemas are invalid or too large: {', '.join(faulty)}.",
            aside=True,
        )
    return offered


async def _take_on(governance: Governance, settings: Settings, name: str, offered: Offered, action: str) -> list[str]:
    async with governance.database.transaction() as transaction:
        before = await catalog.find(transaction, settings)
        await catalog.replace(transaction, name, offered)
        after = await catalog.find(transaction, settings)
        names = [tool.name for tool in after if tool.server == name]
        if before != after or action != "tools.update":
            await governance.audit.record(transaction, action, None, OPERATOR, None, server=name, tools=names)
    return names


def remove(name: str) -> None:
    async def job(governance: Governance, settings: Settings) -> None:
        is_listed = name in servers.listed(settings)
        known = {tool.server for tool in await catalog.find(governance.database, settings)} - {servers.WEB}
        if not (is_listed or name in known):
            raise HearthError(f"There is no server {name}.", "`hearth tools list` shows them.")
        await _take_on(governance, settings, name, [], "tools.remove")
        servers.save(settings, name, None)
        say(f"Removed {name}, with its tools and their grants.")

    with_governance(job)


def test(only: str | None, as_json: bool) -> None:
    failed = []

    async def job(governance: Governance, settings: Settings) -> None:
        wanted = {
            name: server for name, server in servers.enabled(servers.listed(settings)).items() if only in (None, name)
        }
        if not wanted:
            raise HearthError(
                f"{servers.path_of(settings)} has no server {only or 'yet'}.", "`hearth tools add` adds one."
            )
        for name, server in wanted.items():
            try:
                names = await _take_on(governance, settings, name, await _ask(settings, name, server), "tools.update")
                result: dict[str, object] = {"ok": True, "tools": names}
                line = f"ok    {name}: {', '.join(names) or 'no tools'}"
            except HearthError as error:
                failed.append(name)
                result, line = (
                    {"ok": False, "error": str(error)},
                    f"FAIL  {name}: {error.cause.removesuffix('.')}. {error.fix}",
                )
            say_json({"server": name, **result}) if as_json else say(line.strip())

    with_governance(job)
    raise typer.Exit(bool(failed))


async def _known(governance: Governance, settings: Settings) -> list[Tool]:
    """A server that was written into the file by hand is asked for its tools first."""
    asked = {tool.server for tool in await catalog.find(governance.database, settings)}
    enabled = servers.enabled(servers.listed(settings))
    for name, server in enabled.items():
        try:
            if name not in asked:
                await _take_on(governance, settings, name, await _ask(settings, name, server), "tools.update")
        except HearthError as error:
            say(
                f"hearth: The server {name} failed: {error.cause.removesuffix('.')}. `hearth tools test` says more.",
                aside=True,
            )
    return [
        tool for tool in await catalog.find(governance.database, settings) if tool.server in (servers.WEB, *enabled)
    ]


async def tools_called(governance: Governance, settings: Settings, name: str, *, known_only: bool = True) -> list[str]:
    """One tool, or all of a server's. Revoking also takes a name that is no longer on offer, and starts no server."""
    known = await (_known(governance, settings) if known_only else catalog.find(governance.database, settings))
    found = [tool.name for tool in known if tool.name == name] or [tool.name for tool in known if tool.server == name]
    if not found and known_only:
        fix = "Set HEARTH_SEARXNG_URL." if name == catalog.WEB_SEARCH.name else "`hearth tools list` shows them."
        raise HearthError(f"There is no tool or server {name}.", fix)
    return found or [name]


def list_tools(as_json: bool) -> None:
    async def job(governance: Governance, settings: Settings) -> None:
        database = governance.database
        known, safe = await _known(governance, settings), await catalog.safe(database)
        for tool in known:
            granted = await tuples.on(database, f"tool:{tool.name}", "granted")
            where = await grants.in_words(database, (fact.subject for fact in granted))
            if as_json:
                about = {"name": tool.name, "server": tool.server, "description": tool.description}
                say_json({**about, "safe": tool.name in safe, "granted": where})
            else:
                state = [
                    f"in {', '.join(where)}" if where else "off",
                    "safe" if tool.name in safe else "needs approval",
                ]
                say(f"{tool.name}  ({'; '.join(state)})\n    {' '.join(tool.description.split())[:110]}")

    with_governance(job)


def mark(given: list[str], *, is_safe: bool) -> None:
    async def job(governance: Governance, settings: Settings) -> None:
        names = [name for one in given for name in await tools_called(governance, settings, one)]
        async with governance.database.transaction() as transaction:
            await catalog.mark(transaction, names, is_safe=is_safe)
            await governance.audit.record(transaction, "tools.mark", None, OPERATOR, None, tools=names, safe=is_safe)
        say(f"{'No approval' if is_safe else 'Approval'} is needed for {', '.join(names)}.")

    with_governance(job)
