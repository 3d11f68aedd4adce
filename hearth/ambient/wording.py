"""How a message is worded, with what it is about left out, so that what is learnt of it carries to any team."""

import re
from collections.abc import Container
from dataclasses import dataclass
from itertools import pairwise

from hearth.memory.terms import STOP_WORDS, UNSPACED
from hearth.memory.traits import asks

LONGEST = 600  # characters that are read
_GENERAL = """
    able actually advice afaik afternoon ah ahh already alright always anybody anymore anyone anything anyway anyways
    anywhere appreciate appreciated around ask asked asking aware aww back bad best better big brb btw bye called cant
    check cheers come cool correct couldn course currently depends didnt difference different doesnt done dont easy
    either else enough er erm error etc even evening ever every everybody everyone everything exactly example except
    experience explain fail failed fails familiar far figure find fine first fix fixed folks following found get gets
    getting give go going gonna good got great greetings guess guys ha haha happen happened happens hehe heh hello
    help hey hi hiya hm hmm hmmm hope howdy however huh idea ideas im indeed instead isnt issue issues ive keep kind
    know knows last let like likely little lol long look looked looking looks lot luck make many may maybe mean means
    meant might morning much must need needs never new next nice nobody nope normal nothing np oh ok okay one ones
    oops opinion people perhaps please pls plz point possible pretty probably problem problems put question questions
    quick quite rather read really reason recommend recommendations right said say says see seem seems seen shouldn
    since somebody someone something sometimes somewhere sorry sounds still stuff suggest suggestions supposed sure
    take tell thank thanks thats thing things think tho though thought thx time today told tried trouble true try
    trying two u um understand unless ur us use used using usually wait want wanted wants way weird welcome well whats
    whether without won wonder wondering wont work worked working works wouldn wow wrong ya yea yeah yep yes yesterday
    yet yo yup
"""
GENERAL = STOP_WORDS | frozenset(_GENERAL.split())
_TOKEN = re.compile(rf"https?://\S+|[{UNSPACED}]{{1,2}}|[:;][-']?[)(dp/]\B|[^\W_]+|\.\.+|[?？!,:;.`\"@/]")
_UNSEEN_NAME = re.compile(r"(?:@(?!here\b|channel\b|everyone\b)(\S+)|([^\s:,]{2,24}) ?[:,](?!//))(?:\s|$)")
_MENTION = re.compile(r"(?<!\S)@(?!here\b|channel\b|everyone\b)\w")
AROUND_NAMES = "@:,;.!?<>()'\"~*"


@dataclass(frozen=True, slots=True)
class Wording:
    named: list[str]  # of those who have spoken
    starts_with_name: bool
    may_start_with_name: bool  # of someone who has not
    mentions: bool
    is_for_someone: bool  # it starts with a platform's mention of them
    words: int
    general: int  # of those
    topic: frozenset[str]  # the others
    phrases: list[str]
    asks: bool
    is_latin: bool


def name_key(name: str) -> str:
    return name.strip(AROUND_NAMES).strip("_|^`-[]{}")


def wording_of(text: str, names: Container[str]) -> Wording:
    lowered = text[:LONGEST].casefold().replace("’", "'")
    pieces = lowered.split()
    keys = [name_key(piece.removesuffix("'s")) for piece in pieces]
    opening = _UNSEEN_NAME.match(lowered)
    # Someone may be called "help", and is not meant each time that the word is.
    is_name = [
        key in names and (key not in GENERAL or piece[0] == "@" or (place == 0 and piece[-1] == ":"))
        for place, (piece, key) in enumerate(zip(pieces, keys, strict=True))
    ]
    starts = bool(is_name and is_name[0])
    may_start = not starts and bool(opening and (opening[1] or opening[2] not in GENERAL))
    kept = [piece for piece, named in zip(pieces, is_name, strict=True) if not named]
    tokens = _TOKEN.findall(" ".join(kept[may_start:]))
    words = [token for token in tokens if token[0].isalnum()]
    letters = "".join(words)
    return Wording(
        [key for key, named in zip(keys, is_name, strict=True) if named],
        starts,
        may_start,
        bool(_MENTION.search(lowered)),
        bool(_MENTION.match(lowered)),
        max(0, len(words) - lowered.count("'"), len(kept) - may_start),
        sum(word in GENERAL for word in words),
        frozenset(word[:6] for word in words if word not in GENERAL and (len(word) > 2 or not word.isascii())),
        _phrases(tokens),
        asks(lowered),
        2 * len(letters.encode("ascii", "ignore")) >= len(letters),
    )


def _phrases(tokens: list[str]) -> list[str]:
    shapes = ["^"]
    for token in tokens:
        shape = token if token in GENERAL else "URL" if "://" in token else "W" if token[0].isalnum() else token[:2]
        if shape != shapes[-1]:
            shapes.append(shape)
    shapes.append("$")
    early = [f"^~{shape}" for shape in shapes[1:5]]
    return [*{*shapes, *map(" ".join, pairwise(shapes)), " ".join(shapes[:3]), *early}]
