"""Answers from a channel's memory for someone who keeps the conversation themselves. Nothing of it is stored."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from hearth.actions.caller import Room
from hearth.agent.answer import Answer, Answerer
from hearth.agent.citations import CITATION, UNFINISHED_CITATION, labels_in
from hearth.agent.prompt import Question
from hearth.chat.conduct import Conduct
from hearth.chat.dialect import ZERO_WIDTH_SPACE
from hearth.chat.presentation import quotes
from hearth.errors import HearthError
from hearth.governance.meter import BudgetSpent
from hearth.memory import guidance, recall, vitality
from hearth.memory.recall import Remembered
from hearth.memory.text import redacted
from hearth.resonance.briefing import SHORT, briefing
from hearth.storage.database import DatabaseDown

# A front end renders Markdown and often HTML, and would fetch whatever an image names.
_FETCHES = re.compile(r"(?<=!)(?=\[)|(?<=<)(?=[a-zA-Z][^\s<>]*[\s/]|(?:style|script|svg)>)")


@dataclass(frozen=True)
class Said:
    text: str
    is_own: bool = False  # hearth's


@dataclass(frozen=True)
class Reply:
    markdown: str
    tokens_in: int
    tokens_out: int


async def ask(
    room: Room, answerer: Answerer, conduct: Conduct, talk: Sequence[Said], show: Callable[[str], None]
) -> Reply:
    """The last that was said is the question. `show` is given the answer so far, up to its last whole word."""
    caller, began, question = room.caller, time.monotonic(), await _question(room, talk)

    def show_draft(draft: Answer) -> None:
        safe = UNFINISHED_CITATION.sub("", conduct.safe_part(draft.markdown))
        show(_written(replace(draft, markdown=safe[: max(safe.rfind(" "), safe.rfind("\n"), 0)]))[0])

    async def record_review(**detail: object) -> None:
        await room.record(room.database, "review", room.verdict, None, **detail)

    async with caller.governance.budgets.meter(room.scope, "reply", caller.person.id) as meter:
        meter.is_new_question = True
        try:
            answer = await answerer.answer(question, meter, show_draft)
            answer = await conduct.review(answer, meter, record_review) if meter.charges else answer
        except DatabaseDown:
            raise
        except HearthError as error:
            action, outcome = ("refusal", "over_budget") if isinstance(error, BudgetSpent) else ("reply", "failed")
            await room.record(room.database, action, room.verdict, None, outcome=outcome, **meter.record())
            await meter.settle(room.database)
            raise
        (markdown, cited), shown = _written(answer, is_whole=True), [one for one in answer.sources if one.key > 0]
        evidence = {"shown": shown, "cited": cited, "dropped": answer.dropped}
        detail = {name: [entry.id for entry in entries] for name, entries in evidence.items()} | meter.record()
        detail |= {**answer.detail, "outcome": answer.outcome, "seconds": round(time.monotonic() - began, 3)}
        async with room.database.transaction() as transaction:
            await vitality.use(transaction, cited, datetime.now(UTC))
            await room.record(transaction, "reply", room.verdict, None, **detail)
            await meter.settle(transaction)
    written = sum(charge.output for charge in meter.charges)
    return Reply(markdown, meter.tokens - written, written)


async def _question(room: Room, talk: Sequence[Said]) -> Question:
    database, scope, person, now = room.database, room.scope, room.caller.person, datetime.now(UTC)
    latest, who = talk[-recall.THREAD_LENGTH :], (person.id, person.name or person.id)
    *earlier, asked = (  # keys below zero are no entry's, and keep them in order
        Remembered(
            key, scope.channel_id, 0, "message", "", None, *who, False, one.is_own, True, now, redacted(one.text)
        )
        for key, one in enumerate(latest, -len(latest))
    )
    around = replace(await recall.surroundings(database, scope, asked, None), thread=earlier)
    told, brief = await guidance.for_the_model(database, scope), await briefing(database, scope, now, SHORT)
    return Question(scope, asked, room.channel.title, around, guidance=told, briefing=str(brief))


def _written(answer: Answer, *, is_whole: bool = False) -> tuple[str, list[Remembered]]:
    """With citations numbered, and what they cite. A longer answer's text begins with a shorter one's."""
    numbers: dict[int, int] = {}

    def number(citation: re.Match[str]) -> str:
        labels = [label for label in labels_in(citation[0]) if (one := answer.sources.get(label)) and one.key > 0]
        return "".join(f" [{numbers.setdefault(label, len(numbers) + 1)}]" for label in labels)

    parts = [CITATION.sub(number, part) for part in [answer.markdown.strip(), *answer.notes * is_whole]]
    if is_whole:
        labels = list(dict.fromkeys([*numbers, *answer.quoted]))
        parts += [CITATION.sub(number, quote).strip() for quote in quotes(answer, labels)]
    cited = [entry for label in numbers if (entry := answer.sources.get(label))]
    return _FETCHES.sub(ZERO_WIDTH_SPACE, "\n\n".join(parts)), cited
