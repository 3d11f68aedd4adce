"""What is given to `hearth import`: a file, a folder or a zip, read as a stream and never unpacked to disk."""

import codecs
import errno
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, Any, cast

import ijson

from hearth.errors import HearthError

LARGEST_RECORD = 64 * 2**20  # bytes of one JSON value; a ChatGPT conversation is one
DEEPEST = 200  # levels of one JSON value
MOST_COMPRESSED = 1000  # text packs about tenfold
ODDLY_PACKED = "is compressed by a method other than deflate"
LONG_LINE = 2**20  # bytes
# Coding agents keep their transcripts in these hidden folders, in the parts named.
AGENT_HOMES = {".claude": ("projects",), ".codex": ("sessions", "archived_sessions")}
READ_ERRORS = (OSError, EOFError, zipfile.BadZipFile, zlib.error, zstd.ZstdError, RuntimeError, NotImplementedError)
# What reading a record raises when the record is not as its format says.
MALFORMED = (KeyError, TypeError, ValueError, AttributeError, OverflowError, IndexError, RecursionError)
_DESCENTS = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}


class BadRecord(ValueError):
    """Its message is the cause, fit to show."""


def is_plainly_packed(member: zipfile.ZipInfo) -> bool:
    """Ask before reading one. With the other methods, a member that understates its size can take any memory."""
    return member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def read_member(zipped: zipfile.ZipFile, name: str) -> bytes:
    """ZipFile.read would unpack a gigabyte before it looked at the stated size."""
    with zipped.open(name) as member:
        return member.read(zipped.getinfo(name).file_size + 1)


@dataclass(frozen=True)
class Archive:
    """Names use forward slashes. Hidden files are left out, except a coding agent's folder in a zip."""

    path: Path
    names: list[str]
    report: Callable[[str], None]
    zipped: zipfile.ZipFile | None = None
    claimed: set[str] = field(default_factory=set)  # a reader adds the names that are part of its export

    def only(self, name: str) -> Archive:
        return replace(self, names=[name])

    def where(self, name: str) -> Path:
        return self.path / name if self.zipped or self.path.is_dir() else self.path

    def problem(self, name: str, place: str, cause: str) -> None:
        self.report(f"{self.where(name)}{', ' + place if place else ''}: {cause}.")

    def size(self, name: str) -> int:
        return self.zipped.getinfo(name).file_size if self.zipped else self.where(name).stat().st_size

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        """Unpacked if it is `.jsonl.zst`, and after any byte order mark."""
        with self.zipped.open(name) if self.zipped else self.where(name).open("rb") as stored:
            file = cast(IO[bytes], _Unpacked(stored, self.size(name))) if name.endswith(".jsonl.zst") else stored
            if file.read(3) != codecs.BOM_UTF8:
                file.seek(0)
            yield file

    def read(self, name: str) -> bytes:
        return read_member(self.zipped, name) if self.zipped else self.where(name).read_bytes()

    def start(self, name: str, size: int = 4096) -> bytes:
        """For telling formats apart. Whoever reads the file reports what is wrong with it."""
        try:
            with self.open(name) as file:
                return file.read(size)
        except READ_ERRORS:
            return b""

    def unreadable(self, name: str, place: str, error: Exception) -> None:
        encrypted = isinstance(error, RuntimeError) and "encrypted" in str(error)
        cause = (
            "it is protected by a password" if encrypted else f"{'the zip' if self.zipped else 'it'} is damaged here"
        )
        self.problem(name, place, error.strerror if isinstance(error, OSError) and error.strerror else cause)

    def records[Item](self, name: str, prefix: str, read: Callable[[Any], Item]) -> Iterator[Item]:
        """Read each JSON value at an ijson prefix. A bad one is reported and skipped; broken JSON ends the file."""
        number = 0
        try:
            with self.open(name) as file:
                source = _Metered(file)
                for number, record in enumerate(ijson.items(ijson.parse(_shallow(source)), prefix), 1):
                    source.since_record = 0
                    try:
                        yield read(record)
                    except MALFORMED as error:
                        self.problem(name, f"record {number}", cause_of(error))
        except (ijson.JSONError, UnicodeDecodeError, BadRecord) as error:
            cause = str(error) if isinstance(error, BadRecord) else "it is cut short, or not JSON in UTF-8"
            self.problem(name, f"after record {number}", cause)
        except READ_ERRORS as error:
            self.unreadable(name, f"after record {number}", error)

    def lines[Item](
        self,
        name: str,
        read: Callable[[Any, str], Item],
        longest: int = LONG_LINE,
        *,
        is_growing: bool = False,
        is_bulk: Callable[[bytes], object] = lambda _: False,
    ) -> Iterator[Item]:
        """Read each line's JSON value, with its place. A bad one is reported and skipped.

        The last line of a file that `is_growing` may be half written. A long line whose start `is_bulk` is passed over.
        """
        number = 0
        try:
            with self.open(name) as file:
                for number, start in enumerate(iter(partial(file.readline, LONG_LINE), b""), 1):
                    is_unwanted = len(start) == LONG_LINE and is_bulk(start)
                    line = _whole_line(file, start, 0 if is_unwanted else longest)
                    try:
                        if line is None and not is_unwanted:
                            raise BadRecord(f"it is longer than {longest // 2**20} MB")
                        if line and not line.isspace():
                            yield read(json.loads(line.decode()), f"line {number}")
                    except MALFORMED as error:
                        if not (is_growing and line and _is_half_written(line, error)):
                            self.problem(name, f"line {number}", cause_of(error))
        except READ_ERRORS as error:
            self.unreadable(name, f"after line {number}", error)


