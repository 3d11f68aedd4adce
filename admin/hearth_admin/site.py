"""What of hearth the HTTP side works with."""

import asyncio
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any

from hearth.actions.kit import Kit
from hearth.actions.reception import Reception
from hearth.agent.answer import Answerer
from hearth.governance.bundle import Governance
from hearth.settings import Settings
from hearth_admin.chat import ConsoleChat
from hearth_admin.throttle import Throttle


@dataclass(frozen=True)
class Site:
    settings: Settings
    governance: Governance
    kit: Kit
    answerer: Answerer
    reception: Reception
    chat: ConsoleChat
    is_demo: bool = False
    requests: Throttle = field(default_factory=lambda: Throttle("requests with this token"))
    bad_tokens: Throttle = field(default_factory=lambda: Throttle("wrong tokens"))
    background: set[asyncio.Task[Any]] = field(default_factory=set)

    def start[Result](self, job: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        """It outlives its request, and is cancelled with the server."""
        self.background.add(task := asyncio.create_task(job))
        task.add_done_callback(self.background.discard)
        return task
