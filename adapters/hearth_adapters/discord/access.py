"""Signs in, checks the set-up, and knows which servers and people are approved."""

from contextlib import suppress

import discord
import yarl
from discord.gateway import DiscordWebSocket

from hearth.chat.adapter import PlatformError, Refused, patiently
from hearth.chat.remote import Freshness
from hearth.errors import Finding, HearthError
from hearth_adapters.discord import PERMISSIONS
from hearth_adapters.discord.api import RETRIES, call, collect
from hearth_adapters.discord.settings import WHERE_TO_FIND, DiscordSettings

MISSING_INTENT = (
    "The Discord bot lacks the Message Content intent.",
    "Turn it on under Bot > Privileged Gateway Intents at https://discord.com/developers/applications.",
)
SPARE_SESSIONS = 20
MEMBERSHIP_LASTS = 60  # seconds; without the privileged members intent, nothing announces that someone has left


class Access:
    def __init__(self, client: discord.Client, settings: DiscordSettings) -> None:
        self._client = client
        self._settings = settings
        self._homes: dict[int, int | None] = {}
        self._memberships = Freshness(MEMBERSHIP_LASTS)

    async def sign_in(self) -> None:
        assert self._settings.bot_token
        token = self._settings.bot_token.get_secret_value().removeprefix("Bot ")
        if self._settings.api_url:
            discord.http.Route.BASE = self._settings.api_url  # discord.py has only process-wide settings for this
        try:
            await patiently(lambda: call(self._client.login(token)))
        except (discord.LoginFailure, Refused) as error:
            raise HearthError("Discord refused DISCORD_BOT_TOKEN.", WHERE_TO_FIND) from error
        with suppress(discord.GatewayNotFound):
            _, gateway, sessions = await patiently(lambda: call(self._client.http.get_bot_gateway()))
            DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(gateway)
            if sessions["remaining"] < SPARE_SESSIONS:
                raise HearthError(
                    "hearth has started so often today that Discord is about to reset its token.",
                    f"Find out what restarts it, then wait {sessions['reset_after'] // 60_000 + 1} minutes.",
                )

    def approves(self, guild: discord.Guild | None) -> bool:
        application = self._client.application
        if guild is None or application is None:
            return False
        owner_id = application.team.owner_id if application.team else application.owner.id
        return guild.id in self._settings.server_ids or guild.owner_id == owner_id

    async def home_of(self, user_id: int) -> int | None:
        """The approved server that a person is in, whose budget their direct messages use."""
        if self._memberships.is_stale(user_id):
            await self._client.wait_until_ready()
            home = None
            for guild in sorted(filter(self.approves, self._client.guilds), key=lambda guild: guild.id):
                with suppress(Refused):
                    await patiently(lambda: call(guild.fetch_member(user_id)), retries=RETRIES)  # noqa: B023
                    home = guild.id
                    break
            self._homes[user_id] = home
            self._memberships.renew(user_id)
        return self._homes[user_id]

    async def diagnose(self) -> list[Finding]:
        await self.sign_in()
        findings = [Finding("discord", f"The token works, for {self._client.user}.")]
        flags = self._client.application_flags
        if not (flags.gateway_message_content or flags.gateway_message_content_limited):
            findings.append(Finding("discord", *MISSING_INTENT))
        guilds = await call(collect(self._client.fetch_guilds(limit=None)))
        if not guilds:
            findings.append(
                Finding("discord", "The bot is in no server.", "Open the link from `hearth discord invite`.")
            )
        for guild in guilds:
            try:
                findings.append(await self._diagnose_server(guild.id))
            except PlatformError as error:
                findings.append(Finding("discord", f"{guild.name}: {error.cause}", "Try again in a minute."))
        return findings

    async def _diagnose_server(self, guild_id: int) -> Finding:
        assert self._client.user
        guild = await call(self._client.fetch_guild(guild_id))
        if not self.approves(guild):
            fix = f"Add {guild.id} to DISCORD_SERVER_IDS, or remove the bot from that server."
            return Finding("discord", f"{guild.name} is not approved, so hearth ignores it.", fix)
        granted = (await call(guild.fetch_member(self._client.user.id))).guild_permissions
        if missing := [
            name for name, needed in discord.Permissions(PERMISSIONS) if needed and not getattr(granted, name)
        ]:
            fix = "Open the link from `hearth discord invite` again, and leave every box ticked."
            return Finding("discord", f"In {guild.name} the bot lacks: {', '.join(missing)}.", fix)
        return Finding("discord", f"{guild.name} is approved, and the bot has its permissions.")