def _whole_line(file: IO[bytes], start: bytes, longest: int) -> bytes | None:
    """Read on to the line's end. None if it is too long, in which case it is never held whole."""
    parts, part, size = [start], start, len(start)
    while len(part) == LONG_LINE and not part.endswith(b"\n"):
        size += len(part := file.readline(LONG_LINE))
        if size <= longest:
            parts.append(part)
    return b"".join(parts) if size <= longest else None


def _is_half_written(line: bytes, error: Exception) -> bool:
    is_cut = isinstance(error, json.JSONDecodeError | UnicodeDecodeError)
    return is_cut and line.startswith(b"{") and b"\r" not in line and not line.endswith(b"\n")


def cause_of(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return "it has a NUL byte" if "\0" in error.doc else f"it is not JSON (column {error.colno}: {error.msg})"
    if isinstance(error, UnicodeDecodeError):
        return "it is not UTF-8"
    if isinstance(error, KeyError):
        return f"it has no `{error.args[0]}`"
    return str(error) if isinstance(error, BadRecord) else "one of its fields is not of the right kind"


class _Unpacked(zstd.ZstdFile):
    def __init__(self, file: IO[bytes], size: int) -> None:
        super().__init__(file)
        self._most = max(2**20, MOST_COMPRESSED * size)

    def readline(self, size: int | None = -1) -> bytes:
        if self.tell() > self._most:
            raise OSError(errno.EFBIG, f"it unpacks to more than {MOST_COMPRESSED} times its size")
        return super().readline(size)


class _Metered:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.since_record = 0

    def read(self, size: int) -> bytes:
        self.since_record += size
        if self.since_record > LARGEST_RECORD:
            raise BadRecord(f"the next is larger than {LARGEST_RECORD // 2**20} MB")
        return self._file.read(size)


def _shallow(source: _Metered) -> Iterator[tuple[str, object]]:
    """Its JSON events. ijson keeps the path to each level, so its memory grows with the square of the depth."""
    depth = 0
    for event in ijson.basic_parse(source, use_float=True):
        if (depth := depth + _DESCENTS.get(event[0], 0)) > DEEPEST:
            raise BadRecord(f"the next is nested more than {DEEPEST} deep")
        yield event


@contextmanager
def open_archive(path: Path, report: Callable[[str], None]) -> Iterator[Archive]:
    if path.is_dir():
        yield Archive(path, sorted(_files_under(path, report)), report)
    elif not path.is_file():
        raise HearthError(f"{path} is not a file or a folder.", "Check the path.")
    elif path.suffix.lower() != ".zip":
        yield Archive(path, [path.name], report)
    else:
        try:
            zipped = zipfile.ZipFile(path)
        except zipfile.BadZipFile:
            raise HearthError(f"{path} is cut short at its end, or is not a zip.", "Download it again.") from None
        with zipped:
            yield Archive(path, sorted(_members(path, zipped, report)), report, zipped)


def _is_hidden(part: str) -> bool:
    return part.startswith((".", "~$")) or part == "__MACOSX"


def _files_under(root: Path, report: Callable[[str], None]) -> Iterator[str]:
    for folder, folders, names in os.walk(root, onerror=lambda error: report(f"{error.filename}: {error.strerror}.")):
        folders[:] = [name for name in folders if not _is_hidden(name)]
        if wanted := AGENT_HOMES.get(Path(folder).resolve().name):  # the rest is large, private and full of links
            folders[:] = [name for name in folders if name in wanted]
            continue
        for path in (Path(folder, name) for name in names if not _is_hidden(name)):
            if not path.resolve().is_relative_to(root.resolve()):
                report(f"{path}: it is a link that leaves the folder.")
            elif path.is_file():
                yield path.relative_to(root).as_posix()


def _members(path: Path, zipped: zipfile.ZipFile, report: Callable[[str], None]) -> Iterator[str]:
    for member in zipped.infolist():
        parts = PureWindowsPath(member.filename)  # knows both kinds of slash, and drives
        if parts.anchor or ".." in parts.parts:
            report(f"{path}, {member.filename!r}: its path leaves the archive.")
        elif not is_plainly_packed(member):
            report(f"{path}, {member.filename!r}: it {ODDLY_PACKED}. Unpack the zip, and import the folder.")
        elif member.file_size > max(2**20, MOST_COMPRESSED * member.compress_size):
            report(f"{path}, {member.filename!r}: it unpacks to more than {MOST_COMPRESSED} times its size.")
        elif not member.is_dir() and not any(map(_is_hidden, {*PurePosixPath(member.filename).parts} - {*AGENT_HOMES})):
            yield member.filename
