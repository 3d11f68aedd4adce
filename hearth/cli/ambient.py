"""The arguments of `hearth ambient`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from hearth.cli.options import AsJson, InChannel, MaybeChannel

commands = typer.Typer(help="Control, review and try out speaking unasked.", no_args_is_help=True)


@commands.command()
def status(channel: MaybeChannel = None, as_json: AsJson = False) -> None:
    """Show the settings of each channel that has opted in, or of one."""
    from hearth.cli import tuning

    tuning.status(channel, as_json)


@commands.command("set")
def set_(
    channel: InChannel,
    mode: Annotated[Literal["off", "shadow", "live"] | None, typer.Option(case_sensitive=False)] = None,
    threshold: Annotated[str | None, typer.Option(metavar="0.7", help="How sure the judge must be.")] = None,
    cooldown: Annotated[str | None, typer.Option(metavar="30m", help="Between posts.")] = None,
    daily_posts: Annotated[str | None, typer.Option(metavar="5")] = None,
    quiet_hours: Annotated[str | None, typer.Option(metavar="22:00-07:00", help="Or none.")] = None,
    time_zone: Annotated[str | None, typer.Option(metavar="ZONE", help="Of the quiet hours and the day.")] = None,
    budget: Annotated[str | None, typer.Option(metavar="200k", help="Tokens a day; none for the default.")] = None,
    mute: Annotated[bool | None, typer.Option("--mute/--unmute")] = None,
) -> None:
    """Change a channel's settings. A running server follows at once."""
    from hearth.cli import tuning

    written = {"threshold": threshold, "cooldown": cooldown, "posts": daily_posts, "quiet hours": quiet_hours}
    tuning.change(channel, mode, written | {"time zone": time_zone}, budget, mute)


@commands.command()
def log(
    channel: InChannel,
    limit: Annotated[int, typer.Option(min=1, max=100_000)] = 20,
    every: Annotated[bool, typer.Option("--all", help="Every message's decision, and not the drafts.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the latest drafts, with their evidence and what became of them."""
    from hearth.cli import tuning

    (tuning.decisions if every else tuning.log)(channel, limit, as_json)


@commands.command()
def rate(
    draft: Annotated[int, typer.Argument(min=1, max=10**15)],
    verdict: Annotated[Literal["good", "bad"], typer.Argument(case_sensitive=False)],
) -> None:
    """Judge a draft. A bad one raises its channel's threshold."""
    from hearth.cli import tuning

    tuning.rate(draft, good=verdict == "good")


@commands.command()
def replay(
    path: Annotated[Path | None, typer.Argument(help="A chat export or a message file. It is not imported.")] = None,
    channel: Annotated[str | None, typer.Option(help="A channel that hearth has stored, or one of PATH's.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 30d or 2027-01-31.")] = None,
    gate_only: Annotated[
        bool, typer.Option("--gate-only", help="Only score each message with the local gate.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Spend on the model without asking.")] = False,
    show: Annotated[int, typer.Option(min=0, help="How many drafts to print.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Report what hearth would have said in past talk. It posts nothing, and asks before it spends."""
    from hearth.cli import replaying

    asked = replaying.Asked(path, channel, since, as_json)
    replaying.gate_only(asked) if gate_only else replaying.replay(asked, yes, show)
