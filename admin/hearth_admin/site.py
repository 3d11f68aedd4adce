"""What of hearth the HTTP side works with."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from hearth.actions.reception import Reception
from hearth.agent.answer import Answerer
from hearth.chat.conduct import Conduct
from hearth.documents.converter import Converter
from hearth.governance.bundle import Governance
from hearth.memory.search import Search
from hearth.settings import Settings
from hearth_admin.chat import ConsoleChat


@dataclass(frozen=True)
class Site:
    settings: Settings
    governance: Governance
    search: Search
    converter: Converter
    answerer: Answerer
    conduct: Conduct
    reception: Reception
    chat: ConsoleChat
    readiness: Callable[[], Awaitable[dict[str, bool]]]
    is_demo: bool = False
    background: set[asyncio.Task[None]] = field(default_factory=set)

    def start(self, job: Coroutine[Any, Any, None]) -> None:
        """It outlives its request, and is cancelled with the server."""
        self.background.add(task := asyncio.create_task(job))
        task.add_done_callback(self.background.discard)
