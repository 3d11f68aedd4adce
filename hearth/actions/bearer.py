"""A caller with an API token. It may do what both the token and, as of now, its maker may."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from hearth.actions.caller import READING, Caller, Found, Known
from hearth.governance import tokens
from hearth.governance.fga.evaluator import Fact, Verdict, denial
from hearth.governance.policy import Denied
from hearth.governance.tokens import Token

CHANGE_NOTHING = (*READING, "can_read_audit")


@dataclass(frozen=True)
class Bearer(Caller):
    maker: Caller = field(kw_only=True)
    token: Token = field(kw_only=True)

    async def may_any(self, relations: Sequence[str], found: Found) -> list[Verdict]:
        right = "can_read" if all(one in CHANGE_NOTHING for one in relations) else "can_write"
        own = await self.governance.policy.check([Fact(self.token.subject, right, scope.memory) for _, scope in found])
        makers = iter(await self.maker.may_any(relations, [one for one, ok in zip(found, own, strict=True) if ok]))
        return [next(makers) if verdict else verdict for verdict in own]

    async def oversees(self, relation: str) -> Verdict:
        """A token is for its scopes, and never for a whole workspace."""
        return denial(Fact(self.token.subject, relation, "the workspace"), "it is not a token")

    async def known(self) -> list[Known]:
        [keys] = (await tokens.reach(self.database, [self.token])).values()
        return [Known(room.channel, key, True) for key, room in (await self.rooms(keys)).items()]

    async def may_make_projects(self) -> Verdict:
        if not self.token.may_write:
            raise Denied(denial(Fact(self.token.subject, "can_write", "a project"), "it may write"))
        return await self.maker.may_make_projects()

    def rights_to_new(self, memory: str) -> list[Fact]:
        return [self.token.right_to(memory)]
