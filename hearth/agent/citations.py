"""Labels for the messages that a model is shown, and the way it cites them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Annotated

from pydantic import BeforeValidator

from hearth.memory.recall import Remembered

# [m3], and the spellings that models drift into: [m3, m5], [m3; 5], [^m3], 【m3】.
# A bare [3] may be an array index, and [M3] a milestone.
CITATION = re.compile(r" ?[\[【]\^?m\d{1,6}(?: ?[,;] ?m?\d{1,6})*[\]】]")
UNFINISHED_CITATION = re.compile(r" ?[\[【][\^m\d,; ]{0,40}$")
_WORD = re.compile(r"\w{5,}|\w*\d\w*")


def labels_in(citation: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", citation)]


def _labels(written: object) -> object:
    return labels_in(str(written)[:1000]) if isinstance(written, list | str | int) else written


def _label(written: object) -> object:
    return next(iter(labels_in(written[:20])), None) if isinstance(written, str) else written


# In a typed reply, where a model may write 2, "m2" or "[m2]".
Labels = Annotated[list[int], BeforeValidator(_labels)]
Label = Annotated[int | None, BeforeValidator(_label)]


class Sources:
    """Everything shown to the model in one answer. Nothing else can be cited."""

    def __init__(self, shown: Iterable[Remembered] = ()) -> None:
        """What another iterates over gets the labels that it had there."""
        self._labels: dict[int, int] = {}
        self._messages: dict[int, Remembered] = {}
        self._consulted: dict[int, Remembered] = {}
        for entry in shown:
            (self.consult if entry.kind == "summary" else self.add)(entry)

    def consult(self, entry: Remembered) -> None:
        """It went into the answer, but cannot be cited."""
        self._consulted[entry.key] = entry

    def add(self, message: Remembered) -> int:
        label = self._labels.setdefault(message.key, len(self._labels) + 1)
        self._messages[label] = message
        return label

    def get(self, label: int) -> Remembered | None:
        return self._messages.get(label)

    def __iter__(self) -> Iterator[Remembered]:
        only_consulted = (entry for key, entry in self._consulted.items() if key not in self._labels)
        return iter([*self._messages.values(), *only_consulted])

    def echoed_by(self, answer: str, question: Remembered) -> list[int]:
        """For a model that does not cite: the messages whose uncommon words its answer repeats, best first."""
        said, asked = _words(answer), _words(question.text)
        shared = {label: said & _words(m.text) for label, m in self._messages.items() if not m.own}
        spread = Counter(word for words in shared.values() for word in words)
        scores = {
            label: sum((0.5 if word in asked else 1) / spread[word] for word in words)
            for label, words in shared.items()
            if words - asked  # or it only repeats the question
        }
        best = sorted(scores, key=scores.__getitem__, reverse=True)[:3]
        return [label for label in best if scores[label] >= max(2, scores[best[0]] / 2)]


def _words(text: str) -> set[str]:
    return set(_WORD.findall(CITATION.sub("", text).casefold()))
