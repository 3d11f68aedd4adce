"""Sends notices, and takes the buttons off approvals that are over. A notice cut off by a crash may come twice."""

import asyncio
from typing import Any

import structlog
from sqlalchemy import text

from hearth.chat.adapter import Adapter, PlatformError, Refused, key_for, patiently
from hearth.chat.markup import escape, render
from hearth.concurrency import Bell
from hearth.events import Place, Role
from hearth.governance import notices, tuples
from hearth.governance.audit import HEARTH
from hearth.governance.bundle import Governance
from hearth.memory.directory import Directory, channel_from
from hearth.storage.database import Row
from hearth.tools import approvals

log = structlog.get_logger()

TRIES = 5
PATIENCE = 25  # seconds; less than it takes for another process to try
MOST_ADMINS = 10
TAKE = text(f"""
    UPDATE notices SET attempts = attempts + 1, not_before = now() + interval '30 seconds' * (attempts + 1)
    WHERE key = (
        SELECT key FROM notices n WHERE body IS NOT NULL AND not_before <= now()
          AND (SELECT platform FROM channels WHERE id = n.channel_id) = :platform
        ORDER BY not_before LIMIT 1 FOR UPDATE SKIP LOCKED
    ) RETURNING *, attempts >= {TRIES} AS is_last_try
""")
DONE = text("UPDATE notices SET body = NULL, posted_id = :posted_id WHERE key = :key")
UNSENT = "I could not reach you in private. Allow direct messages from me, and ask again."
ENDINGS = {
    "denied": "{decider} denied `{tool}`.",
    "expired": "The request to run `{tool}` has expired.",
    "withdrawn": "The request to run `{tool}` is withdrawn: something that it rested on has changed.",
}


class Notifier:
    def __init__(self, governance: Governance, directory: Directory, adapter: Adapter) -> None:
        self._governance = governance
        self._database = governance.database
        self._directory = directory
        self._adapter = adapter
        self.bell = Bell()

    async def run(self) -> None:
        while True:
            await self.bell.wait(2)
            try:
                if await self._adapter.is_connected():
                    await self._close_approvals()
                    while taken := await self._database.run(TAKE, platform=self._adapter.platform):
                        await self._try(taken[0])
            except Exception as error:
                log.warning("notice.retrying", error=error)

    async def _close_approvals(self) -> None:
        async with self._database.transaction() as transaction:
            for over in await transaction.run(approvals.CLOSE, platform=self._adapter.platform):
                if over.buttons:
                    ending = ENDINGS.get(over.state, "{decider} approved `{tool}`.")
                    said = ending.format(decider=escape(over.decider or ""), tool=over.tool)
                    where: dict[str, Any] = {"thread": over.thread, "replaces": over.buttons}
                    await notices.add(transaction, f"closing {over.code}", over.channel_id, said, **where)
                if over.state in ("expired", "withdrawn"):
                    action, place = f"approval.{over.state}", Place(channel_from(over), over.thread)
                    await self._governance.audit.record(
                        transaction, action, place, HEARTH, None, tool=over.tool, approval=over.code
                    )

    async def _try(self, notice: Row) -> None:
        [channel] = (await self._directory.by_key([notice.channel_id])).values()
        posted_id = None
        try:
            async with asyncio.timeout(PATIENCE):
                posted_id = await patiently(lambda: self._send(Place(channel, notice.thread), notice))
        except (PlatformError, TimeoutError) as error:
            log.warning("notice.failed", channel=channel.id, error=error)
            if not (isinstance(error, Refused) or notice.is_last_try):
                return
        await self._database.run(DONE, key=notice.key, posted_id=posted_id)

    async def _send(self, place: Place, notice: Row) -> str | None:
        """Return the id of a new message, so that it is not taken for an answer whose response was lost."""
        [said, *_] = render([notice.body], self._adapter.dialect, lambda _: None)
        key = key_for(notice.key)
        if notice.replaces:
            await self._adapter.edit(place, notice.replaces, said)
        elif notice.person is None:
            await self._pass_to_admins(place, notice)
        elif notice.thread == notices.DIRECT:
            if await self._adapter.people.role(place.channel.workspace, notice.person) in (Role.OWNER, Role.ADMIN):
                return await self._adapter.whisper(None, notice.person, said, key)
        else:
            try:
                return await self._adapter.whisper(place, notice.person, said, key)
            except Refused:  # they take no direct messages
                return (await self._adapter.post(place, UNSENT if notice.is_secret else said, key)).id
        return None

    async def _pass_to_admins(self, place: Place, notice: Row) -> None:
        workspace = (await self._directory.scope(place.channel)).workspace
        admins = await tuples.on(self._database, workspace, "owner", "admin")
        if not admins and not notice.is_last_try:
            raise PlatformError("No admin is known yet.")
        for admin in sorted(admins, key=lambda fact: fact.relation != "owner")[:MOST_ADMINS]:
            whom: dict[str, Any] = {"thread": notices.DIRECT, "person": tuples.id_in(admin.subject)}
            await notices.add(self._database, f"{notice.key} {admin.subject}", notice.channel_id, notice.body, **whom)
