"""Text as Postgres can hold it."""

import re

LONGEST_TEXT = 100_000  # characters; more than any platform lets a message be
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def storable(text: str, longest: int = LONGEST_TEXT) -> str:
    """JSON can carry a NUL or half a surrogate pair; a Postgres string cannot."""
    return _UNSTORABLE.sub("\ufffd", text[:longest])
