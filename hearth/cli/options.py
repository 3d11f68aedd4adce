"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Write JSON Lines.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
MaybeChannel = Annotated[str | None, typer.Option("--channel", help="A platform's id for a channel, or its name.")]
InChannel = Annotated[str, typer.Option("--channel", help="A platform's id for a channel, or its name.")]
Moment = Annotated[str | None, typer.Option(metavar="TIME", help="A date or time in ISO 8601 (UTC), or 2h or 7d.")]
Format = Annotated[Literal["jsonl", "csv"] | None, typer.Option("--format", help="jsonl, or as --output ends.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Instead of standard output.")]


def export_format(form: str | None, output: Path | None, as_json: bool) -> str:
    return form or ("csv" if output and output.suffix.lower() == ".csv" and not as_json else "jsonl")
