"""Time zones, by the names that people give them."""

import re
from contextlib import suppress
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

# Someone who writes EST in July means New York's clock. CST, IST and MST are left out: each is several zones.
NICKNAMES = {
    "UTC": "utc gmt",
    "Europe/London": "bst uk",
    "Europe/Paris": "cet cest",
    "Europe/Athens": "eet eest",
    "America/New_York": "et est edt eastern",
    "America/Chicago": "ct cdt central",
    "America/Denver": "mt mdt mountain",
    "America/Los_Angeles": "pt pst pdt pacific",
    "Asia/Kolkata": "india",
    "Asia/Shanghai": "china beijing",
    "Asia/Tokyo": "jst",
    "Australia/Sydney": "aedt",
}
_OFFSET = re.compile(r"(?:utc|gmt) ?([+-])0?([1-9]|1[0-4])(?::00)?")


def zone_called(name: str) -> str | None:
    """Its name in the tz database."""
    if re.fullmatch(r"[A-Z]\w+(?:/[A-Z][\w+-]+){1,2}", name):
        with suppress(ZoneInfoNotFoundError, OSError):  # listing them all takes longer than an answer may
            return ZoneInfo(name).key
    name = " ".join(name.lower().replace("_", " ").split()).removesuffix(" time")
    if offset := _OFFSET.fullmatch(name):
        name = f"etc/gmt{'-' if offset[1] == '+' else '+'}{offset[2]}"  # these names have the sign reversed
    return _zones().get(name)


def zone_in_words(zone: str) -> str:
    if offset := re.fullmatch(r"Etc/GMT([+-])(\d+)", zone):
        return f"UTC{'-' if offset[1] == '+' else '+'}{offset[2]}"
    place = zone.rpartition("/")[2].replace("_", " ")
    return place if place == "UTC" else f"{place} time"


@cache
def _zones() -> dict[str, str]:
    full = {zone.lower().replace("_", " "): zone for zone in sorted(available_timezones()) if "/" in zone}
    places = {name.rpartition("/")[2]: zone for name, zone in full.items() if not name.startswith("etc/")}
    return places | full | {name: zone for zone, names in NICKNAMES.items() for name in names.split()}
