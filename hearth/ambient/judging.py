"""Puts a message and its evidence to the judge, and checks what comes back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from hearth.agent.citations import CITATION
from hearth.agent.prompt import BYTES_PER_TOKEN, Allowance, Transcript
from hearth.ambient.evidence import Evidence
from hearth.errors import HearthError
from hearth.governance.meter import BudgetSpent, Meter
from hearth.memory.recall import Remembered
from hearth.memory.text import redacted
from hearth.storage.database import DatabaseDown

if TYPE_CHECKING:
    from hearth.agent.judge import Judge

CONTEXT_TOKENS = 1500
LONGEST_DRAFT, MOST_CITED = 700, 3
USUAL_OVERHEAD, USUAL_OUTPUT = 450, 100  # tokens: the instructions with the verdict's schema, and a verdict
NO_MODEL = "no model is set"
BELOW = "below the threshold"


@dataclass(frozen=True)
class Judgement:
    relevance: float | None = None
    draft: str | None = None
    cited: list[Remembered] = field(default_factory=list)
    fault: str | None = None  # why it cannot be posted at any threshold

    def objection(self, threshold: float) -> str | None:
        return self.fault or (BELOW if (self.relevance or 0) < threshold else None)


class Case:
    def __init__(self, message: Remembered, evidence: Evidence, *, opens: bool) -> None:
        self.message, self.evidence, self._opens = message, evidence, opens
        transcript, allowance = Transcript(), Allowance(CONTEXT_TOKENS)
        asked = allowance.take([message], 0.6)
        found = transcript.section("the evidence", allowance.take(evidence.entries, 1))
        self.prompt = found + transcript.section("the message", asked)
        self._sources = transcript.sources
        self.shown = list(transcript.sources)

    @property
    def likely_input(self) -> int:
        """In tokens."""
        return len(self.prompt.encode()) // BYTES_PER_TOKEN + USUAL_OVERHEAD

    async def judged(
        self, judge: Judge | None, guidance: str, meter: Meter, may_say: Callable[[str], bool]
    ) -> Judgement:
        if judge is None:
            return Judgement(cited=self.evidence.entries[:MOST_CITED], fault=NO_MODEL)
        try:
            verdict = await judge(self.prompt, guidance, meter)
        except DatabaseDown:
            raise
        except HearthError as error:
            return Judgement(fault="no budget left" if isinstance(error, BudgetSpent) else error.cause)
        if verdict is None:
            return Judgement(fault="the model gave no verdict")
        found = (self._sources.get(label) for label in dict.fromkeys(verdict.citations))
        cited = [entry for entry in found if entry and entry.key != self.message.key][:MOST_CITED]
        draft = " ".join(CITATION.sub("", redacted(verdict.draft)).split())
        faults = {
            "nothing to say": not (draft and verdict.relevance),
            "no valid citation": not cited,
            # It came past the gate for that decision alone.
            "it does not cite the decision": not self._opens and self.evidence.decision not in cited,
            "the draft is too long": len(draft) > LONGEST_DRAFT,
            "the draft trips the constitution": not may_say(draft[:LONGEST_DRAFT]),
        }
        fault = next((fault for fault, holds in faults.items() if holds), None)
        return Judgement(verdict.relevance, None if fault else draft, cited, fault)
