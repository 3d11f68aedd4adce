"""Teams' settings."""

from typing import Annotated, Self
from uuid import UUID

from pydantic import AfterValidator, Field, model_validator
from pydantic_settings import SettingsConfigDict

from hearth.settings import EnvironmentSettings, FullPath, HttpUrl, Names, Token, all_or_none


def guid(given: str) -> str:
    try:
        return given and str(UUID(given.strip()))
    except ValueError:
        raise ValueError("an id from Microsoft Entra looks like 00000000-0000-0000-0000-000000000000") from None


class TeamsSettings(EnvironmentSettings):
    model_config = SettingsConfigDict(env_prefix="TEAMS_")

    app_id: Annotated[str, AfterValidator(guid)] = ""
    app_secret: Token | None = None
    tenant_id: Annotated[str, AfterValidator(guid)] = ""
    admins: Annotated[Names, AfterValidator(lambda given: tuple(map(guid, given)))] = ()
    host: str = "127.0.0.1"
    port: int = Field(3978, ge=1, le=65535)
    tls_cert: FullPath | None = None
    tls_key: FullPath | None = None
    login_url: HttpUrl = "https://login.microsoftonline.com"
    graph_url: HttpUrl = "https://graph.microsoft.com"
    keys_url: HttpUrl = "https://login.botframework.com/v1/.well-known/keys"

    @model_validator(mode="after")
    def _complete(self) -> Self:
        all_or_none(self, "app_id", "app_secret", "tenant_id")
        all_or_none(self, "tls_cert", "tls_key")
        return self
