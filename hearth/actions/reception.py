"""Turns a sign-in or a token into a Caller, while the platform and policy say that its person belongs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from sqlalchemy import text

from hearth.actions.bearer import Bearer
from hearth.actions.caller import Caller, Member, Operator
from hearth.chat.roster import Roster, Unconfirmable
from hearth.errors import HearthError
from hearth.events import Channel, Person, Workspace
from hearth.governance import tuples
from hearth.governance.audit import OPERATOR, THE_OPERATOR, is_operator
from hearth.governance.bundle import Governance
from hearth.governance.fga.evaluator import Fact
from hearth.governance.tokens import Token
from hearth.memory.directory import Directory
from hearth.settings import Settings

ABOUT = text("""
    SELECT platform, external_id, (SELECT name FROM people WHERE external_id = :person) FROM workspaces WHERE id = :id
""")
ANYWHERE = text("""
    SELECT min(c.id) FROM workspaces w JOIN channels c ON (c.workspace_id, c.platform) = (w.id, w.platform)
    WHERE w.id = :id AND NOT imported
""")


class Unwelcome(HearthError):
    def __init__(self) -> None:
        super().__init__("Whoever this belongs to is no longer a member of the workspace, or is blocked.")


@dataclass(frozen=True)
class Reception:
    governance: Governance
    settings: Settings
    rosters: Mapping[str, Roster] | None  # by platform; None in a command, which goes by what hearth last heard
    _anywhere: dict[int, Channel] = field(default_factory=dict)  # a channel of each workspace, by its key

    async def caller(
        self, person_id: str, workspace_id: int | None, *, afresh: bool = False, **detail: object
    ) -> Caller:
        """Raises Unwelcome or Unconfirmable."""
        if is_operator(person_id):
            return self._operator(person_id, detail)
        database, doubtful = self.governance.database, frozenset[int]()
        [[platform, workspace, name]] = await database.run(ABOUT, id=workspace_id, person=person_id)
        if self.rosters is not None:
            if platform not in self.rosters:
                raise Unconfirmable
            doubtful = await self.rosters[platform].vouch(
                await self._channel_in(workspace_id or 0), person_id, afresh=afresh
            )
        questions = [Fact(tuples.person(person_id), one, f"workspace:{workspace_id}") for one in ("member", "blocked")]
        is_member, is_blocked = await self.governance.policy.check(questions)
        if is_blocked or not is_member:
            raise Unwelcome
        where = Workspace(platform, workspace), workspace_id
        return Member(self.governance, self.settings, Person(person_id, name), *where, detail, doubtful)

    async def bearer(self, token: Token, via: str) -> Caller:
        maker = await self.caller(token.maker, token.workspace_id)
        if isinstance(maker, Operator) and token.maker == OPERATOR:  # the command line may name any channel
            maker = replace(maker, is_discreet=False)
        where, detail = (maker.workspace, maker.workspace_id), {"via": via, "token": token.id}
        return Bearer(self.governance, self.settings, maker.person, *where, detail, maker=maker, token=token)

    def _operator(self, person_id: str, detail: dict[str, object]) -> Operator:
        account = person_id.removeprefix(OPERATOR).removeprefix(":")
        if account and account.lower() not in map(str.lower, self.settings.oidc_operators):
            raise Unwelcome
        person = Person(person_id, account or THE_OPERATOR.name)
        return Operator(self.governance, self.settings, person, detail=detail, is_discreet=True)

    async def _channel_in(self, workspace_id: int) -> Channel:
        if workspace_id not in self._anywhere:
            [[key]] = await self.governance.database.run(ANYWHERE, id=workspace_id)
            if key is None:
                raise Unconfirmable
            self._anywhere[workspace_id], _ = await Directory(self.governance.database).with_key(key)
        return self._anywhere[workspace_id]
