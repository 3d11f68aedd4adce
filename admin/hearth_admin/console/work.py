"""Work that takes longer than a request. Its page polls for how far it has come."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import structlog

from hearth.errors import HearthError
from hearth_admin.failures import failure_of
from hearth_admin.site import Site

log = structlog.get_logger()

MOST_KEPT, MOST_AT_ONCE = 200, 2


@dataclass
class Work:
    status: str = "Starting…"
    lines: list[Any] = field(default_factory=list)
    is_over: bool = False
    has_failed: bool = False


class Works:
    """The latest of each kind, for each sign-in."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._latest: dict[tuple[int, str], Work] = {}

    def latest(self, sign_in: int, kind: str) -> Work | None:
        return self._latest.get((sign_in, kind))

    def start(self, sign_in: int, kind: str, job: Callable[[Work], Awaitable[None]]) -> None:
        under_way = [who for (who, what), work in self._latest.items() if what == kind and not work.is_over]
        if sign_in in under_way or len(under_way) >= MOST_AT_ONCE:
            raise HearthError("That is already under way.", "Wait for it to finish.")
        if len(self._latest) >= MOST_KEPT:
            self._latest = {key: work for key, work in self._latest.items() if not work.is_over}
        self._latest[sign_in, kind] = work = Work()
        self._site.start(self._do(job, work))

    async def _do(self, job: Callable[[Work], Awaitable[None]], work: Work) -> None:
        try:
            await job(work)
        except HearthError as error:
            work.status, work.has_failed = failure_of(error).message, True
        except Exception as error:
            log.error("console.work_failed", error=error)
            work.status, work.has_failed = "It went wrong. The cause is in hearth's log.", True
        finally:
            work.is_over = True
