"""Shows that a slow answer is on its way: first a sign, then a draft that grows. All of it is best-effort."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

from hearth.agent.answer import Answer
from hearth.chat import duties
from hearth.chat.adapter import Adapter, PlatformError, RateLimited, Refused, Unconfirmed
from hearth.chat.delivery import Strays, post_key
from hearth.chat.duties import Duty
from hearth.chat.presentation import present_draft
from hearth.chat.turn import Turn
from hearth.concurrency import cancel
from hearth.errors import HearthError
from hearth.storage.database import Database

QUICK = 0.4  # seconds; an answer that takes less gets no sign
SIGNS_PER_MINUTE = 50  # as many reactions as Slack allows; more where more edits are allowed
UPDATE_EVERY = 1.2
UPDATE_PATIENCE = 0.5  # for a request under way when the answer is ready


class Pacing:
    """Keeps one platform's signs and drafts inside its limits, so that they never use up what answers need."""

    def __init__(self, edits_per_minute: int) -> None:
        self._edits_per_minute = edits_per_minute
        self._edits: deque[float] = deque()
        self._signs: deque[float] = deque()
        self._paused_until: dict[str, float] = {}
        self.update_every = min(UPDATE_EVERY, 720 / max(edits_per_minute, 1))  # room for a dozen drafts at once
        self.open_drafts = 0  # each will need one last edit

    def pause(self, kind: str, limit: RateLimited) -> None:
        self._paused_until[kind] = time.monotonic() + limit.retry_after

    def is_paused(self, kind: str) -> bool:
        return time.monotonic() < self._paused_until.get(kind, 0)

    def can_spare_an_edit(self) -> bool:
        return not self.is_paused("draft") and _lately(self._edits) + self.open_drafts < self._edits_per_minute

    def take_a_sign(self) -> bool:
        if has_room := _lately(self._signs) < max(SIGNS_PER_MINUTE, self._edits_per_minute):
            self._signs.append(time.monotonic())
        return has_room

    def count_edit(self) -> None:
        self._edits.append(time.monotonic())


def _lately(times: deque[float]) -> int:
    """How many are of the last minute. The others are dropped."""
    while times and times[0] < time.monotonic() - 60:
        times.popleft()
    return len(times)


class WorkingSign:
    def __init__(self, adapter: Adapter, pacing: Pacing, duty: Duty) -> None:
        self._adapter, self._pacing, self._duty = adapter, pacing, duty
        self._may_be_up = duty.resumed
        self._needed = True
        self._timer = asyncio.get_running_loop().call_later(QUICK, self._raise)
        self._raising: asyncio.Task[None] | None = None

    def _raise(self) -> None:
        self._raising = asyncio.create_task(self._show())

    async def _show(self) -> None:
        if self._pacing.is_paused("sign") or self._duty.is_report or self._duty.question.id.startswith(duties.PRESS):
            return
        if not (self._may_be_up or self._pacing.take_a_sign()):
            return
        try:
            fades_after = await self._adapter.show_working(self._duty.place, self._duty.question.id)
        except RateLimited as limit:
            self._pacing.pause("sign", limit)
        except PlatformError:
            self._may_be_up = True
        else:
            self._may_be_up = True
            if fades_after and self._needed:
                self._timer = asyncio.get_running_loop().call_later(fades_after, self._raise)

    def stop(self) -> bool:
        """True if there may be something to clear."""
        self._needed = False
        self._timer.cancel()
        return self._may_be_up or self._raising is not None

    async def clear(self) -> None:
        if self._raising:
            await self._raising
        while self._may_be_up:
            try:
                await self._adapter.clear_working(self._duty.place, self._duty.question.id)
            except RateLimited as limit:
                self._pacing.pause("sign", limit)  # raise no more than can be cleared
                await asyncio.sleep(limit.retry_after)
                continue
            except PlatformError:
                pass
            self._may_be_up = False


class Draft:
    """Streams an answer into one message."""

    def __init__(
        self,
        database: Database,
        adapter: Adapter,
        pacing: Pacing,
        turn: Turn,
        strays: Strays,
        fit_to_show: Callable[[Turn, Answer], Awaitable[Answer]],
    ) -> None:
        self._database, self._adapter, self._pacing, self._strays = database, adapter, pacing, strays
        self._turn, self._duty, self._fit_to_show = turn, turn.duty, fit_to_show
        self._latest: Answer | None = None
        self._streaming: asyncio.Task[None] | None = None
        self._closed = asyncio.Event()

    def show(self, answer: Answer) -> None:
        self._latest = answer
        if self._streaming is None:
            self._streaming = asyncio.create_task(self._stream())

    async def close(self) -> None:
        """Afterwards the draft is the caller's to finish. One that is slow to post or update is left to be deleted."""
        self._closed.set()
        if self._streaming:
            _, late = await asyncio.wait([self._streaming], timeout=UPDATE_PATIENCE)
            if late and self._strays.draft:
                self._strays.spoil_draft()
                await cancel(late)
            elif late:
                self._strays.landing = self._streaming  # its id is needed to delete it

    async def abandon(self) -> None:
        await cancel([self._streaming] if self._streaming else [])

    async def _stream(self) -> None:
        shown, counted = None, False
        try:
            while not await self._closes_within(self._pacing.update_every):
                assert self._latest
                if not self._pacing.can_spare_an_edit():
                    continue
                text = present_draft(await self._fit_to_show(self._turn, self._latest), self._adapter, self._turn)
                if text and text != shown:
                    self._pacing.open_drafts += not counted
                    counted = True
                    with suppress(Refused):
                        await self._send(text)
                    shown = text
        except Unconfirmed:
            self._strays.unknown = self._strays.draft is None
            self._strays.spoil_draft()
        except HearthError, duties.TakenOver:
            pass  # the answer will meet the same
        finally:
            if counted:
                self._pacing.open_drafts -= 1
                self._pacing.count_edit()

    async def _closes_within(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._closed.wait()
        return self._closed.is_set()

    async def _send(self, text: str) -> None:
        try:
            if self._strays.draft:
                self._pacing.count_edit()
                await self._adapter.edit(self._duty.place, self._strays.draft.id, text)
            else:
                await duties.mark_drafted(self._database, self._duty)
                key = post_key(self._duty, f"draft {self._duty.attempt}")
                self._strays.draft = await self._adapter.post(self._duty.place, text, key)
        except RateLimited as limit:
            self._pacing.pause("draft", limit)
