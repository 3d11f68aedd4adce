"""The arguments of `hearth memory ...`."""

from pathlib import Path
from typing import Annotated

import typer

from hearth.cli.options import AsJson, InChannel, MaybeChannel, Moment, Yes
from hearth.vocabulary import LONGEST_RETENTION, Category, Relation

commands = typer.Typer(help="Search, see and change what hearth remembers.", no_args_is_help=True)

Tags = Annotated[list[str] | None, typer.Option("--tag", help="May be given more than once.")]
Kind = Annotated[Category | None, typer.Option("--category", case_sensitive=False)]
Links = Annotated[
    list[str] | None, typer.Option("--link", metavar="RELATION:ID", help=f"The relations are {', '.join(Relation)}.")
]


@commands.command()
def search(
    query: Annotated[str | None, typer.Argument()] = None,
    channel: MaybeChannel = None,
    queries: Annotated[Path | None, typer.Option(help='A file with {"channel", "query"} on each line.')] = None,
    limit: Annotated[int, typer.Option(min=1, max=100)] = 10,
    since: Moment = None,
    until: Moment = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show every candidate, its signals and its fate.")] = False,
    as_json: AsJson = False,
) -> None:
    """Search a channel as the agent does."""
    if (query is None) == (queries is None) or (query is not None and channel is None):
        raise typer.BadParameter("Give a QUERY with --channel, or --queries FILE.")
    from hearth.cli import searching

    searching.search(query, channel, queries, limit, (since, until), explain, as_json)


@commands.command("list")
def list_(
    channel: InChannel,
    category: Kind = None,
    tags: Tags = None,
    limit: Annotated[int, typer.Option(min=1, max=10**6)] = 1000,
    archived: Annotated[bool, typer.Option("--archived", help="Those that have been archived instead.")] = False,
    as_json: AsJson = False,
) -> None:
    """List a channel's summary and saved memories, newest first."""
    from hearth.cli import curating

    curating.list_memories(channel, category, tags or [], limit, archived, as_json)


@commands.command()
def add(
    text: str,
    channel: InChannel,
    category: Kind = None,
    tags: Tags = None,
    sources: Annotated[
        list[str] | None, typer.Option("--source", help="A message that it goes with if erased.")
    ] = None,
    links: Links = None,
    as_json: AsJson = False,
) -> None:
    """Save a memory, and print its id."""
    from hearth.cli import curating

    curating.add(channel, curating.change_of(text, category, tags, links or [], []), sources or [], as_json)


@commands.command()
def edit(
    memory_id: Annotated[str, typer.Argument(metavar="ID")],
    channel: InChannel,
    text: Annotated[str | None, typer.Argument()] = None,
    category: Kind = None,
    tags: Tags = None,
    links: Links = None,
    unlinks: Annotated[list[str] | None, typer.Option("--unlink", metavar="ID", help="Drop its links to this.")] = None,
    as_json: AsJson = False,
) -> None:
    """Change a memory's text, category, tags or links."""
    from hearth.cli import curating

    curating.edit(channel, memory_id, curating.change_of(text, category, tags, links or [], unlinks or []), as_json)


@commands.command()
def forget(
    ids: Annotated[list[str], typer.Argument(metavar="ID...")], channel: InChannel, as_json: AsJson = False
) -> None:
    """Erase memories, messages or documents, and all that was derived from them."""
    from hearth.cli import curating

    curating.forget(channel, ids, as_json)


@commands.command()
def review(
    channel: InChannel,
    every: Annotated[bool, typer.Option("--all", help="Active and fading ones too.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the memories that have lain idle for long, the least lively first."""
    from hearth.cli import tending

    tending.review(channel, every, as_json)


@commands.command("keep", help="Make memories active again.")
@commands.command("archive", help="Take memories out of search, until they are restored.")
@commands.command("restore", help="Bring archived memories back.")
def shelve(
    context: typer.Context, ids: Annotated[list[str], typer.Argument(metavar="ID...")], channel: InChannel
) -> None:
    from hearth.cli import tending

    tending.shelve(channel, ids, context.info_name or "")


@commands.command()
def retention(
    channel: InChannel,
    days: Annotated[int, typer.Option(min=0, max=LONGEST_RETENTION, help="0 keeps everything.")],
    yes: Yes = False,
) -> None:
    """Erase a channel's messages and documents once they are this old. Saved memories stay."""
    from hearth.cli import curating

    curating.set_retention(channel, days, yes)


@commands.command()
def summarise(channel: InChannel, yes: Yes = False) -> None:
    """Summarise a channel's whole history with the model, after showing what it would cost."""
    from hearth.cli import summarising

    summarising.summarise(channel, yes)


@commands.command()
def status(as_json: AsJson = False) -> None:
    """List the channels, what each holds, and how much of it is embedded."""
    from hearth.cli import searching

    searching.status(as_json)
