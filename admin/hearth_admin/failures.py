"""What each of hearth's errors is in HTTP."""

from dataclasses import dataclass, field

from hearth.actions.reception import Unwelcome
from hearth.errors import Conflict, HearthError, Missing, Unavailable
from hearth.governance.meter import BudgetSpent
from hearth.governance.policy import Denied
from hearth_admin.bodies import TooLarge
from hearth_admin.throttle import TooOften


class Stranger(HearthError):
    """Nothing shows who they are."""


KINDS: dict[type[HearthError], tuple[int, str]] = {
    Stranger: (401, "unauthenticated"),
    Unwelcome: (401, "unauthenticated"),
    Denied: (403, "forbidden"),
    Missing: (404, "not_found"),
    Conflict: (409, "conflict"),
    TooLarge: (413, "too_large"),
    TooOften: (429, "rate_limited"),
    BudgetSpent: (429, "budget_spent"),
    Unavailable: (503, "unavailable"),
    HearthError: (422, "invalid"),
}


@dataclass(frozen=True)
class Failure:
    status: int
    code: str
    message: str
    headers: dict[str, str] = field(default_factory=dict)


def failure_of(error: HearthError) -> Failure:
    status, code = next(known for kind, known in KINDS.items() if isinstance(error, kind))
    return Failure(status, code, str(error), error.headers if isinstance(error, TooOften) else {})
