"""Slack's settings."""

from typing import Self

from pydantic import model_validator
from pydantic_settings import SettingsConfigDict

from hearth.settings import EnvironmentSettings, HttpUrl, Token

WHERE_TO_FIND = {
    "SLACK_BOT_TOKEN": "the Bot User OAuth Token (xoxb-...) under OAuth & Permissions",
    "SLACK_APP_TOKEN": "an app-level token (xapp-...) with connections:write, under Basic Information",
}


class SlackSettings(EnvironmentSettings):
    model_config = SettingsConfigDict(env_prefix="SLACK_")

    bot_token: Token | None = None
    app_token: Token | None = None
    api_url: HttpUrl = "https://slack.com/api"

    @model_validator(mode="after")
    def _both_tokens_fit(self) -> Self:
        if self.bot_token or self.app_token:
            expected = [("SLACK_BOT_TOKEN", self.bot_token, "xoxb-"), ("SLACK_APP_TOKEN", self.app_token, "xapp-")]
            for name, token, prefix in expected:
                if token is None or not token.get_secret_value().startswith(prefix):
                    fault = "is another kind of token" if token else "is not set"
                    raise ValueError(f"{name} {fault}: it should be {WHERE_TO_FIND[name]} in the Slack app's settings")
        return self
