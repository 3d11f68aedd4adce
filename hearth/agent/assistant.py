"""The Pydantic AI agent that answers questions."""

import asyncio
import random
import re
from collections.abc import AsyncIterable, Callable
from dataclasses import dataclass

import structlog
from pydantic_ai import Agent, RunContext, UsageLimits
from pydantic_ai import exceptions as errors
from pydantic_ai.messages import AgentStreamEvent, PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta
from pydantic_ai.models import Model

from hearth.agent.answer import Answer, evidence_for
from hearth.agent.citations import CITATION
from hearth.agent.failures import ModelFailed
from hearth.agent.metered import MeteredModel
from hearth.agent.prompt import INSTRUCTIONS, Allowance, Question, Transcript, messages_of, write_prompt
from hearth.concurrency import backoff
from hearth.governance.budget import Meter
from hearth.memory.search import Search
from hearth.settings import Settings

log = structlog.get_logger()

TRIES = 3
LONGEST_WAIT = 20  # seconds; if a provider asks for more, the person is told instead of kept waiting
MOST_SEARCHES = 3
LONGEST_ANSWER = 400_000  # characters, for a server that ignores max_tokens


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
    hits = await digging.search(digging.question.scope, query, asking=digging.question.message.key)
    found = Allowance(digging.tokens).take(messages_of(hits), 0.5)
    return digging.transcript.section("search results", found) or "Nothing was found."


@dataclass
class _Plan:
    """How to ask. A failure that asking differently can cure changes it."""

    context_tokens: int
    answer_tokens: int
    tools: bool


class Assistant:
    def __init__(self, model: Model, search: Search, settings: Settings) -> None:
        self.name = settings.model
        self._model = model
        self._search = search
        self._settings = settings
        self._takes_tools = True
        self._tools_have_worked = False
        self._with_tools = Agent(name="hearth", instructions=INSTRUCTIONS, deps_type=_Digging, tools=[search_channel])
        self._without_tools = Agent(name="hearth", instructions=INSTRUCTIONS, deps_type=_Digging)

    async def answer(self, question: Question, meter: Meter, show: Callable[[Answer], None]) -> Answer:
        hits = await evidence_for(question, self._search)
        plan = _Plan(self._settings.context_tokens, self._settings.answer_tokens, self._takes_tools)
        failures = 0
        while True:
            digging = _Digging(question, self._search, Transcript(), plan.context_tokens)
            prompt = write_prompt(question, hits, digging.transcript, plan.context_tokens)
            try:
                return await self._ask(prompt, digging, plan, meter, show)
            except (errors.AgentRunError, TimeoutError) as error:
                if self._adapt(plan, error):
                    continue
                failures += 1
                failure = ModelFailed(error)
                wait = getattr(error, "retry_after", None) or backoff(failures) * random.uniform(1, 1.5)
                log.warning("model.failed", error=failure, status=getattr(error, "status_code", None), tries=failures)
                if not failure.may_pass or failures == TRIES or wait > LONGEST_WAIT:
                    raise failure from error
                await asyncio.sleep(wait)

    def _adapt(self, plan: _Plan, error: Exception) -> bool:
        if isinstance(error, errors.ModelContextWindowExceededError) and plan.context_tokens >= 500:
            plan.context_tokens //= 2
            plan.answer_tokens = min(plan.answer_tokens, max(256, plan.answer_tokens // 2))
            return True
        if not plan.tools:
            return False
        # Servers refuse tools with a 400, a 404 or a 500, and agree on nothing but naming them.
        refuses_tools = isinstance(error, errors.ModelHTTPError) and re.search(r"tool|function", str(error.body), re.I)
        if refuses_tools and not self._tools_have_worked:
            self._takes_tools = False
        misuses_tools = isinstance(error, errors.UsageLimitExceeded | errors.ToolRetriesExceeded)
        plan.tools = not (refuses_tools or misuses_tools or getattr(error, "status_code", None) in (400, 422))
        return not plan.tools

    async def _ask(
        self, prompt: str, digging: _Digging, plan: _Plan, meter: Meter, show: Callable[[Answer], None]
    ) -> Answer:
        sources, patience, now = (
            digging.transcript.sources,
            self._settings.model_timeout,
            asyncio.get_running_loop().time,
        )
        latest = now() + 10 * patience

        async def follow(_: RunContext[_Digging], events: AsyncIterable[AgentStreamEvent]) -> None:
            written = ""
            async for event in events:
                if not silence.expired():
                    silence.reschedule(min(latest, now() + patience))
                if added := _text_in(event):
                    written += added
                    if len(written) > LONGEST_ANSWER:
                        raise errors.UnexpectedModelBehavior("The answer does not end.")
                    show(Answer(written, "draft", sources))

        async with asyncio.timeout(patience) as silence:
            result = await (self._with_tools if plan.tools else self._without_tools).run(
                prompt,
                model=MeteredModel(self._model, meter),
                deps=digging,
                model_settings={"max_tokens": plan.answer_tokens},
                usage_limits=UsageLimits(request_limit=MOST_SEARCHES + 2),
                event_stream_handler=follow,
            )
        self._tools_have_worked |= plan.tools
        markdown = result.output.strip()
        notes = ["_The answer reached its length limit._"] if result.response.finish_reason == "length" else []
        if not CITATION.search(markdown) and (echoed := sources.echoed_by(markdown, digging.question.message)):
            notes.append("Possibly related:" + "".join(f" [m{label}]" for label in echoed))
        return Answer(markdown, "answered", sources, notes=notes)


def _text_in(event: AgentStreamEvent) -> str:
    match event:
        case PartStartEvent(part=TextPart(content=text)) | PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
            return text
    return ""
