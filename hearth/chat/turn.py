"""One attempt at an answer: who is asking, what they may use, and what there is to put on the record."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field, replace

from hearth.agent.citations import Sources
from hearth.chat.duties import Duty
from hearth.chat.roster import Roster, Unconfirmable
from hearth.errors import HearthError
from hearth.events import Channel
from hearth.governance.access import Access
from hearth.governance.fga.evaluator import Fact, Verdict
from hearth.governance.meter import Meter
from hearth.governance.policy import Denied, Scope
from hearth.memory import recall
from hearth.memory.directory import Directory
from hearth.memory.recall import Remembered
from hearth.storage.database import Queries
from hearth.tools.toolbox import Step

UNCONFIRMED = "_The platform did not confirm your role in time, so I used no tool and no other channel._"
PARTLY_CONFIRMED = "_The platform did not confirm all of your channels in time, so I may have missed something._"


@dataclass
class Turn:
    duty: Duty
    meter: Meter
    access: Access
    roster: Roster
    directory: Directory
    verdict: Verdict | None = None  # of the latest check that the answer rests on
    elsewhere: dict[int, Channel] = field(default_factory=dict)  # the other channels that it may read
    steps: list[Step] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    effects: list[Callable[[Queries], Awaitable[object]]] = field(default_factory=list)  # whatever the answer is

    @property
    def is_by_a_bot(self) -> bool:
        return self.duty.question.is_bot

    @property
    def elsewhere_by_name(self) -> dict[int, str]:
        return {key: channel.name or channel.id for key, channel in self.elsewhere.items()}

    async def require(self, relation: str, target: str | None = None, *given: Fact) -> Verdict:
        """Raises Denied."""
        self.verdict = await self.access.require(relation, target, *given)
        return self.verdict

    async def admit(self) -> None:
        """Raises Denied. The shipped model lets anyone ask without a role, but an operator's own may not."""
        verdict, workspace = await self.access.may_ask(), self.duty.scope.workspace
        rests_on = verdict.path or [want for way in verdict.wants for want in way]
        if any(isinstance(one, Fact) and one.object == workspace for one in rests_on):
            await self.roster.confirm(self.duty.place.channel, self.access.person_id, afresh=False)
            verdict = await self.access.may_ask()
        self.verdict = verdict
        if not verdict:
            raise Denied(verdict)

    async def confirm_role(self, *, afresh: bool = True) -> None:
        """Before anything that only some may do."""
        if self.is_by_a_bot:  # an app can post under a person's id, and does not get their role with it
            self.access = replace(self.access, person_id=f"bot/{self.duty.question.author_id}")
        else:
            await self.roster.confirm(self.duty.place.channel, self.access.person_id, afresh=afresh)
            self.access = replace(self.access, confirmed=True)

    async def require_role(self, relation: str, *, afresh: bool = True) -> None:
        """Raises Denied."""
        await self.confirm_role(afresh=afresh)
        await self.require(relation)

    async def confirm_owner(self, person_id: str) -> None:
        """Before a task goes on in the name of someone who may have left or been demoted since they asked."""
        channel = self.duty.place.channel
        if channel.kind == "direct":
            await self.widest_scope()  # which channels they are in now
        elif person_id != self.access.person_id:
            await self.roster.confirm(channel, person_id, afresh=True)
            if not await self.roster.is_in(channel, person_id):
                raise HearthError(
                    "The person who asked for that task has left this channel.", "Stop it, and start your own."
                )

    async def widest_scope(self) -> Scope:
        """In a channel without grants, this asks nothing of the platform or of policy."""
        channel, person_id = self.duty.place.channel, self.access.person_id
        if self.is_by_a_bot or not (self.duty.has_grants or channel.kind == "direct"):
            return self.duty.scope
        try:
            await self.roster.confirm(channel, person_id, afresh=False, briefly=True)
        except Unconfirmable:
            self.notes.append(UNCONFIRMED)
            return self.duty.scope
        theirs, whole = await self.roster.channels_of(channel, person_id) if channel.kind == "direct" else ({}, True)
        self.notes += [PARTLY_CONFIRMED] * (not whole)
        self.access = replace(self.access, confirmed=True, their_channels=tuple(theirs))
        scope = await self.access.scope()
        self.elsewhere = await self.directory.by_key(scope.readable[1:]) if scope.readable[1:] else {}
        return scope

    async def drawn_on(self, keys: list[int]) -> Sources | None:
        """What a task was shown, or None if some of it is gone or may no longer be read here."""
        database = self.access.policy.database
        found = await recall.by_key(database, self.duty.scope, keys)
        if len(found) < len(keys):
            found = await recall.by_key(database, await self.widest_scope(), keys)
        return Sources(found) if keys and len(found) == len(keys) else None

    async def may_still_show(self, sources: Iterable[Remembered]) -> bool:
        others = {source.channel_id for source in sources} - {self.duty.scope.channel_id}
        return not others or others <= set((await self.access.scope()).readable)
