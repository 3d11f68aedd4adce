"""Typed memories, and the links between them."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from sqlalchemy import text

from hearth.governance.policy import Scope
from hearth.memory.recall import ENTRIES, ENTRY_COLUMNS, LAST_KEY, Remembered, remembered_from
from hearth.memory.store import Entry
from hearth.memory.terms import terms_of
from hearth.storage.database import Queries
from hearth.vocabulary import Category, Relation

LONGEST_MEMORY = 4000  # characters

LIST = text(f"""
    SELECT {ENTRY_COLUMNS},
           ARRAY(SELECT external_id FROM entries WHERE id = ANY(m.sources) AND kind <> 'report') AS sources,
           ARRAY(SELECT ARRAY[relation, (SELECT external_id FROM entries WHERE id = to_id)]
                 FROM links WHERE from_id = m.id ORDER BY 1) AS links,
           EXISTS (SELECT FROM links WHERE to_id = m.id AND relation = 'supersedes') AS superseded,
           m.archived, m.detail
    FROM entries m JOIN people p ON p.id = m.author_id
    WHERE m.channel_id = :channel AND m.kind = 'memory' AND NOT m.deleted
      AND (CAST(:category AS text) IS NULL OR m.title = :category) AND m.tags @> :tags
      AND (CAST(:only AS text) IS NULL OR m.external_id = :only) AND m.archived = coalesce(:archived, m.archived)
      AND m.id < :before ORDER BY m.id DESC LIMIT :limit
""")
LINK = text("""
    INSERT INTO links SELECT a.id, :relation, b.id FROM entries a, entries b
    WHERE a.channel_id = :channel AND a.external_id = :origin AND NOT a.deleted
      AND a.kind IN ('memory', 'session', 'inquiry', 'tension', 'loop', 'remark')
      AND b.channel_id = :channel AND b.external_id = :target AND NOT b.deleted AND a.id <> b.id
    ON CONFLICT DO NOTHING
""")
UNLINK = text("""
    DELETE FROM links USING entries a, entries b
    WHERE (from_id, to_id) = (a.id, b.id) AND a.channel_id = :channel AND a.external_id = :origin
      AND b.channel_id = :channel AND b.external_id = :target
""")
# An empty entry of its earlier author's becomes a source, so that it still goes when they are forgotten.
HAND_OVER = text("""
    WITH trace AS (
        INSERT INTO entries (channel_id, external_id, kind, author_id, sent_at)
        SELECT channel_id, 'report-' || gen_random_uuid(), 'report', author_id, sent_at FROM entries WHERE id = :key
        RETURNING id
    ) UPDATE entries SET author_id = (SELECT id FROM people WHERE external_id = :person),
        sources = sources || (TABLE trace)
    WHERE id = :key
""")
# An empty entry of a person's becomes a source of these, so that they go when that person is forgotten.
CREDIT = text("""
    WITH trace AS (
        INSERT INTO entries (channel_id, external_id, kind, author_id, sent_at)
        VALUES (:channel, 'report-' || gen_random_uuid(), 'report', :person, now()) RETURNING id
    ) UPDATE entries SET sources = sources || (TABLE trace)
    WHERE channel_id = :channel AND external_id = ANY(:ids) AND NOT deleted
""")
HOLD = text("SELECT text, title, tags, edited_at FROM entries WHERE id = :key AND NOT deleted FOR UPDATE")
REINSTATE = text("DELETE FROM links WHERE to_id = :key AND relation = 'supersedes'")
SUCCESSORS = text(f"""
    WITH RECURSIVE newer (old, new) AS (
        SELECT to_id, from_id FROM links WHERE to_id = ANY(:keys) AND relation = 'supersedes'
        UNION
        SELECT old, from_id FROM newer JOIN links ON to_id = new AND relation = 'supersedes'
    )
    SELECT current.*, old FROM newer, LATERAL (
        {ENTRIES} WHERE m.id = new AND m.channel_id = ANY(:channels) AND NOT m.archived) current
    WHERE NOT EXISTS (SELECT FROM links WHERE to_id = new AND relation = 'supersedes') ORDER BY new
""")

_DECIDED = re.compile(r"\b(?:decided|decision|agreed|settled on|going with|we(?: will|'ll|’ll) (?:use|go))\b", re.I)
_CHANGED = re.compile(
    r"\b(?:instead|now|no longer|any ?more|switch\w*|mov(?:e|ed|ing)|chang\w+|replac\w+|after all)\b", re.I
)
_PURPOSE = re.compile(r"\b(?:for|as) (.+)", re.I | re.S)
_TOPIC = re.compile(r"^(.+?) (?:(?:is|are|will be) +(?:(on|at|in|by) )?|(on|at|in) )", re.I | re.S)
_FILLER = frozenset(terms_of("decided decision agreed settled going go use team instead"))
WAS_MADE = text("""
    SELECT FROM entries WHERE channel_id = :channel AND external_id = :id UNION ALL
    SELECT FROM entries WHERE sources @> ARRAY[CAST(:source AS bigint)] AND kind = 'memory' AND NOT deleted
