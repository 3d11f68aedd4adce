"""Projects: memory with no chat behind it. One is private to its maker and whomever they add."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import text

from hearth.actions.caller import Caller, Room
from hearth.errors import Conflict, HearthError
from hearth.governance import tuples
from hearth.governance.fga.evaluator import Fact
from hearth.memory.directory import LOCAL, PROJECT
from hearth.memory.text import redacted
from hearth.storage.database import Queries
from hearth.transfer.projects import LONGEST_NAME, new_project

LONGEST_DESCRIPTION, MOST_EACH = 2000, 500

ONE_AT_A_TIME = text("SELECT pg_advisory_xact_lock(hashtext('hearth'), hashtext('projects'))")
MAKE = text(f"""
    WITH workspace AS (
        INSERT INTO workspaces (platform, external_id) VALUES (:platform, :workspace)
        ON CONFLICT (platform, external_id) DO UPDATE SET platform = excluded.platform RETURNING id
    )
    INSERT INTO channels (workspace_id, platform, external_id, name, description, kind, threaded, first_seen_at)
    SELECT id, '{PROJECT}', :id, :name, :description, 'private', false, now() FROM workspace RETURNING id
""")
# A member's own, or with no subject the operator's.
THEIRS = text(f"""
    SELECT c.id, lower(name) = lower(:name) AS is_taken FROM channels c JOIN workspaces w ON w.id = workspace_id
    WHERE c.platform = '{PROJECT}'
      AND CASE WHEN CAST(:subject AS text) IS NULL THEN w.platform = '{LOCAL}' ELSE EXISTS (
        SELECT FROM tuples WHERE (object, relation, subject) = ('channel:' || c.id, 'member', :subject)) END
""")
CHANGE = text("""
    UPDATE channels SET name = coalesce(:name, name), description = nullif(coalesce(:description, description), ''),
        archived = coalesce(:archived, archived) WHERE id = :channel
""")
ABOUT = text("SELECT id, description, archived FROM channels WHERE id = ANY(:channels)")


@dataclass(frozen=True)
class About:
    description: str | None
    is_archived: bool


async def about(caller: Caller, keys: Iterable[int]) -> dict[int, About]:
    return {key: About(*fields) for key, *fields in await caller.database.run(ABOUT, channels=list(keys))}


async def create(caller: Caller, name: str, description: str = "") -> Room:
    verdict, name, description = await caller.may_make_projects(), _name(name), _description(description)
    where = caller.workspace
    home = {"platform": where.platform if where else LOCAL, "workspace": where.id if where else LOCAL}
    channel = new_project(name, home["workspace"])
    await _refuse_a_channels_name(caller, name)
    async with caller.database.transaction() as transaction:
        if await _count_unless_taken(transaction, caller, name) >= MOST_EACH:
            raise HearthError(f"One person can have up to {MOST_EACH} projects.")
        [[key]] = await transaction.run(MAKE, **home, id=channel.id, name=name, description=description or None)
        roles = ("member", "manager") if where else ()
        await tuples.add(transaction, [Fact(tuples.person(caller.person.id), one, f"channel:{key}") for one in roles])
        await tuples.add(transaction, caller.rights_to_new(f"memory:{key}"))
        await caller.record(transaction, "project.create", verdict, channel)
    return (await caller.rooms([key]))[key]


async def update(
    room: Room, *, name: str | None = None, description: str | None = None, archived: bool | None = None
) -> Room:
    """None leaves a field as it is."""
    caller, key = room.caller, room.scope.channel_id
    if room.channel.platform != PROJECT:
        raise HearthError("That is a chat channel, and only a project can be changed here.")
    verdict, name = await room.require("can_manage"), None if name is None else _name(name)
    is_renamed = name is not None and name.lower() != room.channel.title.lower()
    if name and is_renamed:
        await _refuse_a_channels_name(caller, name)
    async with room.database.transaction() as transaction:
        if name and is_renamed:
            await _count_unless_taken(transaction, caller, name)
        words = description and _description(description)
        await transaction.run(CHANGE, channel=key, name=name, description=words, archived=archived)
        await room.record(transaction, "project.archive" if archived else "project.update", verdict)
    return (await caller.rooms([key]))[key]


async def _refuse_a_channels_name(caller: Caller, name: str) -> None:
    if await caller.enter(await caller.directory.for_operator(name)):
        raise Conflict(f"There is already a project or channel called {name}.", "Use that one, or another name.")


async def _count_unless_taken(transaction: Queries, caller: Caller, name: str) -> int:
    await transaction.run(ONE_AT_A_TIME)
    theirs = await transaction.run(THEIRS, name=name, subject=caller.workspace and tuples.person(caller.person.id))
    if any(row.is_taken for row in theirs):
        raise Conflict(f"The name {name} is taken.", "Choose another, or use a token that has it as a `--scope`.")
    return len(theirs)


def _name(written: str) -> str:
    name = " ".join(redacted(written).lstrip("# ").split())
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()) or ":" in name:
        raise HearthError(f"A project's name has 1 to {LONGEST_NAME} characters, and no colon.")
    return name


def _description(written: str) -> str:
    if len(written) > LONGEST_DESCRIPTION:
        raise HearthError(f"A project's description has up to {LONGEST_DESCRIPTION:,} characters.")
    return redacted(written.strip())
