"""Turns Markdown into a platform's own markup, in messages that fit.

The Markdown is parsed and written anew, so the only live markup in the result is what this module put there.
"""

import re
from collections.abc import Callable, Iterable, Iterator

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, table
from markdown_it.token import Token

from hearth.agent.citations import CITATION, labels_in
from hearth.chat.dialect import ZERO_WIDTH_SPACE, Dialect

MOST_CELLS = 20_000  # in all of a document's tables


def _bounded_table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Short rows are filled up, so a few lines can stand for very many cells. Rows past the limit are read as text."""
    cells, known = state.env.get("cells", 0), len(state.tokens)
    columns = state.src[state.bMarks[start] : state.eMarks[start]].strip()[1:-1].count("|") + 1
    found = table(state, start, min(end, start + 1 + (MOST_CELLS - cells) // columns), silent)
    state.env["cells"] = cells + sum(token.type == "inline" for token in state.tokens[known:])
    return found


# Reference definitions are off because a citation at the start of a line would look like one.
PARSER = MarkdownIt("js-default", {"html": False, "maxNesting": 40, "linkify": True}).disable("reference")
PARSER.block.ruler.at("table", _bounded_table, {"alt": ["paragraph"]})
# Addresses are recognised only so that `_` and `*` in them stay as they are.
assert PARSER.linkify
PARSER.linkify.set({"fuzzy_link": False, "fuzzy_email": False})
URL = re.compile(r"https?://(?:\([^\s<>`()]*\)|[^\s<>`(])*(?:\([^\s<>`()]*\)|[^\s<>`.,;:!?'\"()\]*~])")
CROWD = re.compile(r"@(?=(?:everyone|here|channel|group)\b)", re.IGNORECASE)
# Control characters, lone surrogates and overrides of text direction.
UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e]")
STYLES = ("strong", "em", "s")
DEEPEST_STYLE = 3

# Gives the markup for a cited label, or None to drop it.
Cite = Callable[[int], str | None]


def size(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def escape(text: str) -> str:
    """Markdown that reads as exactly this text."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text)


def render(documents: Iterable[str], dialect: Dialect, cite: Cite) -> list[str]:
    """The messages that show these documents in turn. Each is parsed alone, so one's open fence cannot eat the next."""
    writer = _Writer(dialect, cite)
    messages: list[list[str]] = []
    room = 0
    for document in documents:
        for gap, piece in writer.pieces(PARSER.parse(UNPRINTABLE.sub("", document))):
            needed = len(gap) + size(piece)
            if needed <= room:
                messages[-1] += [gap, piece]
                room -= needed
            else:
                messages.append([piece])
                room = dialect.limit - size(piece)
    return ["".join(message) for message in messages]


