"""The arguments of `hearth letta`."""

from typing import Annotated

import typer

from hearth.cli.options import AsJson, MaybeChannel, Yes

commands = typer.Typer(help="Mirror channels into a Letta server, and import its agents' memory.", no_args_is_help=True)

Channel = Annotated[str, typer.Argument(help="A channel's or a project's id or name.")]


@commands.command()
def mirror(channel: Channel, yes: Yes = False) -> None:
    """Keep a channel's summary in a Letta block, and its memories in an archive."""
    from hearth.cli import mirroring

    mirroring.mirror(channel, yes)


@commands.command()
def unmirror(channel: Channel) -> None:
    """Stop mirroring a channel, and remove from Letta what was mirrored."""
    from hearth.cli import mirroring

    mirroring.unmirror(channel)


@commands.command()
def status(as_json: AsJson = False) -> None:
    """List the mirrors, with their ids in Letta. It does not ask Letta."""
    from hearth.cli import mirroring

    mirroring.status(as_json)


@commands.command()
def sync() -> None:
    """Check every mirrored passage, and bring Letta up to date. Exits 1 if a mirror is still behind."""
    from hearth.cli import mirroring

    mirroring.sync()


@commands.command("import")
def import_agent(
    agent: Annotated[str, typer.Argument(help="A Letta agent's id or name.")],
    project: Annotated[str | None, typer.Option(help="Made if it is new; letta-AGENT by default.")] = None,
    channel: MaybeChannel = None,
    as_json: AsJson = False,
) -> None:
    """Save an agent's blocks and passages as memories. Run it again for what is new or changed."""
    from hearth.cli import mirroring

    mirroring.import_agent(agent, project, channel, as_json)
