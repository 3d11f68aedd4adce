"""One way to run an agent: metered, streamed, given up on when silent, and tried again within bounds."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from typing import Any, cast

import structlog
from pydantic_ai import Agent, AgentRunResult, PromptedOutput, UsageLimits
from pydantic_ai import exceptions as errors
from pydantic_ai.messages import UserContent
from pydantic_ai.models import Model

from hearth.agent.failures import ModelFailed
from hearth.agent.metered import MeteredModel, Watch
from hearth.concurrency import backoff
from hearth.errors import HearthError
from hearth.governance.limits import Tariff
from hearth.governance.meter import Meter

log = structlog.get_logger()

TRIES = 3
LONGEST_WAIT = 20  # seconds; if a provider asks for more, the person is told instead of kept waiting
MOST_REQUESTS = 5  # in one run


class Calls:
    def __init__(self, routes: Sequence[tuple[Model, Tariff]], patience: float) -> None:
        """The first route is for channels that have chosen none."""
        self._routes = {None: routes[0]} | {tariff.model: (model, tariff) for model, tariff in routes}
        self._patience = patience

    async def run[Output](
        self,
        agent: Agent[Any, Output],
        prompt: str | Sequence[UserContent] | None,
        meter: Meter,
        max_tokens: int,
        *,
        show: Callable[[str], None] = lambda _: None,
        most_requests: int = MOST_REQUESTS,
        **options: Any,
    ) -> AgentRunResult[Output]:
        """`options` go to the agent's own `run`."""
        if (route := self._routes.get(await meter.channels_model())) is None:  # another might not be trusted here
            raise HearthError("This channel's model is no longer on offer.", "An admin can choose one in the console.")
        async with asyncio.timeout(None) as silence:
            return await agent.run(
                prompt,
                model=MeteredModel(*route, meter, Watch(silence, self._patience), show),
                model_settings={"max_tokens": max_tokens},
                usage_limits=UsageLimits(request_limit=most_requests),
                **options,
            )

    async def typed[Output](
        self, output: type[Output], instructions: str, prompt: str, meter: Meter, max_tokens: int
    ) -> Output | None:
        """One call, with no tool, so that any model can. None if the reply is not of that type. Raises ModelFailed."""
        try:
            result = await self.run(
                _agent_for(cast(type, output)), prompt, meter, max_tokens, most_requests=1, instructions=instructions
            )
        except errors.UsageLimitExceeded, errors.UnexpectedModelBehavior:
            return None
        except (errors.AgentRunError, TimeoutError) as error:
            raise ModelFailed(error) from error
        return cast(Output, result.output)

    async def probe(self, meter: Meter) -> None:
        """Ask for a few tokens. Raises ModelFailed if none come."""
        try:
            await self.run(Agent(name="hearth"), "Say OK.", meter, 16)
        except errors.UnexpectedModelBehavior:
            pass  # a reasoning model uses them up on thinking
        except (errors.AgentRunError, TimeoutError) as error:
            raise ModelFailed(error) from error


@cache
def _agent_for(output: Any) -> Agent[None, Any]:
    return Agent(name="hearth", output_type=PromptedOutput(output))


async def retrying[Result](
    attempt: Callable[[], Awaitable[Result]], adapt: Callable[[Exception], bool] = lambda _: False
) -> Result:
    """Raises ModelFailed. `adapt` may change how the next attempt asks, and then says so: that try is free."""
    failures = 0
    while True:
        try:
            return await attempt()
        except (errors.AgentRunError, TimeoutError) as error:
            if adapt(error):
                continue
            failures += 1
            failure = ModelFailed(error)
            wait = getattr(error, "retry_after", None) or backoff(failures) * random.uniform(1, 1.5)
            log.warning("model.failed", error=failure, status=getattr(error, "status_code", None), tries=failures)
            if not failure.may_pass or failures == TRIES or wait > LONGEST_WAIT:
                raise failure from error
            await asyncio.sleep(wait)


def text_of(result: AgentRunResult[Any]) -> str:
    """Some servers split an emoji's two UTF-16 halves between chunks."""
    text = result.output if isinstance(result.output, str) else result.response.text or ""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip()


def cut_short(result: AgentRunResult[Any], meter: Meter) -> list[str]:
    """A note for the reader, if it was or may have been."""
    if result.response.finish_reason == "length":
        return [f"_The answer reached {'the end of the budget' if meter.shortened else 'its length limit'}._"]
    if "finish_reason" not in (result.response.provider_details or {}) and not result.response.usage.total_tokens:
        return ["_The model stopped without saying that it was done, so this may be cut off._"]
    return []
