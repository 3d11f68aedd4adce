"""Writes entries, their edits and their deletions. Triggers withdraw whatever was derived from a changed one."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime

from sqlalchemy import text

from hearth.events import File, Person
from hearth.governance.policy import Scope
from hearth.memory import terms
from hearth.memory.directory import Directory
from hearth.memory.text import LONGEST_TEXT, redacted, storable
from hearth.memory.traits import traits_of
from hearth.storage.database import Queries, Rows

# Copies arrive twice and out of order, so the latest edit wins and a tombstone beats everything. Nothing comes back
# that retention or a person's erasure took. A memory stays, unless its own source goes.
SAVE = text("""
    INSERT INTO entries AS m (
        channel_id, external_id, kind, thread, author_id, text, title, tags, files, sources, origin, addressed, own,
        live, sent_at, edited_at, terms, shape, traits, long_words, detail, resonance, archived
    )
    SELECT channel, given.* FROM unnest(CAST(:channels AS bigint[]), CAST(:rows AS text[])) AS sent (channel, rows),
    json_to_recordset(CAST(rows AS json)) AS given (
        id text, kind text, thread text, author bigint, text text, title text, tags text[], files jsonb,
        sources bigint[], origin text[], addressed boolean, own boolean, live boolean, sent_at timestamptz,
        edited_at timestamptz, terms integer[], shape integer, traits smallint, long_words text, detail jsonb,
        resonance vector, archived boolean
    )
    WHERE sent_at > coalesce((SELECT forgotten_until FROM people WHERE id = given.author), '-infinity')
      AND (kind = 'memory' OR NOT EXISTS (SELECT FROM channels WHERE id = channel AND sent_at < now() - retention))
    ON CONFLICT (channel_id, external_id) DO UPDATE
    SET (text, title, tags, files, sources, addressed, edited_at, terms, shape, traits, long_words) = (
        excluded.text, excluded.title, excluded.tags, excluded.files, coalesce(excluded.sources, m.sources),
        excluded.addressed, excluded.edited_at, excluded.terms, excluded.shape, excluded.traits, excluded.long_words
    )
    WHERE NOT m.deleted
      AND CASE WHEN m.own THEN m.text = '' AND excluded.text <> '' AND excluded.own
               ELSE excluded.edited_at > coalesce(m.edited_at, '-infinity') END
    RETURNING id AS key, external_id AS id
""")
DELETE = text("""
    INSERT INTO entries AS m (channel_id, external_id, deleted, sent_at)
    SELECT DISTINCT CAST(:channel AS bigint), id, true, now() FROM unnest(CAST(:ids AS text[])) AS id
    ON CONFLICT (channel_id, external_id) DO UPDATE SET deleted = true WHERE NOT m.deleted
    RETURNING 1
""")
BYPASS = text("""
    UPDATE entries m SET sources = ARRAY(SELECT DISTINCT unnest(array_remove(m.sources, old.id) || old.sources))
    FROM entries old
    WHERE old.channel_id = :channel AND old.external_id = :id AND m.sources && ARRAY[old.id] AND NOT m.deleted
""")
FREE_ID = text("""
    UPDATE entries SET external_id = external_id || '-' || id WHERE channel_id = :channel AND external_id = :id
""")
RENEW = text("""
    UPDATE entries SET sent_at = :at, author_id = (SELECT id FROM people WHERE external_id = :person)
    WHERE channel_id = :channel AND external_id = :id AND NOT deleted AND edited_at = :at
""")
DELETE_PLACE = text("""
    UPDATE entries SET deleted = true
    WHERE channel_id = :channel AND (CAST(:thread AS text) IS NULL OR thread = :thread) AND NOT deleted
