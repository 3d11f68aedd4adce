"""Options that several commands share."""

from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Write JSON Lines.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
MaybeChannel = Annotated[str | None, typer.Option("--channel", help="A platform's id for a channel, or its name.")]
InChannel = Annotated[str, typer.Option("--channel", help="A platform's id for a channel, or its name.")]
