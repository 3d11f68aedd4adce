"""Real processes, with the embedded Postgres and Temporal, and kill -9."""

import asyncio
import json
import os
import random
import re
import signal
import socket
from collections import Counter
from contextlib import suppress
from itertools import pairwise

import psutil
import pytest

from hearth.settings import Settings
from hearth.storage import programs
from hearth.storage.embedded_temporal import EmbeddedTemporal
from tests.fakes.model import Call, Search
from tests.fakes.platform import free_port
from tests.harness import World, kill, until
from tests.only import on_slack
from tests.tooling import Desk

pytestmark = [pytest.mark.slow, on_slack]


@pytest.fixture
def embedded(platform, model, commands):
    platform.may_mention, platform.speed = True, 50
    commands.env |= model.env
    (commands.folder / "home").mkdir()
    return World(platform, model, commands.embedded_url)


def mentions(platform, asked):
    return [said.text for said in platform.posts(asked) if said.mentions]


def kill_server(commands, name):
    if pid := commands.pid_of(name):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


async def test_temporal_starts_only_for_work_and_a_crash_repeats_no_finished_call(embedded, platform, model, commands):
    channel = await platform.channel()
    server = await commands.serve(platform)
    await embedded.ask(channel)
    assert not (commands.folder / "home/temporal").exists()

    model.script(Search("one"), [asyncio.Event()], "Done")
    asked = await platform.say(channel, "@hearth task: do it")
    await until(lambda: len(model.requests) == 3, 60)
    await kill(server)
    kill_server(commands, "temporal")
    await until(lambda: not commands.pid_of("temporal"))
    with socket.create_server(("127.0.0.1", int((commands.folder / "home/temporal/port").read_text()))):
        server = await commands.serve(platform)
        assert await until(lambda: mentions(platform, asked), 60) == ["Done"]
    assert [len(request.results) for request in model.requests[1:]] == [0, 1, 1]

    await commands.stop()
    assert (server.returncode, commands.pid_of("temporal"), commands.pid_of("postgres")) == (0, None, None)


async def test_temporal_runs_with_its_version_check_off(embedded, commands):
    setting, program = "frontend.enableServerVersionCheck", await programs.temporal(Settings().cache)
    async with EmbeddedTemporal(commands.folder / "home", program).shared():
        arguments = psutil.Process(commands.pid_of("temporal")).cmdline()
    assert ("--dynamic-config-value", f"{setting}=false") in pairwise(arguments)
    is_known = setting.encode() in program.read_bytes()
    assert is_known, "this release has no such setting"


async def test_a_worker_with_no_token_does_the_work(embedded, platform, model, commands, temporal):
    commands.env["HEARTH_TEMPORAL_ADDRESS"] = temporal
    channel = await platform.channel()
    await commands.serve(platform, HEARTH_TASKS_AT_ONCE="0")
    await embedded.answered(asked := await platform.say(channel, "@hearth task: do it"))
    await asyncio.sleep(3)
    assert model.requests == []
    await commands.work()
    assert await until(lambda: mentions(platform, asked), 60) == ["PONG"]
    assert not (commands.folder / "home/temporal").exists()


async def test_the_terminal_waits_for_its_task_and_leaves_nothing_running(embedded, model, commands):
    model.reply = "The result"
    assert (await commands.ok("chat", typed="task: do it\n")).rstrip().endswith("Write the result\n\nThe result")
    assert (commands.pid_of("temporal"), commands.pid_of("postgres")) == (None, None)


async def test_the_doctor_names_what_is_wrong_with_a_cluster(platform, hearth, temporal):
    for settings, said in [
        ({"ADDRESS": temporal}, "has the namespace default"),
        ({"ADDRESS": temporal, "NAMESPACE": "other"}, "no such namespace"),
        ({"ADDRESS": temporal, "API_KEY": "sent-over-tls-only"}, "could not be reached"),
        ({"ADDRESS": f"127.0.0.1:{free_port()}"}, "could not be reached"),
        ({"ADDRESS": "https://example.com"}, "a host and a port"),
        ({"TLS": "true"}, "HEARTH_TEMPORAL_ADDRESS is not set"),
    ]:
        _, out, _ = await hearth.run("doctor", **{f"HEARTH_TEMPORAL_{name}": value for name, value in settings.items()})
        assert said in out


