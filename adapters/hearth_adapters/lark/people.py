"""Roles and membership in Lark."""

from collections.abc import AsyncGenerator
from contextlib import suppress

from hearth.chat.adapter import Json, PlatformError
from hearth.chat.remote import Declined
from hearth.events import Channel, Person, Role
from hearth_adapters.lark.api import LarkApi

MOST_PROFILES = 50_000


def role_of(user: Json) -> Role | None:
    """Whoever is outside the app's range of contacts, as people of other organisations are, has no profile."""
    status = user.get("status") or {}
    if any(map(status.get, ("is_resigned", "is_frozen", "is_exited"))):
        return None
    return Role.GUEST if not user else Role.ADMIN if user.get("is_tenant_manager") else Role.MEMBER


class LarkPeople:
    lists_everyone = True

    def __init__(self, api: LarkApi) -> None:
        self._api = api
        self._profiles: dict[str, Json] = {}

    async def role(self, workspace: str, person_id: str) -> Role | None:
        return role_of(await self._fetch(person_id))

    async def roles(self, workspace: str) -> AsyncGenerator[list[tuple[Person, Role | None]]]:
        """Of the admins whom hearth has met. Listing everyone would take a walk through every department."""
        for person_id in [key for key, user in self._profiles.items() if user.get("is_tenant_manager")]:
            user = await self._fetch(person_id)
            yield [(Person(person_id, user.get("name")), role_of(user))]

    async def members(self, channel: Channel) -> list[str]:
        return [one["member_id"] async for page in self._api.pages(f"im/v1/chats/{channel.id}/members") for one in page]

    async def channels_of(self, workspace: str, person_id: str) -> None:
        return None

    async def is_in(self, channel: Channel, person_id: str) -> bool:
        if await self.role(channel.workspace, person_id) is None:
            return False
        return channel.kind == "direct" or person_id in await self.members(channel)

    async def time_zone(self, workspace: str, person_id: str) -> str | None:
        return (await self.profile(person_id)).get("time_zone")

    async def is_external(self, channel: Channel) -> bool:
        if channel.kind == "direct":
            return False
        return bool((await self._api.call("GET", f"im/v1/chats/{channel.id}")).get("external", True))

    async def profile(self, person_id: str) -> Json:
        """As last fetched, or empty if Lark will not say."""
        if person_id not in self._profiles:
            with suppress(PlatformError):
                await self._fetch(person_id)
        return self._profiles.get(person_id, {})

    async def _fetch(self, person_id: str) -> Json:
        try:
            user: Json = (await self._api.call("GET", f"contact/v3/users/{person_id}"))["user"]
        except Declined:
            user = {}
        if len(self._profiles) >= MOST_PROFILES:
            self._profiles.clear()
        self._profiles[person_id] = {key: user.get(key) for key in ("name", "time_zone", "is_tenant_manager")}
        return user
