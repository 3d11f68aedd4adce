"""The arguments of `hearth tasks` and `hearth routines`."""

from typing import Annotated

import typer

from hearth.cli.options import AsJson, MaybeChannel

tasks = typer.Typer(help="List, inspect, stop and continue tasks.", invoke_without_command=True)
routines = typer.Typer(help="List, pause, resume, run and delete routines and reminders.", invoke_without_command=True)
GROUPS = {"tasks": tasks, "routines": routines}

Number = Annotated[int, typer.Argument(min=1, max=10**15, help="As the list shows it.")]
Ended = Annotated[int, typer.Option(min=0, max=10**6, help="How many of each channel's latest ended tasks to add.")]


@tasks.command("list")
def list_tasks(channel: MaybeChannel = None, ended: Ended = 10, as_json: AsJson = False) -> None:
    """List the open tasks, and the latest that have ended."""
    from hearth.cli import overseeing

    overseeing.list_tasks(channel, ended, as_json)


@tasks.callback()
def _tasks(context: typer.Context, channel: MaybeChannel = None, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_tasks(channel, as_json=as_json)


@tasks.command()
def show(number: Number, as_json: AsJson = False) -> None:
    """Show a task's request, tool calls and spend."""
    from hearth.cli import overseeing

    overseeing.show_task(number, as_json)


@tasks.command()
def stop(number: Number) -> None:
    """Stop a task, and say so in its thread."""
    from hearth.cli import overseeing

    overseeing.stop_task(number)


@tasks.command("resume")
def resume_task(number: Number) -> None:
    """Have a task go on from a limit or a failure."""
    from hearth.cli import overseeing

    overseeing.resume_task(number)


@routines.command("list")
def list_routines(channel: MaybeChannel = None, as_json: AsJson = False) -> None:
    """List what is scheduled, with each next run."""
    from hearth.cli import overseeing

    overseeing.list_routines(channel, as_json)


@routines.callback()
def _routines(context: typer.Context, channel: MaybeChannel = None, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_routines(channel, as_json)


@routines.command("pause", help="Stop it from running until it is resumed.")
@routines.command("resume", help="Have it run again, from its next time.")
@routines.command("run", help="Run it now, or as soon as a server is running.")
@routines.command("delete", help="Delete it.")
def manage(context: typer.Context, number: Number) -> None:
    from hearth.cli import overseeing

    overseeing.manage_routine(number, context.info_name or "")
