"""Keeps each task's checklist up to date, with the edits that answers can spare."""

import asyncio

import structlog
from sqlalchemy import text

from hearth.chat.adapter import Adapter, RateLimited, Refused, Unconfirmed
from hearth.chat.conduct import Conduct
from hearth.chat.markup import render
from hearth.chat.progress import UPDATE_EVERY, Pacing
from hearth.chat.tasks.checklist import checklist
from hearth.concurrency import Bell
from hearth.events import Place
from hearth.storage.database import Database
from hearth.tasks import steps
from hearth.tasks.jobs import selecting
from hearth.tasks.records import Task

log = structlog.get_logger()

PATIENCE = 10  # seconds for an edit; less than it takes for another process to try
GATHER = 0.3  # seconds; the result goes first, and a quick task makes one edit
STALE = """
    changes > 0 AND checklist IS NOT NULL AND (SELECT platform FROM channels WHERE id = channel_id) = :platform
"""
# A checklist that says "working" of a task that is not matters more than one that is a step behind.
TAKE = text(f"""
    WITH taken AS (
        UPDATE tasks SET edit_after = now() + interval '15 seconds' WHERE id = (
            SELECT id FROM tasks WHERE {STALE} AND edit_after <= now()
            ORDER BY state = 'running', edit_after LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
        ) RETURNING *
    ) {selecting("taken")}
""")
ANY_LEFT = text(f"SELECT 1 FROM tasks WHERE {STALE} LIMIT 1")
SHOWN = text(f"""
    UPDATE tasks SET changes = greatest(changes - :changes, 0), edit_after = now() + interval '{UPDATE_EVERY} seconds'
    WHERE id = :id
""")


class Editor:
    def __init__(self, database: Database, adapter: Adapter, pacing: Pacing, conduct: Conduct) -> None:
        self._database = database
        self._adapter = adapter
        self._pacing = pacing
        self._conduct = conduct
        self.bell = Bell()

    async def run(self) -> None:
        while True:
            try:
                is_behind = await self._catch_up()
            except Exception as error:
                log.warning("checklist.retrying", error=error)
                is_behind = True
            await self.bell.wait(1 if is_behind else None)
            await asyncio.sleep(GATHER)

    async def _catch_up(self) -> bool:
        if not self._adapter.edits_per_minute:
            return False
        while self._pacing.can_spare_an_edit() and await self._adapter.is_connected():
            if not (taken := await self._database.run(TAKE, platform=self._adapter.platform)):
                return bool(await self._database.run(ANY_LEFT, platform=self._adapter.platform))
            await self._edit(Task.of(taken[0]))
        return True

    async def _edit(self, task: Task) -> None:
        assert task.checklist
        dialect, place = self._adapter.dialect, Place(task.channel, task.home or None)
        so_far = await steps.of(self._database, task.id, with_content=False)
        markdown = checklist(task, so_far, self._conduct.passes, dialect.draft)
        [written, *_] = render([markdown], dialect, lambda _: None)
        self._pacing.count_edit()
        try:
            async with asyncio.timeout(PATIENCE):
                await self._adapter.edit(place, task.checklist, written)
        except RateLimited as limit:
            return self._pacing.pause("draft", limit)
        except Unconfirmed, TimeoutError:
            return None
        except Refused as refusal:
            log.info("checklist.refused", task=task.id, error=refusal)
        await self._database.run(SHOWN, id=task.id, changes=task.changes)
        return None
