"""Runs the `hearth` command in a fork of a process that has done its imports, which saves seconds each time."""

import asyncio
import multiprocessing
import os
import sys
import traceback

PRELOADED = [
    "hearth.cli.running",
    "hearth.cli.curating",
    "hearth.cli.transfer",
    "hearth.agent.gateway",
    "hearth.tools.connections",
    "tests.forked",
]
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(PRELOADED)


class Fork:
    """Behaves as asyncio's processes do. `streams` are the files for standard input, output and error."""

    def __init__(self, arguments, environment, folder, streams):
        self._process = CONTEXT.Process(target=_main, args=(arguments, environment, folder, streams))
        self._process.start()
        self.kill = self._process.kill

    @property
    def returncode(self):
        return self._process.exitcode

    def send_signal(self, number):
        os.kill(self._process.pid, number)

    async def wait(self):
        await asyncio.to_thread(self._process.join)
        return self.returncode


def _main(arguments, environment, folder, streams):
    from hearth.cli import main

    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND), number)
    sys.argv, sys.stdin = ["hearth", *map(str, arguments)], open(0, closefd=False)  # noqa: SIM115
    try:
        main()
    except Exception:
        traceback.print_exc()
        sys.exit(1)
