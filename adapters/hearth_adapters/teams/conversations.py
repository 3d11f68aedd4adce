"""Where hearth is installed. Teams says so only in passing, and will not list it, so it goes in the notebook."""

import asyncio
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Literal

import structlog

from hearth.chat.adapter import Json, Notebook, PlatformError, Refused, patiently
from hearth.chat.remote import Freshness
from hearth.concurrency import KeyedLimit
from hearth.events import Channel
from hearth_adapters.teams.api import TeamsApi

log = structlog.get_logger()

PATIENCE = 8  # seconds; Teams wants its response within 15

type Type = Literal["standard", "private", "shared", "groupChat", "personal"]
TYPES: dict[str | None, Type] = {None: "standard", "standard": "standard", "shared": "shared"}


@dataclass(frozen=True)
class Conversation:
    id: str
    service_url: str
    type: Type
    name: str | None = None
    team: str | None = None
    group: str | None = None  # what Graph calls the team
    is_public: bool = False
    person: str | None = None  # of a personal chat


class Conversations:
    def __init__(self, api: TeamsApi, tenant: str, notebook: Notebook, description_lasts: float) -> None:
        self._api = api
        self._tenant = tenant
        self._notebook = notebook
        self._descriptions = Freshness(description_lasts)
        self._one_reader = KeyedLimit()
        self.known: dict[str, Conversation] = {}

    async def load(self) -> None:
        """Another server may have learned of some."""
        async with self._one_reader("notebook"):
            self.known = {key: Conversation(**note) for key, note in (await self._notebook.read()).items()}

    async def of(self, channel: Channel) -> Conversation:
        if channel.id not in self.known:
            await self.load()
        if (conversation := self.known.get(channel.id)) is None:
            raise Refused("hearth is not installed there.")
        return conversation

    def in_team(self, team: str) -> list[Conversation]:
        return [one for one in self.known.values() if one.team == team]

    def teams(self) -> dict[str, Conversation]:
        """Each as its first channel, which all of its members are in."""
        return {one.team: self.known.get(one.team, one) for one in self.known.values() if one.team}

    def channel(self, one: Conversation) -> Channel:
        if one.type == "personal":
            return Channel("teams", self._tenant, one.id, None, "direct", threaded=False)
        kind: Literal["public", "private"] = "public" if one.is_public else "private"
        return Channel("teams", self._tenant, one.id, one.name or one.id, kind, threaded=one.team is not None)

    async def learn(self, activity: Json) -> Conversation:
        """Of the conversation that it came from."""
        about, data, service_url = activity["conversation"], activity.get("channelData") or {}, activity["serviceUrl"]
        key, team = about["id"].partition(";")[0], data.get("team") or {}
        if known := self.known.get(key):
            return await self._note(replace(known, service_url=service_url))
        if about.get("conversationType") == "personal":
            return await self._note(
                Conversation(key, service_url, "personal", person=activity["from"].get("aadObjectId"))
            )
        if not team:
            return await self._note(Conversation(key, service_url, "groupChat", about.get("name")))
        # Closed, until the team's list says otherwise.
        kind: Type = "shared" if (data.get("channel") or {}).get("type") == "shared" else "private"
        found = await self._note(Conversation(key, service_url, kind, team=team["id"], group=team.get("aadGroupId")))
        self._descriptions.expire(team["id"])
        return found

    async def describe_team(self, one: Conversation, *, unless_recent: bool = False) -> list[Conversation]:
        """Return the channels that are new or changed. No event says that a team has been made private or public."""
        if one.team and (not unless_recent or self._descriptions.is_stale(one.team)):
            try:
                async with asyncio.timeout(PATIENCE):
                    return await self._read_team(one)
            except (PlatformError, TimeoutError) as error:
                log.warning("teams.team_unread", team=one.team, error=error)
        return []

    async def _read_team(self, one: Conversation) -> list[Conversation]:
        """Only a public team's standard channels are open to all."""
        assert one.team
        team, teams = one.team, self._api.at(one.service_url).teams
        async with self._one_reader(team):
            group = one.group or (await patiently(lambda: self._api.call(teams.get_by_id(team)))).aad_group_id
            listed = await patiently(lambda: self._api.call(teams.get_conversations(team)))
            about: Json = {}
            with suppress(Refused):  # its owner has not consented
                about = await patiently(partial(self._api.graph, f"teams/{group}"))
            described = {old.id: replace(old, group=group, is_public=False) for old in self.in_team(team)}
            for channel in (channel for channel in listed if channel.id):
                key, kind = str(channel.id), TYPES.get(channel.type, "private")
                name = channel.name or about.get("displayName") or "General"
                is_public = kind == "standard" and about.get("visibility") == "public"
                described[key] = Conversation(key, one.service_url, kind, name, team, group, is_public)
            self._descriptions.renew(team)
            return [await self._note(new) for new in described.values() if new != self.known.get(new.id)]

    async def forget(self, one: Conversation) -> None:
        async with self._one_reader("notebook"):
            await self._notebook.erase(one.id)
            self.known.pop(one.id, None)

    async def _note(self, one: Conversation) -> Conversation:
        if self.known.get(one.id) != one:
            async with self._one_reader("notebook"):
                await self._notebook.write(one.id, asdict(one))
                self.known[one.id] = one
        return one
