"""`hearth demo`."""

import asyncio
import os
import sys
import tempfile
import webbrowser
from contextlib import chdir
from pathlib import Path

from hearth import logs
from hearth.actions import signing_in
from hearth.actions.caller import Operator
from hearth.cli import loop
from hearth.cli.running import listening
from hearth.concurrency import until_first_ends
from hearth.demo import story
from hearth.demo.model import ScriptedModel
from hearth.demo.stage import Stage
from hearth.plugins import platforms
from hearth.settings import Settings, forget_env_file, read
from hearth.tools.web import Network
from hearth.wiring import Hearth, open_hearth
from hearth_admin import server

WORD_EVERY = 0.04  # seconds, so that answers can be seen to stream


def demo(port: int) -> None:
    """Nothing of the real install may reach it: not its database, its tokens, or its .env."""
    cache = {"HEARTH_CACHE": str(Path(given).expanduser().resolve())} if (given := os.getenv("HEARTH_CACHE")) else {}
    forget_env_file()
    for name in list(os.environ):
        if name.lower().startswith(tuple(f"{prefix}_" for prefix in ("hearth", *platforms()))):
            del os.environ[name]
    logs.configure("error")
    with tempfile.TemporaryDirectory(prefix="hearth-demo-") as home, chdir(home):
        os.environ.update(cache, HEARTH_HOME=home, HEARTH_PORT=str(port), HEARTH_MODEL="openai/scripted")
        os.environ.update(HEARTH_AMBIENT_WAIT_SECONDS="0", HEARTH_STALE_HOURS=str(24 * 365))
        loop.run(_show(), exit_code_on_signal=0)


async def _show() -> None:
    model, stage = ScriptedModel(told := story.load()), Stage(told)

    async def no_web(host: str) -> list[str]:
        raise OSError("the demo reaches no other machine")

    async def fill_and_serve(hearth: Hearth) -> None:
        await stage.play(hearth.parts)
        model.pause = WORD_EVERY
        link = await signing_in.link_for(Operator(hearth.parts.governance, settings))
        print(link, flush=True)
        print("Open that link. Ctrl-C ends the demo, and throws its data away.", file=sys.stderr)
        if sys.stdout.isatty() and (sys.platform == "darwin" or os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
            asyncio.get_running_loop().run_in_executor(None, webbrowser.open, link)
        await server.serve(listener, hearth.site(is_demo=True))

    async with model.serving() as address:
        os.environ["HEARTH_MODEL_BASE_URL"] = address
        settings, listener = listening(read(Settings))
        print("Filling a throwaway home with invented talk. It takes about half a minute.", file=sys.stderr)
        async with open_hearth(settings, [stage], Network(no_web), with_console=True) as hearth:
            await hearth.parts.embedder.load()
            await until_first_ends(hearth.run(), fill_and_serve(hearth))
