"""Who may do what: grants, the question "may X do Y here?", and sign-ins."""

from typing import Any

from fastapi import Response

from hearth.actions import granting, issuing, signing_in
from hearth.errors import HearthError
from hearth.governance import grants, sign_ins
from hearth.governance.fga.evaluator import Fact
from hearth.tools import catalog
from hearth_admin.api.describing import schema_of
from hearth_admin.api.operations import OPERATIONS
from hearth_admin.console.templating import link_to
from hearth_admin.console.visit import Page, Visit, whole_number
from hearth_admin.failures import failure_of

ROWS = 50
router = Page()


@router.shows("/access")
async def show(visit: Visit, secret: str = "") -> Response:
    caller, database = visit.caller, visit.caller.database
    facts = await granting.listed(caller) if await caller.oversees("can_read_audit") else []
    shown, pager = visit.paged(facts, ROWS)
    signed_in, tokens = await signing_in.listed(caller), await issuing.listed(caller)
    people = {one.person_id for one in signed_in} | {one.token.maker for one in tokens}
    return await visit.page(
        "access",
        grants=list(zip(shown, await grants.in_words(database, map(str, shown)), strict=True)),
        readers=await visit.readers(),
        roles=grants.ROLES,
        tools=await catalog.find(database, visit.settings),
        actions=list(granting.actions(caller)),
        sign_ins=signed_in,
        people=await visit.names_of(people),
        tokens=tokens,
        secret=secret,
        is_tied=await sign_ins.is_tied(database, caller.person.id),
        **pager,
        **await _answer(visit),
    )


async def _answer(visit: Visit) -> dict[str, Any]:
    caller = visit.caller
    try:
        if not visit.get("action"):
            return {"answer": None, "doubt": None}
        who, where = visit.get("who") or caller.person.id, await caller.one_known(visit.get("where"))
        return {"answer": await granting.may(caller, who, visit.get("action"), where), "doubt": None}
    except HearthError as error:
        return {"answer": None, "doubt": failure_of(error).message}


@router.takes("/access/role")
async def grant_role(visit: Visit) -> Response:
    caller, who, role = visit.caller, visit.field("who"), visit.field("role")
    await caller.require_oversight("admin")
    if visit.field("where") == "everywhere":
        if role != "blocked":
            raise HearthError("Only a block holds everywhere.", "Choose a channel for this role.")
        await granting.block_everywhere(caller, await granting.person_called(caller, who), giving=True)
    else:
        room = await caller.room(visit.field("where"))
        await granting.grant_role(room, await granting.subject_called(room, who, role), role, giving=True)
    return visit.done("Granted.")


@router.takes("/access/tool")
async def grant_tool(visit: Visit) -> Response:
    await granting.grant_tools(await visit.caller.room(visit.field("where")), [visit.field("tool")], giving=True)
    return visit.done("Granted.")


@router.takes("/access/memory")
async def grant_memory(visit: Visit) -> Response:
    """The channel's own page says who would see it, and asks."""
    source, reader = [await visit.caller.room(visit.field(name)) for name in ("source", "reader")]
    await source.require("can_share")
    return visit.done(url=link_to("/channel", source.channel, share_with=reader.channel.ref) + "#sharing")


@router.takes("/access/revoke")
async def revoke(visit: Visit) -> Response:
    await granting.revoke(visit.caller, Fact(*map(visit.field, Fact._fields)))
    return visit.done("Revoked. It ends at once.")


@router.takes("/access/end")
async def end_sign_in(visit: Visit) -> Response:
    ended = await signing_in.end(visit.caller, number=whole_number(visit.field("sign_in")))
    return visit.done("That sign-in has ended." if ended else "That sign-in had already ended.")


@router.takes("/access/untie")
async def untie(visit: Visit) -> Response:
    await signing_in.untie(visit.caller, visit.caller.person.id)
    return visit.done("Your company account no longer signs you in.")


@router.takes("/access/token")
async def make_token(visit: Visit) -> Response:
    scopes = [one for one in visit.form.getlist("scope") if isinstance(one, str)]
    how: dict[str, Any] = {"may_write": bool(visit.field("writes")), "life": visit.field("expires")}
    secret, _ = await issuing.create(visit.caller, visit.field("name"), scopes, **how)
    return await show(visit, secret)


@router.takes("/access/untoken")
async def revoke_token(visit: Visit) -> Response:
    await issuing.revoke(visit.caller, visit.field("token"))
    return visit.done("The token is revoked.")


@router.shows("/access/api")
async def reference(visit: Visit) -> Response:
    return await visit.page("api", operations=OPERATIONS, schema_of=schema_of)
