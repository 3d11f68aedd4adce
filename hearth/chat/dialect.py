"""What the renderer needs to know of a platform."""

import re
from collections.abc import Callable
from dataclasses import dataclass

ZERO_WIDTH_SPACE = "\u200b"
# Ends a message that is still being written. After a crash, it is how a draft is told from an answer.
DRAFT_MARK = "▍"


@dataclass(frozen=True)
class Dialect:
    """How a platform writes things. The defaults are plain text."""

    limit: int  # of one message, in UTF-16 units, the strictest way that platforms count
    strong: str = ""
    em: str = ""
    s: str = ""
    quote: str = "> "
    bullet: str = "• "
    names_languages: bool = True  # after the opening fence of a code block
    text: Callable[[str], str] = str
    code: Callable[[str], str] = str
    url: Callable[[str], str] = str
    citation: Callable[[str, str], str] = "[{}]({})".format  # from an escaped label and an address
    draft: Callable[[str], str] = str  # rewrites Markdown that will be shown by editing a message


# For an attached file. No image and no HTML stays live, so opening it fetches nothing.
MARKDOWN = Dialect(
    limit=10**7,
    strong="**",
    em="*",
    s="~~",
    text=lambda text: re.sub(r"[\\<\[`*]", r"\\\g<0>", text),
    url="<{}>".format,
    citation="[[{}]]({})".format,
)
