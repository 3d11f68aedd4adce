"""How far consolidation has come in each channel, and which channels are due a night's run."""

from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta

from sqlalchemy import text

from hearth.governance.policy import Scope
from hearth.memory.recall import Remembered
from hearth.memory.summary import IS_TALK
from hearth.storage.database import Queries
from hearth.storage.presence import OWNER_IS_GONE

FIRST_READS = timedelta(days=31)  # back, unless it is told otherwise
ENOUGH = 30  # new messages
TRIES = 3  # at work that the model makes nothing usable of
NIGHT = time(3)  # UTC

CLAIM = text(f"""
    INSERT INTO dreams AS d (channel_id, began_at, read_at, owner) VALUES (:channel, :since, :since, :owner)
    ON CONFLICT (channel_id) DO UPDATE SET owner = :owner
    WHERE d.owner IS NULL OR d.owner = :owner OR {OWNER_IS_GONE.replace("owner", "d.owner")}
    RETURNING began_at, read_at, noted_key, linked_key, failures
""")
RELEASE = text("""
    UPDATE dreams SET owner = NULL, wake_at = CASE WHEN NOT :finished THEN wake_at END
    WHERE channel_id = :channel AND owner = :owner
""")
SAVE = text("""
    UPDATE dreams SET (read_at, noted_key, linked_key, failures) = (:read_at, :noted_key, :linked_key, :failures)
    WHERE channel_id = :channel AND owner = :owner RETURNING 1
""")
MARK_READ = text("""
    INSERT INTO dreamed SELECT * FROM unnest(CAST(:keys AS bigint[]), CAST(:revisions AS integer[]))
    ON CONFLICT (entry_id) DO UPDATE SET revision = excluded.revision
""")
REWIND = text("""
    INSERT INTO dreams AS d (channel_id, began_at, read_at) VALUES (:channel, :since, :since)
    ON CONFLICT (channel_id) DO UPDATE SET began_at = :since, read_at = :since WHERE d.began_at > :since
""")
# Only talk that hearth was there for sets it off, so neither an import nor an idle channel costs anything.
QUEUE = text(f"""
    WITH queued AS (
        INSERT INTO dreams AS d (channel_id, began_at, read_at, night, wake_at)
        SELECT c.id, :since, :since, :night, now() FROM channels c LEFT JOIN dreams ON channel_id = c.id
        WHERE c.kind <> 'direct' AND coalesce(night < :night, true) AND EXISTS (
            SELECT FROM entries m WHERE {IS_TALK.replace(":channel", "c.id")} AND m.live
              AND m.sent_at > coalesce(read_at, :since) AND m.sent_at < :night OFFSET {ENOUGH - 1})
        ON CONFLICT (channel_id) DO UPDATE SET night = :night, wake_at = now() RETURNING 1
    ) SELECT pg_notify('hearth', 'dreams') FROM queued LIMIT 1
""")


@dataclass
class Progress:
    began_at: datetime
    read_at: datetime
    noted_key: int
    linked_key: int
    failures: int

    def note_try(self, *, worked: bool) -> bool:
        """Whether to move on from this piece of work."""
        self.failures = 0 if worked else (self.failures + 1) % TRIES
        return not self.failures


async def claim(queries: Queries, scope: Scope, owner: int, now: datetime) -> Progress | None:
    rows = await queries.run(CLAIM, channel=scope.channel_id, owner=owner, since=now - FIRST_READS)
    return Progress(*rows[0]) if rows else None


async def release(queries: Queries, scope: Scope, owner: int, *, finished: bool) -> None:
    await queries.run(RELEASE, channel=scope.channel_id, owner=owner, finished=finished)


async def save(transaction: Queries, scope: Scope, owner: int, progress: Progress) -> bool:
    """False if another process has taken over."""
    return bool(await transaction.run(SAVE, channel=scope.channel_id, owner=owner, **vars(progress)))


async def mark_read(transaction: Queries, talk: list[Remembered]) -> None:
    await transaction.run(MARK_READ, keys=[one.key for one in talk], revisions=[one.revision for one in talk])


async def rewind(queries: Queries, scope: Scope, since: datetime) -> None:
    """Only if that is further back than it has ever read."""
    await queries.run(REWIND, channel=scope.channel_id, since=since)


async def queue_the_night(queries: Queries, now: datetime) -> None:
    night = datetime.combine(now.astimezone(UTC).date(), NIGHT, UTC)
    await queries.run(QUEUE, night=night - timedelta(days=night > now), since=now - FIRST_READS)
