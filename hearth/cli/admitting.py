"""`hearth login`, `hearth logout` and `hearth token`."""

from hearth.actions import issuing, signing_in
from hearth.actions.caller import Operator
from hearth.actions.granting import person_called
from hearth.cli.naming import room_called
from hearth.cli.session import as_operator
from hearth.cli.terminal import say, say_json
from hearth.errors import HearthError
from hearth.governance.audit import OPERATOR
from hearth.governance.sign_ins import LINK_MINUTES


def login() -> None:
    async def job(operator: Operator) -> None:
        if not operator.settings.has_known_url:
            raise HearthError(
                "With HEARTH_PORT=0, only the server knows its port.",
                "Set HEARTH_PORT to that port, or use `hearth serve --link`.",
            )
        say(await signing_in.link_for(operator))
        say(f"It works once, within {LINK_MINUTES} minutes, while `hearth serve` is running.", aside=True)

    as_operator(job)


def logout(name: str | None) -> None:
    async def job(operator: Operator) -> None:
        person = None if name is None else OPERATOR if name == "operator" else await person_called(operator, name)
        if person:
            await signing_in.untie(operator, person)
        say(f"Sign-ins and links ended: {await signing_in.end(operator, person=person):,}.")

    as_operator(job)


def create_token(name: str, scopes: list[str], may_write: bool, life: str, per_minute: int, as_json: bool) -> None:
    async def job(operator: Operator) -> None:
        named = [(await room_called(operator, one)).channel.ref for one in scopes]
        secret, made = await issuing.create(
            operator, name, named, may_write=may_write, life=life, per_minute=per_minute
        )
        say_json({"token": secret, **_line(made)}) if as_json else say(secret)
        say(f"{_in_words(made)}\nIt is not shown again.", aside=True)

    as_operator(job)


def list_tokens(as_json: bool) -> None:
    async def job(operator: Operator) -> None:
        for one in (found := await issuing.listed(operator)):
            say_json(_line(one)) if as_json else say(_in_words(one))
        if not found:
            say("There are no tokens. `hearth token create` makes one.", aside=True)

    as_operator(job)


def revoke_token(which: str) -> None:
    async def job(operator: Operator) -> None:
        say(f"Token {(await issuing.revoke(operator, which)).id} is revoked.")

    as_operator(job)


def _line(one: issuing.Issued) -> dict[str, object]:
    token, scopes = one.token, [channel.ref for channel in one.scopes]
    times = {"expires": token.expires_at.isoformat(), "used": token.used_at and token.used_at.isoformat()}
    about = {"id": token.id, "name": token.name, "maker": token.maker, "scopes": scopes}
    return about | {"read_only": not token.may_write, "per_minute": token.per_minute, **times}


def _in_words(one: issuing.Issued) -> str:
    token, scopes = one.token, ", ".join(channel.title for channel in one.scopes) or "the projects that it makes"
    may = "reads and writes" if token.may_write else "reads"
    return f"{token.id:>4}  {token.name}, by {token.maker}: {may} {scopes}, until {token.expires_at:%Y-%m-%d %H:%M} UTC"
