"""What someone has said about when, and the rule that it comes to."""

import calendar
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from dateutil.relativedelta import relativedelta
from pydantic import BaseModel

from hearth.errors import HearthError
from hearth.timing.rule import Rule

Unit = Literal["second", "minute", "hour", "day", "week", "month", "year"]
SECONDS = {"second": 1, "minute": 60, "hour": 3600}
FREQUENCIES = {"day": "DAILY", "week": "WEEKLY", "month": "MONTHLY", "year": "YEARLY"}
ORDINALS = {1: "first", 2: "second", 3: "third", 4: "fourth", -1: "last"}
WORKDAYS = [0, 1, 2, 3, 4]
USUAL_HOURS = {"morning": 9, "afternoon": 14, "evening": 18, "night": 20}
SHORTEST_INTERVAL, FURTHEST = timedelta(minutes=5), timedelta(days=5 * 366)
DAY_PARTS = {"weekdays", "nth", "day", "month", "year", "ahead", "which", "doubt"}
NO_SUCH_DATE = "There is no such date. Which day do you mean?"
TOO_FAR = "I schedule up to five years ahead. When should it be?"


class Unclear(HearthError):
    """A question for the person."""


class Clock(BaseModel, frozen=True):
    hour: int
    minute: int = 0
    is_certain: bool = True  # and not "at 7"


