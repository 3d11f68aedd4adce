"""Lark's settings."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator
from pydantic_settings import SettingsConfigDict

from hearth.settings import EnvironmentSettings, Token, all_or_none, http_url

DOMAINS = {"lark": "https://open.larksuite.com", "feishu": "https://open.feishu.cn"}


def _domain(given: str) -> str:
    if given and "://" not in given and given.lower() not in DOMAINS:
        raise ValueError("it should be lark, feishu, or the URL of a private deployment")
    return given and http_url(DOMAINS.get(given.lower(), given))


class LarkSettings(EnvironmentSettings):
    model_config = SettingsConfigDict(env_prefix="LARK_")

    app_id: str = ""
    app_secret: Token | None = None
    domain: Annotated[str, AfterValidator(_domain)] = ""  # no default: the secret must not go to the wrong service
    catch_up_hours: float = Field(24, ge=0.1)  # Lark's plans count every call

    @model_validator(mode="after")
    def _complete(self) -> Self:
        all_or_none(self, "app_id", "app_secret", "domain")
        return self
