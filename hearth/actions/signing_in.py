"""Signing in to the console, and out of it."""

from datetime import timedelta

from hearth.actions.caller import Caller
from hearth.governance import sign_ins
from hearth.governance.sign_ins import SignIn


async def link_for(caller: Caller) -> str:
    async with caller.database.transaction() as transaction:
        await caller.record(transaction, "console.link", None)
        return await sign_ins.link_for(transaction, caller.settings, caller.person.id, caller.workspace_id)


async def begin(caller: Caller, by: str) -> str:
    """Return the secret that their browser is to keep."""
    lasts, verdict = timedelta(hours=caller.settings.sign_in_hours), await caller.oversees("member")
    async with caller.database.transaction() as transaction:
        secret, begun = await sign_ins.begin(transaction, caller.person.id, caller.workspace_id, lasts)
        await caller.record(transaction, "console.sign_in", verdict, sign_in=begun.id, by=by)
    return secret


async def tie(caller: Caller, sign_in: SignIn, issuer: str, subject: str) -> None:
    """From now on that company account signs in as this person."""
    async with caller.database.transaction() as transaction:
        await sign_ins.tie(transaction, issuer, subject, sign_in)
        await caller.record(transaction, "console.tie", None, account=caller.governance.audit.digest(subject))


async def untie(caller: Caller, person_id: str) -> None:
    if person_id != caller.person.id:
        caller.require_operator()
    async with caller.database.transaction() as transaction:
        if await sign_ins.untie(transaction, person_id):
            await caller.record(transaction, "console.untie", None, person=person_id)


async def listed(caller: Caller) -> list[SignIn]:
    """Their own, or for an admin their workspace's."""
    return await sign_ins.listed(caller.database, person=await _only(caller), workspace=caller.workspace_id)


async def end(caller: Caller, *, number: int | None = None, person: str | None = None) -> int:
    """Of those that they may see. Return how many there were."""
    if (only := await _only(caller)) and person not in (None, only):
        return 0
    async with caller.database.transaction() as transaction:
        ended = await sign_ins.end(transaction, number=number, person=only or person, workspace=caller.workspace_id)
        if ended:
            await caller.record(transaction, "console.sign_out", None, sign_ins=[one.id for one in ended])
    return len(ended)


async def _only(caller: Caller) -> str | None:
    return None if await caller.oversees("can_read_audit") else caller.person.id
