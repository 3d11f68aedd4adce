"""Maps Discord's channels and messages to hearth's.

A public thread or a forum post belongs to its parent's memory. A private thread is a channel of its own.
"""

import discord

from hearth.events import Channel, File, Message, Person, Place
from hearth_adapters.discord import markdown

HIDDEN = "___hidden___"  # Discord's name for a channel that the bot may not view; discord.py drops the flag
SPOKEN = {
    discord.MessageType.default,
    discord.MessageType.reply,
    discord.MessageType.chat_input_command,
    discord.MessageType.context_menu_command,
}


def direct_channel(channel_id: int, home: int) -> Channel:
    return Channel("discord", str(home), str(channel_id), None, "direct", threaded=False)


def place_of(channel: object) -> Place | None:
    """None for what holds no messages, or is hidden from hearth."""
    if isinstance(channel, discord.Thread):
        if channel.is_private():
            return Place(Channel("discord", str(channel.guild.id), str(channel.id), channel.name, "private", False))
        parent = place_of(channel.parent)
        return parent and Place(parent.channel, str(channel.id))
    if not isinstance(
        channel, discord.TextChannel | discord.ForumChannel | discord.VoiceChannel | discord.StageChannel
    ):
        return None
    guild, mine = channel.guild, permissions(channel)
    if channel.name == HIDDEN and not mine.view_channel:
        return None
    public = channel.permissions_for(guild.default_role).view_channel
    # Where hearth may not open a thread, it answers in the channel.
    threaded = isinstance(channel, discord.TextChannel) and mine.create_public_threads and mine.send_messages_in_threads
    return Place(
        Channel("discord", str(guild.id), str(channel.id), channel.name, "public" if public else "private", threaded)
    )


def permissions(channel: discord.abc.GuildChannel) -> discord.Permissions:
    return channel.permissions_for(channel.guild.me) if channel.guild.me else discord.Permissions.all()


def message_of(message: discord.Message, place: Place, client: discord.Client) -> Message | None:
    assert client.user
    if message.type not in SPOKEN:
        return None
    direct, author = place.channel.kind == "direct", message.author
    guild = None if direct else client.get_guild(int(place.channel.workspace))
    text, mentioned = markdown.read(message, client.user.id, guild)
    if str(message.id) == place.thread and guild and (post := guild.get_thread(message.id)):
        text = f"{post.name}\n{text}"  # a forum post's title is often the whole question
    return Message(
        place.channel,
        str(message.id),
        # Not the nickname: history comes without it, and a speaker should have one name.
        Person(str(author.id), author.global_name or author.name, author.bot),
        text,
        message.created_at,
        thread=place.thread,
        edited_at=message.edited_at,
        addressed=author.id != client.user.id and (direct or mentioned),
        own=author.id == client.user.id,
        files=tuple(File(str(a.id), a.filename, a.content_type or "", a.size) for a in message.attachments),
    )
