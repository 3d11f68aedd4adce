"""Roles come from the settings, and membership from the rooms' state, which /sync keeps current."""

from collections.abc import AsyncGenerator, Callable

from hearth.events import Channel, Person, Role
from hearth_adapters.matrix.parser import joined, name_of
from hearth_adapters.matrix.rooms import Rooms
from hearth_adapters.matrix.settings import MatrixSettings


class MatrixPeople:
    lists_everyone = True

    def __init__(self, settings: MatrixSettings, rooms: Callable[[], Rooms]) -> None:
        self._settings = settings
        self._rooms = rooms

    async def role(self, workspace: str, person_id: str) -> Role | None:
        """A closed account leaves its rooms, and that is the only sign of it."""
        is_there = any(
            person_id in room.users and not room.users[person_id].invited for room in self._rooms().states.values()
        )
        return self._settings.role_of(person_id) if is_there else None

    async def roles(self, workspace: str) -> AsyncGenerator[list[tuple[Person, Role | None]]]:
        everyone = {one: name_of(room, one) for room in self._rooms().states.values() for one in joined(room)}
        yield [(Person(one, name), self._settings.role_of(one)) for one, name in everyone.items()]

    async def members(self, channel: Channel) -> list[str]:
        return list(joined(self._rooms().of(channel)))

    async def channels_of(self, workspace: str, person_id: str) -> None:
        return None

    async def is_in(self, channel: Channel, person_id: str) -> bool:
        return person_id in joined(self._rooms().of(channel))

    async def time_zone(self, workspace: str, person_id: str) -> None:
        """Matrix does not tell."""

    async def is_external(self, channel: Channel) -> bool:
        return any(map(self._settings.is_foreign, self._rooms().of(channel).users))
