"""The hard gates. They are plain functions of a channel's settings and its recent posts, so a replay uses them too."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from enum import StrEnum
from typing import Literal
from zoneinfo import ZoneInfo

Mode = Literal["off", "shadow", "live"]


class Stage(StrEnum):
    HARD_GATES = "hard gates"
    GATE = "gate"
    PEOPLE_FIRST = "people first"
    EVIDENCE = "evidence"
    JUDGE = "judge"
    GATES_AGAIN = "gates again"


@dataclass(frozen=True)
class Stop:
    stage: Stage
    reason: str  # in fixed words, which the audit log may hold
    score: float | None = None


@dataclass(frozen=True)
class Rules:
    """The defaults are the table's."""

    mode: Mode = "off"
    threshold: float = 0.7
    cooldown: timedelta = timedelta(minutes=30)
    daily_posts: int = 5
    quiet_from: time | None = None
    quiet_until: time | None = None
    zone: str = "UTC"
    muted_until: datetime | None = None

    def is_muted(self, now: datetime) -> bool:
        return self.muted_until is not None and now < self.muted_until

    def obstacle(self, now: datetime, spoke_at: Sequence[datetime], *, has_budget: bool) -> str | None:
        """`spoke_at` has the times of the posts within a day or a cooldown."""
        obstacles = {
            "not opted in": self.mode == "off",
            "muted": self.is_muted(now),
            "quiet hours": self._is_quiet(now.astimezone(ZoneInfo(self.zone)).time()),
            "cooldown": any(abs(now - at) < self.cooldown for at in spoke_at),
            "enough posts today": self.posts_today(now, spoke_at) >= self.daily_posts,
            "no budget left": not has_budget,
        }
        return next((reason for reason, holds in obstacles.items() if holds), None)

    def posts_today(self, now: datetime, spoke_at: Sequence[datetime]) -> int:
        zone = ZoneInfo(self.zone)
        return sum(at.astimezone(zone).date() == now.astimezone(zone).date() for at in spoke_at)

    def _is_quiet(self, clock: time) -> bool:
        start, end = self.quiet_from, self.quiet_until
        if start is None or end is None:
            return False
        return start <= clock < end if start < end else clock >= start or clock < end
