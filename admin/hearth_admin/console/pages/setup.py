"""First run: a checklist, with what the doctor finds now."""

import asyncio
import json
import sys
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress

from fastapi import Response

from hearth.plugins import platforms
from hearth.settings import environment_as_given
from hearth_admin.console.visit import Page, Visit
from hearth_admin.console.work import Work

PATIENCE = 300  # seconds
router = Page()


@router.shows("/setup")
async def show(visit: Visit) -> Response:
    visit.caller.require_operator()
    if visit.works.latest(visit.sign_in.id, "doctor") is None:
        visit.works.start(visit.sign_in.id, "doctor", _examine)
    connected = await visit.site.kit.readiness()
    return await visit.page(
        "setup",
        work=visit.works.latest(visit.sign_in.id, "doctor"),
        platforms={name: (one.how_to_connect, connected.get(name)) for name, one in platforms().items()},
        has_memory=any(one.channel.kind != "direct" for one in await visit.known()),
    )


@router.takes("/setup/check")
async def check(visit: Visit) -> Response:
    visit.caller.require_operator()
    visit.works.start(visit.sign_in.id, "doctor", _examine)
    return visit.done()


async def _examine(work: Work) -> None:
    """In a process of its own, which reads .env as it is now, and takes what it loads with it when it ends."""
    work.status, environment = "Checking…", environment_as_given() | {"PYTHONUNBUFFERED": "1"}
    command = sys.executable, "-P", "-m", "hearth", "doctor", "--json"
    doctor = await asyncio.create_subprocess_exec(*command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, env=environment)
    assert doctor.stdout
    assert doctor.stderr
    try:
        async with asyncio.timeout(PATIENCE):
            complaint = asyncio.create_task(doctor.stderr.read())
            async for line in doctor.stdout:
                work.lines.append(json.loads(line))
            last_words = (await complaint).decode(errors="replace").strip().rpartition("\n")[2]
    finally:
        with suppress(ProcessLookupError):
            doctor.terminate()
        await doctor.wait()
    failed = sum(not finding["ok"] for finding in work.lines)
    work.has_failed = bool(failed) or not work.lines
    work.status = f"Checks that failed: {failed}." if failed else "Every check passed." if work.lines else last_words
