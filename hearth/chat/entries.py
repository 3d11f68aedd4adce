"""A message as memory keeps it."""

from datetime import UTC, datetime

from hearth.chat.commands.grammar import tells_nothing
from hearth.events import Channel, Message
from hearth.memory.recall import Remembered
from hearth.memory.store import Entry


def entry_of(message: Message, *, live: bool = False) -> Entry:
    """hearth's own are kept empty here: only delivery knows what an answer drew on, and so when it must go."""
    text = "" if message.own else " ".join([message.text, *(f"[file: {file.name}]" for file in message.files)]).strip()
    return Entry(
        message.id,
        message.author,
        text,
        message.sent_at,
        thread=message.thread,
        edited_at=message.edited_at,
        files=message.files,
        addressed=message.addressed,
        own=message.own,
        live=live,
        is_evidence=not (message.addressed and tells_nothing(text)),
    )


def without_file(stored: Remembered, channel: Channel, file_id: str) -> Entry:
    """As an edit of the message."""
    text = stored.text.removesuffix(" ".join(f"[file: {file.name}]" for file in stored.files)).strip()
    kept = tuple(file for file in stored.files if file.id != file_id)
    now = datetime.now(UTC)
    return entry_of(
        Message(
            channel, stored.id, stored.speaker, text, stored.sent_at, stored.thread, now, stored.addressed, files=kept
        )
    )
