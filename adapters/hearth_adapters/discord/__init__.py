"""Discord, through discord.py."""

import base64
from typing import TYPE_CHECKING, Annotated

import typer

from hearth.errors import HearthError
from hearth.plugins import Platform

if TYPE_CHECKING:
    from collections.abc import Iterator

    from hearth.archive import Archive
    from hearth.chat.adapter import Adapter
    from hearth.events import Message

# View Channel, Send Messages, Send Messages in Threads, Create Public Threads, Read Message History, Add Reactions and
# Attach Files.
PERMISSIONS = 309237746752

commands = typer.Typer(help="Set up Discord.", no_args_is_help=True)


@commands.command()
def invite(
    application_id: Annotated[int | None, typer.Option(help="Needed only if DISCORD_BOT_TOKEN is not set.")] = None,
) -> None:
    """Print the link that adds the bot to a server, with the least permissions."""
    client_id = application_id or _id_in_token()
    print(f"https://discord.com/oauth2/authorize?client_id={client_id}&scope=bot&permissions={PERMISSIONS}")


def _id_in_token() -> int:
    from hearth.settings import read
    from hearth_adapters.discord.settings import WHERE_TO_FIND, DiscordSettings

    token = read(DiscordSettings).bot_token
    if token is None:
        raise HearthError("DISCORD_BOT_TOKEN is not set.", f"{WHERE_TO_FIND} Or pass --application-id.")
    try:
        return int(base64.urlsafe_b64decode(token.get_secret_value().partition(".")[0] + "=="))
    except ValueError:
        raise HearthError("DISCORD_BOT_TOKEN is not a bot token.", WHERE_TO_FIND) from None


def _configured_adapter() -> Adapter | None:
    from hearth.settings import read
    from hearth_adapters.discord.settings import DiscordSettings

    settings = read(DiscordSettings)
    if settings.bot_token is None:
        return None
    from hearth_adapters.discord.adapter import DiscordAdapter

    return DiscordAdapter(settings)


def _read_export(archive: Archive) -> Iterator[Message] | None:
    from hearth_adapters.discord.export import read_export

    return read_export(archive)


PLATFORM = Platform(
    "Make a bot at https://discord.com/developers/applications with the Message Content intent, "
    "set DISCORD_BOT_TOKEN, then run `hearth discord invite`.",
    commands,
    _configured_adapter,
    _read_export,
)
