"""Roles come from the settings, and membership from the rooms' state, which /sync keeps current."""

from collections.abc import AsyncGenerator, Callable

import nio

from hearth.chat.adapter import Refused
from hearth.events import Channel, Person, Role
from hearth_adapters.matrix.parser import joined
from hearth_adapters.matrix.settings import MatrixSettings


class MatrixPeople:
    lists_everyone = True

    def __init__(self, settings: MatrixSettings, rooms: Callable[[], dict[str, nio.MatrixRoom]]) -> None:
        self._settings = settings
        self._rooms = rooms

    async def role(self, workspace: str, person_id: str) -> Role | None:
        """A closed account leaves its rooms, and that is the only sign of it."""
        is_there = any(person_id in room.users and not room.users[person_id].invited for room in self._rooms().values())
        return self._settings.role_of(person_id) if is_there else None

    async def roles(self, workspace: str) -> AsyncGenerator[list[tuple[Person, Role | None]]]:
        everyone = set[str]().union(*map(joined, self._rooms().values()))
        yield [(Person(one, None), self._settings.role_of(one)) for one in everyone]

    async def members(self, channel: Channel) -> list[str]:
        return list(joined(self.room(channel)))

    async def channels_of(self, workspace: str, person_id: str) -> None:
        return None

    async def is_in(self, channel: Channel, person_id: str) -> bool:
        return person_id in joined(self.room(channel))

    async def time_zone(self, workspace: str, person_id: str) -> None:
        """Matrix does not tell."""

    async def is_external(self, channel: Channel) -> bool:
        return any(map(self._settings.is_foreign, self.room(channel).users))

    def room(self, channel: Channel) -> nio.MatrixRoom:
        if (room := self._rooms().get(channel.id)) is None:
            raise Refused("hearth is not in that room.")
        return room
