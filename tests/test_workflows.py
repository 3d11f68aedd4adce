"""Histories that released versions wrote must replay, or an upgrade would strand running tasks.

After a patched change to a workflow, add histories of the new way, and keep the old:

    python -m tests.test_workflows NAME
"""

import asyncio
import json
import sys
import tempfile
from pathlib import Path

import pytest
from temporalio import activity, workflow
from temporalio.client import Client, WorkflowHistory
from temporalio.exceptions import ApplicationError
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner, Worker

from hearth.settings import Settings
from hearth.storage import programs
from hearth.storage.embedded_temporal import EmbeddedTemporal
from hearth_workers.workflows import ADVANCE, DREAM, FIRE, WAKE, WORKFLOWS
from tests.harness import until

FOLDER = Path(__file__).with_name("histories")
WAIT = 86400
# What each step returns, in turn.
STORIES = {"finished": [0, ApplicationError("retried"), 0.1, WAIT, 0, None], "waiting": [0, WAIT]}


async def replay(path, workflows):
    history = WorkflowHistory.from_json(path.stem, path.read_text())
    await Replayer(workflows=workflows, workflow_runner=UnsandboxedWorkflowRunner()).replay_workflow(history)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.json")), ids=lambda path: path.stem)
async def test_a_saved_history_replays(path):
    await replay(path, WORKFLOWS)


@workflow.defn(name="Task")
class Changed:
    @workflow.run
    async def run(self, _):
        await workflow.sleep(1)


async def test_a_change_that_would_strand_a_task_is_noticed():
    with pytest.raises(workflow.NondeterminismError):
        await replay(FOLDER / "first-waiting.json", [Changed])


async def record(name, client):
    steps = []

    @activity.defn(name=ADVANCE)
    async def advance(_):
        if isinstance(step := steps.pop(0), Exception):
            raise step
        return step

    @activity.defn(name=FIRE)
    async def fire(_):
        pass

    @activity.defn(name=DREAM)
    async def dream(_):
        return steps.pop(0)

    async def save(handle):
        history = await handle.fetch_history()
        for event in history.events:
            if event.activity_task_started_event_attributes.last_failure.stack_trace:  # it names this machine's folders
                event.activity_task_started_event_attributes.last_failure.stack_trace = ""
        (FOLDER / f"{handle.id}.json").write_text(json.dumps(history.to_json_dict()) + "\n")

    options = {"workflow_runner": UnsandboxedWorkflowRunner(), "identity": "hearth", "build_id": name}
    async with Worker(client, task_queue=name, workflows=WORKFLOWS, activities=[advance, fire, dream], **options):
        for story, told in STORIES.items():
            steps.extend(told)
            handle = await client.start_workflow("Task", 1, id=f"{name}-{story}", task_queue=name, start_signal=WAKE)
            await until(lambda: WAIT not in steps)
            await asyncio.sleep(1)
            if steps:
                await handle.signal(WAKE)
                await handle.result()
            await save(handle)
        steps.extend([True, True, False])
        for kind in ("Routine", "Dream"):
            handle = await client.start_workflow(kind, 1, id=f"{name}-{kind.lower()}", task_queue=name)
            await handle.result()
            await save(handle)


async def main(name):
    with tempfile.TemporaryDirectory() as folder:
        async with EmbeddedTemporal(Path(folder), await programs.temporal(Settings().cache)).shared() as address:
            await record(name, await Client.connect(address, identity="hearth"))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
