"""Fills the disk under a real `hearth serve`, and then makes room. It exits 1 if anything was lost or doubled.

unshare -m sh -c 'mount -t tmpfs -o size=200m none FOLDER && python -m benchmarks.full_disk FOLDER'
"""

import argparse
import asyncio
import json
import random
import shutil
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.reply_path import chatter
from benchmarks.staging import staged
from tests.harness import World, until

LARGEST_DISK = 2**30
STORED = "SELECT external_id FROM entries WHERE kind = 'message' AND NOT own"


def fill(path):
    with suppress(OSError), path.open("wb", buffering=0) as ballast:
        while True:
            ballast.write(bytes(4096))


async def measure(platform, model, commands, disk, seconds):
    chance, channel = random.Random(1), await platform.channel()
    (commands.folder / "home").symlink_to(disk)
    platform.speed = 1000
    server = await commands.serve(platform, **model.env)
    world = World(platform, model, commands.embedded_url)
    await world.ask(channel)
    fill(disk / "ballast")
    said = []
    for _ in range(seconds * 5):
        said.append(await platform.say(channel, " ".join(chatter(chance) for _ in range(20))))
        await asyncio.sleep(0.2)
    said.append(question := await platform.say(channel, "@hearth are you there?"))
    await asyncio.sleep(3)
    waiting = {envelope["payload"]["event"]["ts"] for envelope in platform.unacked.values()}
    (disk / "ballast").unlink()
    began = time.monotonic()
    await until(lambda: platform.answers(question), 180)

    async def missing():
        return {one.id for one in said} - {row[0] for row in await world.sql(STORED)}

    async def has_all():
        return not await missing()

    with suppress(AssertionError):
        await until(has_all, 120)
    report = {"sent": len(said), "unacknowledged": len(waiting), "seconds_to_recover": round(time.monotonic() - began)}
    wrong = {
        "lost": len(await missing()),
        "not answered once": platform.answers(question) != ["PONG"],
        "died": server.returncode is not None,
        "never stopped": not waiting,
        "audit": (await commands.run("audit", "verify"))[0],
    }
    return report | {"wrong": {what: count for what, count in wrong.items() if count}}


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("disk", type=Path, help="an empty file system of at most 1 GB")
    parser.add_argument("--seconds", type=int, default=60, help="for which it stays full")
    options = parser.parse_args()
    if shutil.disk_usage(options.disk).total > LARGEST_DISK:
        parser.error("That file system is too large to be one made for this.")
    async with staged() as stage:
        report = await measure(*stage, options.disk, options.seconds)
    print(json.dumps(report))
    raise SystemExit(bool(report["wrong"]))


if __name__ == "__main__":
    asyncio.run(main())
