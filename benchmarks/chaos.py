"""Seeded talk on the fake Slack, served by two servers and two workers, while everything fails in turn.

python -m benchmarks.chaos [--events 10000] [--seed 1]
"""

import argparse
import asyncio
import json
import tempfile
from pathlib import Path

from tests.chaos import Chaos
from tests.fakes.model import FakeModel
from tests.fakes.slack import FakeSlack
from tests.harness import Commands


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the home and the log")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        commands = Commands(options.keep or Path(folder))
        async with FakeSlack() as platform, FakeModel() as model:
            try:
                report = await Chaos(platform, model, commands, options.seed).run(options.events)
            finally:
                await commands.stop()
    print(json.dumps({"seed": options.seed, **report}))
    raise SystemExit(bool(report["wrong"]))


if __name__ == "__main__":
    asyncio.run(main())
