"""Failures that an operator can put right."""

from dataclasses import dataclass


class HearthError(Exception):
    """Names a cause and its fix. Both are safe to show and to log: no secret, no message text."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(f"{cause} {fix}".strip())
        self.cause = cause
        self.fix = fix


class Unavailable(HearthError):
    """Trying again later may work."""


class PolicyUnreachable(Unavailable):
    """The OpenFGA server does not answer."""


class Conflict(HearthError):
    """It would be a good request, but for how things stand."""


class Missing(HearthError):
    """It is not there, or not for this caller to know of: the two look the same."""


@dataclass(frozen=True)
class Finding:
    """One line of `hearth doctor`. It is a failure if it comes with a fix."""

    check: str
    detail: str
    fix: str = ""
