"""Gets the text out of a file."""

import asyncio
import base64
import json
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress

from bs4.dammit import UnicodeDammit

from hearth.documents.kinds import LONGEST_DOCUMENT, Unreadable
from hearth.settings import Settings

PATIENCE = {"audio": 3600}  # seconds
USUAL_PATIENCE = 180
IDLE = 30  # seconds until the worker, which takes 200 MB, is let go
WITHHELD = ("_TOKEN", "_KEY", "_SECRET", "_PASSWORD", "DATABASE_URL")  # the worker has no use for hearth's secrets


class Converter:
    """Call `close` when done. Each method raises Unreadable."""

    def __init__(self, settings: Settings) -> None:
        self._options = {"speech_model": settings.speech_model, "models": str(settings.cache / "models")}
        self._worker: Process | None = None
        self._turn = asyncio.Lock()
        self._idle: asyncio.TimerHandle | None = None

    async def text(self, kind: str, content: bytes) -> str:
        text = await asyncio.to_thread(_decode, content) if kind == "text" else await self._ask(kind, content)
        if len(text) > LONGEST_DOCUMENT:
            raise Unreadable(f"it holds more than {LONGEST_DOCUMENT:,} characters")
        if not text.strip():
            raise Unreadable(
                {"audio": "no speech was found in it", "pdf": "it has no text; it may be a scan"}.get(
                    kind, "it is empty"
                )
            )
        return text

    async def small_jpeg(self, image: bytes) -> bytes:
        return base64.b64decode(await self._ask("image", image))

    async def close(self) -> None:
        if worker := self._dismiss():
            await worker.wait()

    def _dismiss(self) -> Process | None:
        worker, self._worker = self._worker, None
        if self._idle:
            self._idle.cancel()
        if worker:
            with suppress(ProcessLookupError):
                worker.kill()
        return worker

    async def _ask(self, kind: str, content: bytes) -> str:
        async with self._turn:
            if self._idle:
                self._idle.cancel()
            try:
                async with asyncio.timeout(PATIENCE.get(kind, USUAL_PATIENCE)):
                    reply = await self._exchange({"kind": kind, "size": len(content), **self._options}, content)
            except BaseException as error:
                await self.close()
                if isinstance(error, OSError | ValueError):  # it timed out, or died
                    raise Unreadable("it takes too much time or memory to read") from error
                raise
            self._idle = asyncio.get_running_loop().call_later(IDLE, self._dismiss)
        if "problem" in reply:
            raise Unreadable(reply["problem"])
        return reply["text"]

    async def _exchange(self, request: dict[str, object], content: bytes) -> dict[str, str]:
        if self._worker is None or self._worker.returncode is not None:
            env = {name: value for name, value in os.environ.items() if not name.upper().endswith(WITHHELD)}
            self._worker = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "hearth.documents.worker"),
                stdin=PIPE,
                stdout=PIPE,
                stderr=DEVNULL,  # parsers quote what they trip over
                env=env | {"OPENBLAS_NUM_THREADS": "1"},
                limit=16 * LONGEST_DOCUMENT,
            )
        assert self._worker.stdin
        assert self._worker.stdout
        self._worker.stdin.write(json.dumps(request).encode() + b"\n" + content)
        await self._worker.stdin.drain()
        reply: dict[str, str] = json.loads(await self._worker.stdout.readline())
        return reply


def _decode(content: bytes) -> str:
    text = UnicodeDammit(content, user_encodings=["utf-8"]).unicode_markup or ""
    if "\0" in text:
        raise Unreadable(
            f"it has a NUL byte on line {text.count(chr(10), 0, text.index(chr(0))) + 1}, so it is not text"
        )
    return text
