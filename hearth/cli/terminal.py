"""What a command prints, asks and writes out."""

import json
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import typer

from hearth.errors import HearthError

MOST_PROBLEMS_SHOWN = 100
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e]")


def say(text: str, *, aside: bool = False) -> None:
    """People's words must not steer the terminal."""
    print(_CONTROL.sub("", text), file=sys.stderr if aside else sys.stdout)


def say_json(value: object) -> None:
    print(json.dumps(value))


def confirm(question: str, *, yes: bool) -> None:
    """A script has nobody to ask, and has said what it wants."""
    if not yes and sys.stdin.isatty():
        typer.confirm(question, abort=True)


def agrees(*, yes: bool) -> bool:
    """For what a script too must ask for in so many words."""
    return yes or (sys.stdin.isatty() and typer.confirm("Go ahead?"))


@contextmanager
def opened(path: Path | None, encoding: str) -> Iterator[TextIO]:
    """A file appears whole or not at all, and only its owner may read it."""
    if path is None or (path.exists() and not path.is_file()):
        with open(path or sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=bool(path)) as out:
            yield out
        return
    if not path.parent.is_dir():
        raise HearthError(f"There is no folder {path.parent}.", "Check the path.")
    unfinished = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        unfinished.touch(mode=0o600, exist_ok=False)
        with unfinished.open("w", encoding=encoding, newline="") as out:
            yield out
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


class ProgressLine:
    """One line that updates on a terminal, and a new one now and then in a log."""

    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._shown_at = time.monotonic()

    def show(self, text: str) -> None:
        if time.monotonic() - self._shown_at >= (0.2 if self._on_terminal else 5):
            self._shown_at = time.monotonic()
            print(f"\r\x1b[K{text}" if self._on_terminal else f"{text}\n", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        print("\r\x1b[K" * self._on_terminal, end="", file=sys.stderr)


class Problems:
    """Counts what is wrong in an input, and shows the first of it."""

    def __init__(self, line: ProgressLine) -> None:
        self._line = line
        self.count = 0

    def report(self, problem: str) -> None:
        self.count += 1
        if self.count <= MOST_PROBLEMS_SHOWN:
            self._line.clear()
            say(f"hearth: {problem}", aside=True)
