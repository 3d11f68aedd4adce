"""What Temporal has yet to be told. Everything that it knows can be told again from here."""

import secrets

from sqlalchemy import text

from hearth.storage.database import Queries
from hearth.tasks.jobs import selecting
from hearth.tasks.ledger import WATCHDOG
from hearth.tasks.routines import Routine

BATCH = 20
OVERDUE = "interval '10 seconds'"  # by when a schedule has failed to fire

NAME = text("""
    INSERT INTO installation (name) VALUES (:name) ON CONFLICT (only_row) DO UPDATE SET only_row = true RETURNING name
""")
ANY_WORK = text("""
    (SELECT 1 FROM tasks WHERE wake_at IS NOT NULL LIMIT 1) UNION ALL
    (SELECT 1 FROM routines WHERE sync_at IS NOT NULL LIMIT 1) UNION ALL
    (SELECT 1 FROM dreams WHERE wake_at IS NOT NULL LIMIT 1)
""")
RETELL_TASKS = text("UPDATE tasks SET wake_at = now() WHERE state = 'running' AND wake_at IS NOT NULL")
RETELL_ROUTINES = text("UPDATE routines SET sync_at = now() WHERE state = 'active'")
TAKE_TASKS = text(f"""
    UPDATE tasks SET wake_at = CASE WHEN state = 'running' OR waits_until IS NOT NULL THEN now() + {WATCHDOG} END
    WHERE id = ANY(ARRAY(
        SELECT id FROM tasks WHERE wake_at <= now() ORDER BY wake_at LIMIT {BATCH} FOR NO KEY UPDATE SKIP LOCKED
    )) RETURNING id
""")
TAKE_ROUTINES = text(f"""
    WITH taken AS (
        UPDATE routines SET sync_at = clock_timestamp() + {OVERDUE} WHERE id = ANY(ARRAY(
            SELECT id FROM routines WHERE sync_at <= now() ORDER BY next_at LIMIT {BATCH} FOR NO KEY UPDATE SKIP LOCKED
        )) RETURNING *
    ) {selecting("taken")}
""")
# Unless it has changed since it was taken.
SYNCED = text(f"""
    UPDATE routines SET sync_at = CASE state WHEN 'active' THEN greatest(next_at, now()) + {OVERDUE} END
    WHERE id = :id AND sync_at = :taken_as
""")
TAKE_DREAMS = text(f"UPDATE dreams SET wake_at = now() + {WATCHDOG} WHERE wake_at <= now() RETURNING channel_id")
NEXT = {
    table: text(f"SELECT extract(epoch FROM min({column}) - now()) FROM {table} WHERE {column} IS NOT NULL")
    for table, column in [("tasks", "wake_at"), ("routines", "sync_at"), ("dreams", "wake_at")]
}
LONGEST_SLEEP = 30  # seconds


async def installation(queries: Queries) -> str:
    return str((await queries.run(NAME, name=f"hearth-{secrets.token_hex(4)}"))[0].name)


async def has_work(queries: Queries) -> bool:
    return bool(await queries.run(ANY_WORK))


async def retell(queries: Queries) -> None:
    """A waiting task needs no workflow until its time is up, or someone answers."""
    await queries.run(RETELL_TASKS)
    await queries.run(RETELL_ROUTINES)


async def tasks_to_wake(queries: Queries) -> list[int]:
    return [row.id for row in await queries.run(TAKE_TASKS)]


async def routines_to_sync(queries: Queries) -> list[Routine]:
    return list(map(Routine.of, await queries.run(TAKE_ROUTINES)))


async def channels_to_consolidate(queries: Queries) -> list[int]:
    return [row.channel_id for row in await queries.run(TAKE_DREAMS)]


async def synced(queries: Queries, routine: Routine) -> None:
    await queries.run(SYNCED, id=routine.id, taken_as=routine.sync_at)


async def seconds_to_next(queries: Queries, table: str) -> float:
    [[seconds]] = await queries.run(NEXT[table])
    return LONGEST_SLEEP if seconds is None else min(max(float(seconds), 0.05), LONGEST_SLEEP)
