"""Jinja, and the ways in which pages write things. Everything is escaped unless this module made its markup."""

import hashlib
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup, escape

from hearth.actions.caller import Known
from hearth.amounts import quantity
from hearth.events import Channel
from hearth.memory.directory import CONSOLE, PROJECT
from hearth.memory.text import one_line
from hearth_admin.chat import entry_url

# For what chat.markup wrote: all text in it is escaped, so its only links are citations and addresses shown in full.
_ANSWERS = MarkdownIt("js-default", {"html": False, "breaks": True}).disable(["image", "reference", "table"])


def label(channel: Channel) -> str:
    if channel.kind == "direct":
        whose = channel.id.rpartition(":")[2]
        return f"Console chat ({whose})" if channel.platform == CONSOLE else f"Direct message {channel.id}"
    return channel.title if channel.platform == PROJECT else f"#{channel.title}"


def moment(at: datetime | str) -> Markup:
    """The browser writes it again in its own zone."""
    at = (datetime.fromisoformat(at) if isinstance(at, str) else at).astimezone(UTC)
    return Markup(f'<time datetime="{at:%Y-%m-%dT%H:%M:%S}Z">{at:%Y-%m-%d %H:%M} UTC</time>')


def short(number: float) -> str:
    for size, letter in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{letter}" if number < 1000 * size else f"{number / size:,.0f}{letter}"
    return f"{number:.0f}"


def amount(figure: Decimal | float, unit: str) -> str:
    """Money is rounded to cents, or below one to two digits."""
    if unit == "usd":
        figure = round(float(figure), 2) if figure >= 0.01 else float(f"{figure:.2g}")
    return quantity(figure, unit)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def link_to(path: str, channel: Channel | None = None, **query: object) -> str:
    given = {"channel": channel and channel.ref, **query}
    return f"{path}?{urlencode({name: value for name, value in given.items() if value})}".removesuffix("?")


def channel_options(known: Iterable[Known], chosen: Iterable[str], only_open: bool) -> Markup:
    """Here and not in a macro, since there may be thousands. Other people's direct messages are left out."""
    wanted, options = set(map(escape, chosen)), []
    for one in known:
        is_chosen = (ref := escape(one.channel.ref)) in wanted
        if one.is_open or is_chosen or not (only_open or one.channel.kind == "direct"):
            options.append(f'<option value="{ref}"{" selected" * is_chosen}>{escape(label(one.channel)[:80])}</option>')
    return Markup("".join(options))


def ticked(text: str) -> Markup:
    """hearth's own messages put commands in backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def in_words(value: object) -> str:
    """A detail of an audit row."""
    if isinstance(value, dict):
        return ", ".join(f"{name} {in_words(one)}" for name, one in value.items() if one is not None)
    if isinstance(value, list):
        return ", ".join(map(in_words, value))
    return ("no", "yes")[value] if isinstance(value, bool) else str(value)


@cache
def asset(name: str) -> str:
    content = (Path(__file__).with_name("static") / name).read_bytes()
    return f"/static/{name}?v={hashlib.sha256(content).hexdigest()[:8]}"


TEMPLATES = Environment(
    loader=PackageLoader("hearth_admin.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.globals |= {"asset": asset, "entry_url": entry_url, "link_to": link_to, "channel_options": channel_options}
TEMPLATES.filters |= {
    "label": label,
    "moment": moment,
    "short": short,
    "duration": duration,
    "quantity": amount,
    "clip": lambda text, longest=400: text if len(text) <= longest else one_line(text[: 2 * longest], longest),
    "answer": lambda markdown: Markup(_ANSWERS.render(markdown)),
    "count": "{:,}".format,
    "ticked": ticked,
    "in_words": in_words,
    "upper_first": lambda text: text[:1].upper() + text[1:],
}
