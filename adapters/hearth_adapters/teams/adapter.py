"""The Teams adapter."""

import asyncio
import html
import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import datetime
from functools import partial
from urllib.parse import quote, urlencode

import structlog
from microsoft_teams.api import Account, TypingActivityInput
from microsoft_teams.api.activities.message import MessageActivityInput
from microsoft_teams.api.clients.conversation import CreateConversationParams
from microsoft_teams.api.models.entity import MentionEntity
from microsoft_teams.cards import AdaptiveCard, RichTextBlock, SubmitAction, TextRun

from hearth.chat import rich_text
from hearth.chat.adapter import Json, Notebook, Page, People, Receive, Refused, patiently
from hearth.chat.remote import DESCRIPTION_LASTS, keep_connecting
from hearth.concurrency import KeyedLimit
from hearth.errors import Finding
from hearth.events import Channel, Connected, File, Message, Person, Place
from hearth_adapters.teams.api import TeamsApi
from hearth_adapters.teams.conversations import Conversation, Conversations
from hearth_adapters.teams.endpoint import PATH, Endpoint
from hearth_adapters.teams.messages import from_graph, moment
from hearth_adapters.teams.parser import Parser
from hearth_adapters.teams.people import TeamsPeople
from hearth_adapters.teams.settings import TeamsSettings

log = structlog.get_logger()

LINKS = "https://teams.microsoft.com/l/message/"
MARKDOWN = rich_text.Parser(LINKS)
TYPING = 5  # seconds


