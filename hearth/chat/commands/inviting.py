"""`console` sends a one-time link to the web console, for the asker's eyes alone."""

from hearth.agent.answer import Answer
from hearth.chat.turn import Turn
from hearth.governance import notices, sign_ins
from hearth.governance.sign_ins import LINK_MINUTES
from hearth.memory.directory import CONSOLE, LOCAL
from hearth.settings import Settings
from hearth.storage.database import Queries

ELSEWHERE = {LOCAL: "`hearth login` prints a link to the console.", CONSOLE: "This is the console."}


async def invite(settings: Settings, turn: Turn) -> Answer:
    """Even in a direct message the link is a notice: an answer would be remembered."""
    duty, asked = turn.duty, turn.duty.question
    if said := ELSEWHERE.get(duty.place.channel.platform):
        return Answer(said, "refused")
    await turn.require_role("colleague")

    async def send(transaction: Queries) -> None:
        link = await sign_ins.link_for(transaction, settings, asked.author_id, duty.scope.workspace_id)
        told = (
            f"This opens the console as you. It works once, within {LINK_MINUTES} minutes, so do not pass it on: {link}"
        )
        whom = {"thread": asked.thread, "person": asked.author_id}
        await notices.add(transaction, f"link {asked.key}", duty.scope.channel_id, told, **whom, is_secret=True)

    turn.effects.append(send)
    return Answer("I am sending you a link that only you can see.", "console.link")
