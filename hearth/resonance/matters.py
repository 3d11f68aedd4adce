"""Unfinished business: inquiries, tensions and open loops. Each changes only by a remark, which can be erased."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field, model_validator
from sqlalchemy import text

from hearth.errors import HearthError
from hearth.events import Person
from hearth.governance.policy import Scope
from hearth.memory.recall import ENTRY_COLUMNS, Remembered, in_strand, remembered_from
from hearth.memory.store import Entry
from hearth.memory.text import redacted
from hearth.storage.database import Queries, Row

Kind = Literal["inquiry", "tension", "loop"]
STATUSES: dict[str, tuple[str, ...]] = {
    "inquiry": ("open", "parked", "resolved"),
    "tension": ("open", "evolving", "resolved"),
    "loop": ("open", "done", "escalated", "superseded"),
}
IS_MATTER = "m.kind IN ('inquiry', 'tension', 'loop')"
LIVE = ("open", "evolving", "escalated")
IS_LIVE = f"{IS_MATTER} AND m.title IN {LIVE}"
LONGEST = 1000  # characters

ROWS = f"SELECT {ENTRY_COLUMNS}, m.detail FROM entries m JOIN people p ON p.id = m.author_id"
OLDEST_LIVE = text(f"""
    {ROWS} WHERE m.id = ANY(ARRAY(
        SELECT live.id FROM unnest(CAST(:kinds AS text[])) AS wanted, LATERAL (
            SELECT id FROM entries m WHERE channel_id = :channel AND {IS_LIVE} AND kind = wanted
            ORDER BY sent_at, id LIMIT :limit) live
    )) ORDER BY m.sent_at, m.id
""")
NEWEST_LIVE = text(OLDEST_LIVE.text.replace("sent_at, id LIMIT", "sent_at DESC, id DESC LIMIT"))
EVERY = text(f"""
    {ROWS} WHERE m.channel_id = :channel AND {IS_MATTER} AND m.kind = ANY(:kinds) AND NOT m.deleted
    ORDER BY m.sent_at, m.id LIMIT :limit
""")
PAGE = text(f"""
    {ROWS} WHERE m.channel_id = ANY(:channels) AND {IS_MATTER} AND NOT m.deleted AND m.kind = :kind
      AND m.title = ANY(:statuses)
      AND (CAST(:target AS text) IS NULL OR lower(m.detail ->> 'target') = lower(:target))
      AND (m.sent_at, m.id) > (coalesce(
        (SELECT sent_at FROM entries WHERE id = :after AND channel_id + 0 = ANY(:channels)), '-infinity'), :after)
    ORDER BY m.sent_at, m.id LIMIT :limit
""")
BY_NAME = text(f"{ROWS} WHERE m.channel_id = :channel AND m.external_id = :name AND {IS_MATTER} AND NOT m.deleted")
REMARKS = text(f"""
    SELECT remark.* FROM unnest(CAST(:channels AS bigint[]), CAST(:names AS text[])) AS matter (channel, name),
    LATERAL (
        {ROWS} WHERE {in_strand("matter.channel", "matter.name", "DESC", ":limit")} AND m.kind = 'remark' OFFSET 0
    ) remark
    ORDER BY sent_at, key
