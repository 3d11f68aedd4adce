"""Commands, which are understood in code and so work with the model down and the budget spent."""

import re

from hearth.agent.answer import Answer
from hearth.events import SELF_MENTION

HELP = """\
Here is what I can do:
- **Answer from this channel's history.** Mention me with a question, and I reply with links to the messages I used.
- **Follow a thread.** Mention me in one and I read it first.
- **Read a text file**, such as a CSV, a log or code, that you attach to your question.
- **Talk in a direct message**, where you need not mention me.
- **Show this list**: `@hearth help`.

What is said in a channel stays there: I never use it to answer anywhere else. When you edit or delete a message, I \
update or drop my copy."""


def run_command(text: str) -> Answer | None:
    """A command is the whole message, in any letter case or punctuation. "Help me with this" is a question."""
    words = re.findall(r"[^\W_]+", text.replace(SELF_MENTION, " ").casefold())
    return Answer(HELP, "help") if words == ["help"] else None
