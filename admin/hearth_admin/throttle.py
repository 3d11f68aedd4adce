"""Counts what each client or token has done within a minute, in this process."""

import math
import time
from collections import deque
from collections.abc import Hashable

from hearth.errors import HearthError

MOST_KEYS = 10_000


class TooOften(HearthError):
    def __init__(self, what: str, seconds: int) -> None:
        super().__init__(f"There have been too many {what}.", f"Try again in {seconds} s.")
        self.headers = {"Retry-After": str(seconds)}


class Throttle:
    def __init__(self, what: str) -> None:
        self._what = what
        self._times: dict[Hashable, deque[float]] = {}

    def admit(self, key: Hashable, per_minute: int) -> None:
        self._times[key] = times = self._times.pop(key, deque())  # so that the first key is the stalest
        now = time.monotonic()
        while times and times[0] <= now - 60:
            times.popleft()
        if len(times) >= per_minute:
            raise TooOften(self._what, math.ceil(times[0] + 60 - now))
        times.append(now)
        if len(self._times) > MOST_KEYS:
            del self._times[next(iter(self._times))]
