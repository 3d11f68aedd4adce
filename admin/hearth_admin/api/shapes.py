"""What operations give back. Like `operations`, it imports little, so that `hearth mcp` can list its tools at once."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field


class Shape(BaseModel, defer_build=True):
    pass


class Page[Item](Shape):
    items: list[Item]
    next_cursor: str | None = Field(description="Pass it as `cursor` for more; null on the last page")


class Problem(Shape):
    code: str
    message: str


class Error(Shape):
    error: Problem


class Project(Shape):
    id: str
    name: str
    platform: str = Field(description="`project`, or the platform of a chat channel")
    kind: str
    description: str | None
    archived: bool


class Counted(Project):
    counts: dict[str, int]


class Status(Shape):
    version: str
    health: dict[str, bool]
    model: str | None
    projects: list[Counted]
    more_projects: int


class Record(Shape):
    id: str
    project: str = Field(description="Its id")
    project_name: str
    kind: str = Field(description="memory, message, passage, document, session, inquiry, tension or loop")
    text: str
    author: str
    ts: datetime
    thread: str | None
    category: str | None = Field(description="Of a memory")
    tags: list[str]
    file: str | None = Field(description="That a passage is from")


class Link(Shape):
    relation: str
    to: str


class Memory(Record):
    sources: list[str]
    links: list[Link]
    superseded: bool
    archived: bool


class InContext(Memory):
    around: list[Record] = Field(description="The conversation of a message, or the neighbours of a passage")


class Hit(Record):
    score: float
    superseded_by: str | None
    reply: Record | None = Field(description="What was said next, if it is a question")


class Hits(Shape):
    hits: list[Hit]


class Context(Hits):
    records: list[Record] = Field(description="Sessions, inquiries, tensions and loops")


class Forgotten(Shape):
    forgotten: list[str]


class Document(Shape):
    id: str
    name: str
    hash: str = Field(description="The first 16 hex digits of its SHA-256")
    size: int
    added: datetime


class StoredDocument(Document):
    changed: bool


class Manifest(Shape):
    send: list[str] = Field(description="The names that are new or have changed")
    extra: list[Document] = Field(description="What hearth has and the manifest has not")


class Started(Shape):
    session_id: str
    resumed: bool
    project: str
    began: datetime


class Session(Shape):
    session_id: str
    project: str
    summary: str
    ended: datetime
    resonance: dict[str, float] | None


class Scored(Shape):
    session_id: str
    resonance: dict[str, float]


class Sessions(Shape):
    sessions: list[Session]


class Matter(Shape):
    id: str
    project: str
    kind: str
    text: str
    status: str
    opened: datetime
    remarks: list[str] = Field(description="Oldest first: where a thread is heading, or views on a tension")
    sessions: list[str]
    thread: str | None = Field(description="That a tension is part of")
    sort: str | None
    owner: str | None
    target: str | None


class Matters(Shape):
    updated: list[Matter]


class Briefing(Shape):
    project: str
    description: str | None
    briefing: str
    scoring_guide: str | None = Field(description="Null where resonance is off")


class Export(Shape):
    records: list[dict[str, Any]] | None
    csv: str | None
    next_cursor: str | None


class BacklogItem(Shape):
    item_id: str
    kind: Literal["topic", "image", "document"]
    title: str
    sources: list[str]


class Material(BacklogItem):
    instructions: str
    text: str
    next_cursor: str | None
    jpeg_base64: str | None


class Finished(Shape):
    item_id: str
    stored: list[str]


class Task(Shape):
    id: int
    project: str
    request: str
    requester: str
    state: str
    awaits: str | None
    began: datetime
    tokens: int


class Limit(Shape):
    on: str
    period: str
    unit: str
    limit: float
    spent: float


class Limits(Shape):
    limits: list[Limit]


class AuditRow(Shape, extra="allow"):
    id: int
    at: datetime
    action: str
    actor: str
    message: str | None
    verdict: str
