"""The message file: JSON Lines, one entry a line. An export is a message file with more fields."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from hearth.archive import Archive, BadRecord
from hearth.chat.commands.grammar import tells_nothing
from hearth.errors import HearthError
from hearth.events import Channel, File, Person
from hearth.memory import axes
from hearth.memory.directory import LOCAL, local_channel
from hearth.memory.store import Entry
from hearth.memory.text import LONGEST_TEXT, redacted
from hearth.vocabulary import LONGEST_RETENTION, Category, Relation

LONGEST_ID, LONGEST_TIME = 200, 100  # characters
EXACT_BELOW = 2**53  # a larger float may have lost digits
RECORDS = ("session", "inquiry", "tension", "loop", "remark")
KINDS = ("message", "document", "passage", "memory", "summary", *RECORDS)
TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": False, "none": False}


@dataclass(frozen=True, slots=True)
class Record:
    channel: Channel
    entry: Entry
    sources: tuple[str, ...] = ()
    links: tuple[tuple[Relation, str], ...] = ()
    deleted: bool = False
    retention_days: int | None = None
    sources_edited: datetime | None = None  # the latest edit of any source that it takes account of
    folder: str | None = None  # for a transcript's: where the agent worked, or "" if it does not say


def is_message_file(archive: Archive, name: str) -> bool:
    start = archive.start(name).lstrip().lower()
    is_json = start.startswith((b"{", b"[")) or name.lower().endswith(".json")
    looks_it = is_json and all(b'"%s"' % key in start for key in (b"channel", b"ts", b"user"))
    return looks_it or name.lower().endswith((".jsonl", ".ndjson"))


def read_message_file(archive: Archive, name: str) -> Iterator[Record]:
    def read(line: object, place: str) -> Record:
        if "\0" in (record := record_of(line)).entry.text:
            archive.problem(name, place, "its text has a NUL, which is kept as \ufffd")
        return record

    start = archive.start(name)
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        archive.problem(name, "", "it is UTF-16; save it as UTF-8")
    elif start.lstrip().startswith(b"["):
        yield from archive.records(name, "item", record_of)
    else:
        yield from archive.lines(name, read)


def record_of(given: object) -> Record:
    if not isinstance(given, dict):
        raise BadRecord("it is not a JSON object")
    line = {key.strip().lower(): meant for key, value in given.items() if (meant := _meant(value)) is not None}
    kind, text, deleted = line.get("kind", "message"), line["text"], _truth(line, "deleted")
    if kind not in KINDS:
        raise BadRecord(f"its `kind` is none of {', '.join(KINDS)}")
    if not isinstance(text, str) or len(text) > LONGEST_TEXT:
        raise BadRecord(f"its `text` is not a string of at most {LONGEST_TEXT:,} characters")
    user, own, addressed = "erased" if deleted else _id(line, "user"), _truth(line, "own"), _truth(line, "addressed")
    entry = Entry(
        _id(line, "id"),
        Person(user, str(line.get("name", user)), _truth(line, "bot")),
        text,
        moment_of(line, "ts"),
        kind,
        thread=_id(line, "thread") if line.get("thread", "") != "" else None,
        edited_at=moment_of(line, "edited") if line.get("edited") else None,
        title=Category(line.get("category", "note"))
        if kind == "memory"
        else str(line.get(title_field(kind), "")) or None,
        tags=tuple(map(str, _list(line, "tags"))),
        files=tuple(
            File(_id(file, "id"), str(file["name"]), str(file["media_type"]), int(file["size"]), str(file["url"]))
            for file in _list(line, "files")
        ),
        origin=_origin(line["origin"]) if "origin" in line else None,
        addressed=addressed,
        own=own,
        is_evidence=not (kind in RECORDS or (addressed and tells_nothing(text))),
        detail=_detail(line) if kind in (*RECORDS, "memory") else None,
        resonance=_resonance(line) if kind == "session" else None,
        archived=kind == "memory" and _truth(line, "archived"),
    )
    return Record(
        _channel(line),
        entry,
        tuple(_id({"sources": source}, "sources") for source in _list(line, "sources")),
        tuple((Relation(link["relation"]), _id(link, "to")) for link in _list(line, "links")),
        deleted,
        min(int(line["retention_days"]), LONGEST_RETENTION) if line.get("retention_days", 0) > 0 else None,
        moment_of(line, "sources_edited") if line.get("sources_edited") else None,
    )


def _meant(value: Any) -> Any:
    """A data frame writes a column of whole numbers that has gaps as 1.0 and NaN."""
    if not isinstance(value, float):
        return value
    return None if math.isnan(value) else int(value) if value.is_integer() and abs(value) < EXACT_BELOW else value


def title_field(kind: str) -> str:
    return "category" if kind == "memory" else "status" if kind in RECORDS else "file"


def _detail(line: dict[str, Any]) -> dict[str, object] | None:
    if not isinstance(detail := line.get("detail", {}), dict):
        raise BadRecord("its `detail` is not an object")
    return {
        redacted(name): value if isinstance(value, int | None) else redacted(str(value))
        for name, value in detail.items()
    } or None


def _resonance(line: dict[str, Any]) -> axes.Scores | None:
    if not isinstance(scores := line.get("resonance", {}), dict | str):
        raise BadRecord("its `resonance` does not name its axes")
    try:
        return axes.scores_from(scores) if scores else None
    except HearthError as error:
        raise BadRecord(f"its `resonance` is not valid: {error.cause.removesuffix('.')}") from None


def _channel(line: dict[str, Any]) -> Channel:
    channel_id = _id(line, "channel")
    if line.get("platform", LOCAL) == LOCAL or "workspace" not in line:
        return local_channel(channel_id)
    kind = line.get("channel_kind", "private")
    if kind not in ("public", "private", "direct"):
        raise BadRecord("its `channel_kind` is none of public, private, direct")
    name = str(line.get("channel_name", "")) or None
    return Channel(_id(line, "platform"), _id(line, "workspace"), channel_id, name, kind, _truth(line, "threaded"))


def _origin(origin: dict[str, Any]) -> tuple[str | None, str]:
    return _id(origin, "thread") if origin.get("thread") else None, _id(origin, "id")


def _list(line: dict[str, Any], key: str) -> list[Any]:
    value = line.get(key, [])
    if not isinstance(value, list):
        raise BadRecord(f"its `{key}` is not a list")
    return value


def _id(line: dict[str, Any], key: str) -> str:
    value = line[key]
    if isinstance(value, float) and abs(value) >= EXACT_BELOW:
        raise BadRecord(f"its `{key}` is too large a number to be exact; write it as a string")
    text = str(value).strip() if isinstance(value, str | int | float) and not isinstance(value, bool) else ""
    if not (0 < len(text) <= LONGEST_ID and text.isprintable()):
        raise BadRecord(f"its `{key}` is not a printable string or number of 1 to {LONGEST_ID} characters")
    return text


def _truth(line: dict[str, Any], key: str) -> bool:
    if key not in line:
        return False
    if (truth := TRUTHS.get(str(line[key]).strip().lower())) is None:
        raise BadRecord(f"its `{key}` is neither true nor false")
    return truth


def moment_of(line: dict[str, Any], key: str) -> datetime:
    """A time without a zone is in UTC. 01/02/2024 is refused, being two different days."""
    text = str(line[key]).strip()
    try:
        if len(text) > LONGEST_TIME:
            raise ValueError
        if re.fullmatch(r"[0-9]{9,13}(\.[0-9]*)?", text):
            seconds = float(text)
            return datetime.fromtimestamp(seconds / 1000 if seconds > 1e11 else seconds, UTC)
        if text[:4].isdecimal():
            moment = datetime.fromisoformat(re.sub(r"(?i)\s*(?:z|utc)$", "+00:00", text.replace("/", "-")))
        else:
            moment = parsedate_to_datetime(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except ValueError, OverflowError, OSError:
        raise BadRecord(f"its `{key}`, {text[:40]!r}, is not a time such as 2024-03-01T09:30:00Z") from None