class _Writer:
    """Writes pieces that each fit in a message, out of atoms: strings that must not be split, such as a link."""

    def __init__(self, dialect: Dialect, cite: Cite) -> None:
        self._dialect = dialect
        self._cite = cite
        self._longest_atom = dialect.limit // 2
        self._longest_word = dialect.limit // 12  # escaping can make it five times as long

    def pieces(self, tokens: list[Token]) -> Iterator[tuple[str, str]]:
        """Each piece, with the gap that separates it from the one before."""
        gap, bullet, quotes, lists = "\n\n", "", 0, 0
        stream = iter(tokens)
        for token in stream:
            pieces: Iterable[str] = ()
            match token.type:
                case "blockquote_open" | "blockquote_close":
                    quotes += token.nesting
                case "bullet_list_open" | "bullet_list_close" | "ordered_list_open" | "ordered_list_close":
                    lists += token.nesting
                case "list_item_open":
                    bullet = f"{token.info}. " if token.info else self._dialect.bullet
                case "fence" | "code_block":
                    pieces = self._fenced(token.content.removesuffix("\n"), token.info)
                case "table_open":
                    pieces = self._table(stream)
                case "hr":
                    pieces = ["———"]
                case "heading_open" | "paragraph_open":
                    atoms = self._inline(next(stream).children or [], heading=token.type == "heading_open")
                    margin = (self._dialect.quote if quotes else "") + "   " * min(lists - 1, 8)
                    pieces = self._lines([bullet, *atoms], margin)
                    bullet = ""
            for piece in pieces:
                yield gap, piece
                gap = "\n"
            if (token.level == 0 and token.nesting <= 0) or token.type == "table_open":
                gap = "\n\n"

    def _lines(self, atoms: list[str], margin: str) -> Iterator[str]:
        line: list[str] = []
        used, room = 0, self._dialect.limit - len(margin)
        for atom in [*atoms, "\n"]:
            needed = size(atom)
            if atom == "\n" or used + needed > room:
                if words := "".join(line).strip():
                    yield margin + words
                line, used = [], 0
            if atom != "\n":
                line.append(atom.strip("\n"))
                used += needed

    def _inline(self, tokens: list[Token], *, heading: bool = False) -> list[str]:
        atoms: list[str] = []
        opened: list[tuple[int, str]] = []  # where each open span starts, and its address if it is a link
        for token in tokens:
            kind, _, edge = token.type.partition("_")
            if token.type == "text":
                atoms += self._text(token.content)
            elif token.type == "code_inline":
                atoms += self._inline_code(token.content)
            elif kind in ("softbreak", "hardbreak"):
                atoms.append("\n")
            elif kind == "image":
                atoms += self._link(self._text(token.content), str(token.attrs["src"]))
            elif token.markup in ("autolink", "linkify"):
                continue  # its text is its address
            elif edge == "open":
                opened.append((len(atoms), str(token.attrs.get("href", ""))))
            elif edge == "close":
                start, target = opened.pop()
                if kind == "link":
                    atoms[start:] = self._link(atoms[start:], target)
                elif not heading and len(opened) < DEEPEST_STYLE:
                    atoms[start:] = self._styled(atoms[start:], kind)
        return self._styled(atoms, "strong") if heading else atoms

    def _styled(self, atoms: list[str], style: str) -> list[str]:
        if style in STYLES and "\n" not in atoms and 0 < size(inner := "".join(atoms).strip()) <= self._longest_atom:
            marker: str = getattr(self._dialect, style)
            return [f"{marker}{inner}{marker}"]
        return atoms

    def _link(self, label: list[str], target: str) -> list[str]:
        """A model's link shows its address, so that only a real citation can look like one."""
        address = self._words(target)
        if not URL.match(target) or label == address:
            return label
        return [*label, " ", "(", *address, ")"] if label else address

    def _text(self, text: str) -> list[str]:
        atoms, end = [], 0
        for citation in CITATION.finditer(text):
            atoms += self._words(text[end : citation.start()])
            for label in dict.fromkeys(labels_in(citation[0])):
                if markup := self._cite(label):
                    atoms += [" ", markup]
            end = citation.end()
        return atoms + self._words(text[end:])

    def _words(self, text: str) -> list[str]:
        atoms: list[str] = []
        text = UNPRINTABLE.sub("", text)  # an entity may have spelled one
        for position, stretch in enumerate(re.split(f"({URL.pattern})", text)):
            if position % 2 and size(url := self._dialect.url(stretch)) <= self._longest_atom:
                atoms.append(url)
            else:
                words = re.findall(rf"\s|\S{{1,{self._longest_word}}}", CROWD.sub("@" + ZERO_WIDTH_SPACE, stretch))
                atoms += map(self._dialect.text, words)
        return atoms

    def _inline_code(self, code: str) -> list[str]:
        form = "`` {} ``" if "`" in code else "`{}`"
        code = re.sub("(?<=`)`", ZERO_WIDTH_SPACE + "`", code)  # or two would end it
        return [form.format(stretch) for stretch in self._stretches(code, self._longest_atom)]

    def _stretches(self, line: str, room: int) -> Iterator[str]:
        """One line of code, escaped, and cut only where it cannot fit."""
        line = re.sub("(?<=``)`", ZERO_WIDTH_SPACE + "`", line)  # platforms know no longer fence than three
        start = 0
        while True:
            length = room
            while size(stretch := self._dialect.code(line[start : start + length])) > room:
                length = length * 3 // 4
            yield stretch
            start += length
            if start >= len(line):
                return

    def _fenced(self, code: str, info: str = "") -> Iterator[str]:
        language = re.match(r"[A-Za-z0-9+#-]{0,20}", info.strip() if self._dialect.names_languages else "")
        opening, closing = f"```{language[0] if language else ''}\n", "\n```"
        room = self._dialect.limit - len(opening + closing)
        lines: list[str] = []
        used = -1
        for stretch in (stretch for line in code.split("\n") for stretch in self._stretches(line, room)):
            if used + 1 + size(stretch) > room:
                yield opening + "\n".join(lines) + closing
                lines, used = [], -1
            lines.append(stretch)
            used += 1 + size(stretch)
        if code.strip():
            yield opening + "\n".join(lines) + closing

    def _table(self, stream: Iterator[Token]) -> list[str]:
        """No platform's plain messages have tables, so it is set in columns. Links die there: citations follow it."""
        rows: list[list[str]] = []
        citations: list[str] = []
        while (token := next(stream)).type != "table_close":
            if token.type == "tr_open":
                rows.append([])
            elif token.type == "inline":
                cell = "".join(_Writer(Dialect(10**6), "[m{}]".format)._inline(token.children or []))
                citations += CITATION.findall(cell)
                rows[-1].append(CITATION.sub("", cell))
        widths = [min(40, max(map(len, column))) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        columns = "\n".join("  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in rows)
        return [*self._fenced(columns), *self._lines(self._text("".join(dict.fromkeys(citations))), "")]
