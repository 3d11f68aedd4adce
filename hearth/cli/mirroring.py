"""`hearth letta`."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import TYPE_CHECKING

from hearth.actions.caller import Operator, Room
from hearth.cli.naming import room_called
from hearth.cli.session import as_operator
from hearth.cli.terminal import agrees, say, say_json
from hearth.errors import HearthError
from hearth.letta import importing, mirrors
from hearth.letta.connecting import server_for
from hearth.letta.mirrors import Standing
from hearth.storage import presence

if TYPE_CHECKING:
    from hearth.letta.server import Server


def mirror(name: str, yes: bool) -> None:
    async def job(operator: Operator, server: Server) -> None:
        room = await room_called(operator, name)
        if room.channel.kind != "public":
            say(f"{name} is {room.channel.kind}. Its summary and memories would be seen by whoever can use Letta.")
            if not agrees(yes=yes):
                raise HearthError("Nothing was mirrored.", "--yes goes ahead without asking.")
        await mirrors.start(room)
        await _catch_up(operator, server, [room])

    _with_letta(job)


def unmirror(name: str) -> None:
    async def job(operator: Operator, server: Server) -> None:
        await mirrors.stop(room := await room_called(operator, name))
        await _catch_up(operator, server, [room])

    _with_letta(job)


def sync() -> None:
    async def job(operator: Operator, server: Server) -> None:
        await _catch_up(operator, server, [room for room, _ in await _listed(operator, "letta.sync")])

    _with_letta(job)


def status(as_json: bool) -> None:
    async def job(operator: Operator) -> None:
        for room, standing in (found := await _listed(operator, "letta.status")):
            at = standing.synced_at and standing.synced_at.isoformat()
            fields = {"channel": room.channel.ref, **asdict(standing), "synced_at": at}
            say_json(fields) if as_json else say(_described(room, standing))
        if found and not operator.settings.letta_url:
            say("HEARTH_LETTA_URL is not set, so no change or erasure reaches these.", aside=True)

    as_operator(job)


def import_agent(name: str, project: str | None, channel: str | None, as_json: bool) -> None:
    if project and channel:
        raise HearthError("Give --project or --channel, and not both.")

    async def job(operator: Operator, server: Server) -> None:
        agent = await server.agent(name)
        room = await (room_called(operator, channel) if channel else importing.project_for(operator, agent, project))
        counts = await importing.import_agent(room, server, agent)
        if as_json:
            say_json(
                {"agent": agent.id, "channel": room.channel.ref} | {one: counts[one] for one in importing.OUTCOMES}
            )
        else:
            said = ", ".join(f"{counts[one]:,} {one}" for one in importing.OUTCOMES if counts[one]) or "none"
            say(f"Blocks and passages of {agent.name}, into {room.channel.title}: {said}.")

    _with_letta(job)


def _with_letta(job: Callable[[Operator, Server], Awaitable[None]]) -> None:
    async def connected(operator: Operator) -> None:
        async with server_for(operator.settings) as server:
            await job(operator, server)

    as_operator(connected)


async def _listed(operator: Operator, action: str) -> list[tuple[Room, Standing]]:
    found = await mirrors.listed(operator)
    await operator.record(operator.database, action, None, mirrors=len(found))
    if not found:
        say("No channel is mirrored. `hearth letta mirror CHANNEL` starts one.", aside=True)
    return found


async def _catch_up(operator: Operator, server: Server, rooms: list[Room]) -> None:
    from hearth.letta.syncing import Syncer  # it needs the extra

    failure = None
    async with presence.held(operator.database) as owner:
        for room in rooms:
            try:
                await Syncer(operator.governance, server).finish(room.scope.channel_id, owner)
            except HearthError as error:
                failure = error
    left = {room.scope: standing for room, standing in await mirrors.listed(operator)}
    for room in rooms:
        standing = left.get(room.scope)
        say(_described(room, standing) if standing else f"{room.channel.title}: removed from Letta")
    if failure:
        raise HearthError(failure.cause, "What is left is recorded: `hearth serve` or `hearth letta sync` finishes it.")


def _described(room: Room, standing: Standing) -> str:
    lapsed = "It has been made private. Mirror it again to confirm." * (standing.state == "lapsed")
    lines = [f"{room.channel.title}: {standing.state}, passages: {standing.passages:,}"]
    return "\n  ".join([*lines, *filter(None, [standing.block_id, standing.archive_id, standing.problem, lapsed])])
