"""Posts each message of an answer exactly once.

A thread's answers go out one at a time, and each post is recorded before the next begins. So a thread holds at most one
message of hearth's that the outbox does not account for: a draft, or a post whose response was lost. Whoever resumes
the work looks for that stray, and carries on from it instead of posting again.
"""

import asyncio
import hashlib
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace

import structlog

from hearth.chat import duties, outbox
from hearth.chat.adapter import Adapter, PlatformError, RateLimited, Refused, patiently
from hearth.chat.duties import Duty
from hearth.chat.outbox import Part
from hearth.chat.presentation import DRAFT_MARK
from hearth.concurrency import KeyedLimit
from hearth.events import Message
from hearth.governance import audit
from hearth.memory import store
from hearth.memory.directory import Directory
from hearth.storage.database import Database

log = structlog.get_logger()

LANDING_TIME = 1  # seconds for a request that was cut off to take effect, if it is going to
EDIT_PATIENCE = 1.5  # seconds; after that, a new message is quicker than finishing the draft


@dataclass
class Stray:
    """The one message that may be in the thread without being in the outbox."""

    message: Message | None = None
    unknown: bool = False  # there may be one, but only the platform can tell
    editable: bool = True  # not while an earlier edit might still land on top


def post_key(duty: Duty, part: object) -> str:
    return hashlib.sha256(f"{duty.place.channel.id} {duty.question.id} {part}".encode()).hexdigest()[:24]


class Delivery:
    def __init__(self, database: Database, directory: Directory, adapter: Adapter) -> None:
        self._database = database
        self._directory = directory
        self._adapter = adapter
        self._rate_limited = KeyedLimit()

    async def find_stray(self, duty: Duty) -> Stray:
        await asyncio.sleep(LANDING_TIME)
        asked_at, own = duty.question.sent_at, list[Message]()
        with suppress(Refused):  # the thread is gone, or was never made
            async with aclosing(self._adapter.history(duty.place, asked_at)) as pages:
                async for page in pages:
                    own += [message for message in page.messages if message.own and message.sent_at >= asked_at]
                    if duty.place.thread is None and any(message.sent_at < asked_at for message in page.messages):
                        break
        known = await outbox.accounted_for(self._database, duty, [message.id for message in own])
        strays = [message for message in own if message.id not in known]
        return Stray(max(strays, key=lambda message: message.sent_at, default=None))

    async def deliver(self, duty: Duty, parts: list[Part], stray: Stray) -> None:
        """Finish the duty. After Unconfirmed, or a crash, call it again with what is still unsent."""
        if stray.unknown:
            stray = await self.find_stray(duty)
        if not parts:
            await self._remove(duty, stray)
            await duties.finish(self._database, duty)
        for part in parts:
            try:
                posted = await self._show(duty, part, stray)
            except Refused as refusal:
                await self.give_up(duty, refusal.cause)
                return
            await self._record(duty, part, posted, last=part is parts[-1])
            stray = Stray()

    async def give_up(self, duty: Duty, reason: str) -> None:
        log.warning("reply.undelivered", channel=duty.place.channel.id, message=duty.question.id, reason=reason)
        question = duty.question
        async with self._database.transaction() as transaction:
            await outbox.discard(transaction, duty)
            await duties.finish(transaction, duty)
            await audit.record(
                transaction, "reply.undelivered", duty.place.channel, question.author_id, question.id, reason=reason
            )

    async def _show(self, duty: Duty, part: Part, stray: Stray) -> Message:
        if stray.message:
            if not stray.message.text.rstrip().endswith(DRAFT_MARK):
                return stray.message
            if stray.editable:
                with suppress(PlatformError, TimeoutError):
                    async with asyncio.timeout(EDIT_PATIENCE):
                        await self._adapter.edit(duty.place, stray.message.id, part.body)
                    return stray.message
            await self._remove(duty, stray)
        key = post_key(duty, part.position)
        try:
            return await self._adapter.post(duty.place, part.body, key)
        except RateLimited as limit:
            retry_at = asyncio.get_running_loop().time() + limit.retry_after
        # Those that were turned away queue up, or they would all come back at the same moment.
        async with self._rate_limited(duty.place.channel.id):
            await asyncio.sleep(retry_at - asyncio.get_running_loop().time())
            return await patiently(lambda: self._adapter.post(duty.place, part.body, key))

    async def _remove(self, duty: Duty, stray: Stray) -> None:
        if message := stray.message:
            with suppress(Refused):  # someone else got there first
                await patiently(lambda: self._adapter.delete(duty.place, message.id))
            await store.delete(self._database, duty.scope, [message.id])

    async def _record(self, duty: Duty, part: Part, posted: Message, *, last: bool) -> None:
        remembered = await store.prepare(self._directory, duty.scope, [replace(posted, text=part.remembered)])
        async with self._database.transaction() as transaction:
            await outbox.mark_posted(transaction, duty, part, posted.id)
            await store.save(transaction, duty.scope, remembered, delivered=True)
            if last:
                await duties.finish(transaction, duty)
