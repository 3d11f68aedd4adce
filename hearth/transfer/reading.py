"""Finds the chat in whatever an operator names: exports, transcripts, message files, and folders or zips of them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from hearth.archive import Archive, open_archive
from hearth.chat.entries import entry_of
from hearth.events import Channel
from hearth.memory.recall import Remembered
from hearth.memory.text import LONGEST_TEXT
from hearth.plugins import platforms
from hearth.transfer import chatgpt, transcripts
from hearth.transfer.records import LONGEST_ID, Record, is_message_file, read_message_file

LONGEST_NAME = 1000  # characters, of a person, a channel or a tag


def contents_of(archive: Archive, problem: Callable[[str], None]) -> Iterator[Record | str]:
    """Each record, and the name of each file that is not chat."""
    readers = [chatgpt.read_export, *(platform.read_export for platform in platforms().values())]

    def exports(within: Archive) -> Iterator[Record]:
        for read in readers:
            if (messages := read(within)) is not None:
                yield from _checked(archive, (Record(one.channel, entry_of(one)) for one in messages), problem)

    yield from transcripts.read_all(archive)  # first: it claims what lies beside them, which no reader may see
    yield from exports(replace(archive, names=[name for name in archive.names if name not in archive.claimed]))
    for name in archive.names:
        if name not in archive.claimed:
            yield from exports(archive.only(name))
        if name not in archive.claimed:
            is_chat = is_message_file(archive, name)
            yield from _checked(archive, read_message_file(archive, name), problem) if is_chat else [name]


def _checked(archive: Archive, records: Iterator[Record], problem: Callable[[str], None]) -> Iterator[Record]:
    latest: dict[tuple[str, str], int] = {}  # enough to catch an id used twice nearby, in bounded memory
    for record in records:
        entry = record.entry
        if fault := _fault_in(record):
            problem(f"{archive.path}, message {entry.id[:40]!r}: {fault}.")
        elif (
            latest.setdefault((record.channel.id, entry.id), hash(entry.text)) != hash(entry.text)
            and not entry.edited_at
        ):
            problem(f"{archive.path}, message {entry.id!r}: an earlier one has this id, so this one is left out.")
        else:
            yield record
        if len(latest) > 50_000:
            latest.clear()


def _fault_in(record: Record) -> str | None:
    """A reader may pass on whatever JSON an export has in a field."""
    channel, entry = record.channel, record.entry
    ids = [channel.id, channel.workspace, entry.id, entry.author.id, *(file.id for file in entry.files)]
    if not all(_is_text(one, LONGEST_ID) and one.isprintable() for one in [*ids, _or_empty(entry.thread)]):
        return f"an id is not a printable string of at most {LONGEST_ID} characters"
    names = [_or_empty(channel.name), _or_empty(entry.author.name), *entry.tags]
    if not all(_is_text(name, LONGEST_NAME) for name in names):
        return f"a name or a tag is not a string of at most {LONGEST_NAME:,} characters"
    for file in entry.files:
        words = file.name, file.media_type, file.url
        if not (isinstance(file.size, int) and all(_is_text(one, LONGEST_TEXT) for one in words)):
            return "one of its files is malformed"
    return f"its text has more than {LONGEST_TEXT:,} characters" if len(entry.text) > LONGEST_TEXT else None


def _or_empty(value: str | None) -> str:
    return "" if value is None else value


def _is_text(value: object, longest: int) -> bool:
    return isinstance(value, str) and len(value) <= longest


def messages_in(path: Path, problem: Callable[[str], None]) -> list[tuple[Channel, Remembered]]:
    """In the order read, as if they had been stored."""
    with open_archive(path, problem) as archive:
        records = (one for one in contents_of(archive, problem) if isinstance(one, Record))
        once = {(one.channel, one.entry.id): one for one in records if one.entry.kind == "message" and not one.deleted}
    return [(record.channel, _as_stored(key, record)) for key, record in enumerate(once.values())]


def _as_stored(key: int, record: Record) -> Remembered:
    entry, author = record.entry, record.entry.author
    who = author.id, author.name or author.id, author.is_bot, entry.own, entry.addressed
    return Remembered(key, 0, 0, entry.kind, entry.id, entry.thread, *who, entry.sent_at, entry.text, files=entry.files)
