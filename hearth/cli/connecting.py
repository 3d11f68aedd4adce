"""The arguments of `hearth token`."""

from typing import Annotated

import typer

from hearth.cli.options import AsJson

commands = typer.Typer(help="Make and revoke tokens for the REST API and MCP.", no_args_is_help=True)


@commands.command()
def create(
    name: Annotated[str, typer.Argument(help="To know it by.")] = "unnamed",
    scopes: Annotated[
        list[str] | None,
        typer.Option("--scope", "--channel", "--project", help="A channel or project. May be given more than once."),
    ] = None,
    read_only: Annotated[bool, typer.Option("--read-only")] = False,
    expires: Annotated[str, typer.Option(metavar="AFTER", help="Such as 12h, 30d or 1 year.")] = "90d",
    per_minute: Annotated[int, typer.Option(min=1, max=10**6, help="The most requests.")] = 1200,
    as_json: AsJson = False,
) -> None:
    """Print a new token, once. One that may write can also make projects, and then reaches those."""
    from hearth.cli import admitting

    admitting.create_token(name, scopes or [], not read_only, expires, per_minute, as_json)


@commands.command("list")
def list_(as_json: AsJson = False) -> None:
    """List the tokens, and what each reaches."""
    from hearth.cli import admitting

    admitting.list_tokens(as_json)


@commands.command()
def revoke(token: Annotated[str, typer.Argument(help="Its number or name.")]) -> None:
    """End a token at once."""
    from hearth.cli import admitting

    admitting.revoke_token(token)
