"""One operation of one caller: finding the project that it means, and putting a read on the record."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, get_type_hints

from pydantic import BaseModel

from hearth.actions import finding, projects
from hearth.actions.caller import Caller, Room
from hearth.actions.kit import Kit
from hearth.errors import HearthError, Missing
from hearth.memory.recall import Remembered
from hearth_admin.api import shapes
from hearth_admin.api.operations import Operation

HANDLERS: dict[type[Operation], Callable[..., Awaitable[BaseModel]]] = {}
LONGEST_LISTED, MOST_NAMED = 4000, 20  # characters; projects


def handles[Handler: Callable[..., Awaitable[BaseModel]]](handler: Handler) -> Handler:
    """The operation that its argument `asked` is annotated with."""
    HANDLERS[get_type_hints(handler)["asked"]] = handler
    return handler


@dataclass
class Desk:
    caller: Caller
    kit: Kit
    asked: Operation
    entered: dict[int, Room] = field(default_factory=dict)
    _recording: asyncio.Task[None] | None = None

    async def work(self) -> BaseModel:
        try:
            return await HANDLERS[type(self.asked)](self.asked, self)
        except HearthError as error:
            await self.caller.note_refusal(error)
            raise
        finally:
            if self._recording:  # written beside the read, and committed before anything is given out
                await self._recording

    async def rooms(self, project: str | None) -> list[Room]:
        """The one named, or all that are not archived."""
        return self._enter([await self.caller.room(project)] if project else await self._in_use())

    async def room(self, project: str | None) -> Room:
        """The one named, or their only one."""
        if project:
            return (await self.rooms(project))[0]
        if len(rooms := await self._in_use()) != 1:
            names = ", ".join(room.channel.title for room in rooms[:MOST_NAMED])
            raise HearthError("Say which `project`.", f"Yours include: {names}." if rooms else "Create one first.")
        return self._enter(rooms)[0]

    async def holder(self, record_id: str, project: str | None = None) -> Room:
        if project:
            return await self.room(project)
        try:
            return self._enter([await finding.holder_of(self.caller, record_id)])[0]
        except Missing:
            if len(rooms := await self._in_use()) != 1:
                raise
            return self._enter(rooms)[0]

    async def _in_use(self) -> list[Room]:
        rooms = await self.caller.every_room()
        about = await projects.about(self.caller, (room.scope.channel_id for room in rooms))
        return [room for room in rooms if not about[room.scope.channel_id].is_archived]

    def _enter(self, rooms: list[Room]) -> list[Room]:
        self.entered |= {room.scope.channel_id: room for room in rooms}
        if rooms and self.asked.effect == "reads" and self._recording is None:
            where, ids = rooms[0].channel if len(rooms) == 1 else None, [room.channel.id for room in rooms]
            detail: dict[str, Any] = {"operation": self.asked.route} | ({} if where else {"channels": ids})
            record = self.caller.record(self.caller.database, "api.read", rooms[0].verdict, where, None, **detail)
            self._recording = asyncio.create_task(record)
        return rooms

    def fields_of(self, entry: Remembered, *, whole: bool = False) -> dict[str, Any]:
        """Those of a Record."""
        channel, is_long = self.entered[entry.channel_id].channel, len(entry.text) > LONGEST_LISTED and not whole
        return {
            "id": entry.id,
            "project": channel.id,
            "project_name": channel.title,
            "kind": entry.kind,
            "text": f"{entry.text[:LONGEST_LISTED]}…" if is_long else entry.text,
            "author": entry.author,
            "ts": entry.sent_at,
            "thread": entry.thread if entry.kind in ("message", "remark") else None,
            "category": entry.title if entry.kind == "memory" else None,
            "tags": list(entry.tags),
            "file": entry.title if entry.kind == "passage" else None,
        }

    def record(self, entry: Remembered) -> shapes.Record:
        return shapes.Record(**self.fields_of(entry))


def page_of[Source, Shown](
    found: Sequence[Source], limit: int, show: Callable[[Source], Shown], key: Callable[[Source], int]
) -> shapes.Page[Shown]:
    """`found` has one more than the limit, if there are more."""
    cursor = str(key(found[limit - 1])) if len(found) > limit else None
    return shapes.Page(items=list(map(show, found[:limit])), next_cursor=cursor)
