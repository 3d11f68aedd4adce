"""What one step of a task works with."""

from dataclasses import dataclass
from datetime import timedelta

from hearth.governance.access import Access
from hearth.governance.bundle import Governance
from hearth.governance.fga.evaluator import Verdict
from hearth.settings import Settings
from hearth.storage.database import Queries
from hearth.tasks.briefing import Briefing
from hearth.tasks.ledger import Ledger
from hearth.tasks.records import Task
from hearth.tasks.steps import TaskStep
from hearth.tools.toolbox import Toolbox


@dataclass
class Stage:
    settings: Settings
    governance: Governance
    toolbox: Toolbox
    ledger: Ledger
    access: Access
    verdict: Verdict  # that lets the person who asked have this step taken
    briefing: Briefing
    steps: list[TaskStep]

    @property
    def task(self) -> Task:
        return self.ledger.task

    @property
    def patience(self) -> timedelta:
        return timedelta(days=self.settings.task_wait_days)

    async def record(self, queries: Queries, **detail: object) -> None:
        task = self.task
        await self.governance.audit.record(
            queries, "task.step", task.place, task.person_id, task.request.id, self.verdict, task=task.id, **detail
        )
