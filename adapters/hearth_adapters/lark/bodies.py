"""The content of Lark's messages, in both directions."""

import json
import re
from collections.abc import Iterator
from typing import Any

from markdown_it.token import Token

from hearth.chat import rich_text
from hearth.chat.adapter import Json
from hearth.chat.dialect import ZERO_WIDTH_SPACE
from hearth.events import File

MARKDOWN = rich_text.Parser(None)
STYLES = {"strong": "bold", "em": "italic", "s": "lineThrough"}
LARGEST_POST = 25_000  # bytes; Lark takes 30 KB, counting markup of its own
TAG = re.compile("<(?=/?at\\b)", re.IGNORECASE)


def post(text: str, mention: str | None = None) -> Json:
    """Built from elements that hold plain text. An `md` element would have Lark parse it once more."""
    lines = list(_lines(MARKDOWN.parse(text)))
    if len(json.dumps(encoded({"content": lines}))) > LARGEST_POST:  # as it is sent, with six bytes to a 好
        lines = [[_text(MARKDOWN.plain(text))]]
    return {"en_us": {"content": [*[[{"tag": "at", "user_id": mention}]] * bool(mention), *lines]}}


def card(text: str, approval: str | None = None) -> Json:
    words = MARKDOWN.plain(text)
    buttons = [
        {"tag": "button", "type": style, "text": _label(action.title()), "value": {action: approval}}
        for action, style in (("approve", "primary"), ("deny", "danger"))
    ]
    elements = [{"tag": "div", "text": _label(words)}, *[{"tag": "action", "actions": buttons}] * bool(approval)]
    return {"config": {"update_multi": True}, "elements": elements}


def encoded(content: Json) -> str:
    return json.dumps(content, ensure_ascii=False, separators=(",", ":"))


def _label(words: str) -> Json:
    return {"tag": "plain_text", "content": words}


def _text(words: str, styles: list[str] | None = None) -> Json:
    return {"tag": "text", "text": TAG.sub("<" + ZERO_WIDTH_SPACE, words), **({"style": styles} if styles else {})}


def _lines(tokens: list[Token]) -> Iterator[list[Json]]:
    margin = ""
    for position, token in enumerate(tokens):
        if position and token.level == 0 and token.nesting >= 0:
            yield [_text("")]
        if token.type.startswith("blockquote"):
            margin = "> " * (token.nesting > 0)
        elif token.type == "fence":
            yield [{"tag": "code_block", "text": token.content.removesuffix("\n")}]
        elif token.type == "inline":
            yield from _paragraph(token.children or [], margin)


def _paragraph(tokens: list[Token], margin: str) -> Iterator[list[Json]]:
    line, styles = [_text(margin)] * bool(margin), list[str]()
    for token in tokens:
        kind, _, edge = token.type.partition("_")
        if kind in STYLES:
            styles = [*styles, STYLES[kind]] if edge == "open" else styles[:-1]
        elif kind.endswith("break"):
            yield line
            line = [_text(margin)] * bool(margin)
        elif token.content:
            words = f"`{token.content}`" if kind == "code" else token.content  # a post has no style for that
            is_same_style = line and line[-1].get("style", []) == styles
            line.append(_text(line.pop()["text"] + words if is_same_style else words, styles))
    yield line


def read(kind: str, content: Json) -> tuple[str, tuple[File, ...]]:
    """Mentions are left as their placeholders. Lark tells no file's size, nor a picture's name."""
    match kind:
        case "file" | "media":
            return "", (File(content["file_key"], content.get("file_name") or "video.mp4", "", 0),)
        case "audio":
            return "", (File(content["file_key"], "voice.opus", "audio/ogg", 0),)
        case "image":
            return "", (_picture(content),)
        case "post" | "interactive":
            rows = [row for row in content.get("content") or content.get("elements") or [] if isinstance(row, list)]
            lines = [content.get("title") or "", *("".join(map(_words, row)) for row in rows)]
            return "\n".join(lines).strip(), tuple(_picture(one) for row in rows for one in row if "image_key" in one)
    told: Any = content.get("text") or content.get("summary") or content.get("topic")
    return told if isinstance(told, str) else "", ()


def _picture(element: Json) -> File:
    return File(element["image_key"], "picture.png", "image/png", 0)


def _words(element: Json) -> str:
    match element.get("tag"):
        case "at":
            return str(element.get("user_id", ""))
        case "a" if element.get("href") != element.get("text"):
            return f"{element.get('text')} ({element.get('href')})"
        case "note":
            return "".join(map(_words, element.get("elements") or []))
    return element["text"] if isinstance(element.get("text"), str) else ""
