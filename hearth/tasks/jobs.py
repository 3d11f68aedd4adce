"""What a task and a routine have in common: a channel, and a message that asked for them."""

import re
from typing import Self

from pydantic import BaseModel

from hearth.events import SELF_MENTION, Channel, Place
from hearth.governance import policy
from hearth.governance.policy import Scope
from hearth.memory.recall import ENTRY_COLUMNS, Remembered, remembered_from
from hearth.memory.text import one_line
from hearth.storage.database import Row

LONGEST_TITLE = 80


def _by_key(table: str, key: str) -> str:
    """OFFSET keeps it a look-up for each row. As a join, it can be planned as a walk along the whole table's index."""
    return f"LATERAL (SELECT * FROM {table} WHERE id = {key} OFFSET 0)"


def selecting(rows: str) -> str:
    """The start of a query, in which the tasks or routines are `t`."""
    return f"""
        SELECT {ENTRY_COLUMNS}, to_jsonb(t) || jsonb_build_object('workspace_id', w.id, 'channel', jsonb_build_object(
            'platform', c.platform, 'workspace', w.external_id, 'id', c.external_id, 'name', c.name, 'kind', c.kind,
            'threaded', c.threaded)) AS job
        FROM {rows} t, {_by_key("entries", "t.request_id")} m, {_by_key("people", "m.author_id")} p,
            {_by_key("channels", "t.channel_id")} c, {_by_key("workspaces", "c.workspace_id")} w
    """


def words_of(request: Remembered) -> str:
    return re.sub(rf"^\W{{0,5}}{SELF_MENTION}[\s,:]*|\s?{SELF_MENTION}\W{{0,5}}$", "", request.text).strip()


def title_of(request: Remembered) -> str:
    return one_line(re.sub(r"^\W{0,20}task\s*:", "", words_of(request)[:1000], flags=re.IGNORECASE), LONGEST_TITLE)


class Job(BaseModel):
    """The other fields are explained at the tables."""

    id: int
    channel: Channel
    channel_id: int
    workspace_id: int
    request: Remembered
    thread: str | None
    state: str

    @classmethod
    def of(cls, row: Row) -> Self:
        return cls(**row.job, request=remembered_from(row))

    @property
    def scope(self) -> Scope:
        return policy.within_channel(self.channel_id, self.workspace_id)

    @property
    def place(self) -> Place:
        return Place(self.channel, self.thread or None)

    @property
    def person_id(self) -> str:
        return self.request.author_id

    @property
    def title(self) -> str:
        return title_of(self.request) or "(erased)"
