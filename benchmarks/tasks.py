"""Times tasks on a real `hearth serve` and its embedded servers, against the tests' fake Slack and model.

python -m benchmarks.tasks [latency] [waiting] [workers]
"""

import argparse
import asyncio
import json
import statistics
import time

import psutil

from benchmarks.reply_path import goes_idle
from benchmarks.staging import staged
from tests.fakes.model import Call, Search
from tests.harness import World, kill, until


class Bench:
    def __init__(self, platform, model, commands):
        self.platform, self.model, self.commands = platform, model, commands
        platform.may_mention, platform.speed = True, 10**6
        commands.env |= model.env | {"HEARTH_DAILY_TOKENS": str(10**12)}

    async def serve(self, **env):
        self.channels = [await self.platform.channel() for _ in range(20)]
        self.server = await self.commands.serve(self.platform, **env)
        self.world = World(self.platform, self.model, self.commands.embedded_url)

    async def ask(self, count):
        say = self.platform.say
        return [await say(self.channels[number % 20], f"@hearth task: job {number}") for number in range(count)]

    async def seconds_to_report(self, asked):
        """From the first request to the last report."""
        for one in asked:
            while not any(said.mentions for said in self.platform.posts(one)):
                await asyncio.sleep(0.1)
        return max(self.platform.posts(one)[-1].at for one in asked) - asked[0].at

    def processes(self):
        server = psutil.Process(self.server.pid)
        everything = [server, *server.children(recursive=True)]
        return {name: [one for one in everything if one.name() == name] for name in ("hearth", "postgres", "temporal")}

    async def load(self, seconds=30):
        """Percent of one core, and megabytes."""
        groups = self.processes()
        before = {one: sum(one.cpu_times()[:2]) for group in groups.values() for one in group}
        await asyncio.sleep(seconds)
        groups = {name: [one for one in group if one.is_running()] for name, group in groups.items()}
        cpu = {name: sum(sum(one.cpu_times()[:2]) - before[one] for one in group) for name, group in groups.items()}
        memory = sum(one.memory_full_info().pss for group in groups.values() for one in group) // 2**20
        return {name: round(100 * used / seconds, 1) for name, used in cpu.items()} | {"mb": memory}


def spread(seconds):
    return {"p50_ms": round(1000 * statistics.median(seconds)), "max_ms": round(1000 * max(seconds))}


async def latency(bench):
    await bench.serve()
    await goes_idle(psutil.Process(bench.server.pid))
    cold, acks, reports = await bench.seconds_to_report(await bench.ask(1)), [], []
    for _ in range(43):
        await asyncio.sleep(1)
        reports.append(await bench.seconds_to_report(asked := await bench.ask(1)))
        acks.append(bench.platform.posts(asked[0])[0].at - asked[0].at)

    calls = len(bench.model.requests)
    bench.model.script([asyncio.Event()], "Done")
    asked = await bench.ask(1)
    await until(lambda: len(bench.model.requests) > calls)
    for process in [*bench.processes()["temporal"], *bench.processes()["postgres"]]:
        process.kill()
    await kill(bench.server)
    began = time.monotonic()
    await bench.commands.serve(bench.platform)
    await bench.seconds_to_report(asked)
    resumed = round(time.monotonic() - began, 1)
    return {"ack": spread(acks[3:]), "report": spread(reports[3:]), "cold_s": round(cold, 1), "resumed_s": resumed}


async def waiting(bench):
    await bench.serve()
    await goes_idle(psutil.Process(bench.server.pid))
    figures, bench.model.reply = {"no_temporal": await bench.load()}, Call("ask_person", {"question": "Which?"})
    for count, more in [(1, 1), (1000, 999)]:
        while more:
            await bench.seconds_to_report(await bench.ask(batch := min(more, 100)))
            more -= batch
        await bench.world.sql("UPDATE tasks SET changes = 0")  # Slack's limit on edits would take twenty minutes
        await asyncio.sleep(70)
        assert await bench.world.value("SELECT count(*) FROM tasks WHERE state = 'waiting'") == count
        figures[f"{count}_waiting"] = await bench.load()
    return figures


async def workers(bench):
    """128 tasks of two model calls."""
    await bench.serve(HEARTH_TASKS_AT_ONCE="0")
    figures = {}
    for count in (1, 2):
        await goes_idle(psutil.Process((await bench.commands.work()).pid))
        for takes in (0, 5):
            bench.model.reply = lambda request, takes=takes: [takes, "Done" if request.results else Search("anything")]
            await bench.seconds_to_report(await bench.ask(4))
            figures[f"{count}_workers_model_{takes}s"] = round(await bench.seconds_to_report(await bench.ask(128)), 1)
    return figures


async def main():
    parts = {part.__name__: part for part in (latency, waiting, workers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    for name in parser.parse_args().parts or parts:
        async with staged() as stage:
            print(json.dumps({name: await parts[name](Bench(*stage))}), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
