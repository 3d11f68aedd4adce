"""`hearth serve`, `hearth worker` and `hearth chat`."""

import asyncio
import gc
import os
import socket
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

import structlog

from hearth import logs
from hearth.actions import signing_in
from hearth.actions.caller import Operator
from hearth.chat.adapter import Adapter
from hearth.cli import loop
from hearth.concurrency import cancel, until_first_ends
from hearth.doctor import misspelt_settings
from hearth.errors import HearthError
from hearth.governance import grants
from hearth.governance.audit import OPERATOR
from hearth.governance.bundle import Governance
from hearth.memory import ranker
from hearth.memory.directory import DEFAULT_CHANNEL, LOCAL, Directory, only_one
from hearth.memory.text import secret_scanner
from hearth.plugins import platforms
from hearth.settings import Settings, read
from hearth.tasks import records
from hearth.wiring import Hearth, configured_adapters, open_hearth
from hearth_adapters.local import LocalAdapter
from hearth_admin import server

log = structlog.get_logger()

Prepare = Callable[[Governance], Awaitable[None]]
GRACE = 5  # seconds for answers under way, after a signal to stop


def serve(with_link: bool) -> None:
    adapters, (settings, listener) = configured_adapters(), listening(read(Settings))
    is_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    greet = partial(print_link, settings) if with_link or is_terminal else None
    if not adapters:
        steps = [f"  {name.title()}: {platform.how_to_connect}" for name, platform in platforms().items()]
        where = f"Settings go in a file named .env. The hearth command is {os.path.relpath(sys.argv[0])}.\n"
        print("No platform is connected yet.", *steps, where, sep="\n", file=sys.stderr)
        if is_terminal:
            return _chat(settings, LocalAdapter(DEFAULT_CHANNEL, os.environ.get("USER", "you")), listener, greet=greet)
    logs.configure(settings.log_level)
    return loop.run(_run(settings, adapters, listener, GRACE, greet), exit_code_on_signal=0)


def listening(settings: Settings) -> tuple[Settings, socket.socket]:
    """The settings then have the port that was taken, which matters if they left the choice to the system."""
    listener = server.listen(settings.host, settings.port)
    return settings.model_copy(update={"port": listener.getsockname()[1]}), listener


async def print_link(settings: Settings, governance: Governance) -> None:
    link = await signing_in.link_for(Operator(governance, settings))
    print(f"The console is at {link}\nThat link works once. `hearth login` prints another.\n", file=sys.stderr)


def worker(with_health: bool) -> None:
    settings = read(Settings)
    if not (settings.model and settings.tasks_at_once):
        raise HearthError(
            "A worker needs HEARTH_MODEL, and HEARTH_TASKS_AT_ONCE above 0.", "Give it the server's model."
        )
    logs.configure(settings.log_level)
    settings, listener = listening(settings) if with_health else (settings, None)
    loop.run(_run(settings, [], listener, GRACE, is_worker=True), exit_code_on_signal=0)


def chat(channel: str | None, user: str) -> None:
    _chat(read(Settings), LocalAdapter(channel or DEFAULT_CHANNEL, user), None, named=channel is not None)


def _chat(
    settings: Settings,
    adapter: LocalAdapter,
    listener: socket.socket | None,
    *,
    named: bool = False,
    greet: Prepare | None = None,
) -> None:
    async def grant(governance: Governance) -> None:
        """Asked for a platform's channel, the terminal reads its memory, and writes to a local one of the same name."""
        directory, name = Directory(governance.database), adapter.channel.id

        async def has_more() -> bool:
            return await records.is_busy(governance.database, await directory.scope(adapter.channel))

        adapter.has_more = has_more
        elsewhere = [found for found in await directory.for_operator(name) if found[0].platform != LOCAL]
        for channel, source in [only_one(name, elsewhere)] if named and elsewhere else elsewhere:
            reader = await directory.scope(adapter.channel)
            facts = grants.any_sharing(reader, source)
            if named:
                facts = [grants.sharing(reader, source, reader_kind="public", source_kind=channel.kind)]
            async with governance.database.transaction() as transaction:
                await grants.change(transaction, governance.audit, facts, channel, OPERATOR, giving=named)
        if greet:
            await greet(governance)

    logs.configure(settings.log_level if "log_level" in settings.model_fields_set else "error")
    loop.run(_run(settings, [adapter], listener, 0, grant), exit_code_on_signal=0)


async def _run(
    settings: Settings,
    adapters: Sequence[Adapter],
    listener: socket.socket | None,
    grace: float,
    prepare: Prepare | None = None,
    *,
    is_worker: bool = False,
) -> None:
    for finding in misspelt_settings():
        print(f"hearth: {finding.detail} {finding.fix}", file=sys.stderr)
    gc.disable()  # starting makes a million objects, and hardly any garbage
    compiling = asyncio.create_task(asyncio.to_thread(secret_scanner))
    async with open_hearth(settings, adapters, with_console=bool(listener) and not is_worker) as hearth:
        await compiling
        if prepare:
            await prepare(hearth.parts.governance)
        await _warm_up(hearth)
        jobs = [hearth.run_as_worker() if is_worker else hearth.run()]
        if listener:
            jobs.append(server.serve(listener, hearth.site(), only_health=is_worker))
            log.info("serving", host=settings.host, port=settings.port, model=settings.model)
        serving = asyncio.create_task(until_first_ends(*jobs))
        try:
            await asyncio.shield(serving)
        finally:
            with suppress(asyncio.CancelledError):
                await hearth.drain(grace)
            await cancel([serving])


async def _warm_up(hearth: Hearth) -> None:
    try:
        await hearth.parts.embedder.load()
    except HearthError as error:
        print(f"hearth: {error}", file=sys.stderr)
    ranker.shipped()
    gc.freeze()  # or every full collection would walk what the imports left, in the middle of someone's answer
    gc.set_threshold(20_000)  # at the default, a burst spends a twentieth of its time collecting
    gc.enable()
