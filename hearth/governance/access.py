"""What one person may do in one channel. Every method asks policy afresh."""

from dataclasses import dataclass

from hearth.governance import tuples
from hearth.governance.audit import is_operator
from hearth.governance.fga.evaluator import Fact, Verdict
from hearth.governance.policy import Denied, Policy, Scope

# An SQL condition, so that the reply path can learn in passing that a channel has nothing but its own memory.
HAS_GRANTS = """EXISTS (
    SELECT FROM tuples
    WHERE subject IN ('channel:' || CAST(:channel AS bigint), 'channel:' || :channel || '#while_private')
      AND relation IN ('reader', 'reader_while_public', 'granted'))"""


@dataclass(frozen=True)
class Access:
    """For someone who has just written in the channel."""

    policy: Policy
    home: Scope
    person_id: str
    # Until the platform has confirmed their role, a person has the channel's own memory and nothing more.
    confirmed: bool = False
    their_channels: tuple[int, ...] = ()  # in a direct message: those whose membership is up to date

    @property
    def person(self) -> str:
        return tuples.person(self.person_id)

    async def may(self, relation: str, target: str | None = None, *given: Fact) -> Verdict:
        """The target is the channel, unless another is named."""
        question = Fact(self.person, relation, target or self.home.channel)
        if is_operator(self.person_id):
            return Verdict(question, True)
        return (await self.policy.check([question], [Fact(self.person, "present", self.home.channel), *given]))[0]

    async def may_ask(self) -> Verdict:
        """Any answer may draw on the channel's own memory."""
        questions = [Fact(self.person, "can_ask", self.home.channel), Fact(self.person, "can_read", self.home.memory)]
        asking, reading = await self.policy.check(questions, [Fact(self.person, "present", self.home.channel)])
        return asking and reading and asking._replace(path=tuple(dict.fromkeys(asking.path + reading.path)))

    async def require(self, relation: str, target: str | None = None, *given: Fact) -> Verdict:
        if verdict := await self.may(relation, target, *given):
            return verdict
        raise Denied(verdict)

    async def scope(self) -> Scope:
        if not (self.confirmed and await self.may("can_use_shared_memory")):
            return self.home
        scope = await self.policy.with_grants(self.home)
        return await self.policy.with_channels_of(scope, self.person_id, self.their_channels)

    async def tools(self) -> list[str]:
        granted = await tuples.of(self.policy.database, self.home.channel, "granted") if self.confirmed else []
        if not (granted and await self.may("can_use_tools")):
            return []
        return [tuples.id_in(verdict.question.object) for verdict in await self.policy.check(granted) if verdict]

    async def may_use(self, tool: str) -> Verdict:
        [granted] = await self.policy.check([Fact(self.home.channel, "granted", f"tool:{tool}")])
        if not granted:
            return granted
        verdict = await self.may("can_use_tools")
        return verdict._replace(path=(*verdict.path, *granted.path))
