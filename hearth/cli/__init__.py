"""The `hearth` command. Each command imports what it needs when it runs, which keeps the others quick."""

import sys
from typing import Annotated

import typer

from hearth.errors import HearthError
from hearth.plugins import platforms

app = typer.Typer(
    help="A self-hosted AI teammate for Slack and Discord. Settings come from the environment or a .env file.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _load_settings() -> None:
    from hearth.settings import load_env_file

    load_env_file()


@app.command()
def serve() -> None:
    """Answer on every platform that has a token."""
    from hearth.cli import running

    running.serve()


@app.command()
def chat(
    channel: Annotated[str, typer.Option(help="The local channel. Each has a memory of its own.")] = "general",
    user: Annotated[str, typer.Option(help="Who is speaking.", envvar="USER")] = "you",
) -> None:
    """Talk to hearth here, in a local channel."""
    from hearth.cli import running

    running.chat(channel, user)


@app.command()
def doctor(as_json: Annotated[bool, typer.Option("--json", help="Write JSON Lines.")] = False) -> None:
    """Check settings, disk, database, model and platforms. Exits 1 on a failure."""
    from hearth.cli import upkeep

    upkeep.doctor(as_json)


@app.command()
def setup() -> None:
    """Fetch Postgres and the embedding model ahead of time."""
    from hearth.cli import upkeep

    upkeep.setup()


def main() -> None:
    for name, platform in platforms().items():
        app.add_typer(platform.commands, name=name)
    try:
        app(prog_name="hearth")
    except HearthError as error:
        sys.exit(f"hearth: {error}")
