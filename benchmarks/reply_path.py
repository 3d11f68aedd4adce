"""Times a real `hearth serve` from mention to posted answer, against the tests' fake platforms and model.

python -m benchmarks.reply_path [--platform discord] [--litellm] [--history 20000]
"""

import argparse
import asyncio
import json
import random
import time

import psutil

from benchmarks.figures import percentiles
from benchmarks.staging import staged
from tests.fakes.model import KEY
from tests.harness import kill, until
from tests.only import PLATFORMS

SUBJECTS = [
    "deploy",
    "invoice",
    "cache",
    "rota",
    "roadmap",
    "outage",
    "contract",
    "migration",
    "dashboard",
    "interview",
    "budget",
    "release",
]
VERBS = ["blocked", "reviewed", "postponed", "approved", "reverted", "rewritten", "discussed", "measured"]


def chatter(chance):
    subject, other = chance.sample(SUBJECTS, 2)
    return f"the {subject} was {chance.choice(VERBS)} because of the {other}, see ticket {chance.randrange(5000)}"


async def milliseconds_to_answer(platform, channel, chance):
    began = time.monotonic()
    question = await platform.say(channel, f"@hearth what happened to the {chance.choice(SUBJECTS)}?")
    while not (answers := platform.posts(question)):
        await asyncio.sleep(0.1)
    assert answers[0].text.startswith("PONG"), answers[0].text
    return (answers[0].at - began) * 1000


async def goes_idle(process):
    """As it does once everything is embedded."""
    while await asyncio.to_thread(process.cpu_percent, 2) > 5:
        pass


def model_settings(model, folder, through_litellm):
    if not through_litellm:
        return model.env
    routed = {"model": "openai/fake", "api_base": f"{model.url}/v1", "api_key": KEY}
    (path := folder / "litellm.yaml").write_text(
        json.dumps({"model_list": [{"model_name": "m", "litellm_params": routed}]})
    )
    return {"HEARTH_MODEL": "m", "HEARTH_LITELLM_CONFIG": str(path)}


async def measure(options, platform, model, commands):
    chance = random.Random(options.seed)
    platform.speed = 10**6  # the platform's rate limits are not hearth's time
    busy, *others = [await platform.channel() for _ in range(50)]
    commands.env |= model_settings(model, commands.folder, options.litellm)
    server = await commands.serve(platform)
    process = psutil.Process(server.pid)
    for number in range(options.history):
        await platform.say(busy, chatter(chance), chance.choice(["alice", "bob"]))
        if number % 50 == 49:
            await until(lambda: not getattr(platform, "unacked", None), 120)
    await goes_idle(process)

    waits = []
    for _ in range(45):
        waits.append(await milliseconds_to_answer(platform, busy, chance))
        await asyncio.sleep(0.2)
    waits, prompt = waits[5:], json.dumps(model.requests[-1].body)

    model.reply = [1, "PONG"]
    burst = await asyncio.gather(*(milliseconds_to_answer(platform, others[n % 49], chance) for n in range(200)))
    memory = sum(member.memory_full_info().pss for member in [process, *process.children(recursive=True)])
    model.reply, calls = [asyncio.Event()], len(model.requests)
    cut_off = [await platform.say(others[n % 49], "@hearth and now?") for n in range(200)]
    await until(lambda: len(model.requests) == calls + 200, 120)
    await kill(server)
    model.reply, began = "PONG", time.monotonic()
    await commands.serve(platform)
    restart = time.monotonic() - began
    await until(lambda: all(map(platform.posts, cut_off)), 120)
    return {
        "reply": percentiles(waits),
        "prompt_bytes": len(prompt.encode()),
        "burst_of_200_seconds": round(max(burst) / 1000, 1),
        "memory_mb": memory // 2**20,
        "restart_seconds": round(restart, 1),
        "resumed_200_seconds": round(time.monotonic() - began, 1),
    }


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    fakes = {fake.name: fake for fake in PLATFORMS}
    parser.add_argument("--platform", choices=fakes, default="slack")
    parser.add_argument("--litellm", action="store_true", help="reach the model through LiteLLM's Router")
    parser.add_argument("--history", type=int, default=1000, help="messages in the channel")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    async with staged(fakes[options.platform]) as stage:
        print(json.dumps(vars(options) | await measure(options, *stage)))


if __name__ == "__main__":
    asyncio.run(main())
