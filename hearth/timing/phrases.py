"""Reads English about when, a phrase at a time: "every weekday", "at 9", "Berlin time"."""

import re
from collections.abc import Callable
from typing import Any

from hearth.memory.dates import MONTH, NUMBERS, WEEKDAYS, month_of
from hearth.timing.wish import AGAIN, NO_SUCH_DATE, ORDINALS, WORKDAYS, Clock, Wish
from hearth.timing.zones import NICKNAMES, zone_called

Found = dict[str, str]
Parts = dict[str, Any] | None  # fields of a Wish; None if it is not such a phrase after all

_NUMBERS = [*NUMBERS.split(), "eleven", "twelve"]
_NUMBER = "[0-9]{1,4}|" + "|".join(_NUMBERS[1:])
_UNITS = "sec(?:ond)?|min(?:ute)?|hour|hr|day|week|month|year"
_UNIT = f"(?P<unit>{_UNITS})s?"
_WEEKDAY = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in WEEKDAYS.split()) + "|tues|weds|thurs?"
_DAY, _YEAR = "(?P<day>[0-3]?[0-9])", "(?P<year>20[0-9]{2})"
_EVERY, _TH, _MONTHLY = "(?:every|each)", "(?:st|nd|rd|th)", "of (?:the|each|every) month"
_PART = "(?P<part>morning|afternoon|evening|night)"
_HALF = r"(?P<half>[ap])\.?m\.?"
_BETWEEN = re.compile(r"[ ,]*(?:(?:and|&) |/)?(?:on )?", re.IGNORECASE)
UNITS = {"s": "second", "m": "minute", "h": "hour", "d": "day", "w": "week", "mo": "month", "y": "year"}
ADVERBS = {"hourly": "hour", "daily": "day", "weekly": "week", "monthly": "month", "yearly": "year", "annually": "year"}


def _number(word: str) -> int:
    return int(word) if word.isdecimal() else {"other": 2, "a": 1, "an": 1}.get(word) or _NUMBERS.index(word)


def _unit(word: str) -> str:
    return UNITS.get(word[:2]) or UNITS[word[0]]


def _weekday(name: str) -> int:
    return [one[:3] for one in WEEKDAYS.split()].index(name[:3])


def _interval(found: Found) -> Parts:
    count = _number(found.get("count", "1"))
    return {"every": _unit(found["unit"]), "interval": count} if 0 < count < 1000 else None


def _ahead(found: Found) -> Parts:
    spans = re.findall(rf"({_NUMBER}|an?\b) ?([a-z]+)", found["spans"].replace(" and ", " "))
    return {"ahead": {_unit(unit): _number(count) for count, unit in spans}}


def _weekdays(found: Found) -> Parts:
    if name := found.get("first"):
        first, last = _weekday(name), _weekday(found.get("last", name))
        days = [(first + step) % 7 for step in range((last - first) % 7 + 1)]
    else:
        days = [5, 6] if "weekend" in found else WORKDAYS
    repeats = {"every": "week"} if found.keys() & {"every", "plural", "last"} else {}
    return {"weekdays": days, "which": found.get("which"), "interval": 2 if "other" in found else None, **repeats}


def _nth(found: Found) -> Parts:
    nth = next(number for number, word in ORDINALS.items() if found["nth"] in (word, f"{number}{word[-2:]}"))
    if found["what"] == "day":
        return {"every": "month", "day": nth}
    days = WORKDAYS if re.match("week|work|bus", found["what"]) else [_weekday(found["what"])]
    return {"every": "month", "nth": nth, "weekdays": days}


def _date(found: Found) -> Parts:
    name, day = found.get("month", ""), int(found["day"])
    month = month_of(name) if name else None
    if not 1 <= day <= 31 or month == 0:
        return {"doubt": NO_SUCH_DATE}
    return {"day": day, "month": month, "year": found.get("year"), "every": "month" if "monthly" in found else None}


def _slashed(found: Found) -> Parts:
    month, day = sorted((found["one"], found["other"]), key=int)
    if int(month) < int(day) <= 12:
        return {"doubt": "That date reads two ways. Say it like `3 April`."}
    return _date({**found, "month": month, "day": day})


