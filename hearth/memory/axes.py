"""The axes on which a model reports how a session went, from its own side."""

import re
from collections.abc import Mapping

from hearth.errors import HearthError

Scores = tuple[float, ...]
# What -1 and +1 mean.
AXES = {
    "exploration_execution": ("carrying out a plan", "exploring"),
    "alignment_tension": ("at odds", "agreed"),
    "depth_breadth": ("a wide survey", "deep on one thing"),
    "momentum_resistance": ("stuck", "flowing"),
    "novelty_familiarity": ("known ground", "new ground"),
    "confidence_uncertainty": ("unsure", "sure"),
    "autonomy_direction": ("following", "leading"),
    "energy_entropy": ("winding down", "building up"),
    "vulnerability_performance": ("playing safe", "candid"),
    "stakes_casual": ("casual", "much at stake"),
    "mutual_transactional": ("used as a tool", "a partner"),
}
SHORT_NAMES = {name.partition("_")[0]: name for name in AXES}
GUIDE = "\n".join(f"- {name}: -1 is {low}, +1 is {high}" for name, (low, high) in AXES.items())
NOTABLE = 0.3


def scores_from(given: str | Mapping[str, object]) -> Scores:
    """From "exploration=-0.5, alignment=0.7" or the like. An axis that is left out is 0. Raises HearthError."""
    if isinstance(given, str):
        parts = filter(None, re.split(r"[,;\s]+", re.sub(r"\s*[=:]\s*", "=", given.replace("−", "-"))))
        pairs: list[tuple[str, object]] = [(part.partition("=")[0], part.partition("=")[2]) for part in parts]
    else:
        pairs = list(given.items())
    scores: dict[str, float] = {}
    for written, value in pairs:
        name = written.strip().lower().replace("-", "_")
        if (name := SHORT_NAMES.get(name, name)) not in AXES:
            raise HearthError(f"{written[:40]!r} is not an axis.", f"They are: {', '.join(SHORT_NAMES)}.")
        if name in scores:
            raise HearthError(f"{name} is given twice.")
        scores[name] = _score(name, value)
    if not any(scores.values()):
        raise HearthError("Every score is zero, which says nothing.", "Give some like exploration=-0.5, alignment=0.7.")
    return tuple(scores.get(name, 0.0) for name in AXES)


def _score(name: str, value: object) -> float:
    try:
        score = float(str(value))
    except ValueError:
        raise HearthError(f"The score for {name} is not a number.", "Write it like -0.5.") from None
    if not -1 <= score <= 1:
        raise HearthError(f"The score for {name} is out of range.", "Scores run from -1 to 1.")
    return round(score, 2)


def named(scores: Scores) -> dict[str, float]:
    return dict(zip(AXES, scores, strict=True))


def in_words(scores: Scores) -> str:
    """The four that stand out most."""
    strongest = sorted(named(scores).items(), key=lambda axis: -abs(axis[1]))[:4]
    return ", ".join(AXES[name][score > 0] for name, score in strongest if abs(score) >= NOTABLE) or "even throughout"
