"""Maps activities to hearth's events."""

from collections import deque
from datetime import datetime

from hearth.chat.adapter import Json
from hearth.events import (
    ChannelChanged,
    Event,
    Joined,
    MemberChanged,
    MessagesDeleted,
    PlaceDeleted,
    Pressed,
    Reacted,
)
from hearth_adapters.teams.conversations import Conversation, Conversations
from hearth_adapters.teams.messages import addresses_in, from_activity, person_in
from hearth_adapters.teams.people import TeamsPeople
from hearth_adapters.teams.settings import TeamsSettings

EMOJI = {"like": "👍", "yes": "👍", "1f44d": "👍", "no": "👎", "1f44e": "👎", "1f507": "🔇"}


class Parser:
    def __init__(self, settings: TeamsSettings, conversations: Conversations, people: TeamsPeople) -> None:
        self._settings = settings
        self._conversations = conversations
        self._people = people
        # A file's address holds a token, and so is never stored.
        self.addresses: deque[tuple[tuple[str, str], str]] = deque(maxlen=1000)

    async def events(self, activity: Json) -> list[Event]:
        """An Azure Bot takes other channels too, such as Direct Line, where a sender can claim to be anyone."""
        data = activity.get("channelData") or {}
        tenant = activity.get("conversation", {}).get("tenantId") or (data.get("tenant") or {}).get("id")
        if activity.get("channelId") != "msteams" or tenant != self._settings.tenant_id:
            return []
        match activity.get("type"):
            case "conversationUpdate":
                return await self._update(activity, data)
            case "message" | "messageUpdate" | "messageDelete" | "messageReaction":
                here = await self._conversations.learn(activity)
                changes = await self._changes(here, unless_recent=True)
                return [*changes, *self._said(self._conversations.known.get(here.id, here), activity)]
        return []

    async def _changes(self, here: Conversation, *, unless_recent: bool) -> list[Event]:
        changed = await self._conversations.describe_team(here, unless_recent=unless_recent)
        return [ChannelChanged(self._conversations.channel(one)) for one in changed]

    def _said(self, conversation: Conversation, activity: Json) -> list[Event]:
        channel, person = self._conversations.channel(conversation), person_in(activity["from"])
        at = datetime.fromisoformat(activity["timestamp"])
        self._people.last_seen_in[person.id] = conversation.id
        if zone := activity.get("localTimezone"):
            self._people.zones[person.id] = zone
        match activity:
            case {"type": "messageDelete"}:
                return [MessagesDeleted("teams", channel.id, (activity["id"],))]
            case {"type": "messageReaction"}:
                return [
                    Reacted("teams", channel.id, activity["replyToId"], person.id, emoji, at, added)
                    for key, added in (("reactionsAdded", True), ("reactionsRemoved", False))
                    for reaction in activity.get(key) or []
                    if (emoji := EMOJI.get(reaction["type"].partition("-tone")[0].partition("_")[0]))
                ]
            case {"value": {"approval": str(code), "approve": bool(approve)}}:
                return [Pressed(channel, activity["id"], person, at, code, approve)]
        self.addresses.extend(((channel.id, file.id), address) for file, address in addresses_in(activity))
        return [from_activity(channel, activity, self._settings.app_id)]

    async def _update(self, activity: Json, data: Json) -> list[Event]:
        """What concerns a team, or any channel of it, comes in its first channel."""
        conversations, kind = self._conversations, data.get("eventType")
        added, removed = (activity.get(key) or [] for key in ("membersAdded", "membersRemoved"))
        me, known = activity["recipient"]["id"], conversations.known.get(activity["conversation"]["id"])
        if kind in ("teamDeleted", "teamHardDeleted", "channelDeleted") or any(one["id"] == me for one in removed):
            return await self._gone(known, data)
        here = await conversations.learn(activity)
        events = await self._changes(here, unless_recent=False)
        for one in self._affected(here, data):
            channel = conversations.channel(one)
            events += [Joined(channel)] * (known is None or any(member["id"] == me for member in added))
            events += [MemberChanged("teams", one.id, person_in(member).id, False) for member in removed]
            if one.type == "standard" or one.id == here.id:
                events += [MemberChanged("teams", one.id, person_in(who).id, True) for who in added if who["id"] != me]
        return events

    def _affected(self, here: Conversation | None, data: Json) -> list[Conversation]:
        if str(data.get("eventType")).startswith("channel"):
            return list(filter(None, [self._conversations.known.get((data.get("channel") or {}).get("id", ""))]))
        team = (data.get("team") or {}).get("id")
        return self._conversations.in_team(team) if team else list(filter(None, [here]))

    async def _gone(self, here: Conversation | None, data: Json) -> list[Event]:
        is_deleted, gone = str(data.get("eventType")).endswith("Deleted"), self._affected(here, data)
        for one in gone:
            await self._conversations.forget(one)
        return [
            PlaceDeleted("teams", one.id) if is_deleted else MemberChanged("teams", one.id, None, False) for one in gone
        ]
