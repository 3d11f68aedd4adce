"""Roles and membership in Teams. People go by their Entra object id, which activities and Graph both give."""

from collections.abc import AsyncGenerator
from contextlib import suppress

from microsoft_teams.api import TeamsChannelAccount
from microsoft_teams.api.models.conversation.paged_members_result import PagedMembersResult

from hearth.chat.adapter import Refused, patiently
from hearth.events import Channel, Person, Role
from hearth_adapters.teams.api import TeamsApi
from hearth_adapters.teams.conversations import Conversation, Conversations
from hearth_adapters.teams.settings import TeamsSettings


class TeamsPeople:
    lists_everyone = True

    def __init__(self, api: TeamsApi, conversations: Conversations, settings: TeamsSettings) -> None:
        self._api = api
        self._conversations = conversations
        self._settings = settings
        self.last_seen_in: dict[str, str] = {}
        self.zones: dict[str, str] = {}

    async def role(self, workspace: str, person_id: str) -> Role | None:
        found = await self.find(person_id)
        return self._role_of(found[1]) if found else None

    def _role_of(self, account: TeamsChannelAccount) -> Role:
        """Whoever makes a team owns it, so owning one makes nobody an admin."""
        if account.tenant_id != self._settings.tenant_id or account.user_role != "user":
            return Role.GUEST
        return Role.ADMIN if account.aad_object_id in self._settings.admins else Role.MEMBER

    async def find(self, person_id: str) -> tuple[Conversation, TeamsChannelAccount] | None:
        """A bot can look someone up only in a conversation that it shares with them."""
        known = self._conversations.known
        likeliest = filter(None, [known.get(self.last_seen_in.get(person_id, ""))])
        own = [one for one in known.values() if one.person == person_id]
        chats = [one for one in known.values() if one.type == "groupChat"]
        for conversation in dict.fromkeys([*likeliest, *own, *self._conversations.teams().values(), *chats]):
            if account := await self.account(conversation, person_id):
                self.last_seen_in[person_id] = conversation.id
                return conversation, account
        return None

    async def account(self, conversation: Conversation, person_id: str) -> TeamsChannelAccount | None:
        with suppress(Refused):
            connector = self._api.at(conversation.service_url).conversations
            account: TeamsChannelAccount = await self._api.call(connector.get_member_by_id(conversation.id, person_id))
            return account
        return None

    async def roles(self, workspace: str) -> AsyncGenerator[list[tuple[Person, Role | None]]]:
        for team in self._conversations.teams().values():
            with suppress(Refused):
                yield [(Person(id_of(one), one.name), self._role_of(one)) for one in await self._roster(team)]

    async def members(self, channel: Channel) -> list[str]:
        return list(map(id_of, await self._roster(await self._conversations.of(channel))))

    async def channels_of(self, workspace: str, person_id: str) -> None:
        return None

    async def is_in(self, channel: Channel, person_id: str) -> bool:
        return await self.account(await self._conversations.of(channel), person_id) is not None

    async def time_zone(self, workspace: str, person_id: str) -> str | None:
        return self.zones.get(person_id)

    async def is_external(self, channel: Channel) -> bool:
        conversation = await self._conversations.of(channel)
        if conversation.type == "groupChat":
            return any(one.tenant_id != self._settings.tenant_id for one in await self._roster(conversation))
        return conversation.type == "shared"

    async def _roster(self, conversation: Conversation) -> list[TeamsChannelAccount]:
        connector = self._api.at(conversation.service_url).conversations
        accounts, token = list[TeamsChannelAccount](), None

        async def next_page() -> PagedMembersResult:
            page: PagedMembersResult = await self._api.call(connector.get_paged_members(conversation.id, 500, token))
            return page

        while True:
            page = await patiently(next_page)
            accounts += page.members
            if not (token := page.continuation_token):
                return accounts


def id_of(account: TeamsChannelAccount) -> str:
    return account.aad_object_id or account.id
