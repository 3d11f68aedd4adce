"""Turns Discord's gateway events into hearth's."""

import asyncio
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import discord
import structlog

from hearth.chat.adapter import PlatformError, Receive, Refused, patiently
from hearth.concurrency import KeyedLimit
from hearth.events import (
    ChannelChanged,
    Connected,
    Joined,
    MessagesDeleted,
    Person,
    Place,
    PlaceDeleted,
    Pressed,
    Reacted,
)
from hearth_adapters.discord import parser
from hearth_adapters.discord.access import Access
from hearth_adapters.discord.api import RETRIES, call
from hearth_adapters.discord.settings import DiscordSettings

log = structlog.get_logger()

discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False  # hearth joins no voice call


class Gateway(discord.Client):
    receive: Receive

    def __init__(self, settings: DiscordSettings, heartbeat_timeout: float) -> None:
        super().__init__(
            intents=discord.Intents(guilds=True, messages=True, guild_reactions=True, message_content=True),
            allowed_mentions=discord.AllowedMentions.none(),
            max_messages=None,
            heartbeat_timeout=heartbeat_timeout,
            guild_ready_timeout=0.5,  # servers that arrive later are picked up by on_guild_available
            max_ratelimit_timeout=30,
        )
        self.access = Access(self, settings)
        self.is_live = False
        self.presses: dict[tuple[str, str], discord.Interaction] = {}  # the latest, by place and person
        self._in_order = KeyedLimit()

    async def on_ready(self) -> None:
        self.is_live = True
        await self.receive(Connected("discord"))  # a new session replays nothing

    async def on_resumed(self) -> None:
        self.is_live = True

    async def on_disconnect(self) -> None:
        self.is_live = False

    async def on_error(self, event_method: str, /, *args: object, **kwargs: object) -> None:
        log.error("event.failed", platform="discord", kind=event_method, error=sys.exception())

    async def on_guild_join(self, guild: discord.Guild) -> None:
        if self.is_ready():
            await self.receive(Connected("discord"))

    on_guild_available = on_guild_join

    async def on_guild_channel_update(self, before: discord.abc.GuildChannel, after: discord.abc.GuildChannel) -> None:
        opened = parser.permissions(after).read_message_history and not parser.permissions(before).read_message_history
        place, was = parser.place_of(after), parser.place_of(before)
        if was and not place:  # Discord no longer says who may view it
            place = Place(replace(was.channel, kind="private"))
        if place and (opened or place != was):
            async with self._turn(after.id):
                await self.receive((Joined if opened else ChannelChanged)(place.channel))

    async def on_guild_role_update(self, before: discord.Role, after: discord.Role) -> None:
        if after.is_default() and before.permissions != after.permissions:  # any channel may have become private
            await self.receive(Connected("discord"))

    async def on_message(self, message: discord.Message) -> None:
        if message.author == self.user:
            return
        async with self._turn(message.channel.id):
            is_direct = message.guild is None and isinstance(message.channel, discord.DMChannel)
            place = await self._place(message.channel.id, message.author.id, is_direct=is_direct)
            if place and (parsed := parser.message_of(message, place, self)):
                await self.receive(parsed)

    async def on_interaction(self, press: discord.Interaction) -> None:
        action, _, code = str(dict(press.data or {}).get("custom_id", "")).partition(":")
        if action not in ("approve", "deny") or press.channel_id is None:
            return
        with suppress(PlatformError):  # the press counts even if Discord has stopped waiting
            await call(press.response.defer())
            self.presses = {key: one for key, one in self.presses.items() if not one.is_expired()}
            self.presses[str(press.channel_id), str(press.user.id)] = press
        if place := await self._place(press.channel_id, press.user.id, is_direct=press.guild_id is None):
            person = Person(str(press.user.id), press.user.global_name or press.user.name)
            await self.receive(
                Pressed(place.channel, str(press.id), person, press.created_at, code, action == "approve")
            )

    async def _place(self, channel_id: int, user_id: int, *, is_direct: bool) -> Place | None:
        if not is_direct:
            return await self._locate(channel_id)
        home = await self.access.home_of(user_id)
        return Place(parser.direct_channel(channel_id, home)) if home else None

    async def on_raw_reaction_add(self, event: discord.RawReactionActionEvent) -> None:
        if event.emoji.id is None and event.emoji.name and (place := await self._locate(event.channel_id)):
            ids = place.channel.id, str(event.message_id), str(event.user_id)
            is_added = event.event_type == "REACTION_ADD"
            await self.receive(Reacted("discord", *ids, event.emoji.name[0], discord.utils.utcnow(), is_added))

    on_raw_reaction_remove = on_raw_reaction_add

    async def on_raw_message_edit(self, event: discord.RawMessageUpdateEvent) -> None:
        await self.on_message(event.message)

    async def on_raw_message_delete(self, event: discord.RawMessageDeleteEvent) -> None:
        await self._deleted(event.guild_id, event.channel_id, [event.message_id])

    async def on_raw_bulk_message_delete(self, event: discord.RawBulkMessageDeleteEvent) -> None:
        await self._deleted(event.guild_id, event.channel_id, event.message_ids)

    async def on_raw_thread_delete(self, event: discord.RawThreadDeleteEvent) -> None:
        async with self._turn(event.parent_id):
            if event.thread_type == discord.ChannelType.private_thread:
                await self.receive(PlaceDeleted("discord", str(event.thread_id)))
            else:
                await self.receive(PlaceDeleted("discord", str(event.parent_id), str(event.thread_id)))

    async def on_guild_channel_delete(self, channel: discord.abc.GuildChannel) -> None:
        async with self._turn(channel.id):
            await self.receive(PlaceDeleted("discord", str(channel.id)))

    def _turn(self, channel_id: int) -> asyncio.Semaphore:
        """Each event runs as a task of its own. Those of a channel and its threads must still be stored in order."""
        return self._in_order(getattr(self.get_channel(channel_id), "parent_id", channel_id))

    async def _deleted(self, guild_id: int | None, channel_id: int, message_ids: Iterable[int]) -> None:
        async with self._turn(channel_id):
            place = await self._locate(channel_id) if guild_id else None
            home = place.channel.id if place else str(channel_id)
            await self.receive(MessagesDeleted("discord", home, tuple(map(str, message_ids))))

    async def _locate(self, channel_id: int) -> Place | None:
        channel: object = self.get_channel(channel_id)
        if channel is None:  # archived threads are not cached
            await self.wait_until_ready()
            with suppress(Refused):
                channel = await patiently(lambda: call(self.fetch_channel(channel_id)), retries=RETRIES)
        return parser.place_of(channel)
