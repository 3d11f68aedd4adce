"""What `hearth mcp` opens behind its tools."""

import asyncio
import gc
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from pydantic import BaseModel

from hearth import logs
from hearth.actions.caller import Caller, Operator
from hearth.actions.kit import Kit
from hearth.actions.reception import Reception
from hearth.chat.conduct import Conduct
from hearth.cli.session import open_for_a_command
from hearth.cli.terminal import say
from hearth.concurrency import cancel
from hearth.documents.converter import Converter
from hearth.errors import HearthError
from hearth.governance import tokens
from hearth.governance.bundle import Governance
from hearth.governance.constitution import load_constitution
from hearth.memory import indexer
from hearth.memory.embedder import Embedder, embedder_for
from hearth.memory.erasure import keep_applying_retention
from hearth.memory.indexer import wait_until_embedded
from hearth.memory.search import Search
from hearth.settings import Settings, load_env_file, read
from hearth.storage import presence
from hearth_admin.api.handlers import perform
from hearth_admin.api.operations import Operation
from hearth_admin.throttle import Throttle


@asynccontextmanager
async def open_library(secret: str | None) -> AsyncIterator[Callable[[Operation], Awaitable[BaseModel]]]:
    load_env_file()
    secret = os.environ.get("HEARTH_TOKEN") if secret is None else secret  # an empty one must not mean the operator
    settings, requests = read(Settings), Throttle("requests with this token")
    logs.configure("error")

    async def caller() -> Caller:
        """With no token, an agent is kept out of people's private talk, as the console's operator is."""
        if secret is None:
            return Operator(governance, settings, detail={"via": "mcp"}, is_discreet=True)
        if (token := await tokens.find(governance.database, secret.strip())) is None:
            raise HearthError(
                "The token has expired or been revoked, or is not one.", "`hearth token list` shows them."
            )
        requests.admit(token.id, token.per_minute)
        return await Reception(governance, settings, None).bearer(token, "mcp")

    async def readiness() -> dict[str, bool]:
        await presence.ping(governance.database, seconds=2)
        return {"database": True}

    async def run(asked: Operation) -> BaseModel:
        return await perform(asked, await caller(), kit)

    async with open_for_a_command(settings) as governance:
        database, embedder = governance.database, embedder_for(settings, governance.budgets)
        conduct = Conduct(governance, load_constitution(settings), None)
        kit = Kit(Search(database, embedder), embedder, Converter(settings), conduct, {}, readiness)
        try:
            await embedder.load()
        except HearthError as error:
            say(f"hearth: {error}", aside=True)
        gc.freeze()
        jobs = _catch_up(governance, embedder), keep_applying_retention(database, governance.audit)
        upkeep = list(map(asyncio.create_task, jobs))
        try:
            yield run
        finally:
            await cancel(upkeep)


async def _catch_up(governance: Governance, embedder: Embedder) -> None:
    """No server may ever run. But a client with other settings must not switch everyone's model."""
    with suppress(HearthError):
        if (await indexer.progress(governance.database)).model in (None, embedder.name):
            await wait_until_embedded(governance.database, embedder)
