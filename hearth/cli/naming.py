"""Finds the channel or person that an operator names."""

from hearth.errors import HearthError
from hearth.events import Channel
from hearth.governance import tuples
from hearth.governance.policy import Scope
from hearth.memory import erasure
from hearth.memory.directory import DEFAULT_CHANNEL, Directory, local_channel
from hearth.storage.database import Database


async def channel_called(database: Database, name: str) -> tuple[Channel, Scope]:
    """The terminal's own channel can be set up before anyone has talked in it."""
    directory = Directory(database)
    if name.lstrip("#") == DEFAULT_CHANNEL and not await directory.for_operator(name):
        await Directory(database, importing=True).scope(local_channel(DEFAULT_CHANNEL))
    return await directory.one_for_operator(name)


async def person_called(database: Database, name: str) -> str:
    """Their platform's id. Someone who has never spoken is known by that alone."""
    try:
        return (await erasure.find_person(database, name))[1]
    except HearthError:
        if await tuples.of(database, tuples.person(name), "owner", "admin", "member", "guest"):
            return name
        raise
