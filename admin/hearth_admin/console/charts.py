"""The geometry of the charts. Templates draw it as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from hearth.governance.usage import MOST_CHARTED, Amount, Share
from hearth.memory.axes import AXES

RADIUS = 80


@dataclass(frozen=True)
class Bar:
    day: date
    total: float
    pieces: list[tuple[int, float, float]]  # each series' number, top and height, in hundredths of the chart


@dataclass(frozen=True)
class Bars:
    unit: str
    top: float
    bars: list[Bar]
    legend: list[str]


def bars(daily: Mapping[date, Amount], shares: Sequence[Share], unit: str) -> Bars:
    """The largest shares are stacked, and then the rest."""
    named = [one for one in shares[:MOST_CHARTED] if getattr(one.total, unit)]
    top, found, has_rest = _round_up(max(getattr(amount, unit) for amount in daily.values())), [], False
    for day, amount in daily.items():
        total, values = getattr(amount, unit), [getattr(one.daily.get(day, Amount()), unit) for one in named]
        rest = total - sum(values)
        has_rest |= rest > total / 1e6
        pieces, level = [], 100.0
        for series, value in enumerate([*values, rest]):
            if (height := 100 * value / top) > 1e-6:
                pieces.append((series, round(level := level - height, 2), round(height, 2)))
        found.append(Bar(day, total, pieces))
    return Bars(unit, top, found, [one.name for one in named] + ["the rest"] * (has_rest and bool(named)))


def _round_up(value: float) -> float:
    step = 10.0 ** math.floor(math.log10(value or 1))
    return next(step * times for times in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10) if step * times >= value)


def spoke(place: int, length: float) -> tuple[float, float]:
    """From the centre of a radar chart, where 1 is its rim."""
    angle = 2 * math.pi * place / len(AXES)
    return round(RADIUS * length * math.sin(angle), 1), round(-RADIUS * length * math.cos(angle), 1)


def radar(scores: Sequence[float]) -> str:
    """-1 is near the centre, and +1 the rim."""
    return " ".join("{},{}".format(*spoke(place, 0.55 + 0.45 * score)) for place, score in enumerate(scores))


def sparkline(scores: Sequence[float]) -> str:
    """In a box of 100 by 24."""
    scores = list(scores) * (2 if len(scores) == 1 else 1)
    return " ".join(f"{100 * at / (len(scores) - 1):.1f},{12 - 10 * score:.1f}" for at, score in enumerate(scores))
