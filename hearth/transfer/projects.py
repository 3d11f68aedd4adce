"""Chooses the private project that a coding session goes to, and makes it if it is missing."""

import hashlib
import re
import secrets
from collections.abc import Callable
from dataclasses import replace

from sqlalchemy import text

from hearth.errors import HearthError
from hearth.events import Channel
from hearth.governance import audit
from hearth.governance.policy import Scope
from hearth.memory.directory import DEFAULT_CHANNEL, LOCAL, PROJECT, Directory, only_one
from hearth.memory.text import redacted
from hearth.storage.database import Database

LONGEST_NAME = 80
NO_FOLDER = "transcripts"
SHARED = text("""
    SELECT FROM tuples WHERE object IN (:channel, :memory) AND relation NOT IN ('workspace', 'home', 'while_private')
      AND NOT EXISTS (SELECT FROM entries WHERE channel_id = :key AND kind = 'message') LIMIT 1
""")
# Claude Code puts a worktree inside its repository. Codex puts it elsewhere, and keeps only the repository's name.
WORKTREE = re.compile(r"/\.claude/worktrees/.*|^.*/\.codex/worktrees/[^/]+/")


def project_for(folder: str) -> Channel:
    """As it would be made. Half of its id comes from the last folder, so that a namesake's project can be told."""
    parts = _parts(folder)
    digits = _digest(parts[-1] if len(parts) > 1 else "") + _digest("/".join(parts))
    return new_project(_fit(parts[-1]), digits=digits)


async def is_unshared(database: Database, project: Channel, scope: Scope) -> bool:
    """Whether private history may go there unasked: only the operator reads it, or it has some already."""
    is_the_operators = (project.platform, project.workspace) == (PROJECT, LOCAL)
    names = {"channel": scope.channel, "memory": scope.memory, "key": scope.channel_id}
    return is_the_operators and not await database.run(SHARED, **names)


def _parts(folder: str) -> list[str]:
    path = WORKTREE.sub("", folder.replace("\\", "/"))
    path = re.sub(r"^(?://\?/)?([A-Za-z]):", lambda drive: drive[1].lower(), path)
    parts = [part for part in path.split("/") if part] or [NO_FOLDER]
    return ["", *parts] if path.startswith("/") else parts


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:5]


def _fit(name: str) -> str:
    printable = "".join(sign if sign.isprintable() and sign != ":" else " " for sign in redacted(name))
    return " ".join(printable[-LONGEST_NAME:].lstrip("# ").split()) or NO_FOLDER


def new_project(name: str, workspace: str = LOCAL, digits: str = "") -> Channel:
    return Channel(PROJECT, workspace, f"project-{digits or secrets.token_hex(5)}", name, "private", threaded=False)


class Projects:
    def __init__(self, database: Database, log: audit.Audit, problem: Callable[[str], None]) -> None:
        self._database, self._log, self._problem = database, log, problem
        self._directory = Directory(database)
        self._chosen: dict[str, Channel | None] = {}
        self.used: dict[Channel, Scope] = {}

    async def choose(self, folder: str, name: str | None) -> Channel | None:
        """The one with this name, or else the folder's. None if it is archived."""
        if (key := name or folder) not in self._chosen:
            project, scope = await (self._named(name) if name else self._of_folder(folder))
            if is_archived := await self._directory.is_archived(scope):
                self._problem(f"The project {project.title} is archived, so its transcripts are left out.")
            else:
                self.used[project] = scope
            self._chosen[key] = None if is_archived else project
        return self._chosen[key]

    async def _named(self, name: str) -> tuple[Channel, Scope]:
        name = name.lstrip("#")
        found = await self._directory.for_operator(name)
        if projects := [one for one in found if (one[0].platform, one[0].workspace) == (PROJECT, LOCAL)]:
            return only_one(name, projects)
        if found or name.lower() == DEFAULT_CHANNEL:
            raise HearthError(
                f"{name} is a chat channel or a member's project, and transcripts go only into a project of your own.",
                "Name a project, or none to get one for each repository.",
            )
        if _fit(name) != name:
            raise HearthError(
                f"There is no project {name}, and a new one cannot be called that.",
                f"Use up to {LONGEST_NAME} characters, with no colon and single spaces.",
            )
        return await self._make(new_project(name))

    async def _of_folder(self, folder: str) -> tuple[Channel, Scope]:
        project, parts = project_for(folder), _parts(folder)
        if made := await self._directory.find(PROJECT, project.id):
            return made
        # Where `api` is a chat channel or another repository's, this one becomes `work/api`.
        for name in (_fit("/".join(parts[-length:])) for length in range(1, len(parts) + 1)):
            found = await self._directory.for_operator(name)
            for other, scope in found:
                is_namesakes = len(parts) > 1 and other.id[:-5] == project.id[:-5]
                if not is_namesakes and await is_unshared(self._database, other, scope):
                    return other, scope
            if not found and name.lower() != DEFAULT_CHANNEL:
                return await self._make(replace(project, name=name))
        return await self._make(replace(project, name=_fit(f"{project.name} {project.id[-5:]}")))

    async def _make(self, project: Channel) -> tuple[Channel, Scope]:
        scope = await self._directory.scope(project)
        await self._log.record(self._database, "project.create", project, audit.OPERATOR, None)
        return project, scope
