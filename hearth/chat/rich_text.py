"""For platforms that take HTML or a tree: the core writes a small Markdown, which the adapter has parsed here."""

import re

from markdown_it import MarkdownIt

from hearth.chat.dialect import ZERO_WIDTH_SPACE, Dialect

SPECIAL = re.compile(r"[\\*~`>\[\]]|(?<![^\W_])_|_(?![^\W_])")
# Clients find addresses in plain text, and fetch a preview of those that have a path.
ADDRESS_JOINT = re.compile(r":(?=//)|(?<=\w)\.(?=[^\W_]+(?::\d+)?[/?]\S)")


def _text(word: str) -> str:
    return SPECIAL.sub(r"\\\g<0>", ADDRESS_JOINT.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", word))


def dialect(limit: int) -> Dialect:
    """An address is set as code, since none of these platforms lets a sender turn previews off."""
    return Dialect(limit, "**", "*", "~~", text=_text, url="`{}`".format, citation="[[{}]]({})".format)


class Parser(MarkdownIt):
    """Knows only what `dialect` writes, and makes a link of nothing but a citation."""

    def __init__(self, citations_start: str | None) -> None:
        super().__init__("zero", {"breaks": True})
        self.enable(["fence", "blockquote", "newline", "escape", "backticks", "emphasis", "strikethrough", "link"])
        self._citations_start = citations_start

    def plain(self, text: str) -> str:
        """Its words alone, for a card."""
        blocks = [token for token in self.parse(text) if token.type in ("inline", "fence")]
        parts = ([*(block.children or [block])] for block in blocks)
        return "\n\n".join(
            "".join("\n" if one.type.endswith("break") else one.content for one in part).rstrip("\n") for part in parts
        )

    def validateLink(self, url: str) -> bool:  # noqa: N802
        return self._citations_start is not None and url.startswith(self._citations_start)
