"""Runs a command's coroutine, and stops it tidily on a signal."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any

import typer
import uvloop

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run(job: Coroutine[Any, Any, None], *, exit_code_on_signal: int = 130) -> None:
    """The first signal cancels the job, whose clean-up stops the database. Later ones must not cut that short."""

    async def guarded() -> None:
        task = asyncio.create_task(job)
        for number in STOP_SIGNALS:
            if signal.getsignal(number) is not signal.SIG_IGN or number == signal.SIGINT:  # respects nohup
                asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        await task

    try:
        uvloop.run(guarded())
    except asyncio.CancelledError:
        raise typer.Exit(exit_code_on_signal) from None
