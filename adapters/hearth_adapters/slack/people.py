"""Roles and membership in Slack."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from hearth.chat.adapter import Json, Unconfirmed
from hearth.events import Channel, Person, Role
from hearth_adapters.slack.access import Identity
from hearth_adapters.slack.api import SlackApi, SlackRefused
from hearth_adapters.slack.messages import name_of

GONE = ("user_not_found", "user_not_visible")


def is_colleague(user: Json, me: Identity) -> bool:
    enterprise = (user.get("enterprise_user") or {}).get("enterprise_id")
    is_ours = user.get("team_id") == me.team_id or (enterprise or "") == me.enterprise_id
    return bool(is_ours and not user.get("is_stranger"))


def role_of(user: Json, me: Identity) -> Role | None:
    if not user or user.get("deleted"):
        return None
    if not is_colleague(user, me) or any(map(user.get, ("is_restricted", "is_ultra_restricted", "is_bot"))):
        return Role.GUEST
    if user.get("team_id") != me.team_id:  # an admin of a sister workspace is none here
        return Role.MEMBER
    return Role.OWNER if user.get("is_owner") else Role.ADMIN if user.get("is_admin") else Role.MEMBER


class SlackPeople:
    lists_everyone = True

    def __init__(self, api: SlackApi, identity: Callable[[], Identity | None], profile: Callable[[str], Json]) -> None:
        self._api = api
        self._identity = identity
        self._profile = profile

    @property
    def _me(self) -> Identity:
        if (me := self._identity()) is None:
            raise Unconfirmed("hearth is not connected to Slack yet.")
        return me

    async def role(self, workspace: str, person_id: str) -> Role | None:
        try:
            return role_of((await self._api.call("users_info", user=person_id)).get("user") or {}, self._me)
        except SlackRefused as refusal:
            if refusal.code not in GONE:
                raise
            return None

    async def roles(self, workspace: str) -> AsyncGenerator[list[tuple[Person, Role | None]]]:
        async with aclosing(self._api.pages("users_list", "members")) as pages:
            async for users in pages:
                yield [(Person(user["id"], name_of(user)), role_of(user, self._me)) for user in users]

    async def members(self, channel: Channel) -> list[str]:
        pages = self._api.pages("conversations_members", "members", channel=channel.id)
        return [str(member) async for page in pages for member in page if str(member) != self._me.user_id]

    async def channels_of(self, workspace: str, person_id: str) -> None:
        return None

    async def is_in(self, channel: Channel, person_id: str) -> bool:
        if await self.role(channel.workspace, person_id) is None:  # a deactivated account stays in its channels
            return False
        return channel.kind == "direct" or person_id in await self.members(channel)

    async def time_zone(self, workspace: str, person_id: str) -> str | None:
        return self._profile(person_id).get("tz")

    async def is_external(self, channel: Channel) -> bool:
        info: Json = (await self._api.call("conversations_info", channel=channel.id)).get("channel") or {}
        return bool(not info or info.get("is_ext_shared") or info.get("is_pending_ext_shared"))
