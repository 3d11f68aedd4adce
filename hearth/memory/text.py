"""Text as hearth stores it: fit for Postgres, and without secrets."""

import re
from functools import cache

from kingfisher_sdk import Rules, Scanner

LONGEST_TEXT = 100_000  # characters; more than any platform lets a message be
REDACTED = b"[redacted]"
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# Some services' keys look like these, and their rules go by a word nearby. People need them far more often as what
# they seem to be.
_HASH_OR_UUID = re.compile(rb"[0-9a-f]{40}|[0-9a-f]{64}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def storable(text: str) -> str:
    """JSON can carry a NUL or half a surrogate pair; a Postgres string cannot."""
    return _UNSTORABLE.sub("\ufffd", text)


def redacted(text: str) -> str:
    """Storable, with keys and tokens in the formats that Kingfisher's rules know taken out. It uses no network."""
    content = storable(text).encode()
    places = [finding.to_dict()["location"] for finding in secret_scanner().scan(content)]
    kept, position = [], 0
    for start, end in sorted((place["start_offset"], place["end_offset"]) for place in places):
        if end > position and not _HASH_OR_UUID.fullmatch(content, start, end):
            kept += [content[position:start], REDACTED] if start >= position else []
            position = end
    return b"".join([*kept, content[position:]]).decode(errors="replace")


@cache
def secret_scanner() -> Scanner:
    return Scanner(Rules(), base64=False)
