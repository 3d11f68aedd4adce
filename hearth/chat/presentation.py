"""An answer as a platform shows it: citations numbered and linked, sources quoted where needed."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from hearth.agent.answer import Answer
from hearth.agent.citations import CITATION, UNFINISHED_CITATION
from hearth.amounts import quantity
from hearth.chat.adapter import Adapter
from hearth.chat.dialect import DRAFT_MARK, MARKDOWN, Dialect
from hearth.chat.markup import escape, render
from hearth.chat.outbox import Part
from hearth.chat.turn import Turn
from hearth.events import Place
from hearth.memory.directory import CONSOLE
from hearth.memory.recall import Remembered
from hearth.memory.text import redacted

LONGEST_QUOTE = 400
MOST_MESSAGES = 20
MOST_BEFORE_A_FILE = 2
MENTION_ROOM, PREVIEW = 50, 1000  # characters
ATTACHED = "_The whole of it is in the attached file._"
SPANS = [("year", 365), ("month", 30), ("week", 7), ("day", 1)]


@dataclass(frozen=True)
class Presented:
    parts: list[Part]
    cited: list[Remembered]


class _Citer:
    """Numbers sources in the order in which they are first cited."""

    def __init__(self, answer: Answer, adapter: Adapter, turn: Turn, dialect: Dialect) -> None:
        self._answer, self._adapter, self._turn, self._dialect = answer, adapter, turn, dialect
        self.cited: dict[int, tuple[int, Remembered]] = {}
        self.unlinked: list[int] = []

    def __call__(self, label: int) -> str | None:
        source = self._answer.sources.get(label)
        if source is None:
            return None
        number, _ = self.cited.setdefault(label, (len(self.cited) + 1, source))
        if url := self._link(source):
            dialect, file = self._dialect, source.title if source.kind == "passage" else None
            name = ": " + dialect.text(re.sub(r"[^\w .-]", "", file)[:60]) if file else ""
            return dialect.citation(f"{number}{name}", url)
        self.unlinked.append(label)
        return f"[{number}]"

    def _link(self, source: Remembered) -> str | None:
        thread, message_id = source.said_at or (None, None)
        here = self._turn.duty.place.channel
        channel = self._turn.elsewhere.get(source.channel_id, here)
        if here.platform == CONSOLE:  # it has a page for every entry
            return self._adapter.link(Place(channel), source.id)
        if message_id is None or (channel.platform, channel.workspace) != (here.platform, here.workspace):
            return None
        return self._adapter.link(Place(channel, thread), message_id)


def present(answer: Answer, adapter: Adapter, turn: Turn) -> Presented:
    dialect = (
        replace(adapter.dialect, limit=adapter.dialect.limit - MENTION_ROOM) if answer.mention else adapter.dialect
    )
    cite, file = _Citer(answer, adapter, turn, dialect), None
    messages = _whole(answer, dialect, cite) or ["The model gave no usable answer. Try other words."]
    if answer.file and len(messages) > MOST_BEFORE_A_FILE:
        file = "\n\n".join(_whole(answer, MARKDOWN, _Citer(answer, adapter, turn, MARKDOWN)))
        preview = render([answer.markdown[: 4 * PREVIEW]], replace(dialect, limit=PREVIEW), cite)[:1]
        closing = render([ATTACHED, *answer.notes], replace(dialect, limit=dialect.limit - PREVIEW - 2), cite)
        messages = ["\n\n".join([*preview, closing[0]]), *closing[1:]]
    messages = within_reason(messages)
    asks = answer.approval if adapter.has_buttons else None
    parts = [Part(position, body) for position, body in enumerate(messages, 1)]
    if asks:  # a message of their own, which can be replaced by the decision
        [body] = render([f"Run it? (Replying `@hearth approve {asks}` works too.)"], dialect, cite)
        parts.append(Part(len(parts) + 1, body, approval=asks))
    parts += [Part(len(parts) + 1, file, file=answer.file)] if file else []
    remembered = redacted(CITATION.sub("", answer.markdown))  # labels mean nothing outside their own prompt
    parts[0] = replace(parts[0], remembered=remembered, mention=answer.mention, title=answer.title)
    return Presented(parts, [source for _, source in cite.cited.values()])


def within_reason(messages: list[str]) -> list[str]:
    cut_off = f"The answer is cut off here: it would not fit in {MOST_MESSAGES} messages."
    return [*messages[: MOST_MESSAGES - 1], cut_off] if len(messages) > MOST_MESSAGES else messages


def _whole(answer: Answer, dialect: Dialect, cite: _Citer) -> list[str]:
    documents = [answer.markdown, *quotes(answer, answer.quoted), *answer.notes]
    messages = render(documents, dialect, cite)
    footnotes = quotes(answer, [label for label in dict.fromkeys(cite.unlinked) if label not in answer.quoted])
    dated = [source for _, source in cite.cited.values()] if answer.outcome in ("answered", "quoted") else []
    extras = [*footnotes, *_age_note(dated)]
    return render([*documents, *extras], dialect, cite) if extras else messages


def present_draft(answer: Answer, adapter: Adapter, turn: Turn) -> str | None:
    """As much of an unfinished answer as fits in one message."""
    dialect = replace(adapter.dialect, limit=adapter.dialect.limit - 2)
    markdown = dialect.draft(UNFINISHED_CITATION.sub("", answer.markdown[: dialect.limit]))
    messages = render([markdown], dialect, _Citer(answer, adapter, turn, dialect))
    return f"{messages[0]} {DRAFT_MARK}" if messages else None


def quotes(answer: Answer, labels: list[int]) -> list[str]:
    found = []
    for label in labels:
        source = answer.sources.get(label)
        assert source
        words = " ".join(source.text.split())
        words = words if len(words) <= LONGEST_QUOTE else words[:LONGEST_QUOTE].rsplit(" ", 1)[0] + " …"
        speaker = escape(" ".join(source.author.split()))
        what = {"memory": f" saved a {source.title}", "passage": f" in {escape(source.title or '')}"}.get(
            source.kind, ""
        )
        found.append(f"[m{label}] {speaker}{what}, {source.sent_at:%Y-%m-%d %H:%M} UTC\n> {escape(words)}")
    return found


def _age_note(cited: list[Remembered]) -> list[str]:
    """Today's talk needs none."""
    days = sorted((datetime.now(UTC) - source.sent_at).days for source in cited)
    if not days or days[-1] < 1:
        return []
    return [f"_The evidence is {' to '.join(dict.fromkeys(map(_span, (days[0], days[-1]))))} old._"]


def _span(days: int) -> str:
    unit, length = next((unit, length) for unit, length in SPANS if days >= 2 * length or length == 1)
    return quantity(days // length, f"{unit}s") if days else "hours"
