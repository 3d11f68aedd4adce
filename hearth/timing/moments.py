"""A moment in the past, as people write one in a filter."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from hearth.errors import HearthError

SPANS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
EARLIEST, LATEST = datetime(1, 1, 2, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)


def moment_in(written: str | None, *, is_end: bool, zone: tzinfo = UTC) -> datetime | None:
    """A date as an end takes in that day."""
    if written is None:
        return None
    if ago := re.fullmatch(r"([0-9]{1,4}) ?([mhdw])", written.strip().lower()):
        return datetime.now(UTC) - timedelta(**{SPANS[ago[2]]: int(ago[1])})
    with suppress(ValueError, OverflowError):
        day = date.fromisoformat(written.strip()) + timedelta(days=is_end)
        return datetime.combine(day, time(), zone).astimezone(UTC)
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(written.strip().upper())
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
    raise HearthError(f"{written[:80]!r} is not a time.", "Write it like 2027-01-31, 2027-01-31T09:00 or 7d.")


def period_in(since: str | None, until: str | None) -> tuple[datetime, datetime] | None:
    start, end = moment_in(since, is_end=False), moment_in(until, is_end=True)
    if start and end and start >= end:
        raise HearthError("That period ends before it begins.", "`since` is the earlier time, and `until` the later.")
    return (start or EARLIEST, end or LATEST) if start or end else None
