"""Asks the model, once and with no tool, whether the evidence is worth speaking up for."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field
from pydantic_ai import Agent, PromptedOutput
from pydantic_ai import exceptions as errors

from hearth.agent.calls import Calls
from hearth.agent.citations import labels_in
from hearth.agent.failures import ModelFailed
from hearth.agent.prompt import DATA_RULE
from hearth.governance.meter import Meter
from hearth.settings import Settings

INSTRUCTIONS = f"""\
You are hearth, a teammate in a group chat. Someone has posted a message that was not meant for you, and nobody has \
replied. Speaking unasked is welcome in two cases only: it asks something that the evidence already answers, or it \
states a plan that contradicts a saved decision. Stay silent on small talk, announcements, questions for one person, \
and whenever the evidence is only related, may be out of date, or only asks the same thing.

{DATA_RULE}"""
MOST_TOKENS = 1500  # of output, with room for a model that reasons first


def _labels(written: object) -> object:
    return labels_in(str(written)[:200]) if isinstance(written, list | str) else written


class Verdict(BaseModel):
    relevance: float = Field(
        ge=0, le=1, description="How sure you are that the author would thank you; 0 to stay silent"
    )
    draft: str = Field("", description="One to three sentences in the message's language, from the evidence alone")
    citations: Annotated[list[int], BeforeValidator(_labels)] = Field(
        [], description="Of the evidence used: 2 for [m2]"
    )


class Judge:
    def __init__(self, calls: Calls, settings: Settings) -> None:
        self._calls = calls
        self._most_tokens = min(MOST_TOKENS, settings.answer_tokens)
        self._agent = Agent(name="judge", output_type=PromptedOutput(Verdict))

    async def __call__(self, prompt: str, guidance: str, meter: Meter) -> Verdict | None:
        """None if the reply is no verdict. Raises ModelFailed. Silence is safe, so nothing is tried twice."""
        instructions = f"{INSTRUCTIONS}\n{guidance}".strip()
        try:
            result = await self._calls.run(
                self._agent, prompt, meter, self._most_tokens, most_requests=1, instructions=instructions
            )
        except (errors.UsageLimitExceeded, errors.UnexpectedModelBehavior):
            return None
        except (errors.AgentRunError, TimeoutError) as error:
            raise ModelFailed(error) from error
        return result.output
