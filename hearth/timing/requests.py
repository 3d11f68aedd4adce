"""Tells a request to schedule something from a question that mentions a time. When in doubt, it is a question."""

import re
from dataclasses import dataclass
from typing import Literal

from hearth.timing.phrases import read_when
from hearth.timing.wish import Wish

Kind = Literal["reminder", "task"]
LONGEST_WHEN = 120  # characters

_POLITELY = r"(?:please,? )?(?P<asks>(?:can|could|would|will) you (?:please )?)?"
_OPENING = re.compile(rf"[\W_]{{0,20}}{_POLITELY}(?P<label>(?:schedule|routine|task) ?: ?)?", re.I)
_REMIND = re.compile(r"(?:please )?remind me\b", re.I)
_ORDER = re.compile(
    r"(?:please )?(?:summari[sz]e|post|send|check|write|draft|review|report|compile|prepare|run|search|look|find|read|"
    r"fetch|collect|create|make|update|recap|give|tell|(?P<asking>list|show))\b",
    re.I,
)
_ABOUT_WHAT = re.compile(r"$|[,:;–—-]|(?:to|that|about|of)\b", re.I)
_CLAUSE = re.compile(r"\b(?:that|which|who|what|when|why|how|if|whether)\b", re.I)
_REPEATING = re.compile(r"(?:every|each|daily|weekly|monthly)\b", re.I)
# What begins a phrase about when that was not understood. Scheduling the rest alone would be wrong.
_QUALIFIER = re.compile(r"(?:between|until|till|except|starting|from|for|before|after|but|or|in|at|on|\d)\b", re.I)
_PUNCTUATION = " ,:;–—-"


@dataclass(frozen=True)
class Request:
    kind: Kind
    wish: Wish
    job: str


def request_in(message: str) -> Request | None:
    text = " ".join(message.split())
    opening = _OPENING.match(text)
    assert opening
    if text.endswith(("?", "？")) and not opening["asks"]:
        return None
    text = re.sub(r"(?:,? please)?[.!?]{0,9}$", "", text[opening.end() :], count=1, flags=re.I)
    wish, end = read_when(text)
    rest = text[end:].lstrip(_PUNCTUATION)
    if reminding := _REMIND.match(rest):
        return _reminder(f"{text[:end]}{rest[reminding.end() :]}".strip())
    if not end:
        return _order_then_when(text)
    is_set_off = text[end:][:1] in (",", ":")
    is_order = _ORDER.match(rest) or (opening["label"] and is_set_off and not _QUALIFIER.match(rest))
    # "Weekly report for the board" and "morning update" name what is wanted now.
    is_a_name = not (is_set_off or " " in text[:end] or wish.clocks)
    return Request("task", wish, rest) if is_order and (wish.every or wish.has_time) and not is_a_name else None


def _reminder(text: str) -> Request | None:
    wish, end = read_when(text)
    job = text[end:].lstrip()
    if not _ABOUT_WHAT.match(job):
        return None
    job = job.lstrip(_PUNCTUATION)
    if not wish.has_time and (start := _when_at_the_end(job)) is not None:
        wish, job = read_when(f"{text[:end]} {job[start:]}")[0], job if end else job[:start].rstrip(_PUNCTUATION)
    # "Remind me about the outage on Friday" and "remind me of what we said at 3" ask about the past.
    looks_back = not end and not job.lower().startswith("to ") and (not wish.has_time or _CLAUSE.search(job, 1))
    return None if looks_back else Request("reminder", wish, job)


def _order_then_when(text: str) -> Request | None:
    """Not "list the jobs that run every day at 9"."""
    order = _ORDER.match(text)
    if not order or order["asking"] or (start := _when_at_the_end(text)) is None or _CLAUSE.search(text, 0, start):
        return None
    wish, _ = read_when(text, start)
    is_routine = wish.every and wish.has_time and _REPEATING.search(text, start)
    return Request("task", wish, text[:start].rstrip(_PUNCTUATION)) if is_routine else None


def _when_at_the_end(text: str) -> int | None:
    starts = (space.end() for space in re.compile(" ").finditer(text, max(0, len(text) - LONGEST_WHEN)))
    return next((start for start in starts if read_when(text, start)[1] == len(text)), None)
