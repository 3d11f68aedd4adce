"""Roles and membership in Discord. Listing members would take a privileged intent, so hearth asks one by one."""

from collections.abc import AsyncGenerator, Callable

import discord

from hearth.chat.adapter import Refused, Unconfirmed
from hearth.events import Channel, Person, Role
from hearth_adapters.discord.api import call


class DiscordPeople:
    lists_everyone = False

    def __init__(self, client: Callable[[], discord.Client]) -> None:
        self._client = client

    async def role(self, workspace: str, person_id: str) -> Role | None:
        if (member := await self._member(workspace, person_id)) is None:
            return None
        if member.bot or member.pending or member.flags.guest:
            return Role.GUEST
        if member.id == member.guild.owner_id:
            return Role.OWNER
        return Role.ADMIN if member.guild_permissions.manage_guild else Role.MEMBER

    async def roles(self, workspace: str) -> AsyncGenerator[list[tuple[Person, Role | None]]]:
        if owner := await self._member(workspace, str(self._guild(workspace).owner_id)):
            yield [(Person(str(owner.id), owner.global_name or owner.name), Role.OWNER)]

    async def members(self, channel: Channel) -> list[str]:
        raise Refused("Discord does not list a channel's members.")

    async def channels_of(self, workspace: str, person_id: str) -> list[str]:
        """Private threads are left out: each would take a request of its own."""
        member = await self._member(workspace, person_id)
        rights = {one.id: one.permissions_for(member) for one in member.guild.channels} if member else {}
        return [str(key) for key, theirs in rights.items() if theirs.view_channel and theirs.read_message_history]

    async def is_in(self, channel: Channel, person_id: str) -> bool:
        if (member := await self._member(channel.workspace, person_id)) is None or channel.kind == "direct":
            return member is not None
        found = member.guild.get_channel_or_thread(int(channel.id))
        found = found or await call(member.guild.fetch_channel(int(channel.id)))  # an archived private thread
        if not (rights := found.permissions_for(member)).view_channel:
            return False
        if isinstance(found, discord.Thread) and not rights.manage_threads:
            await call(found.fetch_member(member.id))  # refused for someone who is not in it
        return True

    async def time_zone(self, workspace: str, person_id: str) -> None:
        """Discord does not tell."""

    async def is_external(self, channel: Channel) -> bool:
        return False

    def _guild(self, workspace: str) -> discord.Guild:
        if (guild := self._client().get_guild(int(workspace))) is None or guild.unavailable:
            raise Unconfirmed("Discord has not described that server yet.")
        return guild

    async def _member(self, workspace: str, person_id: str) -> discord.Member | None:
        try:
            return await call(self._guild(workspace).fetch_member(int(person_id)))
        except Refused:
            return None
