"""Importing into memory, and exporting it."""

import asyncio
import shutil
import tempfile
from pathlib import Path, PureWindowsPath

from fastapi import Response
from starlette.datastructures import UploadFile

from hearth.actions import transferring
from hearth.actions.caller import Caller
from hearth.documents.kinds import LARGEST_FILE
from hearth.errors import HearthError
from hearth.memory.text import storable
from hearth.transfer import exporter
from hearth.transfer.importer import Tally
from hearth_admin.console.visit import Page, Visit, download
from hearth_admin.console.work import Work

IMPORT = "/memory/transfer/import"
LARGEST_EXPORT, MOST_PROBLEMS = 2**30, 100
OUTCOMES = {
    "stored": "It is in memory now.",
    "unchanged": "It is in memory already.",
    "forgotten": "A document of that name was forgotten, and stays so. Give it another name to add it anyway.",
}
router = Page()


def largest_upload(caller: Caller) -> int:
    """In bytes, with room for the rest of the form."""
    return (LARGEST_EXPORT if caller.is_operator else LARGEST_FILE) + 2**16


@router.shows("/memory/transfer")
async def show(visit: Visit) -> Response:
    room = await visit.room()
    return await visit.page(
        "transfer",
        room=room,
        tab="transfer",
        work=visit.works.latest(visit.sign_in.id, "import"),
        largest=largest_upload(visit.caller) // 2**20,
        may_write=visit.caller.is_operator or (room and await room.may("can_write")),
        may_export=room and await room.may("can_export"),
    )


@router.shows("/memory/export")
async def export(visit: Visit) -> Response:
    room, form = await visit.named_room(), visit.get("format", ("jsonl", "csv"))
    writer = exporter.csv_writer if form == "csv" else exporter.json_writer
    return download(exporter.in_chunks(await transferring.export(room), writer), room.channel.title, form)


@router.takes(IMPORT)
async def upload(visit: Visit) -> Response:
    caller, room, file = visit.caller, await visit.room(), visit.form.get("file")
    name = PureWindowsPath(storable(file.filename or "")).name if isinstance(file, UploadFile) else ""
    if not isinstance(file, UploadFile) or not name.strip(". ") or len(name.encode()) > 255:
        raise HearthError("Choose a file, with a name of up to 255 bytes.")
    if caller.is_operator:
        folder = tempfile.TemporaryDirectory(prefix="upload-", dir=visit.settings.home)  # removed once nothing needs it
        await asyncio.to_thread(_copy, file, Path(folder.name, name))

        async def job(work: Work) -> None:
            with folder:
                await _import(caller, Path(folder.name, name), room.channel.ref if room else None, work)
    else:
        room, content = await visit.named_room(), await file.read()

        async def job(work: Work) -> None:
            work.status = f"Reading {name}…"
            work.status = OUTCOMES[(await transferring.add_document(room, visit.site.kit.converter, name, content))[1]]

    visit.works.start(visit.sign_in.id, "import", job)
    return visit.done()


def _copy(file: UploadFile, path: Path) -> None:
    with path.open("wb") as copy:
        shutil.copyfileobj(file.file, copy)


async def _import(caller: Caller, path: Path, documents_to: str | None, work: Work) -> None:
    def unplaced(words: str) -> str:
        return words.replace(f"{path.parent}/", "")

    def report(problem: str) -> None:
        work.lines += [unplaced(problem)] * (len(work.lines) < MOST_PROBLEMS)

    def progress(tally: Tally) -> None:
        work.status = str(tally)

    try:
        tally = await transferring.import_all(caller, path, documents_to, report, progress, is_upload=True)
    except HearthError as error:
        raise HearthError(unplaced(error.cause), error.fix) from error
    work.status, work.has_failed = str(tally), bool(tally.problems)
