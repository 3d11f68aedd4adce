"""One connection's worth of work: a launcher, and workers beside it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from datetime import timedelta
from importlib.metadata import version

from temporalio.client import Client
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from hearth.concurrency import Bell, until_first_ends
from hearth.dreaming.dreamer import Dreamer
from hearth.settings import Settings
from hearth.storage.database import Database
from hearth.tasks import agenda
from hearth.tasks.stepper import Stepper
from hearth_workers.activities import Activities
from hearth_workers.connection import connect, explained
from hearth_workers.launcher import Launcher, routines_queue
from hearth_workers.workflows import WORKFLOWS

PARTING = 2  # seconds to wait for a worker's goodbye to a server that may be gone
FIRINGS_AT_ONCE = 8  # each is one short transaction
BUILD = f"hearth-{version('hearth')}"  # the default hashes every loaded module, and no one is answered meanwhile
Activity = Callable[[int], Awaitable[object]]


async def work(
    address: str, settings: Settings, database: Database, stepper: Stepper, dreamer: Dreamer, bells: Mapping[str, Bell]
) -> None:
    client, queue = await connect(address, settings), await agenda.installation(database)
    activities = Activities(database, stepper, dreamer)
    jobs = [
        Launcher(client, database, queue).run(bells),
        _serve(client, routines_queue(queue), [activities.fire], FIRINGS_AT_ONCE),
    ]
    if settings.tasks_at_once:
        jobs.append(_serve(client, queue, [activities.advance, activities.dream], settings.tasks_at_once))
    try:
        await until_first_ends(*jobs)
    except RPCError as error:
        raise explained(error, address) from error


async def _serve(client: Client, queue: str, activities: list[Activity], at_once: int) -> None:
    worker = Worker(
        client,
        task_queue=queue,
        workflows=WORKFLOWS,
        activities=activities,
        max_concurrent_activities=at_once,
        build_id=BUILD,
        # The sandbox would import the module anew for each run. Replaying saved histories guards them instead.
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_cached_workflows=200,
        # The defaults would leave a dead worker's workflow with it for 10 s, and send heartbeats too late to spare.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        max_heartbeat_throttle_interval=timedelta(seconds=1),
    )
    running = asyncio.create_task(worker.run())
    try:
        await asyncio.shield(running)
    finally:
        running.cancel()
        await asyncio.wait([running], timeout=PARTING)
