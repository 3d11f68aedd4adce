"""Checks the tokens and their scopes."""

from dataclasses import dataclass

from hearth.chat.adapter import patiently
from hearth.errors import HearthError
from hearth_adapters.slack.api import SlackApi, SlackRefused
from hearth_adapters.slack.settings import WHERE_TO_FIND

NEEDED_SCOPES = {
    *(f"{kind}:{right}" for kind in ("channels", "groups", "im", "mpim") for right in ("history", "read")),
    *("chat:write", "files:read", "reactions:write", "users:read"),
}


@dataclass(frozen=True)
class Identity:
    team_id: str
    team: str
    enterprise_id: str | None
    user_id: str
    bot_id: str | None
    url: str


async def identify(api: SlackApi) -> Identity:
    try:
        me = await patiently(lambda: api.call("auth_test"))
    except SlackRefused as refusal:
        raise _bad_token("SLACK_BOT_TOKEN", refusal) from refusal
    granted = me.headers.get("x-oauth-scopes")
    if granted is not None and (missing := NEEDED_SCOPES - set(granted.replace(",", " ").split())):
        raise HearthError(
            f"The Slack app lacks these scopes: {', '.join(sorted(missing))}.",
            "Add them under OAuth & Permissions in the app's settings, then reinstall the app.",
        )
    url = str(me.get("url") or "https://slack.com").rstrip("/")
    return Identity(me["team_id"], me.get("team", ""), me.get("enterprise_id"), me["user_id"], me.get("bot_id"), url)


async def socket_url(api: SlackApi, app_token: str) -> str:
    try:
        return str((await patiently(lambda: api.call("apps_connections_open", app_token=app_token)))["url"])
    except SlackRefused as refusal:
        raise _bad_token("SLACK_APP_TOKEN", refusal) from refusal


def _bad_token(name: str, refusal: SlackRefused) -> HearthError:
    return HearthError(
        f"Slack refused {name} ({refusal.code}).", f"Set it to {WHERE_TO_FIND[name]} in the Slack app's settings."
    )
