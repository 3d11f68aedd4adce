"""What the readers share: a session's turns become one thread, and its tool calls a line about what changed."""

import hashlib
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar

from hearth.archive import Archive, BadRecord
from hearth.events import Channel, Person
from hearth.memory.store import Entry
from hearth.memory.text import redacted
from hearth.transfer.projects import project_for
from hearth.transfer.records import Record
from hearth.transfer.transcripts.passwords import without_passwords

Line = dict[str, Any]
YOU = Person("transcripts:user", "you")
LONGEST_LINE = 32 * 2**20  # bytes; a prompt's line holds its screenshots too
LONGEST_PIECE = 4000  # characters
MOST_FILES_SHOWN, MOST_CHANGES, LONGEST_COMMAND = 20, 1000, 20_000
_PIECE = re.compile("|".join(f".{{1,{LONGEST_PIECE}}}{end}" for end in (r"\Z", r"\n", r"\s", "")), re.DOTALL)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")  # in pasted output, where it would join the next word
_COMMIT = re.compile(r"(?:^|[;&|(])[ \t]*git(?: -[Cc] \S+){0,20} commit\b(?P<rest>.*)", re.MULTILINE | re.DOTALL)
_HERE_DOCUMENT = re.compile(r"[^\n]*?<<-? ?['\"]?\w+['\"]?\n\s*(?P<subject>[^\n]+)")


@dataclass(frozen=True, slots=True)
class Turn:
    key: str  # the same in every copy of it
    speaker: Person
    text: str
    sent_at: datetime


class Session(ABC):
    """A record depends only on the lines up to its own, so it stays the same as the transcript grows."""

    SIGN: ClassVar[re.Pattern[bytes]]  # near the start of such a file
    BULK: ClassVar[re.Pattern[bytes]]  # near the start of a line that holds no turn

    def __init__(self) -> None:
        self.folder = ""
        self._changes: dict[tuple[str, str], str] = {}  # since the agent last spoke: (call, file or subject) to verb
        self._opening: tuple[Channel, str, str] | None = None

    @abstractmethod
    def turn_in(self, line: Line) -> Turn | None: ...

    def read(self, archive: Archive, name: str) -> Iterator[Record]:
        for turn in filter(None, self._turns(archive, name)):
            yield from self._records(turn)

    def _turns(self, archive: Archive, name: str) -> Iterator[Turn | None]:
        def read(line: object, _: str) -> Turn | None:
            if not isinstance(line, dict):
                raise BadRecord("it is not a JSON object")
            return self.turn_in(line)

        return archive.lines(name, read, LONGEST_LINE, is_growing=True, is_bulk=lambda at: self.BULK.search(at[:1000]))

    def _records(self, turn: Turn) -> Iterator[Record]:
        text = without_passwords(_COLOUR.sub("", turn.text) + (self._take_changes() if turn.speaker.is_bot else ""))
        digest = hashlib.sha256(turn.key.encode(errors="replace")).hexdigest()[:20]
        for number, piece in enumerate(_pieces(text)):
            entry_id = f"turn-{digest}-{number}" if number else f"turn-{digest}"
            self._opening = project, folder, root = self._opening or (project_for(self.folder), self.folder, entry_id)
            entry = Entry(entry_id, turn.speaker, piece, turn.sent_at, thread=None if entry_id == root else root)
            yield Record(project, entry, folder=folder)

    def note_edit(self, call: str, path: str) -> None:
        inside = path.replace("\\", "/").removeprefix(self.folder.replace("\\", "/") + "/" if self.folder else "")
        self._note(call, "edited", inside)

    def note_command(self, call: str, command: str) -> None:
        if (found := _COMMIT.search(command[:LONGEST_COMMAND])) and (subject := _subject(found["rest"])):
            self._note(call, "committed", subject)

    def note_failure(self, call: str) -> None:
        self._changes = {key: verb for key, verb in self._changes.items() if key[0] != call}

    def _note(self, call: str, verb: str, what: str) -> None:
        if len(self._changes) < MOST_CHANGES and len(what) <= LONGEST_COMMAND:
            self._changes[call, what] = verb

    def _take_changes(self) -> str:
        changes, self._changes = self._changes, {}
        files = list(dict.fromkeys(what for (_, what), verb in changes.items() if verb == "edited"))
        more = f" and {len(files) - MOST_FILES_SHOWN} more" * (len(files) > MOST_FILES_SHOWN)
        edited = f"\n[edited: {', '.join(files[:MOST_FILES_SHOWN])}{more}]" * bool(files)
        return edited + "".join(f"\n[committed: {what}]" for (_, what), verb in changes.items() if verb == "committed")


def _pieces(text: str) -> list[str]:
    """Cut at lines or words, after redacting: a cut could hide a key from the rules."""
    if len(text) <= LONGEST_PIECE:
        return [text]
    return list(filter(None, map(str.rstrip, _PIECE.findall(redacted(text)))))


def _subject(arguments: str) -> str:
    """The first line of the message, from what follows `git commit`."""
    if found := _HERE_DOCUMENT.match(arguments):
        return found["subject"]
    words = shlex.shlex(arguments, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    try:
        for word in words:
            if word in ("&&", "||", ";", "|"):
                break
            if re.fullmatch("-[a-z]*m|--message", word):
                return next(words, "").strip().partition("\n")[0]
    except ValueError:  # a quotation that is not closed
        pass
    return ""


def tags(names: str) -> re.Pattern[str]:
    return re.compile(rf"<(?P<opens>{names})(?: [^<>]*)?>|</(?P<closes>{names})>")


def without_elements(wanted: re.Pattern[str], text: str) -> str:
    """Drop each whole element that has these `tags`. One that is never closed is something a person wrote."""
    opened: dict[str, int] = {}
    spans = []
    for tag in wanted.finditer(text):
        if tag["opens"]:
            opened[tag["opens"]] = tag.start()
        elif tag["closes"] in opened:
            spans.append((opened.pop(tag["closes"]), tag.end()))
    kept, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            kept.append(text[position:start])
            position = end
    return "".join([*kept, text[position:]])


def texts_in(content: Any, *kinds: str) -> list[str]:
    if isinstance(content, str):
        return [content]
    return [block["text"] for block in content if block["type"] in kinds]
