"""Reads the text files that came with a question or its thread."""

import asyncio

from charset_normalizer import from_bytes

from hearth.agent.prompt import SharedFile
from hearth.chat.adapter import Adapter, PlatformError, patiently
from hearth.events import Channel, File, Place
from hearth.memory.recall import Remembered
from hearth.memory.text import storable

MOST_FILES = 5
LARGEST_FILE = 5 * 2**20
PATIENCE = 20  # seconds
NEVER_TEXT = ("image/", "audio/", "video/", "application/pdf", "application/zip", "application/vnd.openxml")


async def read_files(adapter: Adapter, channel: Channel, newest_first: list[Remembered]) -> list[SharedFile]:
    shared = [(message, file) for message in newest_first for file in message.files][:MOST_FILES]
    return await asyncio.gather(*(_read(adapter, Place(channel, m.thread), m.id, file) for m, file in shared))


async def _read(adapter: Adapter, place: Place, message_id: str, file: File) -> SharedFile:
    not_text = SharedFile(file.name, "only text files can be read", readable=False)
    too_large = SharedFile(file.name, f"it is larger than {LARGEST_FILE // 2**20} MB", readable=False)
    if file.media_type.startswith(NEVER_TEXT):
        return not_text
    if file.size > LARGEST_FILE:
        return too_large
    try:
        async with asyncio.timeout(PATIENCE):
            content = await patiently(lambda: adapter.download(place, message_id, file, LARGEST_FILE + 1))
    except (PlatformError, TimeoutError):
        return SharedFile(file.name, "it could not be downloaded", readable=False)
    if len(content) > LARGEST_FILE:
        return too_large
    decoded = (await asyncio.to_thread(from_bytes, content)).best()
    return not_text if decoded is None else SharedFile(file.name, storable(str(decoded), longest=LARGEST_FILE))
