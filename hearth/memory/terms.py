"""Breaks text into the terms that keyword search goes by.

Stored terms are hashed together with their channel. That gives every channel posting lists of its own in one index, so
a small channel is searched as quickly, and its words weighed as truly, as if it were alone.
"""

import re
import unicodedata
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

import Stemmer

_STOP_WORDS = """
    a about after again all also am an and any are as at be because been before being both but by ca can could d did
    didn do does doesn doing don for from had has have having he her here hers herself him himself his how i if in into
    is isn it its itself just ll m me my myself n no nor not now of on once only or other our ours own re s she should
    so some such t than that the their theirs them themselves then there these they this those through to too until ve
    very was wasn we were what when where which while who whom whose why will with wo would you your yours yourself
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())
# Questions use a verb's plain form and stories its past, which no stemmer can undo.
_IRREGULAR = """
    ate:eat began:begin bought:buy broke:break broken:break brought:bring built:build came:come caught:catch
    children:child chose:choose chosen:choose drew:draw drove:drive fell:fall felt:feel flew:fly forgot:forget
    found:find gave:give given:give gone:go got:get grew:grow heard:hear held:hold kept:keep knew:know led:lead
    lost:lose made:make met:meet paid:pay people:person ran:run said:say sang:sing saw:see seen:see sent:send sold:sell
    spent:spend spoke:speak taken:take taught:teach thought:think threw:throw told:tell took:take went:go won:win
    wore:wear written:write wrote:write
"""
_PLAIN_FORM = dict(pair.split(":") for pair in _IRREGULAR.split())
# Han, kana, Hangul and Thai, where words have no spaces between them, or endings glued on.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
_LETTER = rf"[^\W_{UNSPACED}]"
_TOKEN = re.compile(rf"[{UNSPACED}]+|{_LETTER}+(?:(?:_+|[-./:]){_LETTER}+)*")
_IS_UNSPACED = re.compile(f"[{UNSPACED}]").match
_JOINT = re.compile(r"[-_./:]+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ACCENT = re.compile("[\u0300-\u036f]")
_UNACCENTED = str.maketrans("øØłŁđĐı", "oOlLdDi")
LONG_WORD = 8  # shorter words are not searched for substrings
SHORTEST_SUBSTRING = 4
LONGEST_TOKEN = 200


@dataclass(frozen=True, slots=True)
class Indexed:
    terms: list[int]
    shape: int  # the same for texts that differ only in numbers, case or punctuation
    long_words: str | None


def tokens(text: str) -> list[str]:
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text)).translate(_UNACCENTED)
        text = unicodedata.normalize("NFC", text)
    return _TOKEN.findall(text)


def terms_of(text: str) -> list[str]:
    """Each once, in order."""
    return list(dict.fromkeys(term for token in tokens(text) for term in token_terms(token)))


def token_terms(token: str) -> tuple[str, ...]:
    if _IS_UNSPACED(token):
        pairs = [token[start : start + 2] for start in range(len(token) - 1)]
        return (*pairs, *(sign for sign in token if sign >= "\u3400" or not pairs))
    return _word_terms(token[:LONGEST_TOKEN])


@lru_cache(maxsize=20_000)
def _word_terms(token: str) -> tuple[str, ...]:
    """An identifier counts whole and by its parts: ERR_POOL_EXHAUSTED, poolExhausted, zx-4471."""
    parts = [part.casefold() for piece in _JOINT.split(token) for part in _HUMP.split(piece)]
    words = [_PLAIN_FORM.get(part, part) for part in parts if part not in STOP_WORDS]
    words += ["".join(parts)] if len(parts) > 1 else []
    return tuple(Stemmer.Stemmer("english", 0).stemWords(words))  # a stemmer cannot be shared by threads


def speaker_terms(name: str) -> list[str]:
    return [f"@{term}" for term in terms_of(name)]


def date_term(month: int, day: int | None = None) -> str:
    return f"#{month}-{day or ''}"


def hashed(channel_id: int, terms: Iterable[str]) -> list[int]:
    salt = zlib.crc32(b"%d " % channel_id)
    return [zlib.crc32(term.encode(), salt) - 2**31 for term in terms]


def index(channel_id: int, text: str, speaker: str, sent_at: datetime) -> Indexed:
    found = tokens(text)
    words = {term for token in found for term in token_terms(token)}
    day = sent_at.astimezone(UTC)
    about = [*speaker_terms(speaker), date_term(day.month), date_term(day.month, day.day)]
    shape = " ".join(sorted(word for word in words if word.isalpha())) or text
    long_words = {token.casefold() for token in found if len(token) >= LONG_WORD and not _IS_UNSPACED(token)}
    return Indexed(hashed(channel_id, [*words, *about]), hashed(0, [shape])[0], " ".join(sorted(long_words)) or None)
