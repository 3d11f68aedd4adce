"""What happens on a platform, in terms that every platform shares. Ids are the platform's own."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Literal

# Adapters write a mention of hearth this way, whatever the bot is called on the platform.
SELF_MENTION = "@hearth"


@dataclass(frozen=True, slots=True)
class Workspace:
    platform: str
    id: str


@dataclass(frozen=True, slots=True)
class Channel:
    """A unit of memory. A direct message and a private thread are channels of their own."""

    platform: str
    workspace: str
    id: str
    name: str | None  # None while the platform has not said
    kind: Literal["public", "private", "direct"]
    threaded: bool  # whether an answer opens a thread under its question

    @property
    def title(self) -> str:
        return "a direct message" if self.kind == "direct" else self.name or self.id

    @property
    def ref(self) -> str:
        """Names it and no other, wherever a channel is asked for."""
        return f"{self.platform}:{self.id}"

    def place_to_answer(self, message_id: str, thread: str | None) -> Place:
        return Place(self, thread or (message_id if self.threaded else None))


@dataclass(frozen=True, slots=True)
class Place:
    """A channel, or a thread in it."""

    channel: Channel
    thread: str | None = None
    title: str = field(default="", compare=False)  # for platforms where a new thread needs a name


@dataclass(frozen=True, slots=True)
class Person:
    id: str
    name: str | None  # None while the platform has not said
    is_bot: bool = False


class Role(StrEnum):
    """In a workspace. Bots and people of other organisations are guests."""

    OWNER = "owner"
    ADMIN = "admin"
    MEMBER = "member"
    GUEST = "guest"


@dataclass(frozen=True, slots=True)
class File:
    id: str
    name: str
    media_type: str
    size: int
    url: str = ""


@dataclass(frozen=True, slots=True)
class Message:
    """A new message, or with `edited_at` a later version of one."""

    channel: Channel
    id: str
    author: Person
    text: str
    sent_at: datetime
    thread: str | None = None
    edited_at: datetime | None = None
    addressed: bool = False  # it mentions hearth, or is a direct message to it
    own: bool = False  # hearth wrote it
    files: tuple[File, ...] = ()

    @property
    def answer_place(self) -> Place:
        return self.channel.place_to_answer(self.id, self.thread)


@dataclass(frozen=True, slots=True)
class MessagesDeleted:
    platform: str
    channel_id: str
    ids: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class FileDeleted:
    """From every message that shared it."""

    platform: str
    file_id: str


@dataclass(frozen=True, slots=True)
class PlaceDeleted:
    """A whole channel is gone, or one thread of it."""

    platform: str
    channel_id: str
    thread: str | None = None


@dataclass(frozen=True, slots=True)
class ChannelIdChanged:
    platform: str
    old_id: str
    new_id: str


@dataclass(frozen=True, slots=True)
class Joined:
    channel: Channel


@dataclass(frozen=True, slots=True)
class ChannelChanged:
    """It has been made private or public, or renamed."""

    channel: Channel


@dataclass(frozen=True, slots=True)
class Connected:
    """Events may have been missed before now."""

    platform: str


@dataclass(frozen=True, slots=True)
class RoleChanged:
    platform: str
    workspace: str
    person_id: str
    role: Role | None  # None once they have left


@dataclass(frozen=True, slots=True)
class MemberChanged:
    platform: str
    channel_id: str
    person_id: str | None  # None for hearth, which then no longer knows who is there
    is_member: bool


@dataclass(frozen=True, slots=True)
class SharedExternally:
    platform: str
    channel_id: str


@dataclass(frozen=True, slots=True)
class Pressed:
    """One of an approval's two buttons."""

    channel: Channel
    id: str  # the same if the press is delivered again
    person: Person
    at: datetime
    code: str
    approve: bool


@dataclass(frozen=True, slots=True)
class Reacted:
    platform: str
    channel_id: str
    message_id: str
    person_id: str
    emoji: str  # the character itself, without a skin tone
    at: datetime
    added: bool


RosterEvent = RoleChanged | MemberChanged | SharedExternally
Event = (
    Message
    | MessagesDeleted
    | FileDeleted
    | PlaceDeleted
    | ChannelIdChanged
    | ChannelChanged
    | Joined
    | Connected
    | RosterEvent
    | Pressed
    | Reacted
)
