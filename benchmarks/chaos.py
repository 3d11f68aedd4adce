"""Seeded talk on the fake Slack, served by two servers and two workers, while everything fails in turn.

python -m benchmarks.chaos [--events 10000] [--seed 1] [--soak]

With --soak the talk is slower and nothing is killed. Each minute it prints what the four processes hold.
"""

import argparse
import asyncio
import itertools
import json
from pathlib import Path

import psutil

from benchmarks.staging import staged
from hearth.concurrency import cancel
from tests.chaos import Chaos

SOAK = {"a_second": 5.5, "kinds": ()}  # 10,000 events take half an hour


async def keep_measuring(chaos):
    for minute in itertools.count(1):
        await asyncio.sleep(60)
        processes = [psutil.Process(one.pid) for one in chaos.processes.values()]
        held = {
            "mb": [one.memory_full_info().uss // 2**20 for one in processes],
            "handles": [one.num_fds() for one in processes],
            "threads": [one.num_threads() for one in processes],
            "connections": await chaos.world.value("SELECT count(*) FROM pg_stat_activity WHERE datname IS NOT NULL"),
        }
        print(json.dumps({"minute": minute, **held}), flush=True)


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the home and the log")
    parser.add_argument("--soak", action="store_true")
    options = parser.parse_args()
    async with staged(keep=options.keep) as stage:
        chaos = Chaos(*stage, options.seed)
        measuring = [asyncio.create_task(keep_measuring(chaos))] if options.soak else []
        try:
            report = await chaos.run(options.events, **(SOAK if options.soak else {}))
        finally:
            await cancel(measuring)
    print(json.dumps({"seed": options.seed, **report}))
    raise SystemExit(bool(report["wrong"]))


if __name__ == "__main__":
    asyncio.run(main())