def _clock(found: Found) -> Parts:
    hour, minute = _number(found["hour"]), int(found.get("minute", 0))
    if hour > (12 if "half" in found else 23):
        return None
    if "half" in found:
        return {"clocks": [Clock(hour=hour % 12 + 12 * (found["half"] == "p"), minute=minute)]}
    return {"clocks": [Clock(hour=hour, minute=minute, is_certain=hour > 12 or found["hour"][0] == "0")]}


def _zone(found: Found) -> Parts:
    return {"zone": zone} if (zone := zone_called(found["zone"])) else None


_SPAN = rf"(?:(?:{_NUMBER}|an?) (?:{_UNITS})s?|[0-9]{{1,4}} ?(?:mins?|hrs?|[smhdw]))"
_MINUTE = "(?P<minute>[0-5][0-9])"
_HOUR = "(?P<hour>[0-2]?[0-9]|" + "|".join(_NUMBERS[1:]) + ")"
_ABBREVIATIONS = "|".join(name for names in NICKNAMES.values() for name in names.split() if name.endswith("t"))
# The first form that matches is taken.
FORMS: list[tuple[str, Callable[[Found], Parts]]] = [
    (
        rf"(?:the |{_EVERY} )?(?P<nth>first|second|third|fourth|last|1st|2nd|3rd|4th) "
        rf"(?P<what>day|(?:week|work(?:ing)? ?|business )day|{_WEEKDAY}) {_MONTHLY}",
        _nth,
    ),
    (rf"{_EVERY} half(?: an)?[ -]hour", lambda _: {"every": "minute", "interval": 30}),
    (rf"{_EVERY} {_PART}", lambda found: {"every": "day", **found}),
    (rf"{_EVERY} (?:(?P<count>other|{_NUMBER}) ?)?{_UNIT}(?! ?day)", _interval),
    (f"(?P<word>{'|'.join(ADVERBS)})", lambda found: {"every": ADVERBS[found["word"]]}),
    ("everyday", lambda _: {"every": "day"}),
    (f"fortnightly|{_EVERY} fortnight", lambda _: {"every": "week", "interval": 2}),
    ("bi-?weekly", lambda _: {"doubt": "Is that twice a week, or `every 2 weeks`? Name the days too."}),
    (
        rf"(?:(?P<every>{_EVERY}) (?P<other>other )?|(?P<which>this|next) )?(?:(?P<weekend>weekend)|"
        rf"(?:week|work(?:ing)?|business) ?day|(?P<first>{_WEEKDAY})"
        rf"(?: ?(?:to|through|thru|-|–) ?(?P<last>{_WEEKDAY}))?)(?P<plural>s)?",
        _weekdays,
    ),
    (rf"{_YEAR}-(?P<month>[01][0-9])-(?P<day>[0-3][0-9])", _date),
    (rf"(?:the )?{_DAY}{_TH}? (?:of )?{MONTH}(?:,? {_YEAR})?", _date),
    (rf"{MONTH}\.? (?:the )?{_DAY}{_TH}?(?:,? {_YEAR})?(?!:[0-9])", _date),
    (rf"(?:the |{_EVERY} )?{_DAY}{_TH}(?P<monthly> {_MONTHLY})?", _date),
    ("the last day", lambda _: {"day": -1, "every": "month"}),
    (rf"(?P<one>[0-9]{{1,2}})/(?P<other>[0-9]{{1,2}})(?:/{_YEAR})?", _slashed),
    ("today", lambda _: {"ahead": {"day": 0}}),
    ("tonight", lambda _: {"ahead": {"day": 0}, "part": "night"}),
    (f"this {_PART}", lambda found: {"ahead": {"day": 0}, **found}),
    ("tomorrow|tmrw", lambda _: {"ahead": {"day": 1}, "which": "this"}),
    ("(?:the )?day after tomorrow", lambda _: {"ahead": {"day": 2}, "which": "this"}),
    ("next week", lambda _: {"which": "next week"}),
    ("in half an hour", lambda _: {"ahead": {"minute": 30}}),
    (rf"in (?P<spans>{_SPAN}(?:(?: and)? ?{_SPAN}){{0,3}})", _ahead),
    ("(?:at )?(?:12 )?(?:noon|midday)", lambda _: {"clocks": [Clock(hour=12)]}),
    ("(?:at )?(?:12 )?midnight", lambda _: {"clocks": [Clock(hour=0)]}),
    (rf"(?:at |@ ?)?{_HOUR}(?:[:.]{_MINUTE})? ?{_HALF}", _clock),
    (rf"(?:at |@ ?)?{_HOUR}:{_MINUTE}", _clock),
    (rf"(?:at |@ ?){_HOUR}(?:[.h]{_MINUTE}|h| o['’]?clock)?", _clock),
    (rf"(?:in the |at )?{_PART}s?", dict),
    (_HALF, lambda found: {"part": f"{found['half']}m"}),
    (r"\(?(?:in )?(?P<zone>(?:utc|gmt) ?[+-][0-9:]+|[a-z]+(?:/[\w+-]+){1,2})(?: time)?\)?", _zone),
    (r"\(?(?:in )?(?P<zone>[a-z]+(?: [a-z]+)??) time(?: ?zone)?\)?", _zone),
    (rf"\(?(?P<zone>utc|eastern|pacific|{_ABBREVIATIONS})\)?(?! ?[+-] ?[0-9])", _zone),
    (r"cst|ist|mst|aest|(?:utc|gmt) ?[+-][0-9:]+", lambda _: {"zone_in_doubt": True}),
    ("my (?:local )?time|local time", lambda _: {}),
]
_FORMS = [(re.compile(rf"(?:{pattern})(?![\w'’]|[:.][0-9])", re.I | re.A), read) for pattern, read in FORMS]
_ANOTHER_HOUR = re.compile(rf"(?<=[, ]){_HOUR}(?=[,:] | and |$| to )", re.I | re.A)  # "at 9 and 5"
MOST_PHRASES = 24