""")


@dataclass(frozen=True)
class Memory:
    entry: Remembered
    sources: list[str]
    links: list[tuple[str, str]]  # relation and id
    superseded: bool
    archived: bool = False
    detail: dict[str, str] | None = None  # of a summary of a topic, or of a reflection


def id_for(seed: str) -> str:
    return f"mem-{hashlib.sha256(seed.encode()).hexdigest()[:12]}"


async def was_made(queries: Queries, scope: Scope, memory_id: str, source: Remembered) -> bool:
    """By its id even if it has been erased since, or by its source, as after an import."""
    return bool(await queries.run(WAS_MADE, channel=scope.channel_id, id=memory_id, source=source.key))


def derived(entry: Entry, sources: Iterable[Remembered], shown_by: Remembered) -> Entry:
    """It goes with its sources, and a citation of it links to where `shown_by` was said."""
    return replace(entry, sources=tuple(one.key for one in sources), origin=shown_by.said_at)


def tags_in(statement: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(tag.casefold() for tag in re.findall(r"(?<!\S)#([^\W\d][\w-]{0,39})", statement)))


def category_of(statement: str) -> Category:
    return Category.DECISION if _DECIDED.search(statement) else Category.NOTE


async def listed(
    queries: Queries,
    scope: Scope,
    *,
    category: Category | None = None,
    tags: Iterable[str] = (),
    only: str | None = None,
    limit: int = 1000,
    archived: bool | None = False,
    before: int | None = None,
) -> list[Memory]:
    """Newest first. With `archived` None, it makes no difference."""
    wanted = {"category": category, "tags": list(tags), "only": only, "archived": archived}
    rows = await queries.run(LIST, channel=scope.channel_id, **wanted, limit=limit, before=before or LAST_KEY)
    return [
        Memory(
            remembered_from(row), row.sources, [(a, b) for a, b in row.links], row.superseded, row.archived, row.detail
        )
        for row in rows
    ]


async def link(queries: Queries, scope: Scope, origin: str, relation: Relation, target: str) -> None:
    await queries.run(LINK, channel=scope.channel_id, origin=origin, relation=relation, target=target)


async def unlink(queries: Queries, scope: Scope, origin: str, target: str) -> None:
    await queries.run(UNLINK, channel=scope.channel_id, origin=origin, target=target)


async def hand_over(transaction: Queries, memory: Remembered, person_id: str) -> None:
    await transaction.run(HAND_OVER, key=memory.key, person=person_id)


async def credit(transaction: Queries, scope: Scope, entries: list[Entry], person_key: int) -> None:
    await transaction.run(CREDIT, channel=scope.channel_id, ids=[one.id for one in entries], person=person_key)


async def hold(transaction: Queries, read: Remembered, edit: Entry) -> bool:
    """Lock it, and say whether it is still as it was read, with no later edit that would win."""
    return any(
        (now.text, now.title, tuple(now.tags)) == (read.text, read.title, read.tags)
        and (now.edited_at is None or now.edited_at < edit.edited_at)
        for now in await transaction.run(HOLD, key=read.key)
    )


async def reinstate(transaction: Queries, memory: Remembered) -> None:
    await transaction.run(REINSTATE, key=memory.key)


async def current_versions(queries: Queries, scope: Scope, entries: list[Remembered]) -> dict[int, Remembered]:
    """For each of these that has been superseded, by its key, the memory that holds now."""
    keys = [entry.key for entry in entries if entry.kind == "memory"]
    rows = await queries.run(SUCCESSORS, keys=keys, channels=list(scope.readable)) if keys else []
    return {row.old: remembered_from(row) for row in rows}


async def replaced_by(queries: Queries, scope: Scope, new: Entry) -> Remembered | None:
    """The standing decision that a new one most clearly replaces: it has the same subject, or says that it changes."""
    decision = new.text
    words, subject = gist(decision), _subject(decision)
    best, most = None, 0.0
    for memory in await listed(queries, scope, category=Category.DECISION):
        older, older_subject = gist(memory.entry.text), _subject(memory.entry.text)
        overlap = len(words & older) / max(1, min(len(words), len(older)))
        same = subject == older_subject if subject and older_subject else overlap >= 0.5 and _CHANGED.search(decision)
        if (
            same
            and overlap > most
            and not memory.superseded
            and memory.entry.id != new.id
            and memory.entry.sent_at <= new.sent_at
        ):
            best, most = memory.entry, overlap
    return best


def gist(statement: str) -> set[str]:
    return set(terms_of(_CHANGED.sub(" ", statement))) - _FILLER


def _subject(statement: str) -> set[str]:
    """As in "use X for SUBJECT" or "SUBJECT is X". What it is instead of, and why, come after."""
    statement = re.split(r"\b(?:instead of|rather than|because|since)\b|[,;(]", statement)[0]
    if found := _PURPOSE.search(statement):
        return gist(found[1])
    # "The offsite is in Berlin" and "the offsite is on Friday" are both true.
    found = _TOPIC.search(_CHANGED.sub("", statement))
    return {*gist(found[1]), (found[2] or found[3] or "").lower()} if found and gist(found[1]) else set()
