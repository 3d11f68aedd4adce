"""Holds what a model wrote to the constitution, before anyone sees it."""

import html
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from hearth.agent.answer import Answer
from hearth.agent.citations import CITATION, UNFINISHED_CITATION
from hearth.chat.dialect import Dialect
from hearth.chat.markup import escape, render
from hearth.chat.turn import Turn
from hearth.errors import HearthError
from hearth.governance.bundle import Governance
from hearth.governance.constitution import Constitution, Principle
from hearth.governance.meter import Meter
from hearth.storage.database import DatabaseDown

if TYPE_CHECKING:
    from hearth.agent.writer import Writer

PLAIN = Dialect(limit=10**7)
MOST_HELD_BACK = 12  # words at the end of a draft
_MARKUP = re.compile(r"\]\([^()\n]{0,2000}(?:\)|$)|[*_~`\\\[\]]")
_UNFINISHED_ENTITY = re.compile(r"&#?\w{0,32}$")


class Conduct:
    def __init__(self, governance: Governance, constitution: Constitution, writer: Writer | None) -> None:
        self._governance = governance
        self._constitution = constitution
        self._writer = writer

    def safe_part(self, unfinished: str) -> str:
        """Nothing once it has tripped a trigger, and never words that may turn out to begin one."""
        if self._tripped_by(unfinished):
            return ""
        for _ in range(MOST_HELD_BACK):
            if not any(map(self._constitution.may_be_starting, _forms(unfinished))):
                return unfinished
            unfinished = "".join(unfinished.rsplit(None, 1)[:-1])
        return ""

    def passes(self, markdown: str) -> bool:
        return not self._tripped_by(markdown)

    async def reviewed(self, turn: Turn, answer: Answer) -> Answer:
        about = turn.duty.place, turn.access.person_id, turn.duty.question.id, turn.verdict
        record = partial(self._governance.audit.record, self._governance.database, "review", *about)
        return await self.review(answer, turn.meter, record)

    async def review(self, answer: Answer, meter: Meter, record: Callable[..., Awaitable[None]]) -> Answer:
        """The arguments in a request for approval cannot be revised: they would no longer be the call's."""
        if not (tripped := self._tripped_by(answer.markdown)):
            return answer
        allowed, why = None, {}
        if self._writer and all(principle.on_trigger == "review" for principle in tripped):
            try:
                allowed = await self._writer.review(answer.markdown, [one.rule for one in tripped], meter)
            except DatabaseDown:
                raise
            except HearthError as error:
                why = {"unreviewed": error.cause}
        if allowed not in (None, answer.markdown) and (
            answer.approval or any(one not in tripped for one in self._tripped_by(allowed or ""))
        ):
            allowed = None
        outcome = "refused" if allowed is None else "allowed" if allowed == answer.markdown else "revised"
        names, draft = [principle.name for principle in tripped], self._governance.audit.digest(answer.markdown)
        await record(principles=names, outcome=outcome, draft=draft, **why)
        if allowed is None:
            reason = f"could not be reviewed ({why['unreviewed']})" if why else "did not pass review"
            said = f"I am not posting my draft: it {reason} under this team's rule on {escape(' and '.join(names))}."
            return Answer(said, "withheld", detail={"review": outcome})
        return replace(answer, markdown=allowed, detail={**answer.detail, "review": outcome})

    def _tripped_by(self, markdown: str) -> list[Principle]:
        return self._constitution.tripped_by(_forms(markdown))


def _forms(markdown: str) -> list[str]:
    """As written, as posted, and as read aloud: markup can split a word, whether or not it is closed yet."""
    uncited = UNFINISHED_CITATION.sub("", CITATION.sub("", markdown))
    bare = _MARKUP.sub("", html.unescape(_UNFINISHED_ENTITY.sub("", uncited)))
    return [markdown, "\n".join(render([markdown], PLAIN, lambda _: None)), bare]