""")


@dataclass(frozen=True, slots=True)
class Entry:
    """Something to store. The fields are explained at the table `entries`."""

    id: str
    author: Person
    text: str
    sent_at: datetime
    kind: str = "message"
    thread: str | None = None
    edited_at: datetime | None = None
    title: str | None = None
    tags: tuple[str, ...] = ()
    files: tuple[File, ...] = ()
    sources: tuple[int, ...] = ()
    origin: tuple[str | None, str] | None = None
    addressed: bool = False
    own: bool = False
    live: bool = False
    is_evidence: bool = True  # not hearth's own words, nor a command to it
    detail: Mapping[str, object] | None = None
    resonance: tuple[float, ...] | None = None
    archived: bool = False


async def prepare(directory: Directory, scope: Scope, entries: Iterable[Entry]) -> str:
    """The argument of `save`. It may write to the directory, so call it before opening a transaction."""
    latest: dict[str, Entry] = {}
    for entry in entries:
        known = latest.setdefault(entry.id, entry)
        if entry.edited_at and entry.edited_at > (known.edited_at or known.sent_at):
            latest[entry.id] = entry
    return json.dumps(
        [_row(scope, entry, await directory.person_id(entry.author, entry.sent_at)) for entry in latest.values()]
    )


def _row(scope: Scope, entry: Entry, author: int) -> dict[str, object]:
    body, title = redacted(entry.text)[:LONGEST_TEXT], entry.title and redacted(entry.title)
    tags = [redacted(tag) for tag in entry.tags]
    row: dict[str, object] = {
        "id": entry.id,
        "kind": entry.kind,
        "thread": entry.thread,
        "author": author,
        "text": body,
        "title": title,
        "tags": tags,
        "files": [asdict(_storable_file(file)) for file in entry.files],
        "sources": list(dict.fromkeys(entry.sources)) or None,
        "origin": entry.origin,
        "addressed": entry.addressed,
        "own": entry.own,
        "live": entry.live,
        "archived": entry.archived,
        "sent_at": entry.sent_at.isoformat(),
        "edited_at": entry.edited_at and entry.edited_at.isoformat(),
    }
    if entry.detail:
        row |= {"detail": entry.detail, "resonance": entry.resonance}
    if body and entry.is_evidence and not entry.own:
        found = terms.index(
            scope.channel_id, " ".join([body, title or "", *tags]), entry.author.name or "", entry.sent_at
        )
        row |= {"terms": found.terms, "shape": found.shape, "traits": traits_of(body), "long_words": found.long_words}
    return row


def _storable_file(file: File) -> File:
    url = storable(file.url.partition("?")[0])  # a Slack export puts a token in the query
    return File(storable(file.id), redacted(file.name), storable(file.media_type), file.size, url)


async def save(queries: Queries, scope: Scope, prepared: str) -> Rows:
    """Return the `key` and `id` of those that were new or newer."""
    return await save_each(queries, [(scope, prepared)])


async def save_each(queries: Queries, batches: Sequence[tuple[Scope, str]]) -> Rows:
    return await queries.run(
        SAVE, channels=[scope.channel_id for scope, _ in batches], rows=[prepared for _, prepared in batches]
    )


async def delete(queries: Queries, scope: Scope, ids: Sequence[str]) -> int:
    return len(await queries.run(DELETE, channel=scope.channel_id, ids=list(ids)))


async def retire(transaction: Queries, scope: Scope, name: str) -> None:
    """Delete a derived entry that is merely out of date, and may be made again. What rested on it stays."""
    await transaction.run(BYPASS, channel=scope.channel_id, id=name)
    await delete(transaction, scope, [name])
    await free_id(transaction, scope, name)


async def renew(transaction: Queries, scope: Scope, entry: Entry) -> None:
    """What has just been replaced whole is its new author's, and its retention starts again."""
    await transaction.run(RENEW, channel=scope.channel_id, id=entry.id, person=entry.author.id, at=entry.sent_at)


async def free_id(queries: Queries, scope: Scope, name: str) -> None:
    """Of an entry that has been deleted, so that its tombstone no longer keeps another out."""
    await queries.run(FREE_ID, channel=scope.channel_id, id=name)


async def delete_place(queries: Queries, scope: Scope, thread: str | None) -> None:
    await queries.run(DELETE_PLACE, channel=scope.channel_id, thread=thread)
