"""The console as a platform. Each person has one direct channel on it, which goes through the usual pipeline."""

import asyncio
import uuid
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import urlencode

from sqlalchemy import text

from hearth.actions.caller import Caller, console_channel
from hearth.actions.reception import Reception, Unwelcome
from hearth.chat.adapter import Page, Receive
from hearth.chat.dialect import Dialect
from hearth.chat.markup import escape
from hearth.chat.own_platform import ITSELF, OwnPlatform
from hearth.chat.roster import Roster
from hearth.errors import HearthError
from hearth.events import Channel, Message, Place
from hearth.memory.directory import CONSOLE, Directory
from hearth.memory.text import storable
from hearth.storage.database import Database

LONGEST_MESSAGE, MOST_WAITING = 40_000, 5

HERE = f"(SELECT id FROM channels WHERE platform = '{CONSOLE}' AND external_id = :channel)"
POST = text(f"INSERT INTO console_posts VALUES ({HERE}, :id, :body, :at) ON CONFLICT DO NOTHING")
EDIT = text(f"UPDATE console_posts SET body = :body WHERE channel_id = {HERE} AND id = :id")
DELETE = text(f"DELETE FROM console_posts WHERE channel_id = {HERE} AND id = :id")
POSTED = text(f"SELECT id, body, sent_at FROM console_posts WHERE channel_id = {HERE} AND sent_at >= :since")
SHOWN = text(f"""
    (SELECT body, sent_at, true FROM console_posts WHERE channel_id = {HERE} AND sent_at < :before
     ORDER BY sent_at DESC LIMIT :limit)
    UNION ALL
    (SELECT text, sent_at, false FROM entries WHERE channel_id = {HERE} AND kind = 'message' AND NOT own AND text <> ''
       AND sent_at < :before ORDER BY sent_at DESC LIMIT :limit)
    ORDER BY sent_at DESC LIMIT :limit
""")
WAITING = text(f"SELECT count(*) FROM inbox WHERE channel_id = {HERE} AND NOT finished")


@dataclass(frozen=True)
class Shown:
    text: str  # hearth's is Markdown, and empty once it has been erased
    at: datetime
    is_own: bool


def entry_url(channel: Channel, entry_id: str) -> str:
    return f"/memory/entry?{urlencode({'channel': channel.ref, 'id': entry_id})}"


class ConsoleChat(OwnPlatform):
    platform = CONSOLE
    dialect = Dialect(10**7, "**", "*", "~~", bullet="- ", text=escape, url="<{}>".format, citation="[{}]({})".format)
    edits_per_minute = 4000

    def __init__(self, database: Database) -> None:
        self._database = database
        self._receive: Receive | None = None
        self.zones: dict[str, str] = {}  # as each person's browser has it

    async def say(self, caller: Caller, words: str, zone: str) -> None:
        if not 0 < len(words.strip()) <= LONGEST_MESSAGE:
            raise HearthError(f"A message has 1 to {LONGEST_MESSAGE:,} characters.")
        if self._receive is None or await self.waiting(caller) >= MOST_WAITING:
            raise HearthError("hearth is still busy.", "Send it again in a moment.")
        self.zones[caller.person.id], now = zone, datetime.now(UTC)
        channel = console_channel(caller)
        await self._receive(Message(channel, uuid.uuid4().hex, caller.person, words.strip(), now, addressed=True))

    async def shown(self, caller: Caller, limit: int, before: datetime) -> list[Shown]:
        """Oldest first."""
        rows = await self._database.run(SHOWN, channel=console_channel(caller).id, limit=limit, before=before)
        return [Shown(*row) for row in reversed(rows)]

    async def waiting(self, caller: Caller) -> int:
        return int((await self._database.run(WAITING, channel=console_channel(caller).id))[0][0])

    async def run(self, receive: Receive) -> None:
        self._receive = receive
        await asyncio.Event().wait()

    async def post(
        self, place: Place, text: str, key: str, approval: str | None = None, mention: str | None = None
    ) -> Message:
        now = datetime.now(UTC)
        await self._database.run(POST, channel=place.channel.id, id=key, body=storable(text), at=now)
        return Message(place.channel, key, ITSELF, text, now, own=True)

    async def whisper(self, place: Place | None, person_id: str, text: str, key: str) -> str | None:
        return (await self.post(place, text, key)).id if place else None

    async def edit(self, place: Place, message_id: str, text: str) -> None:
        await self._database.run(EDIT, channel=place.channel.id, id=message_id, body=storable(text))

    async def delete(self, place: Place, message_id: str) -> None:
        await self._database.run(DELETE, channel=place.channel.id, id=message_id)

    async def history(self, place: Place, since: datetime | None) -> AsyncGenerator[Page]:
        rows = await self._database.run(POSTED, channel=place.channel.id, since=since) if since else []
        posts = [Message(place.channel, key, ITSELF, body, at, own=True) for key, body, at in rows]
        yield Page(posts, [post.id for post in posts])

    def link(self, place: Place, message_id: str) -> str:
        return entry_url(place.channel, message_id)


class ConsoleRoster(Roster):
    """Who someone is here is who they are on the platform that they signed in from."""

    def __init__(self, reception: Reception, chat: ConsoleChat) -> None:
        super().__init__(reception.governance.database, Directory(reception.governance.database), chat)
        self._reception, self._chat = reception, chat

    async def _caller(self, channel: Channel, person_id: str, *, afresh: bool = False) -> Caller:
        return await self._reception.caller(
            person_id, (await self._directory.scope(channel)).workspace_id, afresh=afresh
        )

    async def confirm(self, channel: Channel, person_id: str, *, afresh: bool, briefly: bool = False) -> None:
        with suppress(Unwelcome):  # their role is then up to date, and policy refuses them
            await self._caller(channel, person_id, afresh=afresh)

    async def is_in(self, channel: Channel, person_id: str) -> bool:
        with suppress(Unwelcome):
            return console_channel(await self._caller(channel, person_id)) == channel
        return False

    async def channels_of(self, where: Channel, person_id: str) -> tuple[dict[int, Channel], bool]:
        with suppress(Unwelcome):
            known = await (await self._caller(where, person_id)).known()
            return {one.key: one.channel for one in known if one.is_open and one.channel.kind != "direct"}, True
        return {}, True

    async def time_zone(self, channel: Channel, person_id: str) -> str | None:
        return await self.told_zone(person_id) or self._chat.zones.get(person_id)

    def read_ahead(self, channel: Channel) -> None:
        """The platform's own roster does."""
