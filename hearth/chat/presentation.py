"""An answer as a platform shows it: citations numbered and linked, sources quoted where needed."""

from dataclasses import dataclass, replace

from hearth.agent.answer import Answer
from hearth.agent.citations import CITATION, UNFINISHED_CITATION
from hearth.chat.adapter import Adapter
from hearth.chat.markup import escape, render
from hearth.events import Channel, Place
from hearth.memory.recall import Remembered

# Ends a message that is still being written. After a crash, it is how a draft is told from an answer.
DRAFT_MARK = "▍"
LONGEST_QUOTE = 400
MOST_MESSAGES = 20


@dataclass(frozen=True)
class Presented:
    messages: list[str]
    cited: list[Remembered]
    remembered: str  # what memory keeps: labels mean nothing outside their own prompt


class _Citer:
    """Numbers sources in the order in which they are first cited."""

    def __init__(self, answer: Answer, adapter: Adapter, channel: Channel) -> None:
        self._answer, self._adapter, self._channel = answer, adapter, channel
        self.cited: dict[int, tuple[int, Remembered]] = {}
        self.unlinked: list[int] = []

    def __call__(self, label: int) -> str | None:
        source = self._answer.sources.get(label)
        if source is None:
            return None
        number, _ = self.cited.setdefault(label, (len(self.cited) + 1, source))
        if url := self._adapter.link(Place(self._channel, source.thread), source.id):
            return self._adapter.dialect.citation(number, url)
        self.unlinked.append(label)
        return f"[{number}]"


def present(answer: Answer, adapter: Adapter, channel: Channel) -> Presented:
    cite = _Citer(answer, adapter, channel)
    documents = [answer.markdown, *_quotes(answer, answer.quoted), *answer.notes]
    messages = render(documents, adapter.dialect, cite)
    if footnotes := [label for label in dict.fromkeys(cite.unlinked) if label not in answer.quoted]:
        messages = render([*documents, *_quotes(answer, footnotes)], adapter.dialect, cite)
    if len(messages) > MOST_MESSAGES:
        messages[MOST_MESSAGES - 1 :] = [f"The answer is cut off here: it would not fit in {MOST_MESSAGES} messages."]
    return Presented(
        messages or ["The model gave no usable answer. Try other words."],
        [source for _, source in cite.cited.values()],
        CITATION.sub("", answer.markdown),
    )


def present_draft(answer: Answer, adapter: Adapter, channel: Channel) -> str | None:
    """As much of an unfinished answer as fits in one message."""
    dialect = replace(adapter.dialect, limit=adapter.dialect.limit - 2)
    markdown = dialect.draft(UNFINISHED_CITATION.sub("", answer.markdown[: dialect.limit]))
    messages = render([markdown], dialect, _Citer(answer, adapter, channel))
    return f"{messages[0]} {DRAFT_MARK}" if messages else None


def _quotes(answer: Answer, labels: list[int]) -> list[str]:
    quotes = []
    for label in labels:
        source = answer.sources.get(label)
        assert source
        words = " ".join(source.text.split())
        words = words if len(words) <= LONGEST_QUOTE else words[:LONGEST_QUOTE].rsplit(" ", 1)[0] + " …"
        speaker = escape(" ".join(source.author.split()))
        quotes.append(f"[m{label}] {speaker}, {source.sent_at:%Y-%m-%d %H:%M} UTC\n> {escape(words)}")
    return quotes
