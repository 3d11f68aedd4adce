"""Discord's settings."""

from typing import Annotated

from pydantic import BeforeValidator
from pydantic_settings import NoDecode, SettingsConfigDict

from hearth.settings import EnvironmentSettings, HttpUrl, Token

WHERE_TO_FIND = "Set it to the token from Bot > Reset Token at https://discord.com/developers/applications."


def _ids(value: object) -> object:
    if not isinstance(value, str):
        return value
    ids = value.replace(",", " ").replace(";", " ").split()
    if not all(one.isascii() and one.isdecimal() for one in ids):
        raise ValueError("it should be server ids, which are long numbers, separated by commas")
    return ids


class DiscordSettings(EnvironmentSettings):
    model_config = SettingsConfigDict(env_prefix="DISCORD_")

    bot_token: Token | None = None
    server_ids: Annotated[frozenset[int], NoDecode, BeforeValidator(_ids)] = frozenset()
    api_url: HttpUrl | None = None
