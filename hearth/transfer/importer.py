"""`hearth import`: works out what it has been given, and streams it into memory. It calls no model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from hearth.amounts import quantity
from hearth.archive import READ_ERRORS, Archive, open_archive
from hearth.documents.converter import Converter
from hearth.documents.kinds import Unreadable
from hearth.events import Channel
from hearth.governance import audit
from hearth.governance.audit import THE_OPERATOR
from hearth.memory import erasure, indexer
from hearth.memory.directory import DEFAULT_CHANNEL, Directory, local_channel, only_one
from hearth.settings import Settings
from hearth.storage.database import Database
from hearth.transfer import documents
from hearth.transfer.documents import Document
from hearth.transfer.projects import Projects
from hearth.transfer.reading import contents_of
from hearth.transfer.records import Record
from hearth.transfer.writer import RecordWriter

MOST_PROJECTS_SHOWN = 20


@dataclass
class Tally:
    read: int = 0
    stored: int = 0  # new, or newer than what was there
    documents: int = 0
    documents_stored: int = 0
    documents_forgotten: int = 0  # and so not read again
    problems: int = 0

    def __post_init__(self) -> None:
        # How much is new in each. It is no field, because those go to the audit log, which holds no text.
        self.projects: dict[Channel, int] = {}

    def __str__(self) -> str:
        messages, documents = quantity(self.read, "messages"), quantity(self.documents, "documents")
        parts = [f"{messages} read, {self.stored:,} new."] if self.read or not self.documents else []
        parts += [f"{documents}, {self.documents_stored:,} new or changed."] * bool(self.documents)
        if self.documents_forgotten:
            parts.append(f"{self.documents_forgotten:,} stay forgotten; give one another name to import it anyway.")
        if filled := [f"{project.title} ({new:,} new)" for project, new in self.projects.items()]:
            more = [f"and {len(filled) - MOST_PROJECTS_SHOWN:,} more"] * (len(filled) > MOST_PROJECTS_SHOWN)
            parts.append(f"Projects: {', '.join(filled[:MOST_PROJECTS_SHOWN] + more)}.")
        return " ".join([*parts, *[f"Problems: {self.problems:,}."] * bool(self.problems)])


class Importer:
    """Every batch commits by itself and storing twice changes nothing, so an import is resumed by running it again."""

    def __init__(
        self,
        database: Database,
        settings: Settings,
        report: Callable[[str], None] = print,
        progress: Callable[[Tally], None] = lambda _: None,
        uploaded_to: Path | None = None,  # a folder that is no part of a document's identity
    ) -> None:
        self._database = database
        self._uploaded_to = uploaded_to
        self._directory = Directory(database, importing=True)
        self._converter = Converter(settings)
        self._writer = RecordWriter(database, self._directory)
        self._report, self._progress = report, progress
        self._tally = Tally()
        self._audit = audit.Audit(settings)
        self._projects = Projects(database, self._audit, self._problem)

    async def run(self, path: Path, to: str | None = None) -> Tally:
        """`to` names the channel for documents, and the project for transcripts."""
        try:
            with open_archive(path, self._problem) as archive:
                if not archive.names and not self._tally.problems:
                    self._problem(f"{path}: there is nothing in it.")
                for found in contents_of(archive, self._problem):
                    await (self._file(archive, found, to) if isinstance(found, str) else self._store(found, to))
            await self._writer.finish()
        finally:
            await self._writer.abandon()
            await self._converter.close()
        self._count()
        new = {project: self._writer.stored_in[scope] for project, scope in self._projects.used.items()}
        self._tally.projects = dict(sorted(new.items(), key=lambda item: -item[1]))
        await erasure.apply_retention(self._database, self._audit)
        await indexer.tidy(self._database, after=self._tally.stored)
        return self._tally

    def _problem(self, message: str) -> None:
        self._tally.problems += 1
        self._report(message)

    def _count(self) -> None:
        self._tally.read, self._tally.stored = self._writer.read, self._writer.stored
        self._progress(self._tally)

    async def _file(self, archive: Archive, name: str, documents_to: str | None) -> None:
        try:
            await self._document(archive, name, documents_to)
        except Unreadable as error:
            archive.problem(name, "", error.cause)
        except READ_ERRORS as error:
            archive.unreadable(name, "", error)

    async def _store(self, record: Record, project_name: str | None) -> None:
        if record.folder is not None:
            if not (project := await self._projects.choose(record.folder, project_name)):
                return
            record = replace(record, channel=project)
        await self._writer.add(record)
        if self._writer.read % 1000 == 0:
            self._count()

    async def _document(self, archive: Archive, name: str, channel_name: str | None) -> None:
        self._tally.documents += 1
        documents.check(name, archive.size(name))
        content, scope = archive.read(name), await self._directory.scope(await self._channel(channel_name))
        # By its whole path, so that another folder's README.md is another document.
        document = Document(documents.id_for(self._source_of(archive.where(name))), name, content, THE_OPERATOR)
        outcome = await documents.save(self._database, self._directory, self._converter, scope, document)
        self._tally.documents_forgotten += outcome == "forgotten"
        self._tally.documents_stored += outcome == "stored"
        self._count()

    def _source_of(self, path: Path) -> bytes:
        return bytes(path.relative_to(self._uploaded_to) if self._uploaded_to else path.resolve())

    async def _channel(self, name: str | None) -> Channel:
        found = await self._directory.for_operator(name) if name else []
        return only_one(name, found)[0] if name and found else local_channel(name or DEFAULT_CHANNEL)
