"""What the terminal, the console and the demo have in common: there is no service behind them to ask."""

from collections.abc import AsyncGenerator
from contextlib import suppress
from zoneinfo import ZoneInfoNotFoundError

import tzlocal

from hearth.chat.adapter import People, Refused
from hearth.errors import Finding
from hearth.events import SELF_MENTION, Channel, File, Message, Person, Place, Role

ITSELF = Person(SELF_MENTION, "hearth", is_bot=True)


class Operators:
    """Whoever is here has the database."""

    lists_everyone = False

    async def role(self, workspace: str, person_id: str) -> Role:
        return Role.OWNER

    async def roles(self, workspace: str) -> AsyncGenerator[list[tuple[Person, Role | None]]]:
        yield []

    async def members(self, channel: Channel) -> list[str]:
        return []

    async def channels_of(self, workspace: str, person_id: str) -> list[str] | None:
        return []

    async def is_in(self, channel: Channel, person_id: str) -> bool:
        return True

    async def time_zone(self, workspace: str, person_id: str) -> str | None:
        with suppress(ZoneInfoNotFoundError):  # the machine's settings contradict each other
            return tzlocal.get_localzone_name()
        return None

    async def is_external(self, channel: Channel) -> bool:
        return False


class OwnPlatform:
    """The parts of an Adapter that such a platform has no use for."""

    edits_per_minute = 0
    message_ids: str | None = None
    has_buttons = False
    people: People = Operators()

    async def is_connected(self) -> bool:
        return True

    async def diagnose(self) -> list[Finding]:
        return []

    def serves(self, place: Place) -> bool:
        return True

    async def channels(self) -> list[Channel]:
        return []

    async def upload(self, place: Place, name: str, content: bytes, key: str) -> Message:
        raise Refused("There are no files here.")

    async def download(self, place: Place, message_id: str, file: File, most_bytes: int) -> bytes:
        raise Refused("There are no files here.")

    async def edit(self, place: Place, message_id: str, text: str) -> None:
        raise Refused("What is shown here cannot be edited.")

    async def delete(self, place: Place, message_id: str) -> None:
        raise Refused("What is shown here cannot be deleted.")

    async def show_working(self, place: Place, question_id: str) -> None:
        """There is no sign."""

    async def clear_working(self, place: Place, question_id: str) -> None:
        """There is no sign, or the answer is shown over it."""

    def link(self, place: Place, message_id: str) -> str | None:
        return None
