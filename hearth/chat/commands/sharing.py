"""`share with #channel` says who would see this channel's memory, and `yes` grants it. `stop sharing` revokes."""

from hearth.agent.answer import Answer
from hearth.chat.commands import confirming
from hearth.chat.markup import escape
from hearth.chat.turn import Turn
from hearth.events import Channel
from hearth.governance import grants, policy, tuples
from hearth.governance.bundle import Governance
from hearth.governance.fga.evaluator import Fact
from hearth.governance.policy import Scope

# Missing and forbidden look the same.
UNKNOWN = Answer("I know of no other channel by that name that you can see. Is hearth in it?", "refused")


async def propose(governance: Governance, turn: Turn, name: str) -> Answer:
    await turn.require_role("can_share")
    visible = await _visible(turn)
    if len(found := _called(name, visible)) != 1:
        return UNKNOWN
    reader = visible[found[0]]
    who = await grants.audience(governance.database, reader, _scope(turn, found[0]), by_name=False)
    said = (
        f"In {_name(reader)} I would answer from all that is and will be said here, files included. "
        f"Those answers are seen by {who}."
    )
    return Answer(
        said,
        "asked",
        notes=[f"{confirming.HOW} to go ahead."],
        effect=confirming.ask(turn.duty, "share", [found[0], int(reader.kind == "public")]),
    )


async def confirm(governance: Governance, turn: Turn, reader_id: int, was_public: int) -> Answer:
    await turn.require_role("can_share")
    if (reader := (await _visible(turn)).get(reader_id)) is None:
        return UNKNOWN
    if reader.kind == "public" and not was_public:
        return Answer("That channel has been made public since you asked, so I shared nothing.", "refused")
    duty, name = turn.duty, _name(reader)
    turn.effects.append(confirming.settle(duty))
    fact = grants.sharing(
        _scope(turn, reader_id), duty.scope, reader_kind=reader.kind, source_kind=duty.place.channel.kind
    )
    said = f"{name} may now read this channel's memory. Say `stop sharing with` {name} to end that."
    return Answer(said, "shared", effect=_change(governance, turn, [fact], giving=True))


async def stop(governance: Governance, turn: Turn, name: str) -> Answer:
    """With no name, it ends every grant: the members need not be able to see the channels that have one."""
    await turn.require_role("can_stop_sharing")
    facts = await tuples.on(governance.database, turn.duty.scope.memory, *policy.READERS)
    if name:
        named = _called(name, await turn.directory.by_key(int(tuples.id_in(fact.subject)) for fact in facts))
        facts = [fact for fact in facts if int(tuples.id_in(fact.subject)) in named]
    if not facts:
        return Answer(f"This channel's memory is not shared{' with that channel' * bool(name)}.", "refused")
    said = f"{'That channel can no longer' if name else 'No other channel can now'} read this one's memory."
    return Answer(said, "unshared", effect=_change(governance, turn, facts, giving=False))


def _change(governance: Governance, turn: Turn, facts: list[Fact], *, giving: bool) -> confirming.Effect:
    channel, asked = turn.duty.place.channel, turn.duty.question
    return lambda transaction: grants.change(
        transaction,
        governance.audit,
        facts,
        channel,
        asked.author_id,
        giving=giving,
        message=asked.id,
        verdict=turn.verdict,
    )


async def _visible(turn: Turn) -> dict[int, Channel]:
    duty = turn.duty
    theirs, _ = await turn.roster.channels_of(duty.place.channel, duty.question.author_id)
    beside = await turn.directory.beside(duty.scope)
    return {
        key: one
        for key, one in beside.items()
        if (one.kind == "public" or key in theirs) and key != duty.scope.channel_id
    }


def _called(name: str, channels: dict[int, Channel]) -> list[int]:
    wanted = name.strip("<#>.!").casefold()
    return [key for key, one in channels.items() if wanted in (one.id.casefold(), (one.name or "").casefold())]


def _scope(turn: Turn, channel_id: int) -> Scope:
    return policy.within_channel(channel_id, turn.duty.scope.workspace_id)


def _name(channel: Channel) -> str:
    return escape(f"#{channel.name or channel.id}")
