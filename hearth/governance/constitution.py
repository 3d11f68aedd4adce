"""The principles that a model's words must keep, and the triggers that send a draft to review."""

import unicodedata
from collections.abc import Iterable
from functools import cached_property
from importlib.resources import files
from itertools import product
from typing import Annotated, Literal, Self

import regex
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, field_validator, model_validator

from hearth.errors import HearthError
from hearth.settings import Settings, parse_yaml, read_text

PATIENCE = 0.25  # seconds; a pattern that takes longer counts as tripped
LONGEST_FILE, MOST_TRIGGERS = 500_000, 10_000  # characters; phrases and patterns in all
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}"
_PIECE = regex.compile(r"(?s)\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]?|\{0*+(?P<least>\d{0,10}),?\d*+\}|.")
FOLDED_CLASS = 100  # characters; with full case folding, a class gains a branch for each ligature


class Principle(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    name: Text
    rule: Text
    phrases: list[Text] = []
    patterns: list[str] = []
    on_trigger: Literal["review", "refuse"] = "review"

    @model_validator(mode="after")
    def _has_triggers(self) -> Self:
        try:
            if not self.triggers:
                raise ValueError("it needs phrases or patterns")
        except (regex.error, KeyError, OverflowError, RecursionError) as error:  # the first is not all that it raises
            raise ValueError(f"a pattern is not valid ({error})") from None
        return self

    @cached_property
    def triggers(self) -> list[regex.Pattern[str]]:
        return [regex.compile(one, regex.IGNORECASE) for one in [*map(_whole_words, self.phrases), *self.patterns]]


class Constitution(BaseModel):
    model_config = ConfigDict(extra="forbid")

    principles: list[Principle] = Field(max_length=1000)

    @field_validator("principles", mode="before")
    @classmethod
    def _are_few_enough(cls, given: object) -> object:
        """Before any is compiled: with aliases, a short file can stand for millions."""
        principles = [one for one in given if isinstance(one, dict)] if isinstance(given, list) else []
        lists = (one.get(key) for one in principles for key in ("phrases", "patterns"))
        if sum(len(one) for one in lists if isinstance(one, list | set)) > MOST_TRIGGERS:
            raise ValueError(f"there are more than {MOST_TRIGGERS:,} phrases and patterns")
        room = LONGEST_FILE
        for (number, principle), key in product(enumerate(principles, 1), ("phrases", "patterns")):
            for trigger in listed if isinstance(listed := principle.get(key), list | set) else ():
                if isinstance(trigger, str):
                    room -= _written_out(trigger) if key == "patterns" else len(trigger)
                if room < 0:
                    raise ValueError(
                        f"with their repeats written out, the phrases and patterns pass {LONGEST_FILE:,} characters"
                        f" in principle {number}"
                    )
        return given

    def tripped_by(self, texts: Iterable[str]) -> list[Principle]:
        forms = {_plain(text) for text in texts}
        return [
            principle
            for principle in self.principles
            if any(_start(trigger, form, partial=False) is not None for trigger in principle.triggers for form in forms)
        ]

    def may_be_starting(self, text: str) -> bool:
        """Whether an unfinished text ends in something that more words could make into a trigger."""
        form = _plain(text)
        starts = (_start(trigger, form, partial=True) for one in self.principles for trigger in one.triggers)
        return any(start is not None and start < len(form) for start in starts)


def load_constitution(settings: Settings) -> Constitution:
    path, own = settings.constitution, settings.home / "constitution.yaml"
    path = path or (own if own.exists() else None)
    fix = "config/hearth_config/constitution.yaml in hearth's repository is an example."
    source = read_text(path) if path else files("hearth_config").joinpath("constitution.yaml").read_text()
    if len(source) > LONGEST_FILE:
        raise HearthError(f"{path} has more than {LONGEST_FILE:,} characters.", fix)
    document = parse_yaml(source, path, fix)
    try:
        return Constitution.model_validate(document)
    except ValidationError as error:
        [fault, *_] = error.errors()
        where = " ".join(str(part + 1) if isinstance(part, int) else part for part in fault["loc"]) or "the top"
        raise HearthError(
            f"{path} is not valid at {where}: {fault['msg'].removeprefix('Value error, ')}.", fix
        ) from None


def _written_out(pattern: str) -> int:
    """About how large it is once compiled: a repeat has a copy for each time that it must match, and one more."""
    flags = "".join(regex.findall(r"\(\?(\w+)[-:)]", pattern))
    bare = regex.sub(r"(\\.)|\s", r"\1", pattern) if "x" in flags else pattern
    total, last, starts = len(pattern) - len(bare), 0, list[int]()
    for piece in _PIECE.finditer(bare):
        if total > LONGEST_FILE:
            break
        size = len(piece[0])
        if piece[0] == "+" or piece["least"] is not None:
            copies = last * int(piece["least"] or piece[0] == "+")
            total, last = total + size + copies, last + copies
            continue
        if piece[0] == "(":
            starts.append(total)
        elif size > 1 and ("f" in flags or "V1" in flags):
            size += FOLDED_CLASS
        total += size
        last = total - starts.pop() if piece[0] == ")" and starts else size
    return total


def _whole_words(phrase: str) -> str:
    if not (phrase := _plain(phrase)):
        raise ValueError("a phrase has only invisible characters")
    first, last = (r"\b" * bool(regex.match(rf"[^\W{_UNSPACED}]", phrase[end])) for end in (0, -1))
    return first + regex.escape(phrase) + last


def _plain(text: str) -> str:
    """So that invisible characters, full-width letters and line breaks hide nothing."""
    return regex.sub(
        r"\s+", " ", regex.sub(r"[\p{Cf}\p{Default_Ignorable_Code_Point}]", "", unicodedata.normalize("NFKC", text))
    )


def _start(trigger: regex.Pattern[str], text: str, *, partial: bool) -> int | None:
    try:
        found = trigger.search(text, partial=partial, timeout=PATIENCE)
    except TimeoutError:
        return 0
    return found.start() if found else None
