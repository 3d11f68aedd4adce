"""Cuts a document into passages small enough to embed and to cite."""

import re

from semantic_text_splitter import TextSplitter

from hearth.memory.text import redacted

PASSAGE = (400, 900)  # characters
LONGEST_HEADINGS = 300
_TABLE_HEADINGS = re.compile(r"^(\|.*\|)\n\|(?: ?:?-+:? ?\|)+$", re.MULTILINE)
# The splitter takes quadratic time over text without breaks, so it gets a block at a time, of whole lines if possible.
_BLOCK = re.compile(r".{1,20000}(?:\n|\Z)|.{1,20000}", re.DOTALL)
_SEPARATOR = re.compile("[,;\t|]")


def passages_of(name: str, text: str) -> list[str]:
    """A passage from the middle of a table gets the table's headings, without which its cells mean nothing."""
    text = redacted(text).replace("\r\n", "\n").replace("\r", "\n")  # first, or a cut could hide a key from the rules
    is_csv = name.lower().endswith((".csv", ".tsv"))
    # A title may stand above the headings, but it has one cell.
    headings = max(text[:5000].split("\n")[:8], key=_has_cells) if is_csv else ""
    passages: list[str] = []
    for passage in (one for block in _BLOCK.findall(text) for one in TextSplitter(PASSAGE).chunks(block)):
        continues = (is_csv or passage.startswith("|")) and passages and headings and headings not in passage
        passages.append(f"{headings[:LONGEST_HEADINGS]}\n{passage}" if continues else passage)
        if not is_csv and (found := _TABLE_HEADINGS.findall(passage)):
            headings = found[-1]
    return passages


def _has_cells(line: str) -> bool:
    return sum(bool(cell.strip()) for cell in _SEPARATOR.split(line)) > 1
