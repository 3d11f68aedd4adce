"""The moments at which a routine runs."""

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from dateutil.rrule import rrulestr
from pydantic import BaseModel

from hearth.timing.zones import zone_in_words


class Rule(BaseModel, frozen=True):
    """Once at `start`; at an interval from then; or at `times` on the clock of `zone`, on each of `days`."""

    zone: str
    start: datetime
    words: str = ""  # for one that repeats
    interval: timedelta | None = None
    days: str | None = None  # an RFC 5545 recurrence rule
    times: tuple[time, ...] = ()

    def after(self, moment: datetime) -> Iterator[datetime]:
        """In order, in UTC. A time that the clocks skip comes that much later, and one that they repeat comes once."""
        if self.days:
            zone = ZoneInfo(self.zone)
            first = datetime.combine(self.start.astimezone(zone).date(), time())
            eve = moment.astimezone(zone).replace(tzinfo=None) - timedelta(days=2)
            for day in rrulestr(self.days, dtstart=first).xafter(eve):
                for run in sorted(datetime.combine(day, at, zone).astimezone(UTC) for at in self.times):
                    if run > moment and run >= self.start:
                        yield (moment := run)
        elif self.interval:
            run = self.start + self.interval * max(0, (moment - self.start) // self.interval + 1)
            while True:
                yield run
                run += self.interval
        elif self.start > moment:
            yield self.start

    def next_after(self, moment: datetime) -> datetime | None:
        return next(self.after(moment), None)

    def local(self, moment: datetime) -> str:
        there = moment.astimezone(ZoneInfo(self.zone))
        return f"{there:%A} {there.day} {there:%B %Y at %H:%M} {zone_in_words(self.zone)}"
