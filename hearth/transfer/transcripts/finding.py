"""Tells transcripts from what an agent keeps beside them: credentials, settings, caches and tools' results."""

import re

from hearth.archive import AGENT_HOMES, Archive
from hearth.transfer.names import starting_with
from hearth.transfer.transcripts.claude import ClaudeSession
from hearth.transfer.transcripts.codex import CodexSession
from hearth.transfer.transcripts.session import Session

SNIFFED = 2**16  # bytes
_UUID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_FLAT_PATH = "(?:[A-Za-z]-)?-[^/]*"  # Claude Code names a folder after the working directory, with dashes for slashes
_ROLLOUT = r"rollout-\d{4}-[^/]*\.jsonl?(?:\.zst)?"
# Where each agent puts transcripts. All under `home` is the agent's, whatever that has been renamed to.
LAYOUTS: list[tuple[re.Pattern[str], type[Session]]] = [
    (re.compile(rf"(?P<home>.*/)projects/(?:{_FLAT_PATH}/[^/]+|[^/]+/{_UUID})\.jsonl"), ClaudeSession),
    (re.compile(r"(?P<home>.*/\.claude/)projects/[^/]+/[^/]+\.jsonl"), ClaudeSession),
    (re.compile(rf"(?P<home>.*/{_FLAT_PATH}/){_UUID}\.jsonl"), ClaudeSession),
    (re.compile(rf"(?P<home>.*/)(?:archived_)?sessions/(?:\d+/)*{_ROLLOUT}"), CodexSession),
    (re.compile(rf".*/(?P<home>){_ROLLOUT}"), CodexSession),
]
# These are the agent's even with no transcript left in them.
AGENTS_OWN = re.compile(
    rf"/(?:{'|'.join(map(re.escape, AGENT_HOMES))})/(?!worktrees/)|/{_UUID}/(?:subagents|tool-results|session-memory)/"
)
# What comes along when the contents of a project's folder are copied.
SIDE_FILE = re.compile(rf"{_UUID}[/.].*|memory/.*|sessions-index\.json")


def sort_out(archive: Archive) -> tuple[dict[str, type[Session]], set[str]]:
    """The transcripts with their readers, and the files that must not be read at all."""
    if not (archive.zipped or archive.path.is_dir()):  # whoever names one file means it
        [name] = archive.names
        reader = _by_content(archive, name) or _by_place(f"/{name}")[1]
        return {name: reader} if reader else {}, set()
    root = "" if archive.zipped else archive.path.resolve().as_posix()
    places = {name: _by_place(f"{root}/{name}") for name in archive.names}
    paths, homes = [f"{root}/{name}" for name in archive.names], {home for home, _ in places.values() if home}
    in_a_home = {path for home in homes for path in starting_with(home, paths)}
    transcripts, beside = dict[str, type[Session]](), set[str]()
    for name, (home, reader) in places.items():
        path = f"{root}/{name}"
        if not home and (path in in_a_home or AGENTS_OWN.search(path) or "/." in f"/{name}"):
            beside.add(name)
        elif reader := reader or _by_content(archive, name):
            transcripts[name] = reader
    for folder in {name[: name.rfind("/") + 1] for name, reader in transcripts.items() if reader is ClaudeSession}:
        beside.update(name for name in starting_with(folder, archive.names) if SIDE_FILE.fullmatch(name, len(folder)))
    return transcripts, beside


def _by_place(path: str) -> tuple[str, type[Session] | None]:
    for layout, reader in LAYOUTS:
        if found := layout.fullmatch(path):
            return found["home"], reader
    return "", None


def _by_content(archive: Archive, name: str) -> type[Session] | None:
    start = archive.start(name, SNIFFED) if name.lower().endswith((".jsonl", ".ndjson")) else b""
    return next((reader for reader in (ClaudeSession, CodexSession) if reader.SIGN.search(start)), None)
