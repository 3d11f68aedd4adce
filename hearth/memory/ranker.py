"""Scores candidates with a small fitted network. benchmarks/fit_ranker.py makes its weights."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from hearth.memory.signals import Column


@dataclass(frozen=True)
class Ranker:
    """A weighted sum of the signals, plus one hidden layer for how they bear on each other."""

    signals: list[str]
    direct: Column
    hidden: Column
    bias: Column
    output: Column

    @classmethod
    def from_json(cls, weights: dict[str, Any]) -> Ranker:
        return cls(weights["signals"], *(np.array(weights[part]) for part in ("direct", "hidden", "bias", "output")))

    def score(self, columns: dict[str, Column]) -> Column:
        table = np.column_stack([columns[name] for name in self.signals])
        scores: Column = table @ self.direct + np.tanh(table @ self.hidden + self.bias) @ self.output
        return scores


def mode_of(columns: dict[str, Column]) -> str:
    return "with_vectors" if "meaning" in columns else "keywords_only"


@cache
def shipped() -> dict[str, Ranker]:
    weights = json.loads(files("hearth_config").joinpath("ranker.json").read_text())
    return {mode: Ranker.from_json(weights[mode]) for mode in ("with_vectors", "keywords_only")}
