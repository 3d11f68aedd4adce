"""`hearth login` and `hearth logout`."""

from hearth.actions import signing_in
from hearth.actions.caller import Operator
from hearth.actions.granting import person_called
from hearth.cli.session import as_operator, say
from hearth.governance.audit import OPERATOR


def login() -> None:
    async def job(operator: Operator) -> None:
        say(await signing_in.link_for(operator))
        say("It works once, within 15 minutes, while `hearth serve` is running.", aside=True)

    as_operator(job)


def logout(name: str | None) -> None:
    async def job(operator: Operator) -> None:
        person = None if name is None else OPERATOR if name == "operator" else await person_called(operator, name)
        say(f"Sign-ins and links ended: {await signing_in.end(operator, person=person):,}.")

    as_operator(job)