""")


class Update(BaseModel, str_strip_whitespace=True):
    """A new matter, or with an id a change to one."""

    kind: Kind
    id: str | None = Field(None, description="Of one that is listed; null for a new one")
    text: str = Field("", max_length=LONGEST, description="For a new one, what it is, in a sentence")
    remark: str = Field("", max_length=LONGEST, description="Where an inquiry is heading, or a new view on a tension")
    status: str | None = Field(
        None,
        description="If it changes. inquiry: parked, resolved. tension: resolved. loop: done, escalated, superseded",
    )
    inquiry: str | None = Field(None, description="For a new tension: the id or text of the inquiry that it is part of")
    sort: Literal["commitment", "blocker", "next action"] | None = Field(None, description="Of a new loop")
    owner: str | None = Field(None, max_length=80, description="Of a new loop: a speaker's name, or hearth")
    target: str | None = Field(None, max_length=200, description="Of a new loop: a repository or host, if any")

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: object) -> object:
        """Models write null and "" for each other."""
        return {key: one for key, one in given.items() if one not in (None, "")} if isinstance(given, dict) else given

    @property
    def words(self) -> str:
        return " ".join(filter(None, [self.text, self.remark, self.owner, self.target]))


@dataclass(frozen=True)
class Matter:
    entry: Remembered
    detail: dict[str, Any]  # its session, and any inquiry, sort, owner and target
    remarks: list[tuple[Remembered, dict[str, Any]]]  # oldest first

    @property
    def status(self) -> str:
        return self.entry.title or "open"

    @property
    def latest(self) -> Remembered | None:
        """An inquiry's running note, or a tension's last perspective."""
        return next((remark for remark, _ in reversed(self.remarks) if remark.text), None)

    @property
    def sessions(self) -> list[str]:
        details = [self.detail, *(detail for _, detail in self.remarks)]
        return list(dict.fromkeys(detail["session"] for detail in details if detail.get("session")))

    @property
    def standing(self) -> str:
        about = [self.detail.get(name) for name in ("sort", "owner", "target")]
        return ", ".join(str(one) for one in [*about, self.status != "open" and self.status] if one)


@dataclass(frozen=True)
class Occasion:
    author: Person
    at: datetime
    session: str | None = None


async def listed(
    queries: Queries,
    scope: Scope,
    kinds: Sequence[str] = tuple(STATUSES),
    *,
    which: Literal["oldest", "newest", "every"] = "oldest",
    limit: int = 1000,
    remarks: int = 1000,
) -> list[Matter]:
    """Oldest first. `which` says which live ones to take if a kind has too many, or that ended ones count too."""
    statement = {"oldest": OLDEST_LIVE, "newest": NEWEST_LIVE, "every": EVERY}[which]
    return await _with_remarks(
        queries, await queries.run(statement, channel=scope.channel_id, kinds=list(kinds), limit=limit), remarks
    )


async def get(queries: Queries, scope: Scope, name: str) -> Matter | None:
    rows = await queries.run(BY_NAME, channel=scope.channel_id, name=name.strip().lower())
    return next(iter(await _with_remarks(queries, rows, 1000)), None)


async def page(
    queries: Queries, scope: Scope, kind: Kind, status: str | None, target: str | None, limit: int, after: int | None
) -> list[Matter]:
    """Oldest first, in all that the scope reads. With no status, the live ones; with "all", every one."""
    if status != "all":
        _check_status(kind, status)
    statuses = LIVE if status is None else STATUSES[kind] if status == "all" else [status]
    wanted = {"kind": kind, "statuses": list(statuses), "target": target, "after": after or 0}
    return await _with_remarks(
        queries, await queries.run(PAGE, channels=list(scope.readable), **wanted, limit=limit), 20
    )


def _check_status(kind: Kind, status: str | None) -> None:
    if status not in (None, *STATUSES[kind]):
        raise HearthError(f"That is no status of a {kind}.", f"They are {', '.join(STATUSES[kind])}.")


async def _with_remarks(queries: Queries, rows: Sequence[Row], most: int) -> list[Matter]:
    found = {(row.channel_id, row.id): Matter(remembered_from(row), row.detail or {}, []) for row in rows}
    channels, names = [row.channel_id for row in rows], [row.id for row in rows]
    for row in await queries.run(REMARKS, channels=channels, names=names, limit=most) if found and most else []:
        found[row.channel_id, row.thread].remarks.append((remembered_from(row), row.detail or {}))
    return list(found.values())


def entries_for(
    updates: Sequence[tuple[Update, Sequence[Remembered]]], known: Sequence[Matter], occasion: Occasion
) -> list[Entry]:
    """What to store for these updates, each with what it rests on. Raises HearthError if any makes no sense."""
    by_name, entries = {matter.entry.id: matter for matter in known}, list[Entry]()
    inquiries = {
        key.casefold(): one.entry.id
        for one in known
        if one.entry.kind == "inquiry"
        for key in (one.entry.id, one.entry.text)
    }
    for update, sources in sorted(updates, key=lambda one: one[0].kind != "inquiry"):
        _check_status(update.kind, update.status)
        said = next((source for source in sources if source.kind == "message"), None)
        base = Entry(
            "",
            occasion.author,
            "",
            occasion.at,
            sources=tuple(source.key for source in sources),
            origin=(said.thread, said.id) if said else None,
            is_evidence=False,
            detail={"session": occasion.session},
        )
        if update.id is None:
            entries.append(new := _opened(update, base, inquiries))
            inquiries |= {update.text.casefold(): new.id} if update.kind == "inquiry" else {}
            name, status = new.id, "open"
        elif (matter := by_name.get(update.id.lower())) and matter.entry.kind == update.kind:
            name, status, base = (
                matter.entry.id,
                matter.status,
                replace(base, sources=(*base.sources, matter.entry.key)),
            )
        else:
            raise HearthError(f"There is no {update.kind} {update.id[:40]} here.")
        is_stirred = update.kind == "tension" and update.remark and status == "open"
        becomes = update.status or ("evolving" if is_stirred else None)
        if update.remark or becomes not in (None, status) or update.id:
            remark = replace(base, id=f"remark-{secrets.token_hex(8)}", kind="remark", thread=name)
            entries.append(replace(remark, text=update.remark, title=becomes))
    return entries


def _opened(update: Update, base: Entry, inquiries: dict[str, str]) -> Entry:
    if not update.text:
        raise HearthError(f"A new {update.kind} needs a text.")
    if update.inquiry and update.inquiry.casefold() not in inquiries:
        raise HearthError("There is no such inquiry here.")
    name, detail = f"{update.kind}-{secrets.token_hex(4)}", dict(base.detail or {})
    detail |= {"inquiry": inquiries[update.inquiry.casefold()]} if update.inquiry else {}
    if update.kind == "loop":
        detail |= {
            key: redacted(value)
            for key, value in update.model_dump(include={"sort", "owner", "target"}).items()
            if value
        }
    return replace(base, id=name, kind=update.kind, thread=name, text=update.text, title="open", detail=detail)
