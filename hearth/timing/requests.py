"""Tells a request to schedule something from a question that mentions a time. When in doubt, it is a question."""

import re
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from hearth.timing.phrases import read_when
from hearth.timing.wish import AGAIN, Wish

Kind = Literal["reminder", "task"]
LONGEST_WHEN = 120  # characters

_POLITELY = r"(?:please,? )?(?P<asks>(?:can|could|would|will) you (?:please )?)?"
_OPENING = re.compile(rf"[\W_]{{0,20}}{_POLITELY}(?P<label>(?:schedule|routine|(?P<now>task)) ?: ?)?", re.I)
_REMIND = re.compile(r"(?:please )?remind me\b", re.I)
_ORDER = re.compile(
    r"(?:please )?(?:summari[sz]e|post|send|check|write|draft|review|report|compile|prepare|run|search|look|find|read|"
    r"fetch|collect|create|make|update|recap|give|tell|list|show)\b",
    re.I,
)
_ABOUT_WHAT = re.compile(r"$|[,:;–—-]|(?:to|that|about|of)\b", re.I)
_PAST = re.compile(r"\b(?:that|which|who|what|when|why|how|if|whether|yesterday|ago|last|earlier)\b", re.I)
_WONDERING = re.compile(r"\?|\b(?:any ideas?|how come|why)\W*(?:why)?$", re.I)
# Signs that more was said about when than was understood. Scheduling the rest alone would be wrong.
_QUALIFIER = re.compile(r"(?:between|until|till|except|starting|from|for|before|after|but|or|in|at|on|\d)\b", re.I)
_EXCEPTION = re.compile(r"\b(?:except|excluding|apart from|but not|unless|until|till|(?:between|from) \d)", re.I)
_DANGLING = re.compile(
    r"\bnext (?:month|year)\b|\b(?:from|before|after|by|of|to|and|or|next|month|\d+(?:st|nd|rd|th))$", re.I
)
_EVERY = re.compile(r"\b(?:every|each)", re.I)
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
    # With the time last, it may be part of the subject: "summarise the alerts that we get every night". And "weekly
    # report for the board" names what is wanted now.
    is_set_off = text[end:][:1] in (",", ":")
    if not (wish.every or wish.has_time) or _WONDERING.search(rest):
        return None
    if opening["label"] and is_set_off:
        is_order = not _QUALIFIER.match(rest)
    else:
        is_order = bool(_ORDER.match(rest)) and (is_set_off or (" " in text[:end] and not opening["now"]))
    return Request("task", AGAIN if wish.every and _EXCEPTION.search(rest) else wish, rest) if is_order else None


def _reminder(text: str) -> Request | None:
    wish, end = read_when(text)
    job = text[end:].lstrip()
    if not _ABOUT_WHAT.match(job):
        return None
    job = besides = job.lstrip(_PUNCTUATION)
    start = _when_at_the_end(job)
    is_doubtful = bool(end and _QUALIFIER.match(job))
    if start is not None and not wish.has_time:
        wish, besides = read_when(f"{text[:end]} {job[start:]}")[0], job[:start].rstrip(_PUNCTUATION)
        job, is_doubtful = job if end else besides, is_doubtful or bool(_DANGLING.search(besides))
    elif start is not None and wish.clocks and not wish.has_day:  # "at 10 to send the invoice on Friday"
        is_doubtful |= read_when(job, start)[0].has_day
    # "Remind me about the outage on Friday" and "remind me of what we said at 3" ask about the past.
    if not end and not job.lower().startswith("to ") and (not wish.has_time or _PAST.search(job, 1)):
        return None
    repeats = any(read_when(besides, found.start())[0].every for found in islice(_EVERY.finditer(besides), 10))
    is_doubtful |= repeats or bool(wish.every and _EXCEPTION.search(besides))
    return Request("reminder", AGAIN if is_doubtful else wish, job)


def _when_at_the_end(text: str) -> int | None:
    starts = (space.end() for space in re.compile(" ").finditer(text, max(0, len(text) - LONGEST_WHEN)))
    return next((start for start in starts if read_when(text, start)[1] == len(text)), None)