@pytest.mark.heavy
@pytest.mark.timeout(900)
async def test_a_hundred_tasks_report_once_whatever_is_killed(embedded, platform, model, commands):
    chance, jobs = random.Random(int(os.environ.get("CHAOS_SEED", "1"))), []

    def reply(request):
        """Search, take a note if the number says so, and report."""
        jobs.append(job := int(re.search(r"job (\d+)", request.question)[1]))
        moves = [Search("anything"), *[Call("desk_note", {"job": job})] * (job % 4 == 0), f"result {job}"]
        return [chance.uniform(0.2, 2), moves[len(request.results)]]

    model.reply = reply
    model.usage = lambda: {"prompt_tokens": len(jobs), "completion_tokens": 1, "total_tokens": len(jobs) + 1}
    channels = [await platform.channel() for _ in range(10)]
    running = {"serve": await commands.serve(platform), "one": await commands.work(), "two": await commands.work()}
    desk = await Desk(commands).add()
    await commands.ok("tools", "safe", "desk")
    for channel in channels:
        await embedded.caught_up(channel)
        await embedded.grant(channel, "granted", tool="desk_note")

    asked = []
    for victim in chance.sample(["serve", "one", "two", "temporal", "postgres"] * 4, 20):
        asked += [await platform.say(chance.choice(channels), f"@hearth task: job {len(asked) + n}") for n in range(5)]
        await asyncio.sleep(chance.uniform(0.5, 5))
        if victim not in running:
            kill_server(commands, victim)
            continue
        await kill(running[victim])
        running[victim] = await (commands.serve(platform) if victim == "serve" else commands.work())

    async def all_have_reported():
        for asking in platform.with_buttons():  # a call that was cut off
            await platform.press(asking, asking.buttons["Deny"], "alice")
        return all(f"result {job}" in mentions(platform, one) for job, one in enumerate(asked))

    await until(all_have_reported, 300)
    await until(lambda: embedded.value("SELECT bool_and(finished) FROM inbox"), 60)
    await until(lambda: embedded.value("SELECT bool_and(state <> 'open') FROM charges"), 60)
    for job, one in enumerate(asked):
        said = platform.answers(one)
        assert (said.count(f"result {job}"), sum(text.startswith("*Task") for text in said)) == (1, 1)
        assert all(text == f"result {job}" or "may or may not" in text for text in mentions(platform, one))
    assert max(Counter(json.dumps(note) for note in desk.notes).values()) == 1

    # Each call's usage is its own number. So it is charged as itself, or else it was cut off and charged in full.
    charges = await embedded.sql("""
        SELECT substring(m.text FROM '\\d+$')::int AS job, c.state, tokens FROM charges c, tasks t, entries m
        WHERE 'task:' || t.id = ANY(accounts) AND m.id = request_id AND tokens > 0""")
    settled = [(row["job"], row["tokens"] - 2) for row in charges if row["state"] == "settled"]
    assert len(set(settled)) == len(settled)
    assert all(jobs[call] == job for job, call in settled)
    unsettled = Counter(jobs) - Counter(job for job, _ in settled)
    assert unsettled <= Counter(row["job"] for row in charges if row["state"] == "cut_off")
    spent = await embedded.value("SELECT sum(tokens) FROM spend WHERE account LIKE 'task:%'")
    assert spent == sum(row["tokens"] for row in charges)
    moves = Counter(row["task"] for row in await embedded.audited("task.step") if row["outcome"] == "moved")
    assert sorted(Counter(moves.values()).items()) == [(2, 75), (3, 25)]
    assert unsettled, "no kill met a model call"
    await commands.ok("audit", "verify")
    print(f"{len(jobs)} calls, {unsettled.total()} cut off; {len(charges)} charges; {len(desk.notes)} notes")
