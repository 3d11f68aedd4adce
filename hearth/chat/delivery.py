"""Posts each message of an answer exactly once.

A thread's answers go out one at a time, and each post is recorded before the next begins. So besides drafts, which are
marked, a thread holds at most one message of hearth's that the outbox does not account for: a post whose response was
lost. Whoever resumes the work looks for these strays, and carries on from them instead of posting again.
"""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace

import structlog

from hearth.chat import duties, outbox
from hearth.chat.adapter import Adapter, NoThread, PlatformError, RateLimited, Refused, key_for, patiently
from hearth.chat.dialect import DRAFT_MARK
from hearth.chat.duties import Duty
from hearth.chat.entries import entry_of
from hearth.chat.markup import render
from hearth.chat.outbox import Part
from hearth.chat.presentation import within_reason
from hearth.chat.reader import CLOCK_SLACK
from hearth.concurrency import KeyedLimit, cancel
from hearth.documents.passages import passages_of
from hearth.events import File, Message
from hearth.governance.bundle import Governance
from hearth.memory import files, recall, store
from hearth.memory.directory import Directory

log = structlog.get_logger()

LANDING_TIME = 1  # seconds for a request that was cut off to take effect, if it is going to
EDIT_PATIENCE = 1.5  # seconds; after that, a new message is quicker than finishing the draft
TIDYING_PATIENCE = 60  # seconds that deleting a draft may hold up the thread's next answer


class Withdrawn(Exception):
    """Something that the answer rests on has changed. Claim the duty again."""


@dataclass
class Strays:
    """What may be in the thread without being in the outbox."""

    draft: Message | None = None
    post: Message | None = None
    litter: list[Message] = field(default_factory=list)  # drafts to delete
    landing: asyncio.Task[None] | None = None  # a draft's post that is still under way
    unknown: bool = False  # there may be a draft, but only the platform can tell

    def spoil_draft(self) -> None:
        """It cannot become the answer, if only because an earlier edit might still land on top."""
        self.litter += [self.draft] if self.draft else []
        self.draft = None


def post_key(duty: Duty, part: object) -> str:
    return key_for(f"{duty.place.channel.id} {duty.question.id} {part}")