class Wish(BaseModel):
    every: Unit | None = None
    interval: int = 1
    weekdays: list[int] = []
    nth: int | None = None  # of those weekdays in the month
    day: int | None = None  # of the month; -1 is its last
    month: int | None = None
    year: int | None = None
    ahead: dict[Unit, int] = {}
    which: Literal["this", "next", "next week"] | None = None
    clocks: list[Clock] = []
    part: str | None = None  # of the day: am, pm, or one of USUAL_HOURS
    zone: str | None = None
    doubt: str | None = None  # a question about the day
    zone_in_doubt: bool = False

    @property
    def has_time(self) -> bool:
        return bool(self.clocks or self.part in USUAL_HOURS or self.every in SECONDS or SECONDS.keys() & self.ahead)

    @property
    def has_day(self) -> bool:
        return bool(self.every or self.weekdays or self.day or self.ahead or self.doubt)

    def amended(self, reply: Wish) -> Wish:
        """A reply that names a day replaces all that was said of the day."""
        if self.doubt == AGAIN.doubt:
            return reply
        said = {name: getattr(reply, name) for name in reply.model_dump(exclude_defaults=True)}
        dropped = DAY_PARTS if DAY_PARTS & said.keys() else {"doubt"} if reply.every else set()
        dropped = dropped | ({"zone_in_doubt"} if reply.zone else set()) | ({"part"} if reply.clocks else set())
        return Wish.model_validate(self.model_dump(exclude=dropped) | said)

    def rule(self, now: datetime, own_zone: str | None) -> Rule:
        """Raises Unclear."""
        if self.doubt:
            raise Unclear(self.doubt)
        zone = None if self.zone_in_doubt else self.zone or own_zone
        if self.every in SECONDS or SECONDS.keys() & self.ahead:
            return self._by_the_stopwatch(now, zone or "UTC")
        if self.ahead and any(self.ahead.values()) and not (self.has_time or self.every or self.which):
            there = now.astimezone(ZoneInfo(zone or "UTC"))
            return _once(datetime.combine(self._date(there, None), there.timetz()), now, zone or "UTC")
        times = self._times()
        if zone is None:
            raise Unclear("Which time zone is that in? Name it like `Europe/Berlin` or `New York`.")
        if self.every:
            days, words = self._days()
            at = _listed([f"{one:%H:%M}" for one in times])
            if self.interval > 1:  # count from the first run, and not from a week that has none left
                each = Rule(zone=zone, start=now, days=days, times=times)
                now = each.next_after(now) or now
            return Rule(
                zone=zone, start=now, words=f"{words} at {at}", days=f"{days};INTERVAL={self.interval}", times=times
            )
        if len(times) > 1 or len(self.weekdays) > 1:
            raise Unclear("That is more than one time. Name one, or say `every day` or `every week`.")
        if times[0] == time() and (self.weekdays or self.day or self.ahead):
            raise Unclear("Midnight both starts and ends a day. Do you mean `00:01` or `23:59`?")
        day = self._date(now.astimezone(ZoneInfo(zone)), times[0])
        return _once(datetime.combine(day, times[0], ZoneInfo(zone)), now, zone)

    def _by_the_stopwatch(self, now: datetime, zone: str) -> Rule:
        if self.clocks or self.weekdays or self.day or self.part or (self.every and self.ahead):
            raise Unclear("I cannot combine minutes or hours from now with a day or a time. Ask again with one.")
        if not self.every:
            return _once(now + _span(self.ahead), now, zone)
        interval = timedelta(seconds=SECONDS[self.every] * self.interval)
        if interval < SHORTEST_INTERVAL:
            raise Unclear("The most often that I run a routine is `every 5 minutes`. How often should it be?")
        return Rule(zone=zone, start=now + interval, words=self._how_often(), interval=interval)

    def _times(self) -> tuple[time, ...]:
        if self.clocks:
            return tuple(sorted({time(self._hour(clock), clock.minute) for clock in self.clocks}))
        if self.part not in USUAL_HOURS:
            raise Unclear("At what time?")
        return (time(USUAL_HOURS[self.part]),)

    def _hour(self, clock: Clock) -> int:
        """With nothing else to go on, 9 to 5 are working hours."""
        early, late = self.part in ("am", "morning"), self.part in ("pm", "afternoon", "evening")
        if (self.part == "morning" and clock.hour >= 12) or (clock.is_certain and (late if clock.hour < 12 else early)):
            raise Unclear("That hour and that part of the day do not agree. Say it like `19:30`.")
        if clock.is_certain:
            return clock.hour
        hour = clock.hour % 12
        if self.part == "night" and hour < 6:
            raise Unclear(f"Which day is that on, after midnight? Say it like `tomorrow at {clock.hour}am`.")
        if self.part is None and 6 <= hour <= 8:
            raise Unclear(f"Is that {clock.hour} in the morning or in the evening? Say `am` or `pm`.")
        return hour + 12 * (not early if self.part else hour < 6)

    def _how_often(self) -> str:
        return f"every {self.every}" if self.interval == 1 else f"every {self.interval} {self.every}s"

    def _days(self) -> tuple[str, str]:
        """As a recurrence rule, and in words."""
        names = "weekday" if self.weekdays == WORKDAYS else _listed([calendar.day_name[one] for one in self.weekdays])
        by_day = "BYDAY=" + ",".join(calendar.day_abbr[one][:2].upper() for one in self.weekdays)
        by_calendar, often = self.every in ("month", "year"), self._how_often()
        if self.ahead or self.which or self.year or (self.month and self.every != "year"):
            raise Unclear(
                "A routine begins at its next time, and runs until it is paused. On which days should it run?"
            )
        if self.every == "day" and not (self.weekdays or self.day):
            return "FREQ=DAILY", often
        if self.weekdays and not (by_calendar or self.day) and (self.every == "week" or self.interval == 1):
            return f"FREQ=WEEKLY;{by_day}", f"every {names}" if self.interval == 1 else f"{often} on {names}"
        if self.every == "month" and self.nth:
            return f"FREQ=MONTHLY;{by_day};BYSETPOS={self.nth}", f"on the {ORDINALS[self.nth]} {names} of {often}"
        if by_calendar and self.day and not self.weekdays and (self.month or self.every == "month"):
            # A month that is too short has its run on its last day.
            days = ",".join(map(str, range(min(self.day, 28), self.day + 1)))
            rule = f"FREQ={FREQUENCIES[self.every or '']};BYMONTHDAY={days};BYSETPOS=-1"
            if self.month:
                _real_date(2000, self.month, self.day)
                return f"{rule};BYMONTH={self.month}", f"{often} on {self.day} {calendar.month_name[self.month]}"
            return rule, f"on {'the last day' if self.day == -1 else f'day {self.day}'} of {often}"
        example = {"month": "the 1st", "year": "3 March"}.get(self.every or "", "Monday")
        raise Unclear(f"On which day? Say it like `{example}`.")

    def _date(self, now: datetime, at: time | None) -> date:
        earliest = now.date() + timedelta(days=bool(at and at <= now.time()))
        if self.day:
            found = self._by_the_calendar(earliest)
        elif self.ahead:
            found = now.date() + _span(self.ahead)
        elif self.weekdays:
            return self._by_weekday(now.date(), earliest)
        elif self.which:
            raise Unclear("On which day? Say it like `Monday next week` or `3 March`.")
        else:
            return earliest
        if self.weekdays not in ([], [found.weekday()]) or (self.day and self.ahead):
            raise Unclear(f"That names two days: {_named(found)} is one. Which do you mean?")
        return found

    def _by_the_calendar(self, earliest: date) -> date:
        assert self.day
        if self.year and self.month:
            return _real_date(self.year, self.month, self.day)
        _real_date(2000, self.month or 1, self.day)
        days = (earliest + timedelta(days=number) for number in range(9 * 366))
        return next(day for day in days if day.day == self.day and self.month in (None, day.month))

    def _by_weekday(self, today: date, earliest: date) -> date:
        [weekday] = self.weekdays
        coming = earliest + timedelta(days=(weekday - earliest.weekday()) % 7)
        in_next_week = today + timedelta(days=7 - today.weekday() + weekday)
        if self.which == "next" and coming not in (today, in_next_week):
            raise Unclear(f"Is that `{_named(coming)}` or `{_named(in_next_week)}`?")
        return in_next_week if self.which in ("next", "next week") else coming


AGAIN = Wish(
    doubt="I could not tell all of when that is. Say one time alone, like `every weekday at 9` or `Friday at 3`."
)


def _span(ahead: dict[Unit, int]) -> relativedelta:
    if ahead.get("year", 0) > 5:
        raise Unclear(TOO_FAR)
    return relativedelta(**{f"{unit}s": count for unit, count in ahead.items()})  # type: ignore[arg-type]


def _once(moment: datetime, now: datetime, zone: str) -> Rule:
    rule = Rule(zone=zone, start=moment.astimezone(UTC))
    if rule.start <= now:
        raise Unclear(f"{rule.local(moment)} has passed. When should it be?")
    if rule.start > now + FURTHEST:
        raise Unclear(TOO_FAR)
    return rule


def _real_date(year: int, month: int, day: int) -> date:
    try:
        return date(year, month, day)
    except ValueError:
        raise Unclear(NO_SUCH_DATE) from None


def _named(day: date) -> str:
    return f"{day:%A} {day.day} {day:%B}"


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
