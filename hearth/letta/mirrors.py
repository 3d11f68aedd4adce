"""Which channels are mirrored, and how far each has got."""

import re
import secrets
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import text

from hearth.actions.caller import Operator, Room
from hearth.errors import Missing

# For queries that join `letta_mirrors m` and `channels c`.
IS_DUE = "m.due_at <= now() OR EXISTS (SELECT FROM letta_changes WHERE channel_id = m.channel_id)"
HAS_LAPSED = "c.kind <> 'public' AND NOT m.even_if_private"

START = text("""
    INSERT INTO letta_mirrors (channel_id, name, even_if_private) VALUES (:channel, :name, :private)
    ON CONFLICT (channel_id) DO UPDATE SET wanted = true, even_if_private = :private
""")
STOP = text("UPDATE letta_mirrors SET wanted = false WHERE channel_id = :channel RETURNING 1")
CHANGED = text("INSERT INTO letta_changes VALUES (:channel)")
STANDING = text(f"""
    SELECT m.channel_id, CASE WHEN NOT wanted THEN 'being removed' WHEN problem IS NOT NULL OR {IS_DUE} THEN 'behind'
                              WHEN {HAS_LAPSED} THEN 'lapsed' ELSE 'up to date' END,
           m.name, block_id, archive_id,
           (SELECT count(passage_id) FROM letta_passages WHERE channel_id = m.channel_id), synced_at, problem
    FROM letta_mirrors m JOIN channels c ON c.id = m.channel_id ORDER BY m.channel_id
""")


@dataclass(frozen=True)
class Standing:
    state: str
    name: str
    block_id: str | None
    archive_id: str | None
    passages: int
    synced_at: datetime | None
    problem: str | None


async def start(room: Room) -> None:
    """As with a grant, the mirror of a public channel lapses if the channel is made private."""
    verdict, key = await room.require("can_export"), room.scope.channel_id
    # Letta finds a block only by a label of up to 50 of these characters.
    words = re.findall("[a-z0-9]+", (room.channel.name or "").lower()[:30])
    name = "-".join(["hearth", *words, secrets.token_hex(4)])
    async with room.database.transaction() as transaction:
        await transaction.run(START, channel=key, name=name, private=room.channel.kind != "public")
        await transaction.run(CHANGED, channel=key)
        await room.record(transaction, "letta.mirror", verdict)


async def stop(room: Room) -> None:
    verdict, key = await room.require("can_export"), room.scope.channel_id
    async with room.database.transaction() as transaction:
        if not await transaction.run(STOP, channel=key):
            raise Missing("That channel is not mirrored.", "`hearth letta status` shows which are.")
        await transaction.run(CHANGED, channel=key)
        await room.record(transaction, "letta.unmirror", verdict)


async def listed(operator: Operator) -> list[tuple[Room, Standing]]:
    rows = await operator.database.run(STANDING)
    rooms = await operator.rooms(key for key, *_ in rows)
    return [(rooms[key], Standing(*fields)) for key, *fields in rows if key in rooms]