class Delivery:
    def __init__(self, governance: Governance, directory: Directory, adapter: Adapter) -> None:
        self._database = governance.database
        self._audit = governance.audit
        self._directory = directory
        self._adapter = adapter
        self._rate_limited = KeyedLimit()

    async def find_strays(self, duty: Duty) -> Strays:
        await asyncio.sleep(LANDING_TIME)
        asked_at = duty.question.sent_at - CLOCK_SLACK * duty.is_report  # whose time is by hearth's clock
        own = list[Message]()
        with suppress(Refused):  # the thread is gone, or was never made
            async with aclosing(self._adapter.history(duty.place, asked_at)) as pages:
                async for page in pages:
                    own += [message for message in page.messages if message.own and message.sent_at >= asked_at]
                    if duty.place.thread is None and any(message.sent_at < asked_at for message in page.messages):
                        break
        if duty.place.thread is None:  # a channel's history may hold its threads' too
            own = [message for message in own if message.thread in (None, message.id)]
        known = await outbox.accounted_for(self._database, duty, [message.id for message in own])
        strays = Strays()
        for message in sorted((one for one in own if one.id not in known), key=lambda one: one.sent_at):
            if message.text.rstrip().endswith(DRAFT_MARK):
                strays.spoil_draft()
                strays.draft = message
            else:
                strays.post = message
        return strays

    async def deliver(self, duty: Duty, parts: list[Part], strays: Strays) -> None:
        """Finish the duty. After it raises, or a crash, call it again with what is still unsent."""
        try:
            for part in parts:
                posted = await self._show(duty, part, strays)
                strays.spoil_draft()
                is_tidy = not (strays.litter or strays.landing or strays.unknown)
                if not await self._record(duty, part, posted, finish=is_tidy and part is parts[-1]):
                    await self._tidy(duty, strays)  # the duty is finished, so nobody else will
                    raise Withdrawn  # what is left of it must not go out
                if is_tidy and part is parts[-1]:
                    return
        except NoThread:
            await duties.move_to_channel(self._database, duty)
        except Refused as refusal:
            await self.give_up(duty, strays, refusal.cause)
        else:
            await self._tidy(duty, strays)
            await duties.finish_unless_withdrawn(self._database, duty)
        finally:
            await cancel([strays.landing] if strays.landing else [])

    async def give_up(self, duty: Duty, strays: Strays, reason: str) -> None:
        log.warning("reply.undelivered", channel=duty.place.channel.id, message=duty.question.id, reason=reason)
        await self._tidy(duty, strays)
        question = duty.question
        async with self._database.transaction() as transaction:
            await duties.finish(transaction, duty)
            await outbox.discard(transaction, duty)
            await self._audit.record(
                transaction, "reply.undelivered", duty.place, question.author_id, question.id, reason=reason
            )

    async def _show(self, duty: Duty, part: Part, strays: Strays) -> Message:
        if posted := strays.post:
            strays.post = None
            return posted
        if part.position == 1 and (draft := strays.draft):
            with suppress(PlatformError, TimeoutError):
                async with asyncio.timeout(EDIT_PATIENCE):
                    await self._adapter.edit(duty.place, draft.id, part.body)
                strays.draft = None
                return draft
        try:
            return await self._post(duty, part)
        except RateLimited as limit:
            retry_at = asyncio.get_running_loop().time() + limit.retry_after

        async def post_again() -> Message:
            if duty.is_unasked:
                await duties.withdraw(self._database, duty)
            if part not in await outbox.unsent(self._database, duty):
                raise Withdrawn
            return await self._post(duty, part)

        # Those that were turned away queue up, or they would all come back at the same moment.
        async with self._rate_limited(duty.place.channel.id):
            await asyncio.sleep(retry_at - asyncio.get_running_loop().time())
            return await patiently(post_again)

    async def _post(self, duty: Duty, part: Part) -> Message:
        key = post_key(duty, part.position)
        if part.file is None:
            return await self._adapter.post(duty.place, part.body, key, part.approval, part.mention)
        try:
            return await self._adapter.upload(duty.place, part.file, part.body.encode(), key)
        except Refused:
            bodies = render(
                ["_I may not attach a file here, so here it is._", part.body], self._adapter.dialect, lambda _: None
            )
            async with self._database.transaction() as transaction:
                await duties.lock(transaction, duty)
                await outbox.replace_last(transaction, duty, part, within_reason(bodies))
            raise Withdrawn from None

    async def _tidy(self, duty: Duty, strays: Strays) -> None:
        """Delete the drafts that did not become the answer."""
        try:
            async with asyncio.timeout(TIDYING_PATIENCE):
                if strays.landing:
                    await strays.landing
                if strays.unknown:
                    strays = await patiently(lambda: self.find_strays(duty), retries=5)
                strays.spoil_draft()
                for draft in strays.litter:
                    with suppress(Refused):  # someone else got there first
                        await patiently(lambda: self._adapter.delete(duty.place, draft.id), retries=5)  # noqa: B023
        except (PlatformError, TimeoutError) as error:
            log.warning("draft.left", channel=duty.place.channel.id, message=duty.question.id, error=error)

    async def _record(self, duty: Duty, part: Part, posted: Message, *, finish: bool) -> bool:
        """False if the answer was withdrawn while this part was on its way."""
        entry = entry_of(posted, live=True)
        await self._directory.person_id(entry.author, entry.sent_at)  # outside the transaction
        passages = await asyncio.to_thread(passages_of, "", part.remembered) if part.title else []
        async with self._database.transaction() as transaction:
            sources = await duties.lock(transaction, duty)
            await outbox.mark_posted(transaction, duty, part, posted.id)
            if sources and part.remembered:
                entry = replace(entry, text=part.remembered, sources=tuple(sources))
            await store.save(transaction, duty.scope, await store.prepare(self._directory, duty.scope, [entry]))
            for holder in await recall.by_id(transaction, duty.scope, [posted.id]) if sources and passages else []:
                findable = files.passage_entries(holder, File("text", part.title or "", "", 0), passages)
                await store.save(transaction, duty.scope, await store.prepare(self._directory, duty.scope, findable))
            if finish or sources is None:
                await duties.finish(transaction, duty)
        return sources is not None
