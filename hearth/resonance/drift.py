"""How resonance has moved over a channel's sessions."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from hearth.memory.axes import AXES, NOTABLE, in_words
from hearth.resonance.sessions import Session

TURNING = 3.0  # the sum of the absolute shifts that must be passed


@dataclass(frozen=True)
class TurningPoint:
    session: Session  # the later of the two
    total: float
    moved_most: dict[str, float]

    def __str__(self) -> str:
        return "toward " + ", ".join(AXES[name][shift > 0] for name, shift in self.moved_most.items())


@dataclass(frozen=True)
class Drift:
    sessions: list[Session]
    series: dict[str, list[float]]
    turning_points: list[TurningPoint]

    @property
    def trend(self) -> str | None:
        """The later half against the earlier, if they differ."""
        if (half := len(self.sessions) // 2) < 2:
            return None
        shifts = tuple(fmean(scores[-half:]) - fmean(scores[:half]) for scores in self.series.values())
        return f"toward {in_words(shifts)}" if max(map(abs, shifts)) >= NOTABLE else None


def drift_of(oldest_first: Sequence[Session]) -> Drift:
    scored, points = [(session, session.scores) for session in oldest_first if session.scores], []
    for (_, before), (session, after) in pairwise(scored):
        shifts = {name: round(new - old, 2) for name, old, new in zip(AXES, before, after, strict=True)}
        if (total := round(sum(map(abs, shifts.values())), 2)) > TURNING:
            largest = sorted(shifts, key=lambda name: -abs(shifts[name]))[:3]
            points.append(TurningPoint(session, total, {name: shifts[name] for name in largest if shifts[name]}))
    series = {name: [scores[place] for _, scores in scored] for place, name in enumerate(AXES)}
    return Drift([session for session, _ in scored], series, points)
