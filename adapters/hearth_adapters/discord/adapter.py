"""The Discord adapter."""

import asyncio
import io
from collections.abc import AsyncGenerator
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

import discord
import structlog

from hearth.chat.adapter import Page, People, Receive, Refused, Unconfirmed, patiently
from hearth.concurrency import backoff
from hearth.errors import Finding, HearthError
from hearth.events import SELF_MENTION, Channel, File, Message, Place
from hearth_adapters.discord import markdown, parser
from hearth_adapters.discord.access import MISSING_INTENT
from hearth_adapters.discord.api import call, collect
from hearth_adapters.discord.gateway import Gateway
from hearth_adapters.discord.people import DiscordPeople
from hearth_adapters.discord.settings import WHERE_TO_FIND, DiscordSettings

log = structlog.get_logger()

PAGE = 100
ARCHIVED_THREADS = 100  # of a channel, in its first read
TYPING_LASTS = 10


class DiscordAdapter:
    platform = "discord"
    dialect = markdown.DIALECT
    edits_per_minute = 600  # a fifth of the 50 requests a second that a bot may make
    message_ids: str | None = r"\d{17,20}"
    has_buttons = True

    def __init__(self, settings: DiscordSettings, heartbeat_timeout: float = 60) -> None:
        self._new_client = partial(Gateway, settings, heartbeat_timeout)
        self._client = self._new_client()
        self.people: People = DiscordPeople(lambda: self._client)

    async def run(self, receive: Receive) -> None:
        failures = 0
        while True:
            self._client.receive = receive
            try:
                async with self._client:
                    await self._client.access.sign_in()
                    await self._connect()
            except Unconfirmed as error:
                log.warning("platform.unreachable", platform="discord", error=error)
            finally:
                self._client = self._new_client()  # a closed one cannot be used again
            failures += 1
            await asyncio.sleep(backoff(failures, longest=120))

    async def _connect(self) -> None:
        try:
            await self._client.connect()
        except discord.PrivilegedIntentsRequired as error:
            raise HearthError(*MISSING_INTENT) from error
        except discord.ConnectionClosed as error:
            if error.code == 4004:
                raise HearthError("Discord refused DISCORD_BOT_TOKEN.", WHERE_TO_FIND) from error
            raise HearthError(f"Discord closed the gateway for good ({error.code}).", "Upgrade hearth.") from error
        except AttributeError as error:  # discord.py tries to resume a session that it never had
            raise Unconfirmed("Discord's gateway could not be reached.", "Check the network.") from error

    async def is_connected(self) -> bool:
        return self._client.is_live

    async def diagnose(self) -> list[Finding]:
        async with self._client:
            return await self._client.access.diagnose()

    def serves(self, place: Place) -> bool:
        return self._client.access.approves(self._guild(place))

    async def channels(self) -> list[Channel]:
        found: list[object] = []
        for guild in filter(self._client.access.approves, self._client.guilds):
            found += [channel for channel in guild.channels if parser.permissions(channel).view_channel]
            found += [thread for thread in guild.threads if thread.is_private()]
        return [place.channel for place in map(parser.place_of, found) if place]

    async def history(self, place: Place, since: datetime | None) -> AsyncGenerator[Page]:
        channel = self._client.get_channel(int(place.channel.id))
        if channel is None and place.channel.kind != "direct":  # an archived private thread
            channel = await patiently(lambda: call(self._client.fetch_channel(int(place.channel.id))))
        holder = channel.parent if isinstance(channel, discord.Thread) else channel
        if isinstance(holder, discord.abc.GuildChannel) and not parser.permissions(holder).read_message_history:
            raise Refused("The bot lacks Read Message History here.")  # Discord would pretend that there is none
        if place.thread is None and isinstance(channel, discord.TextChannel | discord.ForumChannel):
            yield Page([], [], await self._threads(channel, since))
            if isinstance(channel, discord.ForumChannel):
                return
        if place.thread and since is None and not isinstance(channel, discord.ForumChannel):
            with suppress(Refused):  # the message that a thread hangs from stays in the channel
                root = await patiently(
                    lambda: call(self._at(Place(place.channel)).fetch_message(int(place.thread or 0)))
                )
                yield Page(await self._parse([root], Place(place.channel)), [])
        page: list[discord.Message] = []
        while True:
            page = await patiently(partial(self._page, place, page[-1] if page else None))
            yield Page(await self._parse(page, place), [str(message.id) for message in page])
            if len(page) < PAGE or (place.thread and since and page[-1].created_at < since):
                return

    async def _page(self, place: Place, before: discord.Message | None) -> list[discord.Message]:
        return await call(collect(self._at(place).history(limit=PAGE, before=before)), in_thread=bool(place.thread))

    async def _parse(self, page: list[discord.Message], place: Place) -> list[Message]:
        messages = [message for one in page if (message := parser.message_of(one, place, self._client))]
        if place.channel.kind == "direct":  # they may have left since hearth last talked to them
            return [m for m in messages if m.own or await self._client.access.home_of(int(m.author.id))]
        return messages

    async def _threads(
        self, channel: discord.TextChannel | discord.ForumChannel, since: datetime | None
    ) -> dict[str, datetime]:
        async def archived() -> list[discord.Thread]:
            threads = []
            async for thread in channel.archived_threads(limit=None if since else ARCHIVED_THREADS):
                if since and thread.archive_timestamp < since:
                    break
                threads.append(thread)
            return threads

        threads = list(channel.threads)
        with suppress(Refused):
            threads += await patiently(lambda: call(archived()))
        public = (thread for thread in threads if not thread.is_private())
        return {str(thread.id): discord.utils.snowflake_time(thread.last_message_id or thread.id) for thread in public}

    async def post(
        self, place: Place, text: str, key: str, approval: str | None = None, mention: str | None = None
    ) -> Message:
        extras: dict[str, Any] = {"view": _buttons(approval)} if approval else {}
        if mention:
            text, extras["allowed_mentions"] = (
                f"<@{mention}>\n{text}",
                discord.AllowedMentions(everyone=False, roles=False, users=[discord.Object(mention)]),
            )
        return await self._send(place, text, key, **extras)

    async def upload(self, place: Place, name: str, content: bytes, key: str) -> Message:
        return await self._send(place, None, key, file=discord.File(io.BytesIO(content), name))

    async def _send(self, place: Place, text: str | None, key: str, **extras: Any) -> Message:
        guild = self._guild(place)
        if place.thread and guild and not guild.get_thread(int(place.thread)):
            # A thread takes the id of the message that it hangs from. If it exists, archived, sending revives it.
            root = self._at(Place(place.channel)).get_partial_message(int(place.thread))
            name = " ".join(place.title.replace(SELF_MENTION, " ").split())[:50].strip() or "hearth"
            with suppress(Refused):
                await call(root.create_thread(name=name, auto_archive_duration=1440))
        # If it could not be opened, because the server has too many or AutoMod rejected its name, this finds no thread.
        sending = self._at(place).send(text, nonce=key, suppress_embeds=True, **extras)
        sent = await call(sending, in_thread=bool(place.thread))
        message = parser.message_of(sent, place, self._client)
        assert message
        return message

    async def whisper(self, place: Place | None, person_id: str, text: str, key: str) -> str | None:
        """Only the response to a button can be hidden in a channel."""
        press = place and self._client.presses.pop((place.thread or place.channel.id, person_id), None)
        if press and not press.is_expired():
            await call(press.followup.send(text, ephemeral=True, suppress_embeds=True))
            return None
        direct = await call(self._client.create_dm(discord.Object(person_id)))
        about = f"<#{place.thread or place.channel.id}>: " if place else ""
        return str((await call(direct.send(about + text, nonce=key, suppress_embeds=True))).id)

    async def edit(self, place: Place, message_id: str, text: str) -> None:
        await call(self._at(place).get_partial_message(int(message_id)).edit(content=text, view=None))

    async def delete(self, place: Place, message_id: str) -> None:
        await call(self._at(place).get_partial_message(int(message_id)).delete())

    async def show_working(self, place: Place, question_id: str) -> float:
        guild = self._guild(place)
        has_thread = place.thread != question_id or (guild and guild.get_thread(int(question_id)))
        await call(self._at(place if has_thread else Place(place.channel)).typing())
        return TYPING_LASTS - 2

    async def clear_working(self, place: Place, question_id: str) -> None:
        """Typing fades by itself."""

    async def download(self, place: Place, message_id: str, file: File, most_bytes: int) -> bytes:
        # Attachment URLs expire, so ask for the message again.
        message = await call(self._at(place).fetch_message(int(message_id)))
        attachment = discord.utils.get(message.attachments, id=int(file.id))
        if attachment is None or attachment.size > most_bytes:
            raise Refused("The file is gone, or too large.")
        return await call(attachment.read())

    def link(self, place: Place, message_id: str) -> str:
        server = "@me" if place.channel.kind == "direct" else place.channel.workspace
        return f"https://discord.com/channels/{server}/{place.thread or place.channel.id}/{message_id}"

    def _guild(self, place: Place) -> discord.Guild | None:
        return self._client.get_guild(int(place.channel.workspace))

    def _at(self, place: Place) -> discord.PartialMessageable:
        guild_id = None if place.channel.kind == "direct" else int(place.channel.workspace)
        return self._client.get_partial_messageable(int(place.thread or place.channel.id), guild_id=guild_id)


def _buttons(code: str) -> discord.ui.View:
    view = discord.ui.View(timeout=None)
    for action, style in (("approve", discord.ButtonStyle.success), ("deny", discord.ButtonStyle.danger)):
        view.add_item(discord.ui.Button(label=action.title(), style=style, custom_id=f"{action}:{code}"))
    view.stop()  # or discord.py would keep it; presses are handled as events, which outlive a restart
    return view
