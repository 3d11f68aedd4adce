"""Finds the channel that an operator names."""

from hearth.actions.caller import Operator, Room
from hearth.events import Channel
from hearth.governance.policy import Scope
from hearth.memory.directory import DEFAULT_CHANNEL, Directory, local_channel
from hearth.storage.database import Database


async def channel_called(database: Database, name: str) -> tuple[Channel, Scope]:
    """The terminal's own channel can be set up before anyone has talked in it."""
    directory = Directory(database)
    if name.lstrip("#") == DEFAULT_CHANNEL and not await directory.for_operator(name):
        await Directory(database, importing=True).scope(local_channel(DEFAULT_CHANNEL))
    return await directory.one_for_operator(name)


async def room_called(operator: Operator, name: str) -> Room:
    return (await operator.enter([await channel_called(operator.database, name)]))[0]


async def rooms_called(operator: Operator, name: str | None) -> list[Room]:
    """With no name, all of them."""
    return (
        [await room_called(operator, name)] if name else await operator.enter(await operator.directory.for_operator())
    )
