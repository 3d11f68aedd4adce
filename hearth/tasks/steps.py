"""The tool calls of a task."""

import json
from dataclasses import dataclass

from sqlalchemy import text

from hearth.storage.database import Queries
from hearth.tools.toolbox import Step

OVER = ("ran", "failed", "refused")

ALL = text("SELECT number, tool, outcome, in_doubt, content FROM task_steps WHERE task_id = :task ORDER BY number")
OUTLINE = text("SELECT number, tool, outcome, in_doubt, NULL FROM task_steps WHERE task_id = :task ORDER BY number")
# What has been erased stays so.
SAVE = text("""
    INSERT INTO task_steps AS s VALUES (:task, :number, :tool, :outcome, :in_doubt, :content)
    ON CONFLICT (task_id, number) DO UPDATE SET outcome = excluded.outcome, in_doubt = excluded.in_doubt,
        content = CASE WHEN s.content IS NOT NULL THEN excluded.content END
""")


@dataclass
class TaskStep(Step):
    number: int = 0
    in_doubt: bool = False
    is_erased: bool = False


async def of(queries: Queries, task_id: int, *, with_content: bool = True) -> list[TaskStep]:
    return [
        TaskStep(
            tool,
            outcome=outcome,
            number=number,
            in_doubt=in_doubt,
            is_erased=content is None,
            **json.loads(content or '{"arguments": {}}'),
        )
        for number, tool, outcome, in_doubt, content in await queries.run(
            ALL if with_content else OUTLINE, task=task_id
        )
    ]


async def save(queries: Queries, task_id: int, step: TaskStep) -> None:
    content = json.dumps({"arguments": step.arguments, "result": step.result, "urls": step.urls})
    state = {"outcome": step.outcome, "in_doubt": step.in_doubt}
    await queries.run(SAVE, task=task_id, number=step.number, tool=step.tool, content=content, **state)
