"""A backup is a zip: the database, the files of HEARTH_HOME that go with it, and copies of the settings."""

import zipfile
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO

from sqlalchemy import text

from hearth.archive import MOST_COMPRESSED, ODDLY_PACKED, READ_ERRORS, is_plainly_packed, read_member
from hearth.errors import HearthError
from hearth.governance.audit import OPERATOR, Audit
from hearth.settings import Settings
from hearth.storage import dump, programs
from hearth.storage.database import database_url, open_database

ANALYZE = text("ANALYZE")
DATABASE = "database.dump"
AT_HOME = ("audit/key", "audit/checkpoint-*.json", "mcp.json", "constitution.yaml")
# They may name the old machine's folders and database, so they come back for the operator to look over.
SETTINGS = "restored-settings"
LARGEST_SETTINGS = 100 * 2**20  # bytes, of all but the database; they are held in memory
NAMED_FILES = ("policy_model", "constitution", "mcp_config", "litellm_config")


async def back_up(settings: Settings, out: IO[bytes]) -> None:
    tools = await programs.postgres(settings.cache)
    async with open_database(settings) as database, database_url(settings) as url:
        await Audit(settings).record(database, "backup", None, OPERATOR, None)
        with zipfile.ZipFile(out, "w", strict_timestamps=False) as archive:
            # Before the database, or the audit log's checkpoint could be ahead of it.
            for name, path in _files(settings).items():
                archive.write(path, name)
            with archive.open(DATABASE, "w", force_zip64=True) as member:
                await dump.dump(tools, url, member)


def _files(settings: Settings) -> dict[str, Path]:
    home = settings.home
    found = {str(path.relative_to(home)): path for pattern in AT_HOME for path in home.glob(pattern)}
    named = {f"{name}{path.suffix}": path for name in NAMED_FILES if (path := getattr(settings, name))}
    return found | {
        f"{SETTINGS}/{name}": path for name, path in (named | {"env": Path(".env")}).items() if path.is_file()
    }


async def restore(settings: Settings, path: Path) -> list[Path]:
    """Return the settings' files. If it fails, the database is still empty, and it can be run again."""
    with _checked(path) as archive:
        tools = await programs.postgres(settings.cache)
        patterns = (*AT_HOME, f"{SETTINGS}/[!.]*")
        names = [name for name in archive.namelist() if any(map(PurePosixPath(name).full_match, patterns))]
        files = {settings.home / name: read_member(archive, name) for name in names}
        key = settings.home / "audit/key"
        async with database_url(settings) as url:
            await dump.make_ready(url)
            if key in files and key.exists() and key.read_bytes() != files[key]:
                raise HearthError(f"{key} is another install's audit key.", "Restore into a new HEARTH_HOME.")
            for target, content in files.items():
                _put(settings.home, target, content)
            with archive.open(DATABASE) as member:
                await dump.restore(tools, url, member)
            async with open_database(settings) as database:
                await database.run(ANALYZE)
                await Audit(settings).record(database, "restore", None, OPERATOR, None)
    return [target for target in files if target.parent.name == SETTINGS]


def _checked(path: Path) -> zipfile.ZipFile:
    with path.open("rb") as file, suppress(*READ_ERRORS, ValueError), zipfile.ZipFile(file) as archive:
        if DATABASE in archive.namelist():
            _check_sizes(path, archive)
            if archive.testzip() is None:
                return zipfile.ZipFile(path)
    raise HearthError(f"{path} is damaged, or is not a backup.", "`hearth import` reads exports.")


def _check_sizes(path: Path, archive: zipfile.ZipFile) -> None:
    fix, whole = "Restore a zip as `hearth backup` wrote it.", sum(one.file_size for one in archive.infolist())
    if not all(map(is_plainly_packed, archive.infolist())):
        raise HearthError(f"{path} {ODDLY_PACKED}.", fix)
    if whole - archive.getinfo(DATABASE).file_size > LARGEST_SETTINGS:
        raise HearthError(f"{path} holds more than {LARGEST_SETTINGS // 2**20} MB besides the database.", fix)
    if whole > MOST_COMPRESSED * path.stat().st_size:
        raise HearthError(f"{path} unpacks to more than {MOST_COMPRESSED} times its size.", fix)


def _put(home: Path, target: Path, content: bytes) -> None:
    for folder in (home, target.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if target.exists() and target.read_bytes() != content:
        target.replace(target.with_name(f"{target.name}.before-restore"))
    target.touch(mode=0o600)
    target.write_bytes(content)
