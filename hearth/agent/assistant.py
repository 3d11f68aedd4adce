"""The Pydantic AI agent that answers questions."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import structlog
from pydantic_ai import Agent, RunContext
from pydantic_ai import exceptions as errors

from hearth.agent.answer import Answer, evidence_for
from hearth.agent.calls import MOST_REQUESTS, Calls, retrying, text_of
from hearth.agent.citations import CITATION
from hearth.agent.prompt import INSTRUCTIONS, Allowance, Question, Transcript, own_notes, write_prompt
from hearth.agent.tooling import replayed, toolset
from hearth.governance.meter import BudgetSpent, Meter
from hearth.memory.search import Hit, Search
from hearth.settings import Settings
from hearth.tools.use import MOST_CALLS, NeedsApproval

log = structlog.get_logger()

MOST_SEARCHES = MOST_REQUESTS - 2
LEAST_CONTEXT = 125  # tokens; enough for a question and a message or two
TOOLS_REST = 3600  # seconds without the tool after a server refused it
# Servers refuse tools with any of these statuses, and agree on nothing but naming them.
REFUSING_STATUSES, NAMES_TOOLS = (400, 404, 422, 500, 501), re.compile(r"\btools?\b|tool_choice|function.call", re.I)


@dataclass
class _Digging:
    """What the search tool may use. The scope comes with the question: the model cannot name a channel."""

    question: Question
    search: Search
    transcript: Transcript
    tokens: int
    searches: int = 0


async def search_channel(context: RunContext[_Digging], query: str) -> str:
    """Search this channel's history. Use it only if the messages shown do not hold the answer."""
    digging = context.deps
    digging.searches += 1
    if digging.searches > MOST_SEARCHES:
        return "No searches are left. Answer with what you have."
    hits = await digging.search(await digging.question.scope_now(), query, asking=digging.question.message.key)
    found = Allowance(digging.tokens).take(digging.transcript.entries_of(hits), 0.5)
    return digging.transcript.section("search results", found) or "Nothing was found."


@dataclass
class _Plan:
    """How to ask. A failure that asking differently can cure changes it."""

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


class Assistant:
    def __init__(self, calls: Calls, search: Search, settings: Settings) -> None:
        self.name = settings.model
        self._calls = calls
        self._search = search
        self._settings = settings
        self._no_tools_until = 0.0
        self._tools_have_worked = False
        self._with_tools = Agent(name="hearth", deps_type=_Digging, tools=[search_channel])
        self._without_tools = Agent(name="hearth", deps_type=_Digging)

    async def answer(self, question: Question, meter: Meter, show: Callable[[Answer], None]) -> Answer:
        hits = await evidence_for(question, self._search)
        tools = time.monotonic() >= self._no_tools_until
        plan = _Plan(self._settings.context_tokens, self._settings.answer_tokens, tools, bool(question.tools))
        while True:
            try:
                return await retrying(
                    lambda: self._ask(question, hits, plan, meter, show), lambda error: self._adapt(plan, error)
                )
            except BudgetSpent as spent:
                if spent.room < len(INSTRUCTIONS) or not plan.economise():
                    raise
            except errors.UserError:  # a server's schema that Pydantic AI cannot send
                if not plan.granted:
                    raise
                plan.granted = False

    def _adapt(self, plan: _Plan, error: Exception) -> bool:
        if isinstance(error, errors.ModelContextWindowExceededError) and plan.context_tokens >= 500:
            plan.context_tokens //= 2
            plan.answer_tokens = min(plan.answer_tokens, max(256, plan.answer_tokens // 2))
            return True
        if not plan.tools:
            return False
        status = getattr(error, "status_code", None)
        refuses_tools = status in REFUSING_STATUSES and NAMES_TOOLS.search(str(getattr(error, "body", "")))
        if plan.granted and (refuses_tools or status in (400, 422)):  # they say nothing about other channels' tools
            log.warning("model.refused_granted_tools", model=self.name, status=status)
            plan.granted = False
            return True
        if refuses_tools and not self._tools_have_worked:
            log.info("model.takes_no_tools", model=self.name)
            self._no_tools_until = time.monotonic() + TOOLS_REST
        misuses_tools = isinstance(error, errors.UsageLimitExceeded | errors.ToolRetriesExceeded)
        plan.tools = not (refuses_tools or misuses_tools or status in (400, 422))
        return not plan.tools

    async def _ask(
        self, question: Question, hits: list[Hit], plan: _Plan, meter: Meter, show: Callable[[Answer], None]
    ) -> Answer:
        digging = _Digging(question, self._search, Transcript(question.elsewhere), plan.context_tokens)
        sources, use = digging.transcript.sources, question.tools
        prompt, options = write_prompt(question, hits, digging.transcript, plan.context_tokens), dict[str, Any]()
        if use and plan.tools and plan.granted:
            options = {"toolsets": [toolset(use, question, sources)], "most_requests": MOST_REQUESTS + MOST_CALLS}
            options |= {"message_history": replayed(prompt, use.steps)} if use.steps else {}
        elif use:
            results = (own_notes(f"what the tool {step.tool} returned", step.result) for step in use.steps)
            prompt = "".join([*results, prompt])
        try:
            result = await self._calls.run(
                self._with_tools if plan.tools else self._without_tools,
                None if "message_history" in options else prompt,
                meter,
                plan.answer_tokens,
                show=lambda written: show(Answer(written, "draft", sources)),
                deps=digging,
                instructions=question.instructions(with_tools=bool(options)),
                **options,
            )
        except NeedsApproval:
            return Answer("", "held", sources)
        self._tools_have_worked |= plan.tools
        markdown, notes = text_of(result), ["_Little budget is left, so I read less than usual._"] * plan.frugal
        if use and use.offered and not options and not plan.frugal:
            notes.append("_The model could not work with this channel's tools, so I finished without them._")
        if result.response.finish_reason == "length":
            notes.append(f"_The answer reached {'the end of the budget' if meter.shortened else 'its length limit'}._")
        elif "finish_reason" not in (result.response.provider_details or {}) and not result.response.usage.total_tokens:
            notes.append("_The model stopped without saying that it was done, so this may be cut off._")
        if not CITATION.search(markdown) and (echoed := sources.echoed_by(markdown, question.message)):
            notes.append("Possibly related:" + "".join(f" [m{label}]" for label in echoed))
        return Answer(markdown, "answered", sources, notes=notes)
