"""The `hearth` command. Each command imports what it needs when it runs, which keeps the others quick."""

import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from hearth.cli import ambient, connecting, governing, letta, memory, resonance, tasking
from hearth.cli.options import AsJson, Format, Output, Yes, export_format
from hearth.errors import HearthError
from hearth.plugins import platforms

app = typer.Typer(
    help="A self-hosted AI teammate for a team's chat. Settings come from the environment or a .env file.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

app.add_typer(memory.commands, name="memory")
app.add_typer(ambient.commands, name="ambient")
app.add_typer(resonance.commands, name="resonance")
app.add_typer(connecting.commands, name="token")
app.add_typer(letta.commands, name="letta")
for _name, _group in (governing.GROUPS | tasking.GROUPS).items():
    app.add_typer(_group, name=_name)


@app.callback()
def _load_settings(context: typer.Context) -> None:
    if context.invoked_subcommand != "mcp":  # that one may first change its folder
        from hearth.settings import load_env_file

        load_env_file()


@app.command()
def serve(
    link: Annotated[bool, typer.Option("--link", help="Print a link to the console, even into a log.")] = False,
) -> None:
    """Answer on every platform that has a token, and serve the console."""
    from hearth.cli import running

    running.serve(link)


@app.command()
def login() -> None:
    """Print a one-time link to the console."""
    from hearth.cli import admitting

    admitting.login()


@app.command()
def logout(
    person: Annotated[str | None, typer.Option(help="Only theirs; it unties their company account.")] = None,
) -> None:
    """End everyone's sign-ins to the console, and the links that have not been opened."""
    from hearth.cli import admitting

    admitting.logout(person)


@app.command()
def demo(port: Annotated[int, typer.Option(min=0, max=65535, help="Any free one by default.")] = 0) -> None:
    """Open the console on invented talk, in a home that is thrown away afterwards. It needs no token or key."""
    from hearth.cli import showing

    showing.demo(port)


@app.command()
def mcp(
    token: Annotated[str | None, typer.Option(envvar="HEARTH_TOKEN", help="Act as this, not as the operator.")] = None,
    folder: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="Run as if from here, where hearth's .env is.")
    ] = None,
    print_config: Annotated[bool, typer.Option("--print-config", help="Print what to paste into a client.")] = False,
) -> None:
    """Serve hearth's memory to an MCP client, on standard input and output."""
    from hearth.cli import lending

    if folder:
        os.chdir(folder)
    lending.print_config(token) if print_config else lending.serve(token)


@app.command()
def backup(file: Annotated[Path, typer.Argument(help="The zip to write.")]) -> None:
    """Copy the database, the audit key and the settings into one file. hearth may go on serving."""
    from hearth.cli import upkeep

    upkeep.back_up(file)


@app.command()
def restore(file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)]) -> None:
    """Bring a backup back, into a new HEARTH_HOME or an empty database."""
    from hearth.cli import upkeep

    upkeep.restore(file)


@app.command()
def worker(
    health: Annotated[
        bool, typer.Option("--health", help="Serve the health checks and metrics on HEARTH_PORT.")
    ] = False,
) -> None:
    """Share the work of tasks and routines. It needs the database and the model, and no platform's token."""
    from hearth.cli import running

    running.worker(health)


@app.command()
def chat(
    channel: Annotated[str | None, typer.Option(help="Whose memory to use; a local #general by default.")] = None,
    user: Annotated[str, typer.Option(help="Who is speaking.", envvar="USER")] = "you",
) -> None:
    """Talk to hearth here, in a local channel."""
    from hearth.cli import running

    running.chat(channel, user)


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check settings, disk, database, Temporal, model and platforms. Exits 1 on a failure."""
    from hearth.cli import upkeep

    upkeep.doctor(as_json)


@app.command()
def setup() -> None:
    """Fetch Postgres, Temporal and the embedding model ahead of time."""
    from hearth.cli import upkeep

    upkeep.setup()


@app.command("import")
def import_(
    path: Annotated[
        Path, typer.Argument(help="A chat export, a transcript, a message file, a document, or a folder or zip.")
    ],
    channel: Annotated[str | None, typer.Option(help="Where documents go; a local #general by default.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Return only when all of it is embedded.")] = False,
    as_json: AsJson = False,
) -> None:
    """Add history or documents to memory. Run it again to resume. Exits 1 if something was left out."""
    from hearth.cli import transfer

    transfer.import_(path, channel, wait, as_json)


@app.command()
def export(
    channel: Annotated[str | None, typer.Option(help="Only this channel.")] = None,
    form: Format = None,
    output: Output = None,
    as_json: AsJson = False,
) -> None:
    """Write out what hearth remembers. JSON Lines import again, whole."""
    from hearth.cli import transfer

    transfer.export(channel, export_format(form, output, as_json) == "csv", output)


@app.command()
def dream(
    channel: Annotated[str | None, typer.Option(help="Only this channel.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Read further back, such as 90d.")] = None,
    as_json: AsJson = False,
) -> None:
    """Consolidate memory now, within its budget. Exits 1 if it stopped early; the next run carries on."""
    from hearth.cli import tending

    tending.dream(channel, since, as_json)


@app.command()
def transcribe(path: Path, as_json: AsJson = False) -> None:
    """Print what is said in an audio file. Needs the `voice` extra."""
    from hearth.cli import transfer

    transfer.transcribe(path, as_json)


@app.command()
def forget(
    user: Annotated[str, typer.Option(help="The platform's id for a person, or their name.")], yes: Yes = False
) -> None:
    """Erase all that a person has said, in every channel, and all that was derived from it."""
    from hearth.cli import curating

    curating.forget_person(user, yes)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # chat holds characters that a terminal's encoding may not
    for name, platform in platforms().items():
        if platform.commands:
            app.add_typer(platform.commands, name=name)
    try:
        app(prog_name="hearth")
    except HearthError as error:
        sys.exit(f"hearth: {error}")
    except OSError as error:
        if error.filename is None:
            raise
        sys.exit(
            f"hearth: Cannot use {error.filename}: {error.strerror}. Check the path, HEARTH_HOME and HEARTH_CACHE."
        )
