"""The trained gate: does a message open a conversation that nobody else is in? benchmarks/fit_gate.py fits it."""

import json
import math
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from hearth.ambient.room import Reading, Room

LEAST_WORDS = 5


def inputs(reading: Reading, *, in_english: bool) -> list[float]:
    return [*reading.shape, *(reading.sense if in_english else ())]


class _Network:
    """One hidden layer."""

    def __init__(self, weights: dict[str, Any]) -> None:
        self._hidden, self._bias, self._output = (np.array(weights[name]) for name in ("hidden", "bias", "output"))
        self._offset, self.threshold = float(weights["offset"]), float(weights["threshold"])

    def __call__(self, values: list[float]) -> float:
        logit = float(np.maximum(np.array(values) @ self._hidden + self._bias, 0) @ self._output) + self._offset
        return 0.5 + math.tanh(logit / 2) / 2


class Gate:
    def __init__(self, weights: dict[str, Any]) -> None:
        self._phrases: dict[str, float] = weights["phrases"]
        self._networks = {True: _Network(weights["english"]), False: _Network(weights["any_language"])}

    def room(self) -> Room:
        return Room(lambda phrases: math.fsum(self._phrases.get(phrase, 0) for phrase in phrases))

    def judge(self, reading: Reading) -> tuple[float, bool]:
        """The score, and whether it passes."""
        if reading.turn.words + reading.turn.is_directed < LEAST_WORDS or reading.wording.is_for_someone:
            return 0, False
        network = self._networks[reading.is_english]
        score = network(inputs(reading, in_english=reading.is_english))
        return round(score, 3), score >= network.threshold


@cache
def shipped() -> Gate:
    return Gate(json.loads(files("hearth_config").joinpath("gate.json").read_text()))
