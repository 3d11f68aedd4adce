"""Times each feature through chat, the command line, REST and MCP, on the install of benchmarks.console.

python -m benchmarks.features [--messages 1000000] [--home FOLDER]

Each is used in the channel that has a tenth of the messages. The model answers at once.
"""

import asyncio
import gc
import json
import statistics
import time
import uuid
from asyncio.subprocess import DEVNULL
from collections import defaultdict
from datetime import UTC, datetime
from types import SimpleNamespace

import uvloop

from benchmarks.console import Bench, large_install, size_and_home
from hearth.chat.adapter import Page
from hearth.chat.own_platform import ITSELF
from hearth.concurrency import cancel
from hearth.events import Message, Person
from hearth.memory.directory import Directory
from tests.agent import over_mcp, over_rest, token_for
from tests.fakes.model import FakeModel
from tests.harness import Commands

IN_CHAT = """
    help | remember {words} | what do you remember about {words} | what do you remember
    | forget {words} | catch me up | why | budget | settings | tasks | routines | ambient status | ambient log
    | what's open | brief me | set tone: {words} | what did we say about {words}?
    | remind me in 9 days to {words} | task: {words}"""
COMMANDS = """
    memory search {words} --channel large | memory list --channel large | memory add {words} --channel large
    | memory review --channel large | memory status | ambient status | ambient log --channel large
    | resonance briefing --channel large | resonance open --channel large | policy list
    | policy explain person0 export large | budget show | audit list | audit list --channel large | tasks list
    | routines list | token list | tools list | channel show --channel large"""
LISTS = """project_list project_get memory_list session_history thread_list tension_list loop_list hearth_briefing
    hearth_status hearth_export backlog_list"""
ONLY_IN_REST = ["GET /documents", "GET /tasks", "GET /ambient/decisions", "GET /budgets", "GET /audit"]


class Talker(Bench):
    def __init__(self):
        self.said = defaultdict(asyncio.Queue)  # by thread
        self.receive = asyncio.get_running_loop().create_future()

    async def run(self, receive):
        self.receive.set_result(receive)
        await asyncio.Event().wait()

    async def history(self, place, since):
        yield Page([], [])

    async def post(self, place, text, key, approval=None, mention=None):
        self.said[place.thread].put_nowait(text)
        return Message(place.channel, uuid.uuid4().hex, ITSELF, text, datetime.now(UTC), place.thread, own=True)

    async def whisper(self, place, person_id, text, key):
        """Nothing that is timed is answered in private."""

    async def ask(self, channel, text):
        admin, now, key = Person("person0", "person0"), datetime.now(UTC), uuid.uuid4().hex
        await (await self.receive)(Message(channel, key, admin, text, now, thread=key, addressed=True))
        said = await asyncio.wait_for(self.said[key].get(), 60)
        assert not any(words in said for words in ("went wrong", "I could not", "I cannot")), said


async def report(way, feature, use, times=10):
    waits = []
    for _ in range(times + 1):
        began = time.perf_counter()
        await use()
        waits.append(1000 * (time.perf_counter() - began))
    figures = {"p50_ms": round(statistics.median(waits[1:])), "most_ms": round(max(waits[1:]))}
    print(json.dumps({"way": way, "feature": feature, **figures}), flush=True)


async def time_chat(hearth, talker, talk):
    channel, _ = await Directory(hearth.parts.database).one_for_operator("large")
    for form in map(str.strip, IN_CHAT.split("|")):
        await report("chat", form, lambda form=form: talker.ask(channel, form.format(words=talk.sentence(3))))


async def time_commands(home, talk):
    commands = Commands(home)
    commands.env["HEARTH_HOME"] = str(home)

    async def run(form):
        arguments = [word.format(words=talk.sentence(3)) for word in form.split()]
        assert await (await commands.spawn(*arguments, stdout=DEVNULL, stderr=DEVNULL)).wait() == 0, form

    for form in map(str.strip, COMMANDS.split("|")):
        await report("command line", form, lambda form=form: run(form), times=1)


async def time_api(way, call, talk):
    async def remember():
        stored = await call("memory_store", content=talk.sentence(8), project="large")
        await call("memory_get", memory_id=stored["id"])
        await call("memory_update", memory_id=stored["id"], content=talk.sentence(8))
        await call("memory_delete", memory_id=stored["id"])

    async def work():
        session = (await call("session_start", project="large", topic=talk.sentence(2)))["session_id"]
        await call("session_reflect", session_id=session, threads=[{"text": talk.sentence(5)}])
        await call("session_close", session_id=session, summary=talk.sentence(9), resonance="exploration=0.5")

    for name in LISTS.split() + ONLY_IN_REST * (way == "REST"):
        where = {} if name == "project_list" else {"project": "large"}
        await report(way, name, lambda name=name, where=where: call(name, **where))
    for name in ("memory_search", "hearth_context"):
        await report(way, name, lambda name=name: call(name, query=talk.sentence(3), project="large"))
        await report(way, f"{name}, in all channels", lambda name=name: call(name, query=talk.sentence(3)))
    await report(way, "alike", lambda: call("session_resonance_search", resonance="depth=0.4", project="large"))
    await report(way, "loop_open", lambda: call("loop_open", text=talk.sentence(5), project="large"))
    await report(way, "store, get, update and delete a memory", remember)
    await report(way, "start, reflect on and close a session", work)


async def main():
    options, talker = size_and_home(__doc__), Talker()
    async with FakeModel() as model:
        routed = {"model": "openai/fake", "model_base_url": f"{model.url}/v1"}
        async with large_install(**options, adapter=talker, **routed) as (hearth, talk):
            settings = hearth.parts.settings
            world = SimpleNamespace(hearth=hearth, url=settings.console_url)
            channels = [channel.id for channel, _ in await Directory(hearth.parts.database).for_operator(None)]
            token = await token_for(world, "large", *channels[:99])
            gc.freeze()
            for way, connect in {"REST": over_rest, "MCP": over_mcp}.items():
                async with connect(world, token) as call:
                    await time_api(way, call, talk)
            serving = asyncio.create_task(hearth.run())
            await time_chat(hearth, talker, talk)
            await cancel([serving])
            await time_commands(settings.home, talk)


if __name__ == "__main__":
    uvloop.run(main())
