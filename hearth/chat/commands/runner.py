"""Runs whichever command a message is."""

from typing import TYPE_CHECKING

from hearth.agent.answer import Answer
from hearth.chat.adapter import Adapter
from hearth.chat.commands import catching_up, forgetting, remembering
from hearth.chat.commands.grammar import Command, parse
from hearth.chat.duties import Duty
from hearth.governance.budget import Meter
from hearth.memory.directory import Directory
from hearth.memory.search import Search
from hearth.storage.database import Database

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
- `@hearth help` shows this list.

What is said in a channel stays there. When you edit or delete a message, I drop my copy \
and all that I derived from it."""


class Commands:
    def __init__(
        self, database: Database, directory: Directory, adapter: Adapter, search: Search, writer: "Writer | None"
    ) -> None:
        self._database = database
        self._directory = directory
        self._adapter = adapter
        self._search = search
        self._writer = writer

    async def run(self, duty: Duty, meter: Meter) -> Answer | None:
        """None if the message is a question after all."""
        match parse(duty.question.text):
            case Command("help"):
                return Answer(HELP, "help")
            case Command("remember", statement):
                return await remembering.remember(self._database, self._directory, duty, statement)
            case Command("recall", topic):
                return await remembering.what_is_remembered(self._database, self._search, duty, topic)
            case Command("forget", words):
                return await forgetting.propose(self._database, self._adapter, duty, words)
            case Command("yes" | "no" as word, numbers):
                return await forgetting.settle(self._database, duty, agreed=word == "yes", numbers=numbers)
            case Command("catch_up", when):
                return await catching_up.catch_up(self._database, self._writer, duty, when, meter)
        return None
