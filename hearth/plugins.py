"""Finds platforms through the entry-point group `hearth.adapters`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import entry_points
from importlib.util import find_spec
from typing import Any

from typer import Typer

from hearth.errors import HearthError


@dataclass(frozen=True)
class Platform:
    """What an entry point names. Its module loads on every command, so it must not import the platform's SDK."""

    how_to_connect: str
    commands: Typer | None
    # Returns a hearth.chat.adapter.Adapter, or None if the platform's settings are absent.
    configured_adapter: Callable[[], Any]
    # Takes a hearth.archive.Archive. Returns its messages, or None if it is not an export from this platform.
    read_export: Callable[[Any], Any] = lambda archive: None


def require_extra(extra: str, module: str) -> None:
    if find_spec(module) is None:
        raise HearthError(
            f"{extra.title()} is set up, but its SDK is not installed.",
            f"Install hearth again with its extra, [{extra}]. "
            f"In a clone: .venv/bin/pip install -c constraints.txt -e '.[{extra}]'",
        )


def platforms() -> dict[str, Platform]:
    return {entry.name: entry.load() for entry in entry_points(group="hearth.adapters")}
