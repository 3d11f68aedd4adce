"""Discord's markup, in both directions."""

import re

import discord

from hearth.chat.dialect import Dialect
from hearth.events import SELF_MENTION

# Underscores inside a word are left alone, as Discord leaves them.
SPECIAL = re.compile(r"[\\*~|`<\[\]]|__|(?<![^\W_])_|_(?![^\W_])")

DIALECT = Dialect(
    limit=2000,
    strong="**",
    em="*",
    s="~~",
    text=lambda text: SPECIAL.sub(lambda found: "".join(f"\\{mark}" for mark in found[0]), text),
    url="<{}>".format,  # angle brackets turn the preview off
    citation="[[{}]](<{}>)".format,
)


def read(message: discord.Message, me: int, guild: discord.Guild | None) -> tuple[str, bool]:
    """A message as a person reads it, and whether it mentions hearth."""
    names = {f"<@{user.id}>": f"@{user.global_name or user.name}" for user in message.mentions}
    # The picker offers the bot's role under the same name as the bot, and people pick either.
    ways_to_mention = [f"<@{me}>", *([f"<@&{guild.self_role.id}>"] if guild and guild.self_role else [])]
    names |= dict.fromkeys(ways_to_mention, SELF_MENTION)

    def spell(reference: re.Match[str]) -> str:
        if reference[1] == "#" and guild and (channel := guild.get_channel_or_thread(int(reference[2]))):
            return f"#{channel.name}" if channel.permissions_for(guild.default_role).view_channel else reference[0]
        if reference[1] == "@&" and guild and (role := guild.get_role(int(reference[2]))):
            return names.get(reference[0], f"@{role.name}")
        return names.get(reference[0], reference[0])

    content = message.content.replace("<@!", "<@")
    components = getattr(message, "components", None)  # unset if Discord left the field out
    parts = [content, *_embedded(message.embeds), *_laid_out(components)]
    for forwarded in message.message_snapshots:
        parts += [forwarded.content, *_embedded(forwarded.embeds)]
    if message.poll:
        parts += [message.poll.question, *(answer.text for answer in message.poll.answers)]
    text = re.sub(r"<(@&?|#)(\d{1,20})>", spell, "\n".join(filter(None, parts)))
    # Replying to hearth with the ping on puts it in `mentions` without naming it in the text.
    return text, any(way in content for way in ways_to_mention) or any(user.id == me for user in message.mentions)


def _embedded(embeds: list[discord.Embed]) -> list[str]:
    """Alerts keep their content in rich embeds. The other kinds are link previews, which nobody here said."""
    parts: list[str | None] = []
    for embed in embeds:
        if embed.type in ("rich", None):
            parts += [embed.author.name, embed.title, embed.url, embed.description]
            parts += [*(f"{field.name}: {field.value}" for field in embed.fields), embed.footer.text]
    return [part for part in parts if part]


def _laid_out(components: object) -> list[str]:
    texts = []
    for component in components if isinstance(components, list) else []:
        if isinstance(component, discord.TextDisplay):
            texts.append(component.content)
        texts += _laid_out(getattr(component, "children", None))
    return texts
