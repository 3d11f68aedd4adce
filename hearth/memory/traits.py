"""What kind of thing a text says, worked out once when it is stored."""

import re
from enum import IntFlag, auto

from hearth.memory.dates import MONTHS, UNIT_DAYS, WEEKDAYS

_RELATIVE_TIMES = "yesterday today tomorrow tonight ago last next since recently weekend"
_TIME_WORDS = frozenset([*f"{MONTHS} {WEEKDAYS} {_RELATIVE_TIMES}".split(), *UNIT_DAYS, *(f"{u}s" for u in UNIT_DAYS)])
_FIRST_PERSON = frozenset(["i", "my", "me", "we", "our"])
_WORD = re.compile("[a-z]+")


class Trait(IntFlag):
    TELLS_TIME = auto()
    IS_PERSONAL = auto()
    ASKS = auto()
    ENDS_ASKING = auto()


def asks(text: str) -> bool:
    return "?" in text or "？" in text


def traits_of(text: str) -> int:
    words = set(_WORD.findall(text[:1000].lower()))
    found = (words & _TIME_WORDS, words & _FIRST_PERSON, asks(text), text.endswith(("?", "？")))
    return sum(1 << bit for bit, has in enumerate(found) if has)
