"""Slack's markup, in both directions."""

import re
from collections.abc import Iterator, Mapping

from hearth.chat.adapter import Json
from hearth.chat.dialect import ZERO_WIDTH_SPACE, Dialect

USER_MENTION = re.compile(r"<@([UW][A-Z0-9]+)(?:\|[^<>]*)?>")
# What Slack might take for an address: it links bare domains too, even in code.
ADDRESS_JOINT = re.compile(r":(?=//)|(?<=\w)\.(?=[^\W\d_]{2})|(?<=\d\.\d)\.(?=\d)")


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


DIALECT = Dialect(
    limit=3900,  # chat.update rejects more than 4,000
    strong="*",
    em="_",
    s="~",
    names_languages=False,
    text=escape,
    code=escape,
    url=lambda url: f"<{escape(url).replace('|', '%7C')}>",
    citation=lambda label, url: f"<{escape(url)}|[{label}]>",
    draft=lambda markdown: ADDRESS_JOINT.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", markdown),
)


def plain(mrkdwn: str, names: Mapping[str, str]) -> str:
    """As a person reads it. `names` maps the ids of mentioned users to their names."""

    def spell(reference: re.Match[str]) -> str:
        target, _, label = reference[1].partition("|")
        match target[0]:
            case "@":
                return f"@{names.get(target[1:]) or label or target[1:]}"
            case "#":
                return f"#{label or target[1:]}"
            case "!":
                return label or f"@{target[1:]}"
        address = target.removeprefix("mailto:")
        return address if not label or label in address else f"{label} ({address})"

    spelled = re.sub(r"<([^<>|][^<>]*)>", spell, mrkdwn)
    return spelled.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def own_words(message: Json) -> list[str]:
    """The text and the blocks. Rich text only repeats the text, while other blocks replace it."""
    text = message.get("text") or ""
    blocks = [block for block in message.get("blocks") or [] if not (text and block.get("type") == "rich_text")]
    return [text, *_texts(blocks)]


def attached_words(message: Json) -> Iterator[str]:
    """Alerts and forwarded messages keep their content in attachments. So do link previews, which nobody here said."""
    for attachment in message.get("attachments") or []:
        if attachment.get("is_share") or not (attachment.get("from_url") or attachment.get("original_url")):
            parts = [attachment.get(key) for key in ("pretext", "author_name", "title", "title_link", "text")]
            parts += [f"{field.get('title')}: {field.get('value')}" for field in attachment.get("fields") or []]
            parts += [*_texts(attachment.get("blocks")), attachment.get("footer")]
            yield from [str(part) for part in parts if part] or [attachment.get("fallback") or ""]


def _texts(node: object) -> Iterator[str]:
    match node:
        case list():
            for child in node:
                yield from _texts(child)
        case {"type": "actions" | "input"}:
            pass
        case {"type": "rich_text_section" | "rich_text_quote" | "rich_text_preformatted", "elements": list(elements)}:
            yield "".join(text for element in elements for text in _texts(element))
        case {"type": "user", "user_id": str(user)}:
            yield f"<@{user}>"
        case {"type": "link", "url": str(url), **rest}:
            yield f"<{url}|{rest.get('text', '')}>"
        case dict():
            for key in ("title", "text", "alt_text", "fields", "elements", "rows"):
                child = node.get(key)
                yield from [child] if isinstance(child, str) else _texts(child)
