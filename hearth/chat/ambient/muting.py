"""`be quiet` and 🔇 take effect as they are stored, and do not wait their turn behind a post. So do 👍 and 👎."""

import re
from datetime import datetime

from hearth.ambient import control, drafts
from hearth.ambient.settings import duration
from hearth.chat import duties
from hearth.chat.commands.grammar import parse
from hearth.events import Message, Place, Reacted
from hearth.governance.access import Access
from hearth.governance.bundle import Governance
from hearth.governance.policy import Scope
from hearth.memory.directory import Directory
from hearth.storage.database import Queries

MUTE, GOOD, BAD = "🔇", "👍", "👎"
_SPAN = re.compile(
    r"\b(?:(?:[0-9]+|half an|an?|one|two|three|four|five|six|ten) ?[mhdwsy][a-z]*(?: and)? ?)+(?<! )", re.I
)


async def take_on(transaction: Queries, governance: Governance, scope: Scope, message: Message) -> bool:
    """Add the duty to answer a message. True if this makes new work."""
    if is_new := await duties.add(transaction, scope, message):
        await heed(transaction, governance, scope, message)
    return is_new


async def heed(transaction: Queries, governance: Governance, scope: Scope, message: Message) -> None:
    """If it asks for quiet. With no length of time that is understood, that is until someone ends it."""
    if message.addressed and (command := parse(message.text)) and command.name == "quiet":
        said_at, span = message.edited_at or message.sent_at, _SPAN.search(command.argument)
        until = said_at + lasts if span and (lasts := duration(span[0])) else control.FOREVER
        await _mute(transaction, governance, scope, message.answer_place, message.author.id, message.id, said_at, until)


async def react(governance: Governance, directory: Directory, event: Reacted) -> None:
    if event.emoji not in (MUTE, GOOD, BAD) or not (found := await directory.find(event.platform, event.channel_id)):
        return
    (channel, scope), database = found, governance.database
    if event.emoji == MUTE:
        if event.added and (await control.rules_of(database, scope)).mode != "off":
            async with database.transaction() as transaction:
                whose = event.person_id, event.message_id
                await _mute(transaction, governance, scope, Place(channel), *whose, event.at, control.FOREVER)
        return
    draft = await drafts.of_post(database, scope, event.message_id)
    if draft and (verdict := await Access(governance.policy, scope, event.person_id).may("can_ask")):
        async with database.transaction() as transaction:
            how = {"good": event.emoji == GOOD, "withdrawn": not event.added}
            await drafts.rate(transaction, governance.audit, Place(channel), draft, event.person_id, verdict, **how)


async def _mute(
    transaction: Queries,
    governance: Governance,
    scope: Scope,
    place: Place,
    person_id: str,
    message_id: str,
    at: datetime,
    until: datetime,
) -> None:
    """Anyone may, so policy is not asked."""
    if await control.mute(transaction, scope, at, until):
        ends = None if until == control.FOREVER else until.isoformat()
        await governance.audit.record(transaction, "ambient.mute", place, person_id, message_id, until=ends)
