"""Making, listing and revoking API tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from hearth.actions.caller import Caller
from hearth.ambient.settings import duration
from hearth.errors import HearthError, Missing
from hearth.events import Channel
from hearth.governance import tokens
from hearth.governance.tokens import Token
from hearth.memory.text import storable

LONGEST_LIFE = timedelta(days=3650)
USUAL_RATE = 1200  # requests a minute
LONGEST_NAME, MOST_EACH = 80, 200


@dataclass(frozen=True)
class Issued:
    token: Token
    scopes: list[Channel]  # as far as the caller may know of them


async def create(
    caller: Caller, name: str, scopes: Sequence[str], *, may_write: bool, life: str, per_minute: int = USUAL_RATE
) -> tuple[str, Issued]:
    """Return its secret too, which is not kept."""
    verdict, name = await caller.require_oversight("member"), " ".join(storable(name).split())
    lasts = duration(life[:60])
    if not 0 < len(name) <= LONGEST_NAME:
        raise HearthError(f"A token's name has 1 to {LONGEST_NAME} characters.")
    if not lasts or lasts > LONGEST_LIFE:
        raise HearthError("A token expires after a length of time, of up to ten years.", "Write it like 30d or 1 year.")
    if not (scopes or may_write):
        raise HearthError("A read-only token needs a channel or project to read.")
    if len(await tokens.listed(caller.database, maker=caller.person.id, workspace=None)) >= MOST_EACH:
        raise HearthError(f"One person can have up to {MOST_EACH} tokens.", "Revoke some.")
    rooms = [await caller.room(one) for one in dict.fromkeys(scopes)]
    fields = {"name": name, "maker": caller.person.id, "workspace": caller.workspace_id}
    async with caller.database.transaction() as transaction:
        memories = [room.scope.memory for room in rooms]
        secret, token = await tokens.add(
            transaction, memories, lasts, **fields, may_write=may_write, per_minute=per_minute
        )
        detail = {"made": token.id, "may_write": may_write, "channels": [room.channel.id for room in rooms]}
        await caller.record(transaction, "token.create", verdict, None, None, **detail)
    return secret, Issued(token, [room.channel for room in rooms])


async def listed(caller: Caller) -> list[Issued]:
    """Their own, or for an admin their workspace's."""
    maker = None if await caller.oversees("can_read_audit") else caller.person.id
    found = await tokens.listed(caller.database, maker=maker, workspace=caller.workspace_id)
    known = {one.key: one.channel for one in await caller.known()} if found else {}
    reach = await tokens.reach(caller.database, found)
    return [Issued(token, [known[key] for key in keys if key in known]) for token, keys in reach.items()]


async def revoke(caller: Caller, which: str) -> Token:
    """By its number, or by its name if that is not ambiguous."""
    every = [one.token for one in await listed(caller)]
    found = [one for one in every if str(one.id) == which] or [one for one in every if one.name == which]
    if not found:
        raise Missing("There is no such token.")
    if len(found) > 1:
        raise HearthError("More than one token has that name.", "Give its number.")
    async with caller.database.transaction() as transaction:
        await tokens.remove(transaction, found[0])
        await caller.record(transaction, "token.revoke", None, revoked=found[0].id)
    return found[0]
