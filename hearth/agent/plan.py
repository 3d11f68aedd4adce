"""How to ask a model. A failure that asking differently can cure changes the plan."""

import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import structlog
from pydantic_ai import exceptions as errors

from hearth.agent.calls import retrying
from hearth.agent.prompt import INSTRUCTIONS
from hearth.governance.meter import BudgetSpent, Meter
from hearth.settings import Settings

log = structlog.get_logger()

LEAST_CONTEXT = 125  # tokens; enough for a question and a message or two
TOOLS_REST = 3600  # seconds without the tool after a server refused it
# Servers refuse tools with any of these statuses, and agree on nothing but naming them.
REFUSING_STATUSES, NAMES_TOOLS = (400, 404, 422, 500, 501), re.compile(r"\btools?\b|tool_choice|function.call", re.I)
WITHOUT_GRANTED = "_The model could not work with this channel's tools, so I finished without them._"


@dataclass
class Plan:
    model: str | None
    context_tokens: int
    answer_tokens: int
    tools: bool
    granted: bool  # the channel's own tools too
    frugal: bool = False

    def economise(self) -> bool:
        """False if there is nothing left to leave out."""
        if self.context_tokens < LEAST_CONTEXT and not self.tools:
            return False
        self.tools &= self.context_tokens >= 4 * LEAST_CONTEXT
        self.context_tokens, self.frugal = max(LEAST_CONTEXT - 1, self.context_tokens // 2), True
        return True


class Planner:
    def __init__(self, settings: Settings, *, economises: bool) -> None:
        self._settings = settings
        self._economises = economises
        self._no_tools_until: dict[str | None, float] = {}
        self._tools_have_worked: set[str | None] = set()

    async def ask[Result](self, attempt: Callable[[Plan], Awaitable[Result]], meter: Meter, *, granted: bool) -> Result:
        model = await meter.channels_model() or self._settings.model
        tools = time.monotonic() >= self._no_tools_until.get(model, 0)
        plan = Plan(model, self._settings.context_tokens, self._settings.answer_tokens, tools, granted)
        while True:
            try:
                result = await retrying(lambda: attempt(plan), lambda error: self._adapt(plan, error))
            except BudgetSpent as spent:
                if not self._economises or spent.room < len(INSTRUCTIONS) or not plan.economise():
                    raise
            except errors.UserError:  # a server's schema that Pydantic AI cannot send
                if not plan.granted:
                    raise
                plan.granted = False
            else:
                self._tools_have_worked |= {model} if plan.tools else set()
                return result

    def _adapt(self, plan: Plan, error: Exception) -> bool:
        if isinstance(error, errors.ModelContextWindowExceededError) and plan.context_tokens >= 500:
            plan.context_tokens //= 2
            plan.answer_tokens = min(plan.answer_tokens, max(256, plan.answer_tokens // 2))
            return True
        if not plan.tools:
            return False
        status = getattr(error, "status_code", None)
        refuses_tools = status in REFUSING_STATUSES and NAMES_TOOLS.search(str(getattr(error, "body", "")))
        if plan.granted and (refuses_tools or status in (400, 422)):  # they say nothing about other channels' tools
            log.warning("model.refused_granted_tools", model=plan.model, status=status)
            plan.granted = False
            return True
        if refuses_tools and plan.model not in self._tools_have_worked:
            log.info("model.takes_no_tools", model=plan.model)
            self._no_tools_until[plan.model] = time.monotonic() + TOOLS_REST
        misuses_tools = isinstance(error, errors.UsageLimitExceeded | errors.ToolRetriesExceeded)
        plan.tools = not (refuses_tools or misuses_tools or status in (400, 422))
        return not plan.tools
