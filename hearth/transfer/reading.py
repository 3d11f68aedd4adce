"""Finds the chat in whatever an operator names: exports, transcripts, message files, and folders or zips of them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from hearth.archive import Archive, open_archive
from hearth.chat.entries import entry_of
from hearth.events import Channel
from hearth.memory.recall import Remembered
from hearth.memory.text import LONGEST_TEXT, storable
from hearth.plugins import platforms
from hearth.transfer import chatgpt, transcripts
from hearth.transfer.records import LONGEST_ID, Record, is_message_file, read_message_file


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
        ids = f"{record.channel.id}{record.channel.workspace}{entry.id}{entry.thread}{entry.author.id}"
        if len(ids) > 5 * LONGEST_ID or storable(ids) != ids or len(entry.text) > LONGEST_TEXT:
            problem(f"{archive.path}, message {entry.id[:40]!r}: its text is too long, or an id is malformed.")
        elif (
            latest.setdefault((record.channel.id, entry.id), hash(entry.text)) != hash(entry.text)
            and not entry.edited_at
        ):
            problem(f"{archive.path}, message {entry.id!r}: an earlier one has this id, so this one is left out.")
        else:
            yield record
        if len(latest) > 50_000:
            latest.clear()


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
