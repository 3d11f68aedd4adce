"""The arguments of `hearth policy`, `budget`, `audit`, `tools` and `channel`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from hearth.cli.options import AsJson, Format, InChannel, MaybeChannel, Moment, Output, Yes, export_format

policy = typer.Typer(help="Grant, revoke and explain who may do what.", no_args_is_help=True)
budget = typer.Typer(help="Set and see limits on what models may cost.", no_args_is_help=True)
audit = typer.Typer(help="Read and verify the record of what hearth did.", no_args_is_help=True)
tools = typer.Typer(help="Add and inspect MCP servers and their tools.", no_args_is_help=True)
channel = typer.Typer(help="Set and see a channel's instructions, tone and model.", no_args_is_help=True)
GROUPS = {"policy": policy, "budget": budget, "audit": audit, "tools": tools, "channel": channel}

Sentence = Annotated[list[str], typer.Argument(metavar="WHO ACTION WHERE")]
Amount = Annotated[str | None, typer.Option(metavar="AMOUNT", help="Such as 500k or 2.50; `none` lifts it.")]
Actor = Annotated[str | None, typer.Option(help="The platform's id for a person, or their name.")]
Action = Annotated[str | None, typer.Option(help="Such as reply, tool.call, or memory for all of memory.*.")]


@policy.command()
def grant(words: Sentence, yes: Yes = False) -> None:
    """Give a right.

    \b
    CHANNEL read CHANNEL        answer from the other channel's memory too
    CHANNEL use TOOL            or the name of a server, for all of its tools
    PERSON approver CHANNEL     may approve anyone's tool calls there
    PERSON manager CHANNEL      has an admin's rights there
    PERSON trusted CHANNEL      gets tools and shared memory, though a guest
    members trusted CHANNEL     your own people get them, though it is shared
    PERSON member PROJECT       reads and writes it
    PERSON blocked CHANNEL      may not use hearth there; or `everywhere`
    """
    from hearth.cli import granting

    granting.change(words, giving=True, yes=yes)


@policy.command()
def revoke(words: Sentence) -> None:
    """Take back a right, in the words that granted it. It ends at once."""
    from hearth.cli import granting

    granting.change(words, giving=False, yes=True)


@policy.command("list")
def list_grants(as_json: AsJson = False) -> None:
    """List all that has been granted."""
    from hearth.cli import granting

    granting.list_grants(as_json)


@policy.command()
def explain(words: Sentence, as_json: AsJson = False) -> None:
    """Print the path that allows an action, or what is missing. Exits 1 if it is denied.

    \b
    PERSON ACTION CHANNEL, where the action is ask, read, write, erase-others,
      use-tools, use-shared-memory, approve, start-task, stop-task, manage,
      change-ambient, change-budget, read-audit, share, stop-sharing or export
    CHANNEL read CHANNEL
    CHANNEL use TOOL
    """
    from hearth.cli import granting

    granting.explain(words, as_json)


@budget.command("set")
def set_limits(
    channel: MaybeChannel = None,
    person: Actor = None,
    workspace: Annotated[str | None, typer.Option(help="The platform's id for it.")] = None,
    each: Annotated[
        Literal["channel", "person", "task"] | None, typer.Option(help="For every one with no limit of its own.")
    ] = None,
    ambient: Annotated[bool, typer.Option("--ambient", help="For ambient mode in each channel, or in one.")] = False,
    dream: Annotated[bool, typer.Option("--dream", help="Limit consolidation, in each channel or one.")] = False,
    daily_tokens: Amount = None,
    monthly_tokens: Amount = None,
    daily_usd: Amount = None,
    monthly_usd: Amount = None,
    per_minute: Annotated[str | None, typer.Option(metavar="N", help="A person's questions to the model.")] = None,
) -> None:
    """Set limits, on each workspace unless told otherwise. They hold at once in a running server."""
    from hearth.cli import budgeting

    amounts: budgeting.Amounts = {("day", "tokens"): daily_tokens, ("month", "tokens"): monthly_tokens}
    amounts |= {("day", "usd"): daily_usd, ("month", "usd"): monthly_usd, ("minute", "questions"): per_minute}
    budgeting.set_limits(budgeting.Target(channel, person, workspace, each, ambient, dream), amounts)


@budget.command("show")
def show_budgets(channel: MaybeChannel = None, person: Actor = None, as_json: AsJson = False) -> None:
    """Show the limits, and what has been spent today and this month."""
    from hearth.cli import budgeting

    budgeting.show(budgeting.Target(channel, person), as_json)


@budget.command()
def price(
    input_usd: Annotated[str, typer.Option("--input", metavar="USD", help="For a million tokens in.")],
    output_usd: Annotated[str, typer.Option("--output", metavar="USD", help="For a million tokens out.")],
    model: Annotated[str | None, typer.Argument(help="HEARTH_MODEL by default.")] = None,
) -> None:
    """Set a model's price, in place of any that it is listed at."""
    from hearth.cli import budgeting

    budgeting.set_price(model, input_usd, output_usd)


