"""Sends a real `hearth serve` a steady stream of messages from the fake Slack, with a mention every half second.

python -m benchmarks.intake [--rate 1000] [--seconds 30]
"""

import argparse
import asyncio
import json
import random
import time

import uvloop

from benchmarks.figures import percentiles
from benchmarks.reply_path import chatter, milliseconds_to_answer
from benchmarks.staging import staged
from tests.harness import World, until


async def measure(options, platform, model, commands):
    chance, total = random.Random(1), options.rate * options.seconds
    platform.speed = 10**6
    channels = [await platform.channel() for _ in range(50)]
    await commands.serve(platform, **model.env)
    world = World(platform, model, commands.embedded_url)
    for channel in channels:
        await world.ask(channel)

    began, answers, behind = time.monotonic(), [], 0
    for number in range(total):
        await platform.say(chance.choice(channels), chatter(chance), chance.choice(["alice", "bob"]))
        if number % (options.rate // 2) == 0:
            answers.append(asyncio.create_task(milliseconds_to_answer(platform, chance.choice(channels), chance)))
        if number % 10 == 0:
            behind = max(behind, len(platform.unacked))
            await asyncio.sleep(began + number / options.rate - time.monotonic())
    await until(lambda: not platform.unacked, 120)
    seconds, waits = time.monotonic() - began, await asyncio.gather(*answers)
    stored = await world.value("SELECT count(*) FROM entries WHERE kind = 'message' AND NOT (own OR addressed)")
    assert stored == total
    return {
        "stored": stored,
        "a_second": round(stored / seconds),
        "most_unacknowledged": behind,
        "reply": percentiles(waits),
    }


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=1000, help="messages a second")
    parser.add_argument("--seconds", type=int, default=30)
    options = parser.parse_args()
    async with staged() as stage:
        print(json.dumps(vars(options) | await measure(options, *stage)))


if __name__ == "__main__":
    uvloop.run(main())
