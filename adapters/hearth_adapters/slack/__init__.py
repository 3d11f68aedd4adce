"""Slack, through slack-bolt in Socket Mode."""

import json
import sys
from importlib.resources import files
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from hearth.plugins import Platform

if TYPE_CHECKING:
    from collections.abc import Iterator

    from hearth.archive import Archive
    from hearth.chat.adapter import Adapter
    from hearth.events import Message

commands = typer.Typer(help="Set up Slack.", no_args_is_help=True)


@commands.command()
def manifest(as_json: Annotated[bool, typer.Option("--json", help="Write one line of JSON.")] = False) -> None:
    """Print the app's manifest, and a link that creates the app from it."""
    import yaml

    source = files("hearth_config").joinpath("slack-manifest.yaml").read_text()
    compact = json.dumps(yaml.safe_load(source), separators=(",", ":"))
    link = f"https://api.slack.com/apps?new_app=1&manifest_json={quote(compact, safe='')}"
    steps = (
        f"# 1. Create the app: {link}\n"
        "# 2. Under Install App, install it. The Bot User OAuth Token (xoxb-...) is SLACK_BOT_TOKEN.\n"
        "# 3. Under Basic Information, make an app-level token with connections:write. It is SLACK_APP_TOKEN."
    )
    print(compact if as_json else source)
    print(steps, file=sys.stderr if as_json else sys.stdout)


def _configured_adapter() -> Adapter | None:
    from hearth.settings import read
    from hearth_adapters.slack.settings import SlackSettings

    settings = read(SlackSettings)
    if settings.bot_token is None:
        return None
    from hearth_adapters.slack.adapter import SlackAdapter

    return SlackAdapter(settings)


def _read_export(archive: Archive) -> Iterator[Message] | None:
    from hearth_adapters.slack.export import read_export

    return read_export(archive)


PLATFORM = Platform(
    "Run `hearth slack manifest`, follow its link, then set SLACK_BOT_TOKEN and SLACK_APP_TOKEN.",
    commands,
    _configured_adapter,
    _read_export,
)
