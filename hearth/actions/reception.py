"""Turns a sign-in into a Caller, for as long as the platform and policy say that its person still belongs."""

from collections.abc import Mapping
from dataclasses import dataclass

from hearth.actions.caller import Caller, Member, Operator
from hearth.chat.roster import Roster, Unconfirmable
from hearth.errors import HearthError
from hearth.events import Person, Workspace
from hearth.governance import tuples
from hearth.governance.audit import OPERATOR, is_operator
from hearth.governance.bundle import Governance
from hearth.governance.fga.evaluator import Fact
from hearth.memory.directory import Directory
from hearth.settings import Settings

ABOUT = """
    SELECT platform, external_id, (SELECT name FROM people WHERE external_id = $2),
           (SELECT min(id) FROM channels c WHERE (c.workspace_id, c.platform) = (w.id, w.platform) AND NOT imported)
    FROM workspaces w WHERE id = $1
"""


class Unwelcome(HearthError):
    def __init__(self) -> None:
        super().__init__("You are no longer a member of this workspace, or are blocked from hearth.")


@dataclass(frozen=True)
class Reception:
    governance: Governance
    settings: Settings
    rosters: Mapping[str, Roster] | None  # by platform; None in a command, which goes by what hearth last heard

    async def caller(self, person_id: str, workspace_id: int | None, **detail: object) -> Caller:
        """Raises Unwelcome or Unconfirmable."""
        if is_operator(person_id):
            person = Person(person_id, person_id.removeprefix(OPERATOR).removeprefix(":") or "the operator")
            return Operator(self.governance, self.settings, person, detail=detail, is_discreet=True)
        database, doubtful = self.governance.database, frozenset[int]()
        [[platform, workspace, name, anywhere]] = await database.fetch(ABOUT, workspace_id, person_id)
        if self.rosters is not None:
            if platform not in self.rosters or anywhere is None:
                raise Unconfirmable
            channel, _ = await Directory(database).with_key(anywhere)
            doubtful = await self.rosters[platform].vouch(channel, person_id)
        questions = [Fact(tuples.person(person_id), one, f"workspace:{workspace_id}") for one in ("member", "blocked")]
        is_member, is_blocked = await self.governance.policy.check(questions)
        if is_blocked or not is_member:
            raise Unwelcome
        where = Workspace(platform, workspace), workspace_id
        return Member(self.governance, self.settings, Person(person_id, name), *where, detail, doubtful)
