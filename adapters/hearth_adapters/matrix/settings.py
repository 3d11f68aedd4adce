"""Matrix's settings. They also say who is who, since Matrix has no workspace to ask."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator
from pydantic_settings import SettingsConfigDict

from hearth.events import Role
from hearth.settings import EnvironmentSettings, HttpUrl, Names, all_or_none

_SERVER = r"(?:[a-z0-9.-]+|\[[0-9a-f:]+\])(?::\d{1,5})?"


def server_of(user_id: str) -> str:
    return user_id.partition(":")[2]


def _user(user_id: str) -> str:
    if user_id and not re.fullmatch(rf"@[^\s:]+:{_SERVER}", user_id.lower()):
        raise ValueError("a user's id looks like @name:example.org")
    return user_id.lower()


def _users(given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(_user, given))


def _users_or_servers(given: tuple[str, ...]) -> tuple[str, ...]:
    if not all(one.startswith("@") or re.fullmatch(_SERVER, one.lower()) for one in given):
        raise ValueError("it should list users, like @name:example.org, or servers, like example.org")
    return tuple(_user(one) if one.startswith("@") else one.lower() for one in given)


class MatrixSettings(EnvironmentSettings):
    model_config = SettingsConfigDict(env_prefix="MATRIX_")

    homeserver: HttpUrl | None = None
    user: Annotated[str, AfterValidator(_user)] = ""
    password: SecretStr = SecretStr("")
    allowed: Annotated[Names, AfterValidator(_users_or_servers)] = ()
    admins: Annotated[Names, AfterValidator(_users)] = ()
    edits_per_minute: int = Field(6, ge=0)  # half of what Synapse lets an account send by default

    @model_validator(mode="after")
    def _complete(self) -> Self:
        all_or_none(self, "homeserver", "user", "password", "allowed")
        return self

    def role_of(self, user_id: str) -> Role:
        if user_id in self.admins:
            return Role.ADMIN
        return Role.MEMBER if user_id in self.allowed or server_of(user_id) in self.allowed else Role.GUEST

    def is_foreign(self, user_id: str) -> bool:
        return self.role_of(user_id) is Role.GUEST and server_of(user_id) != server_of(self.user)
