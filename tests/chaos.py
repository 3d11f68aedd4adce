"""Talk, while each process, the database, the sockets and the model fail in turn. Then a check of what came of it."""

import asyncio
import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress

import asyncpg

from tests.fakes.model import Fail
from tests.harness import World, kill, until

CAP = 20_000  # tokens a day, in the last channel
CAPPED = """SELECT CAST(coalesce(sum(tokens), 0) AS bigint) FROM charges, channels c
    WHERE external_id = $1 AND 'channel:' || c.id = ANY(accounts)"""
CAPPED_NAME = "thrift"  # its talk says so too, by which the model can tell its calls
A_CALL = 1000  # tokens
PAID_CALLS = f"""SELECT count(*), count(*) FILTER (WHERE 'channel:' || c.id = ANY(accounts)) FROM charges, channels c
    WHERE external_id = $1 AND tokens >= {A_CALL}"""
MOST_FAILED = 0.02  # of the questions; the model fails three times running for one in 2,000
DEATHS = ("server 0", "server 1", "worker 0", "worker 1", "database")
FAULTS = (*DEATHS, "dropped socket", "silent socket")


class Chaos:
    def __init__(self, platform, model, commands, seed):
        self.platform, self.model, self.commands = platform, model, commands
        self.talk, self.faults, self.replies = (random.Random(f"{seed} {use}") for use in range(3))
        (commands.folder / "home").mkdir(mode=0o700)
        self.world = World(platform, model, commands.embedded_url)
        self.processes, self.remarks, self.questions, self.tasks = {}, [], [], []
        self.done = Counter()
        platform.speed, platform.may_mention, model.reply = 1000, True, self._reply
        model.usage = {"prompt_tokens": A_CALL - 100, "completion_tokens": 100, "total_tokens": A_CALL}
        commands.env |= platform.env | model.env | {"HEARTH_PORT": "0"}

    async def run(self, events, a_second=80, kinds=FAULTS, crowd=0):
        """`crowd` more questions come to the capped channel before each fault, or a short run would not spend it."""
        self.channels = [await self.platform.channel(name=name) for name in [None] * 19 + [CAPPED_NAME]]
        for name in DEATHS[:4]:
            await self._start(name)
        await until(lambda: len(self.platform.live_sockets) == 2, 120)
        for channel in self.channels:
            await self.world.caught_up(channel)
        await self.commands.ok("budget", "set", "--channel", self.channels[-1], "--daily-tokens", str(CAP))
        began, rounds = time.monotonic(), max(1, events // 3000)
        faults = [fault for _ in range(rounds) for fault in self.faults.sample(kinds, len(kinds))]
        due = {events * (number + 1) // (len(faults) + 1): fault for number, fault in enumerate(faults)}
        for number in range(events):
            if number in due:
                for _ in range(crowd):
                    self.questions.append(await self.platform.say(self.channels[-1], "@hearth and what else?"))
                await self._break(due[number])
            await self._act(number)
            await asyncio.sleep(1 / a_second)
        self.platform.faults.clear()
        with suppress(AssertionError):
            await until(self._is_settled, 180)
        wrong = await self._wrong()
        if (await self.commands.run("audit", "verify"))[0]:
            wrong["audit"] = "does not verify"
        self.done["tokens under the cap"] = await self.world.value(CAPPED, self.channels[-1])
        self.done["tokens served under the cap"] = A_CALL * self._served_under_the_cap()
        return {"seconds": round(time.monotonic() - began), **self.done, "wrong": wrong}

    async def _start(self, name):
        self.processes[name] = await self.commands.start("serve" if "server" in name else "worker")

    async def _break(self, fault):
        self.done["faults"] += 1
        if fault == "database":
            if pid := self.commands.pid_of("postgres"):
                os.kill(pid, self.faults.choice([signal.SIGINT, signal.SIGQUIT]))  # the second is a crash
        elif fault in self.processes:
            await kill(self.processes[fault])
            await self._start(fault)
        else:
            await (self.platform.reconnect() if fault == "dropped socket" else self.platform.go_silent())

    def _reply(self, request):
        chance = self.replies.random()
        return Fail(500) if chance < 0.05 else ["PO", ConnectionError] if chance < 0.08 else ["PO", chance * 1.5, "NG"]

    async def _act(self, number):
        talk, platform = self.talk, self.platform
        chance, channel = talk.random(), talk.choice(self.channels)
        if chance < 0.05:
            self.done["questions"] += 1
            self.questions.append(await platform.say(channel, f"@hearth what of remark {number}?"))
            if talk.random() < 0.2:
                platform.fail("post", talk.choice(["429", "500", "lost"]))
        elif chance < 0.054 and channel != self.channels[-1]:
            self.done["tasks"] += 1
            self.tasks.append(await platform.say(channel, f"@hearth task: look into remark {number}"))
        elif chance < 0.08 and self.remarks:
            await platform.edit(talk.choice(self.remarks[-200:]), f"edited at {number}")
        elif chance < 0.1 and self.remarks:
            await platform.delete(self.remarks.pop(-talk.randint(1, min(200, len(self.remarks)))))
        else:
            text = f"remark {number}" + f" in {CAPPED_NAME}" * (channel == self.channels[-1])
            self.remarks.append(await platform.say(channel, text, talk.choice(["alice", "bob"])))

    async def _is_settled(self):
        await asyncio.sleep(2)
        with suppress(OSError, asyncpg.PostgresError, asyncpg.InterfaceError):
            return not await self._wrong()

    def _served_under_the_cap(self):
        return sum(CAPPED_NAME in request.text for request in self.model.served)

    async def _against_the_models_count(self):
        """By calls, since in a sum one that was cut off, and charged in full, would hide several that were free."""
        served = len(self.model.served), self._served_under_the_cap()  # first, as a charge comes before its call
        [paid] = await self.world.sql(PAID_CALLS, self.channels[-1])
        return {
            "served and not charged": [pair for pair in zip(served, paid, strict=True) if pair[0] > pair[1]],
            "served over the cap": [tokens] if (tokens := A_CALL * served[1]) > CAP else [],
        }

    async def _wrong(self):
        platform, world = self.platform, self.world
        rows = await world.sql(
            "SELECT external_id, text FROM entries WHERE kind = 'message' AND NOT (deleted OR own OR addressed)"
        )
        stored, said = dict(rows), {one.id: one.text for one in self.remarks}
        answers = [platform.answers(one) for one in self.questions if one.channel != self.channels[-1]]
        failed = [posts for posts in answers if posts and not posts[0].startswith("PONG")]
        found = {
            "lost or stale": [key for key, text in said.items() if stored.get(key) != text],
            "not erased": list(stored.keys() - said.keys()),
            "unanswered": [
                one.id for one in self.questions if not platform.posts(one) and one.channel != self.channels[-1]
            ],
            "answered with a failure": failed if len(failed) > MOST_FAILED * len(answers) else [],
            "doubled": [one.id for one in self.questions if len(platform.posts(one)) > 1],
            "drafts left": [text for text in platform.all_answers() if text.endswith("▍")],
            "tasks": [
                platform.answers(one)
                for one in self.tasks
                if [post.mentions for post in platform.posts(one)] != [None, "alice"]
            ],
            "unfinished": [row[0] for row in await world.sql("SELECT message_id FROM inbox WHERE NOT finished")],
            "over the cap": [spent] if (spent := await world.value(CAPPED, self.channels[-1])) > CAP else [],
            **await self._against_the_models_count(),
            "died": [name for name, process in self.processes.items() if process.returncode is not None],
            "against the platform's rules": platform.violations + platform.notified + platform.fetched,
        }
        return {what: which[:10] for what, which in found.items() if which}
