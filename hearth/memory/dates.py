"""Finds the days that English text names: "last Tuesday", "in March", "3 June 2023", "2 weeks ago"."""

import calendar
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial

MONTHS = "january february march april may june july august september october november december"
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
NUMBERS = "zero one two three four five six seven eight nine ten"
UNIT_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}
# The least and the most that each can mean.
ROUGHLY = {"couple": ("2", "3"), "few": ("2", "4"), "several": ("3", "6")}

MONTH = "(?P<month>" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS.split()) + "|sept)"
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)[0-9]{2})"
_UNIT = "(?P<unit>day|week|month|year)s?"
COUNT = "(?P<count>[0-9]{1,4}|an?|" + NUMBERS.replace(" ", "|") + ")"


@dataclass(frozen=True, slots=True)
class Period:
    first: date
    last: date
    any_year: bool = False  # none was given: the dates are the latest that fit

    def days_outside(self, day: date) -> int:
        """0 within it, negative before it, positive after it."""
        if not self.any_year:
            return min(0, (day - self.first).days) + max(0, (day - self.last).days)
        years = [year for year in (day.year - 1, day.year, day.year + 1) if 1 <= year <= 9999]
        fits = (Period(_same_day(self.first, year), _same_day(self.last, year)) for year in years)
        return min((period.days_outside(day) for period in fits), key=abs)


Reader = Callable[[dict[str, str], date], Period]  # from a form's groups, and today


def month_of(name: str) -> int:
    """From its name, whole or cut short, or its number."""
    return int(name) if name.isdecimal() else [full[:3] for full in MONTHS.split()].index(name[:3]) + 1


def count_of(word: str) -> int:
    return int(word) if word.isdecimal() else NUMBERS.split().index(word) if word not in ("a", "an") else 1


def _same_day(day: date, year: int) -> date:
    return date(year, day.month, min(day.day, calendar.monthrange(year, day.month)[1]))


def _month(year: int, month: int) -> Period:
    return Period(date(year, month, 1), date(year, month, calendar.monthrange(year, month)[1]))


def _by_calendar(found: dict[str, str], today: date) -> Period:
    month = month_of(found["month"])
    day = int(found["day"]) if found.get("day") else None
    year = int(found.get("year") or today.year - ((month, day or 1) > (today.month, today.day)))
    period = _month(year, month) if day is None else Period(date(year, month, day), date(year, month, day))
    return Period(period.first, period.last, any_year=not found.get("year"))


def _by_year(found: dict[str, str], _: date) -> Period:
    return Period(date(int(found["year"]), 1, 1), date(int(found["year"]), 12, 31))


def _by_weekday(found: dict[str, str], today: date) -> Period:
    back = (today.weekday() - WEEKDAYS.split().index(found["weekday"])) % 7
    day = today - timedelta(back or (7 if found.get("last") else 0))
    return Period(day, day)


def _by_name(found: dict[str, str], today: date) -> Period:
    day = today - timedelta(found["name"] in ("yesterday", "last night"))
    return Period(day, day)


def _this_or_last(found: dict[str, str], today: date) -> Period:
    back = found["which"] == "last"
    if found["unit"] == "year":
        return _by_year({"year": str(today.year - back)}, today)
    if found["unit"] == "month":
        day = today.replace(day=1) - timedelta(back)
        return _month(day.year, day.month)
    monday = today - timedelta(today.weekday() + 7 * back)
    return Period(monday, monday + timedelta(6))


def _ago(found: dict[str, str], today: date) -> Period:
    unit = UNIT_DAYS[found["unit"]]
    day = today - timedelta(count_of(found["count"]) * unit)
    return Period(day - timedelta(unit // 2), day + timedelta(unit // 2))


def _roughly_ago(found: dict[str, str], today: date) -> Period:
    fewest, most = ROUGHLY[found["roughly"]]
    return Period(_ago(found | {"count": most}, today).first, _ago(found | {"count": fewest}, today).last)


def _past(found: dict[str, str], today: date) -> Period:
    return Period(today - timedelta(count_of(found.get("count") or "1") * UNIT_DAYS[found["unit"]]), today)


# The first form to match a stretch of text takes it. 03/04 is left alone: it is two different days.
FORMS: list[tuple[str, Reader]] = [
    (_YEAR + "-(?P<month>[0-9]{2})-(?P<day>[0-9]{2})", _by_calendar),
    (rf"{_DAY} (?:of )?{MONTH}\.?(?:,? ?{_YEAR})?", _by_calendar),
    (rf"{MONTH}\.? {_DAY}(?:(?:, ?| ){_YEAR})?", _by_calendar),
    (rf"{MONTH}\.?,? (?:of )?{_YEAR}", _by_calendar),
    (rf"(?:in|since|during|of|last|this|from|early|late|mid) {MONTH}", _by_calendar),
    (rf"(?:in|since|during|of) {_YEAR}", _by_year),
    (rf"(?P<last>last )?(?P<weekday>{WEEKDAYS.replace(' ', '|')})", _by_weekday),
    ("(?P<name>today|tonight|this (?:morning|afternoon|evening)|yesterday|last night)", _by_name),
    (f"{COUNT} {_UNIT} ago", _ago),
    (f"(?P<roughly>{'|'.join(ROUGHLY)}) (?:of )?{_UNIT} (?:ago|back)", _roughly_ago),
    (f"(?:last|past) {COUNT} {_UNIT}", _past),
    (f"past {_UNIT}", _past),
    ("(?P<which>this|last) (?P<unit>week|month|year)", _this_or_last),
]
_FORMS = [(re.compile(rf"\b{pattern}\b"), read) for pattern, read in FORMS]


def periods_in(text: str, today: date) -> list[Period]:
    periods: list[Period] = []

    def take(read: Reader, match: re.Match[str]) -> str:
        try:
            periods.append(read({name: value for name, value in match.groupdict().items() if value}, today))
        except ValueError, OverflowError:  # 31 February
            return match[0]
        return " | "

    text = " ".join(text.lower().split())
    for pattern, read in _FORMS:
        text = pattern.sub(partial(take, read), text)
    return periods
