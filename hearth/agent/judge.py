"""Asks the model, once and with no tool, whether the evidence is worth speaking up for."""

from pydantic import BaseModel, Field

from hearth.agent.calls import Calls
from hearth.agent.citations import Labels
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


class Verdict(BaseModel):
    relevance: float = Field(
        ge=0, le=1, description="How sure you are that the author would thank you; 0 to stay silent"
    )
    draft: str = Field("", description="One to three sentences in the message's language, from the evidence alone")
    citations: Labels = Field([], description="Of the evidence used: 2 for [m2]")


class Judge:
    def __init__(self, calls: Calls, settings: Settings) -> None:
        self._calls = calls
        self._most_tokens = min(MOST_TOKENS, settings.answer_tokens)

    async def __call__(self, prompt: str, guidance: str, meter: Meter) -> Verdict | None:
        """None if the reply is no verdict. Raises ModelFailed. Silence is safe, so nothing is tried twice."""
        return await self._calls.typed(Verdict, f"{INSTRUCTIONS}\n{guidance}".strip(), prompt, meter, self._most_tokens)
