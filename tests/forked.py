"""Runs the `hearth` command in a fork of a process that has done its imports, which saves seconds each time."""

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


def run(arguments, environment, folder, streams):
    """`streams` are the files for standard input, output and error."""
    process = CONTEXT.Process(target=_main, args=(arguments, environment, folder, streams))
    process.start()
    process.join()
    return process.exitcode


def _main(arguments, environment, folder, streams):
    from hearth.cli import main

    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), number)
    sys.argv, sys.stdin = ["hearth", *map(str, arguments)], open(0, closefd=False)  # noqa: SIM115
    try:
        main()
    except Exception:
        traceback.print_exc()
        sys.exit(1)
