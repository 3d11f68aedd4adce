"""Reads the transcripts of coding agents, each session a thread."""

from collections.abc import Iterator

from hearth.archive import Archive
from hearth.transfer.records import Record
from hearth.transfer.transcripts import finding


def read_all(archive: Archive) -> Iterator[Record]:
    """It claims them, and everything of the agent's that lies beside them."""
    transcripts, beside = finding.sort_out(archive)
    archive.claimed.update(transcripts, beside)
    if not transcripts and beside and len(beside) == len(archive.names):
        archive.report(f"{archive.path}: it is a coding agent's folder, and has no transcripts.")
    # Codex names its files by time, so a session comes before any fork, whose copy of it has the wrong times.
    for name in sorted(transcripts, key=lambda name: name.rpartition("/")[2]):
        yield from transcripts[name]().read(archive, name)
