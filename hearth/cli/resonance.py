"""The arguments of `hearth resonance`."""

from typing import Annotated

import typer

from hearth.cli.options import AsJson, InChannel, MaybeChannel, Yes

commands = typer.Typer(help="See sessions, their drift, what is open, and the briefing.", invoke_without_command=True)

Limit = Annotated[int, typer.Option(min=1, max=100_000, help="How many sessions.")]


@commands.callback()
def _overview(context: typer.Context, channel: MaybeChannel = None, limit: Limit = 20, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        from hearth.cli import resonating

        resonating.overview(channel, limit, as_json)


@commands.command()
def like(
    scores: Annotated[str, typer.Argument(help='A session\'s id, or such as "exploration=-0.5, alignment=0.7".')],
    channel: InChannel,
    limit: Limit = 5,
    as_json: AsJson = False,
) -> None:
    """Find past sessions that felt alike."""
    from hearth.cli import resonating

    resonating.like(channel, scores, limit, as_json)


@commands.command("open")
def open_(
    channel: InChannel,
    every: Annotated[bool, typer.Option("--all", help="Those that have ended too.")] = False,
    as_json: AsJson = False,
) -> None:
    """List loops, tensions and inquiries, oldest first."""
    from hearth.cli import resonating

    resonating.list_open(channel, every, as_json)


@commands.command()
def briefing(channel: InChannel, tokens: Annotated[int, typer.Option(min=1, max=10**6)] = 1500) -> None:
    """Print the briefing."""
    from hearth.cli import resonating

    resonating.brief(channel, tokens)


@commands.command("on", help="Score a channel's sessions, as is the default.")
@commands.command("off", help="Stop scoring a channel's sessions.")
@commands.command("delete", help="Turn it off, and delete every score.")
def switch(context: typer.Context, channel: InChannel, yes: Yes = False) -> None:
    from hearth.cli import resonating

    resonating.switch(channel, context.info_name or "", yes)
