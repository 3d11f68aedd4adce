"""Runs whichever command a message is."""

from typing import TYPE_CHECKING

from hearth.agent.answer import Answer
from hearth.chat.ambient.commands import AmbientCommands
from hearth.chat.approving import Approving, Resumed
from hearth.chat.commands import (
    briefing,
    catching_up,
    confirming,
    explaining,
    forgetting,
    guiding,
    inviting,
    remembering,
    sharing,
)
from hearth.chat.commands.grammar import Command, parse
from hearth.chat.turn import Turn
from hearth.governance.bundle import Governance
from hearth.memory.search import Search
from hearth.settings import Settings

if TYPE_CHECKING:
    from hearth.agent.writer import Writer

HELP = """\
Here is what I can do:
- **Answer from this channel's messages and files.** Mention me with a question, and I reply with links to what I \
used. In a direct message you need not mention me.
- `@hearth remember ...` saves a note. Start it with `decision:`, `fact:`, `preference:`, `how-to:` or `reference:` to \
say what kind.
- `@hearth what do you remember about ...` shows what I have.
- `@hearth forget ...` shows what I would erase, and asks first. `forget me` covers all that you said here.
- `@hearth catch me up` summarises a thread, or the channel's last day. Add `since Monday` for another span.
- `@hearth task: ...` hands me a job, and I mention you when it is done. In its thread, steer me, or say `status` or \
`stop`. `tasks` lists them.
- `@hearth remind me on Friday at 3 to ...` and `every weekday at 9, summarise ...` schedule one. `routines` lists them.
- `@hearth go ambient` has me work out, unseen, when I could help unasked. `ambient status` shows how that stands, and \
`be quiet` silences me.
- `@hearth what's open?` lists commitments and unresolved questions, and `brief me` is for a newcomer.
- `@hearth why?` in a thread shows what went into my last answer there, and what it cost.
- `@hearth settings` and `budget` show what I may use here. Admins can `set instructions: ...` and `set tone: ...`.
- `@hearth share with #channel` lets that channel read this one's memory, until you `stop sharing`.
- `@hearth console` sends you a link to the web console.
- `@hearth help` shows this list.

What is said in a channel stays there unless it is shared, though you can ask me in a direct message about any \
channel that you are in. When you edit or delete a message, I drop my copy \
and all that I derived from it."""


NOTHING_DONE = {
    "forget": "I forgot nothing",
    "share": "I shared nothing",
    "schedule": "I scheduled nothing",
    "live": "I did not go live",
}


class Commands:
    def __init__(
        self,
        governance: Governance,
        search: Search,
        writer: Writer | None,
        approving: Approving,
        settings: Settings,
    ) -> None:
        self._governance = governance
        self._database = governance.database
        self._search = search
        self._writer = writer
        self._approving = approving
        self._settings = settings
        self._ambient = AmbientCommands(governance, settings)

    async def run(self, turn: Turn) -> Answer | Resumed | None:
        """None if the message is a question after all."""
        match command := parse(turn.duty.question.text):
            case Command("help"):
                return Answer(HELP, "help")
            case Command("remember", statement):
                return await remembering.remember(self._governance, turn, statement)
            case Command("recall", topic):
                return await remembering.what_is_remembered(self._database, self._search, turn, topic)
            case Command("forget", words):
                return await forgetting.propose(self._database, turn, words)
            case Command("yes" | "no" as word, numbers):
                return await self._confirm(turn, numbers, agreed=word == "yes")
            case Command("catch_up", when):
                return await catching_up.catch_up(self._database, self._writer, turn, when)
        return await self._govern(turn, command) if command else None

    async def _govern(self, turn: Turn, command: Command) -> Answer | Resumed | None:
        match command:
            case Command("approve" | "deny" as word, code):
                return await self._approving.decide(turn, code, approve=word == "approve")
            case Command("why"):
                return await explaining.why(self._database, turn)
            case Command("budget"):
                return await explaining.budget(self._governance, turn, self._settings.daily_tokens)
            case Command("console"):
                return await inviting.invite(self._settings, turn)
            case Command("settings"):
                return await guiding.settings(self._governance, turn)
            case Command("instructions" | "tone" as aspect, words):
                return await guiding.guide(
                    self._governance, turn, "tone" if aspect == "tone" else "instructions", words
                )
            case Command("share", channel):
                return await sharing.propose(self._governance, turn, channel)
            case Command("unshare", channel):
                return await sharing.stop(self._governance, turn, channel)
        return await self._ambient.run(turn, command) or await briefing.run(self._database, turn, command)

    async def _confirm(self, turn: Turn, numbers: str, *, agreed: bool) -> Answer | None:
        """None if this person was asked nothing here: then "yes" is just something that they said."""
        duty = turn.duty
        if (pending := await confirming.pending(self._database, duty)) is None:
            asked = agreed and duty.question.thread is None and await confirming.pending_elsewhere(self._database, duty)
            hint = "To confirm, say that in the thread where I asked."
            return Answer(f"{NOTHING_DONE[asked]}. {hint}", "refused") if asked else None
        if pending.expired or not agreed:
            nothing = NOTHING_DONE[pending.command]
            said = f"That request has expired, so {nothing}. Ask again." if agreed else f"{nothing}."
            return Answer(said, "cancelled", effect=confirming.settle(duty))
        if pending.command == "live":
            return await self._ambient.go_live(turn)
        if pending.command == "schedule":
            return Answer("That does not tell me when. Answer my question, or say `cancel`.", "refused")
        if pending.command == "share" and pending.keys:
            return await sharing.confirm(self._governance, turn, *pending.keys)
        return await forgetting.confirm(self._governance, turn, pending, numbers)
