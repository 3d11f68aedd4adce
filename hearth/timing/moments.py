"""A moment in the past, as people write one in a filter."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from hearth.errors import HearthError

SPANS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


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