class TeamsAdapter:
    platform = "teams"
    dialect = rich_text.dialect(4000)  # as HTML, well inside 80 KB
    edits_per_minute = 25  # a conversation may have 1,800 requests an hour
    message_ids: str | None = None
    has_buttons = True
    people: People

    def __init__(self, settings: TeamsSettings, description_lasts: float = DESCRIPTION_LASTS) -> None:
        self._settings = settings
        self._api = TeamsApi(settings)
        self._endpoint = Endpoint(settings)
        self._description_lasts = description_lasts
        self.rounds_every = 86_400.0  # Graph's terms allow polling once a day
        self._is_open = self._is_ready = False
        self._in_order = KeyedLimit()

    def take_notebook(self, notebook: Notebook) -> None:
        self._conversations = Conversations(self._api, self._settings.tenant_id, notebook, self._description_lasts)
        self.people = self._people = TeamsPeople(self._api, self._conversations, self._settings)
        self._parser = Parser(self._settings, self._conversations, self._people)

    async def run(self, receive: Receive) -> None:
        async def handle(activity: Json) -> None:
            async with self._in_order(str(activity.get("conversation", {}).get("id")).partition(";")[0]):
                for event in await self._parser.events(activity):
                    await receive(event)

        async def connect() -> None:
            await self._api.sign_in()
            self._is_ready = True
            try:
                await receive(Connected(self.platform))
                await asyncio.Event().wait()
            finally:
                self._is_ready = False

        await self._conversations.load()
        async with self._api.opened():
            self._is_open = True  # activities come before hearth has signed in, and Teams does not repeat them
            try:
                async with self._endpoint.listening(handle):
                    await keep_connecting(self.platform, connect)
            finally:
                self._is_open = False

    async def is_connected(self) -> bool:
        return self._is_ready

    async def diagnose(self) -> list[Finding]:
        scheme, settings = "https" if self._endpoint.tls() else "http", self._settings
        async with self._api.opened():
            await self._api.sign_in()
            await self._api.reach_keys()
        where = f"The bot's messaging endpoint must lead to {scheme}://{settings.host}:{settings.port}{PATH}."
        admins = "" if settings.admins else " Nobody is an admin until you set TEAMS_ADMINS."
        return [Finding("teams", f"The app can sign in, and fetch Microsoft's keys. {where}{admins}")]

    def serves(self, place: Place) -> bool:
        return self._is_open and place.channel.workspace == self._settings.tenant_id

    async def channels(self) -> list[Channel]:
        await self._conversations.load()
        for team in self._conversations.teams().values():
            await self._conversations.describe_team(team)
        return list(map(self._conversations.channel, self._conversations.known.values()))

    async def history(self, place: Place, since: datetime | None) -> AsyncGenerator[Page]:
        one = await self._conversations.of(place.channel)
        messages = f"teams/{one.group}/channels/{quote(one.id)}/messages"
        if place.thread:
            yield self._page(place, [await patiently(partial(self._api.graph, f"{messages}/{place.thread}"))])
            address = f"{messages}/{place.thread}/replies?$top=50"
        elif one.team:
            address = f"{messages}?$top=50&$expand=replies"
        else:
            chat = f"19:{one.person}_{self._settings.app_id}@unq.gbl.spaces" if one.person else one.id
            address = f"chats/{quote(chat)}/messages?$top=50&$orderby=createdDateTime%20desc"
        try:
            async with aclosing(self._api.pages(address)) as pages:
                async for items in pages:
                    yield self._page(place, items)
        except Refused:
            if one.type != "personal":  # there, Graph may want a right over every chat in the organisation
                log.warning("teams.history_refused", channel=one.id)
                raise

    def _page(self, place: Place, items: list[Json]) -> Page:
        found = (from_graph(place.channel, item, self._settings.app_id) for item in items)
        threads = {
            one["id"]: max(moment(reply["id"]) for reply in one["replies"]) for one in items if one.get("replies")
        }
        everything = [one for item in items for one in (item, *item.get("replies", ()))]
        deleted = [one["id"] for one in everything if one.get("deletedDateTime")]
        return Page(list(filter(None, found)), [item["id"] for item in items], threads, deleted)

    async def post(
        self, place: Place, text: str, key: str, approval: str | None = None, mention: str | None = None
    ) -> Message:
        one = await self._conversations.of(place.channel)
        activity = _with_buttons(text, approval) if approval else _written(text)
        if mention and not approval and (account := await self._people.account(one, mention)):
            tag = f"<at>{html.escape((account.name or 'you')[:40])}</at>"
            activity.entities = [MentionEntity(mentioned=Account(id=account.id, name=account.name), text=tag)]
            activity.text = f"{tag}<br>{activity.text}"
        sending = self._api.at(one.service_url).conversations.create_activity(_address(one, place), activity)
        sent = await self._api.call(sending, in_thread=place.thread is not None)
        hearth = Person(self._settings.app_id, "hearth", is_bot=True)
        return Message(place.channel, sent.id, hearth, text, moment(sent.id), place.thread, own=True)

    async def upload(self, place: Place, name: str, content: bytes, key: str) -> Message:
        raise Refused("A bot in Teams cannot attach a file without a right over the team's SharePoint.")

    async def whisper(self, place: Place | None, person_id: str, text: str, key: str) -> str:
        if (found := await self._people.find(person_id)) is None:
            raise Refused("They are nowhere that hearth is.")
        connector = self._api.at(found[0].service_url).conversations
        whom = CreateConversationParams(members=[Account(id=found[1].id)], tenant_id=self._settings.tenant_id)
        chat = await self._api.call(connector.create(whom))
        return str((await self._api.call(connector.create_activity(chat.id, _written(text)))).id)

    async def edit(self, place: Place, message_id: str, text: str) -> None:
        one = await self._conversations.of(place.channel)
        connector = self._api.at(one.service_url).conversations
        await self._api.call(connector.update_activity(_address(one, place), message_id, _written(text)))

    async def delete(self, place: Place, message_id: str) -> None:
        one = await self._conversations.of(place.channel)
        connector = self._api.at(one.service_url).conversations
        await self._api.call(connector.delete_activity(_address(one, place), message_id))

    async def show_working(self, place: Place, question_id: str) -> float:
        one = await self._conversations.of(place.channel)
        connector = self._api.at(one.service_url).conversations
        await self._api.call(connector.create_activity(_address(one, place), TypingActivityInput()))
        return TYPING

    async def clear_working(self, place: Place, question_id: str) -> None:
        """It fades."""

    async def download(self, place: Place, message_id: str, file: File, most_bytes: int) -> bytes:
        address = dict(self._parser.addresses).get((place.channel.id, file.id), file.url)
        return await self._api.download(address, (await self._conversations.of(place.channel)).service_url, most_bytes)

    def link(self, place: Place, message_id: str) -> str | None:
        if (one := self._conversations.known.get(place.channel.id)) is None or one.type == "personal":
            return None
        in_team = {
            "tenantId": self._settings.tenant_id,
            "groupId": one.group,
            "parentMessageId": place.thread or message_id,
        }
        query = in_team if one.team else {"context": json.dumps({"contextType": "chat"}, separators=(",", ":"))}
        return f"{LINKS}{quote(one.id, safe=':@')}/{message_id}?{urlencode(query)}"


def _address(conversation: Conversation, place: Place) -> str:
    return f"{conversation.id};messageid={place.thread}" if place.thread else conversation.id


def _written(text: str) -> MessageActivityInput:
    """As HTML, since Teams would read Markdown in its own way."""
    return MessageActivityInput(text=MARKDOWN.render(text), text_format="xml")


def _with_buttons(text: str, code: str) -> MessageActivityInput:
    actions = [
        SubmitAction(title=title, data={"approval": code, "approve": title == "Approve"})
        for title in ("Approve", "Deny")
    ]
    body = [RichTextBlock(inlines=[TextRun(text=MARKDOWN.plain(text))])]
    return MessageActivityInput().add_card(AdaptiveCard(version="1.4", body=body, actions=actions))
