"""Text as hearth stores it: fit for Postgres, and without secrets."""

import re
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

LONGEST_TEXT = 100_000  # characters; more than any platform lets a message be
REDACTED = b"[redacted]"
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# Some services' keys look like these, and their rules go by a word nearby. People need them far more often as what
# they seem to be.
_HASH_OR_UUID = re.compile(rb"[0-9a-f]{40}|[0-9a-f]{64}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
# Kingfisher has no rule for the first two, and finds the others only as they stand in a configuration file.
_DISCORD_TOKEN = re.compile(rb"\b[MNO][\w-]{22,27}\.[\w-]{6}\.[\w-]{27,40}")
_HEARTH_TOKEN = re.compile(rb"hearth_[0-9a-f]{48}")
_AWS_KEY_ID = re.compile(rb"\b(?:AKIA|ASIA)[A-Z2-7]{16}\b")
_AWS_SECRET = re.compile(rb"(?<![\w/+])[A-Za-z0-9/+]{40}(?![\w/+])")


def storable(text: str) -> str:
    """JSON can carry a NUL or half a surrogate pair; a Postgres string cannot."""
    return _UNSTORABLE.sub("\ufffd", text)


def redacted(text: str) -> str:
    """Storable, with keys and tokens in the formats that Kingfisher's rules know taken out. It uses no network."""
    content = storable(text).encode()
    places = [finding.to_dict()["location"] for finding in secret_scanner().scan(content)]
    spans = [(place["start_offset"], place["end_offset"]) for place in places]
    spans += [found.span() for form in (_DISCORD_TOKEN, _HEARTH_TOKEN) for found in form.finditer(content)]
    if key_ids := [found.span() for found in _AWS_KEY_ID.finditer(content)]:
        spans += key_ids + [found.span() for found in _AWS_SECRET.finditer(content)]
    kept, position = [], 0
    for start, end in sorted(spans):
        if end > position and not _HASH_OR_UUID.fullmatch(content, start, end):
            kept += [content[position:start], REDACTED] if start >= position else []
            position = end
    return b"".join([*kept, content[position:]]).decode(errors="replace")


@cache
def secret_scanner() -> Scanner:
    from kingfisher_sdk import Rules, Scanner

    return Scanner(Rules(), base64=False)


def one_line(text: str, longest: int) -> str:
    words = " ".join(text.split())
    return words if len(words) <= longest else f"{words[: longest - 1]}…"