@audit.command("list")
def list_rows(
    since: Moment = None,
    until: Moment = None,
    channel: MaybeChannel = None,
    actor: Actor = None,
    action: Action = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9)] = 50,
    as_json: AsJson = False,
) -> None:
    """Show the latest rows."""
    from hearth.cli import auditing

    auditing.write(auditing.Asked(since, until, channel, actor, action), "jsonl" if as_json else "text", None, limit)


@audit.command("export")
def export_rows(
    since: Moment = None,
    until: Moment = None,
    channel: MaybeChannel = None,
    actor: Actor = None,
    action: Action = None,
    form: Format = None,
    output: Output = None,
    as_json: AsJson = False,
) -> None:
    """Write out every row that matches."""
    from hearth.cli import auditing

    auditing.write(
        auditing.Asked(since, until, channel, actor, action), export_format(form, output, as_json), output, None
    )


@audit.command()
def verify(
    checkpoints: Annotated[list[Path] | None, typer.Option("--checkpoint", help="One that you kept elsewhere.")] = None,
    keys: Annotated[list[Path] | None, typer.Option("--key", help="A file with an earlier or other key.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check that no row was changed, removed or reordered. Exits 1 if one was."""
    from hearth.cli import auditing

    auditing.verify(checkpoints or [], keys or [], as_json)


@audit.command()
def checkpoint(as_json: AsJson = False) -> None:
    """Print the head of the chain as JSON, to keep where hearth's machine cannot change it."""
    from hearth.cli import auditing

    auditing.checkpoint()


@tools.command()
def add(
    name: Annotated[str | None, typer.Argument()] = None,
    command: Annotated[list[str] | None, typer.Argument(metavar="[-- COMMAND...]")] = None,
    url: Annotated[str | None, typer.Option(help="Of a server on HTTP.")] = None,
    env: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="NAME alone passes on hearth's.")] = None,
    header: Annotated[list[str] | None, typer.Option(metavar="'NAME: VALUE'")] = None,
    source: Annotated[Path | None, typer.Option("--from", help="Another client's mcpServers file.")] = None,
) -> None:
    """Add an MCP server, and list its tools. They are off until granted to a channel."""
    from hearth.cli import tooling

    tooling.add(tooling.from_file(source, name) if source else tooling.from_words(name, command, url, env, header))


@tools.command()
def remove(name: str) -> None:
    """Remove a server, with its tools and their grants."""
    from hearth.cli import tooling

    tooling.remove(name)


@tools.command("list")
def list_tools(as_json: AsJson = False) -> None:
    """List the tools, where each is granted, and whether it needs approval."""
    from hearth.cli import tooling

    tooling.list_tools(as_json)


@tools.command("test")
def try_servers(name: Annotated[str | None, typer.Argument()] = None, as_json: AsJson = False) -> None:
    """Connect to a server, or to all, and take on the tools that it offers now. Exits 1 on a failure."""
    from hearth.cli import tooling

    tooling.test(name, as_json)


@tools.command()
def safe(names: list[str], off: Annotated[bool, typer.Option("--off", help="Ask for approval again.")] = False) -> None:
    """Let tools run without approval, wherever they are granted."""
    from hearth.cli import tooling

    tooling.mark(names, is_safe=not off)


@channel.command("set")
def set_guidance(
    channel: InChannel,
    instructions: Annotated[str | None, typer.Option(help="`none` clears them.")] = None,
    tone: Annotated[str | None, typer.Option(help="`none` clears it.")] = None,
    model: Annotated[str | None, typer.Option(help="One of HEARTH_OTHER_MODELS; `none` for the default.")] = None,
    as_json: AsJson = False,
) -> None:
    """Set a channel's model, and what it is told."""
    if instructions is None and tone is None and model is None:
        raise typer.BadParameter("Give --instructions, --tone or --model.")
    from hearth.cli import guiding

    guiding.set_and_show(channel, {"instructions": instructions, "tone": tone}, model, as_json)


@channel.command("show")
def show_guidance(channel: InChannel, as_json: AsJson = False) -> None:
    """Show a channel's instructions, tone and model."""
    from hearth.cli import guiding

    guiding.set_and_show(channel, {}, None, as_json)