def read_when(text: str, start: int = 0) -> tuple[Wish, int]:
    """The phrases that follow each other from `start`, and where the last one ends. Spaces must be single."""
    said: dict[str, Any] = {}
    for _ in range(MOST_PHRASES):
        between = _BETWEEN.match(text, start)
        if between is None or (phrase := _phrase(text, between.end(), has_clock="clocks" in said)) is None:
            break
        parts, start = phrase
        _add(said, {name: value for name, value in parts.items() if value is not None})
    return Wish.model_validate(said), start


def only_when(text: str) -> Wish | None:
    """If the text is about when, and nothing else."""
    text = " ".join(text.split()).strip(" .!`")
    if len(text) > 200 or not text:
        return None
    for candidate in (text, f"at {text}", f"{text} time"):
        wish, end = read_when(candidate)
        if end == len(candidate):
            return wish
    return None


def _phrase(text: str, position: int, *, has_clock: bool) -> tuple[dict[str, Any], int] | None:
    for form, read in [*_FORMS, *[(_ANOTHER_HOUR, _clock)] * has_clock]:
        if match := form.match(text, position):
            parts = read({name: value.lower() for name, value in match.groupdict().items() if value})
            if parts is not None:
                return parts, match.end()
    return None


def _add(said: dict[str, Any], parts: dict[str, Any]) -> None:
    # As in "Monday at 9 and Friday at 5", and "every Monday and every other Friday".
    is_another_rule = "clocks" in said or ("every" in parts and said.get("interval") != parts.get("interval"))
    if "weekdays" in said and "weekdays" in parts and is_another_rule:
        said["doubt"] = AGAIN.doubt
    for name, value in parts.items():
        if name == "weekdays":
            said[name] = sorted({*said.get(name, []), *value})
        elif name == "clocks":
            said[name] = [*said.get(name, []), *value]
        elif name == "every" and {value, said.get(name)} == {"day", "week"} and "weekdays" in said | parts:
            said[name] = said[name] if said.get("interval", 1) > 1 else "week"  # "every day on weekdays"
        elif said.setdefault(name, value) != value:
            said["doubt"] = AGAIN.doubt
