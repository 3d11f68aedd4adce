"""The Pydantic AI agent that answers questions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from pydantic_ai import Agent, RunContext

from hearth.agent.answer import Answer, Handoff, evidence_for, unkept_promises, unused
from hearth.agent.calls import MOST_REQUESTS, Calls, cut_short, text_of
from hearth.agent.citations import CITATION
from hearth.agent.plan import WITHOUT_GRANTED, Plan, Planner
from hearth.agent.prompt import Question, Transcript, write_prompt
from hearth.agent.tooling import as_notes, replayed, toolset
from hearth.governance.meter import Meter
from hearth.memory.search import Hit, Search
from hearth.settings import Settings
from hearth.timing.phrases import only_when
from hearth.tools.use import MOST_CALLS, NeedsApproval

MOST_SEARCHES = MOST_REQUESTS - 2
NOT_ALLOWED = "That is not allowed for this question. Answer now, and do not promise to come back."
WHEN_EXAMPLES = """\
Nothing was scheduled: `when` was not understood. Write it like "in 2 hours", "tomorrow at 15:00", "2027-03-04 at \
09:00 Europe/Berlin", "every weekday at 09:00" or "the first Monday of every month at 10:00", or say that you cannot."""


@dataclass
class _Digging:
    """What the tools may use. The scope comes with the question: the model cannot name a channel."""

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
    return digging.transcript.found(hits, digging.tokens)


# Neither takes a brief. The work is always what the person wrote, so text in the channel cannot dictate any.
async def start_task(context: RunContext[_Digging]) -> str:
    """Do the request in the background and report back. For work of many steps."""
    question = context.deps.question
    if (question.tools and question.tools.steps) or not await question.may_hand_off("task"):
        return NOT_ALLOWED
    raise Handoff("task")


async def schedule(context: RunContext[_Digging], kind: Literal["reminder", "task"], when: str) -> str:
    """Remind the person, or do the request, later. `when` is English: "in 2 hours", "every Monday at 9am"."""
    if not await context.deps.question.may_hand_off(kind):
        return NOT_ALLOWED
    if (wish := only_when(when)) is None:
        return WHEN_EXAMPLES
    raise Handoff(kind, wish)


class Assistant:
    def __init__(self, calls: Calls, search: Search, settings: Settings) -> None:
        self.name = settings.model
        self._calls = calls
        self._search = search
        self._planner = Planner(settings, economises=True)
        self._with_tools = Agent(name="hearth", deps_type=_Digging, tools=[search_channel, start_task, schedule])
        self._without_tools = Agent(name="hearth", deps_type=_Digging)

    async def answer(self, question: Question, meter: Meter, show: Callable[[Answer], None]) -> Answer:
        hits = await evidence_for(question, self._search)
        return await self._planner.ask(
            lambda plan: self._ask(question, hits, plan, meter, show), meter, granted=bool(question.tools)
        )

    async def _ask(
        self, question: Question, hits: list[Hit], plan: Plan, meter: Meter, show: Callable[[Answer], None]
    ) -> Answer:
        digging = _Digging(question, self._search, Transcript(question.elsewhere), plan.context_tokens)
        sources, use = digging.transcript.sources, question.tools
        prompt, options = write_prompt(question, hits, digging.transcript, plan.context_tokens), dict[str, Any]()
        if use and plan.tools and plan.granted:
            options = {"toolsets": [toolset(use, question, sources)], "most_requests": MOST_REQUESTS + MOST_CALLS}
            options |= {"message_history": replayed(prompt, use.steps)} if use.steps else {}
        elif use:
            prompt = as_notes(use.steps) + prompt
        try:
            result = await self._calls.run(
                self._with_tools if plan.tools else self._without_tools,
                None if "message_history" in options else prompt,
                meter,
                plan.answer_tokens,
                show=lambda written: show(Answer(written, "draft", sources)),
                deps=digging,
                instructions=question.instructions(with_tools=bool(options), may_schedule=plan.tools),
                **options,
            )
        except NeedsApproval:
            return Answer("", "held", sources)
        markdown, notes = text_of(result), ["_Little budget is left, so I read less than usual._"] * plan.frugal
        notes += [WITHOUT_GRANTED] * bool(use and use.offered and not options and not plan.frugal)
        notes += [*cut_short(result, meter), *unkept_promises(markdown)]
        if not CITATION.search(markdown) and (echoed := sources.echoed_by(markdown, question.message)):
            notes.append("Possibly related:" + "".join(f" [m{label}]" for label in echoed))
        return Answer(markdown, "answered", sources, notes=notes, dropped=unused(hits, sources))
