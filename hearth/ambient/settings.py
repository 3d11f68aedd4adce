"""A channel's ambient settings, as people write and read them."""

import re
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from hearth.ambient.control import FOREVER, Situation
from hearth.ambient.rules import Rules
from hearth.amounts import quantity
from hearth.errors import HearthError
from hearth.timing.phrases import only_when
from hearth.timing.wish import SECONDS
from hearth.timing.zones import zone_called, zone_in_words

NONE = ("none", "off", "0")
LENGTHS = SECONDS | {"day": 86400, "week": 7 * 86400, "month": 30 * 86400, "year": 365 * 86400}
NEEDS_A_MODEL = "No model is set (`HEARTH_MODEL`), and going live needs one. Shadow mode can log evidence without."
MODES = {
    "off": "off",
    "shadow": "in shadow mode: I log what I would say, and post nothing",
    "live": "live: I speak up when this channel's memory can help",
}
_CLOCK = r"([0-9]{1,2})(?:[:.]([0-5][0-9]))? ?([ap]m)?"


def duration(written: str) -> timedelta | None:
    """From words such as "2 hours" or "90m"."""
    wish = only_when(f"in {written}")
    if wish is None or wish.model_dump(exclude_defaults=True).keys() != {"ahead"}:
        return None
    return timedelta(
        seconds=min(sum(LENGTHS[unit] * count for unit, count in wish.ahead.items()), 100 * LENGTHS["year"])
    )


def changes_for(name: str, written: str) -> dict[str, object]:
    """Raises HearthError."""
    written = " ".join(written.split())
    readers = {
        "threshold": _threshold,
        "cooldown": _cooldown,
        "posts": _posts,
        "quiet hours": _quiet_hours,
        "time zone": _zone,
    }
    return readers[name](written)


def _threshold(written: str) -> dict[str, object]:
    found = re.fullmatch(r"([0-9]{0,3}[.,]?[0-9]{1,6}) ?(%?)", written)
    if not found or not 0 < (value := float(found[1].replace(",", ".")) / (100 if found[2] else 1)) <= 1:
        raise HearthError("A threshold is above 0 and at most 1.", "Write it like 0.8 or 80%.")
    return {"threshold": value}


def _cooldown(written: str) -> dict[str, object]:
    if (length := timedelta() if written.lower() in NONE else duration(written)) is None:
        raise HearthError("A cooldown is a length of time.", "Write it like 30m or 2 hours, or none.")
    return {"cooldown": length}


def _posts(written: str) -> dict[str, object]:
    if not re.fullmatch("[0-9]{1,3}", written):
        raise HearthError("The posts in a day are a number from 0 to 999.", "Write it like 5.")
    return {"daily_posts": int(written)}


def _quiet_hours(written: str) -> dict[str, object]:
    if written.lower() in NONE:
        return {"quiet_from": None, "quiet_until": None}
    found = re.fullmatch(rf"(?:from )?{_CLOCK} ?(?:-|–|to|until) ?{_CLOCK}(?: (?:in )?(.+))?", written, re.IGNORECASE)
    start, end = (_clock(*found.groups()[:3]), _clock(*found.groups()[3:6])) if found else (None, None)
    # "10-7" and "6-9pm" each read two ways.
    is_clear = found and (
        found[3] and found[6] if found[3] or found[6] else found[2] or max(int(found[1]), int(found[4])) > 12
    )
    if not (found and is_clear) or start is None or end is None or start == end:
        raise HearthError(
            "Quiet hours have a start and an end.", "Write them like 22:00-07:00 or 10pm-7am Berlin, or none."
        )
    return {"quiet_from": start, "quiet_until": end} | (_zone(found[7]) if found[7] else {})


def _clock(hour: str, minute: str | None, half: str | None) -> time | None:
    if int(hour) > (12 if half else 24):
        return None
    return time(int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour) % 24, int(minute or 0))


def _zone(written: str) -> dict[str, object]:
    if (zone := zone_called(written)) is None:
        raise HearthError("That is no time zone that I know.", "Name it like Europe/Berlin or New York.")
    return {"zone": zone}


def for_the_audit(changes: dict[str, object]) -> dict[str, object]:
    return {
        name: str(value) if isinstance(value, time | timedelta | datetime) else value for name, value in changes.items()
    }


def in_words(length: timedelta) -> str:
    seconds = length.total_seconds()
    unit = next((unit for unit in ("day", "hour", "minute") if seconds and not seconds % LENGTHS[unit]), "second")
    return quantity(seconds / LENGTHS[unit], f"{unit}s") if seconds else "none"


def mute_in_words(rules: Rules) -> str:
    assert rules.muted_until
    if rules.muted_until >= FOREVER:
        return "until someone says `speak again`"
    return f"until {rules.muted_until.astimezone(ZoneInfo(rules.zone)):%a %d %b %H:%M} {zone_in_words(rules.zone)}"


def described(situation: Situation) -> dict[str, str]:
    rules, now = situation.rules, datetime.now(UTC)
    quiet = f"{rules.quiet_from:%H:%M} to {rules.quiet_until:%H:%M}" if rules.quiet_from else "none"
    return {
        "Mode": MODES[rules.mode],
        **({"Muted": mute_in_words(rules)} if rules.is_muted(now) else {}),
        "Threshold": f"{rules.threshold:g}",
        "Cooldown": in_words(rules.cooldown),
        "Posts": f"{rules.posts_today(now, situation.spoke_at)} today, of at most {rules.daily_posts}",
        "Quiet hours": f"{quiet} ({zone_in_words(rules.zone)})",
        "Budget": "; ".join(f"{quantity(limit.spent, limit.unit)} used of {limit}" for limit in situation.own_limits)
        or "no limit of its own",
    }
