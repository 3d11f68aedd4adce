"""What people do on Discord."""

import re

from tests.fakes.discord.gateway import Gateway
from tests.fakes.discord.servers import BOT_ROLE, HISTORY, HOME, VIEW, user, user_id
from tests.fakes.platform import Said

TYPES = {"public": 0, "private": 0, "direct": 1, "thread": 11, "private thread": 12, "forum": 15}
REACTIONS_INTENT, OBFUSCATED = 1 << 10, 1 << 17


def hiding(guild, members):
    allowed = [(BOT_ROLE, 0), *((user_id(name), 1) for name in members)]
    hidden = {"id": guild, "type": 0, "allow": "0", "deny": str(VIEW)}
    return [hidden, *({"id": one, "type": kind, "allow": str(VIEW), "deny": "0"} for one, kind in allowed)]


class People(Gateway):
    def __init__(self):
        super().__init__()
        self._presses = {}

    async def channel(
        self,
        kind="public",
        name=None,
        parent=None,
        guild=HOME,
        channel_id=None,
        members=("alice", "bob", "admin", "guest"),
    ):
        channel_id = channel_id or self._snowflake()
        channel = {"id": channel_id, "type": TYPES[kind], "name": name or f"room-{len(self.channels)}", "position": 0}
        self.channels[channel_id], self.thread_members[channel_id] = channel, set(members)
        if kind == "private":
            channel["permission_overwrites"] = hiding(guild, members)
        if parent:
            state = {"archived": False, "auto_archive_duration": 1440, "archive_timestamp": self._now()}
            channel |= {"parent_id": parent, "owner_id": "1", "message_count": 0, "member_count": 1}
            channel |= {"thread_metadata": state}
        if kind != "direct":
            channel["guild_id"] = self.channels[parent]["guild_id"] if parent else guild
            await self.emit("THREAD_CREATE" if parent else "CHANNEL_CREATE", channel)
        return channel_id

    async def invite(self, channel):
        hidden = [{"id": user_id("hearth"), "type": 1, "allow": "0", "deny": str(VIEW | HISTORY)}]
        await self.emit("CHANNEL_UPDATE", {**self.channels[channel], "permission_overwrites": hidden})
        await self.emit("CHANNEL_UPDATE", self.channels[channel])

    async def leave(self, channel, name, deliver=True):
        overwrites = self.channels[channel]["permission_overwrites"]
        overwrites[:] = [one for one in overwrites if one["id"] != user_id(name)]
        if deliver:
            await self.emit("CHANNEL_UPDATE", self.channels[channel])

    async def convert(self, channel, kind):
        self.channels[channel]["permission_overwrites"] = hiding(HOME, ["alice"]) * (kind == "private")
        await self.emit("CHANNEL_UPDATE", self.channels[channel])

    async def hide(self, channel):
        """Of a channel that a bot may not view, Discord tells it next to nothing."""
        nobody = [{"id": HOME, "type": 0, "allow": "0", "deny": str(VIEW)}]
        self.channels[channel] |= {"name": "___hidden___", "flags": OBFUSCATED, "permission_overwrites": nobody}
        await self.emit("CHANNEL_UPDATE", self.channels[channel])

    async def set_role(self, name, role, deliver=True):
        """Without the members intent, nothing announces it."""
        self.roles[name] = role

    async def press(self, said, button, name):
        token, where = f"token{next(self._ids)}", said.thread or said.channel
        self._presses[token] = {"name": name, "answered": False}
        press = {"id": self._snowflake(), "application_id": user_id("hearth"), "type": 3, "token": token, "version": 1}
        press |= {"data": {"custom_id": button["custom_id"], "component_type": 2}, "attachment_size_limit": 10**7}
        who = {"member": {**self._member(name), "permissions": "0"}} if self._in(said) else {"user": user(name)}
        channel = {"recipients": [user(name)], **self.channels[where]}
        await self.emit(
            "INTERACTION_CREATE", {**press, **self._in(said), **who, "channel": channel, "message": self._payload(said)}
        )

    async def react(self, said, emoji, name, added=True):
        event = {"user_id": user_id(name), "channel_id": said.thread or said.channel, "message_id": said.id, "type": 0}
        if self._intents & REACTIONS_INTENT:
            kind = "MESSAGE_REACTION_ADD" if added else "MESSAGE_REACTION_REMOVE"
            await self.emit(kind, {**event, **self._in(said), "burst": False, "emoji": {"id": None, "name": emoji}})

    def mention_of(self, channel):
        return f"<#{channel}>"

    async def say(self, channel, text, user="alice", thread=None, deliver=True, file=None, age=0, **extra):
        text = re.sub(r"@(hearth|alice|bob)\b", lambda name: f"<@{user_id(name[1])}>", text)
        if file:
            name, media_type, content = file
            self.files[file_id := self._snowflake()] = content
            url = f"{self.url}/files/{file_id}"
            shared = {"id": file_id, "filename": name, "content_type": media_type, "size": len(content)}
            extra = {"attachments": [{**shared, "url": url, "proxy_url": url}]}
        thread_id = thread and (thread.thread or thread.id)
        if thread_id and thread_id not in self.channels:
            await self.channel("thread", parent=channel, channel_id=thread_id)
        return await self._add(Said(channel, self._snowflake(age), user, text, thread_id, extra), deliver)

    async def forum_post(self, forum, title, text, deliver=True):
        post = await self.channel("thread", title, parent=forum)
        return await self._add(
            Said(forum, post, "alice", text.replace("@hearth", f"<@{user_id('hearth')}>"), post), deliver
        )

    async def alert(self, channel, title, detail):
        embed = {"type": "rich", "title": title, "fields": [{"name": "Detail", "value": detail}]}
        return await self.say(channel, "", "robot", embeds=[embed])

    async def deliver(self, said):
        await self.emit("MESSAGE_CREATE", self._payload(said, live=True))

    async def edit(self, said, text, deliver=True):
        said.text = text.replace("@hearth", f"<@{user_id('hearth')}>")
        said.extra["edited_timestamp"] = self._now()
        if deliver:
            await self.emit("MESSAGE_UPDATE", self._payload(said, live=True))

    async def preview(self, said, text):
        said.extra["embeds"] = [{"type": "article", "url": "https://example.com", "title": text}]
        await self.emit("MESSAGE_UPDATE", self._payload(said, live=True))

    async def delete(self, said):
        self.messages[said.channel].remove(said)
        await self.emit("MESSAGE_DELETE", {"id": said.id, "channel_id": said.thread or said.channel, **self._in(said)})

    async def delete_channel(self, channel):
        gone = self.channels.pop(channel)
        await self.emit("THREAD_DELETE" if "parent_id" in gone else "CHANNEL_DELETE", gone)

    async def archive(self, thread_id):
        self.channels[thread_id]["thread_metadata"] |= {"archived": True, "archive_timestamp": self._now()}
        await self.emit("THREAD_UPDATE", self.channels[thread_id])

    def link(self, said):
        server = self.channels[said.channel].get("guild_id", "@me")
        return f"https://discord.com/channels/{server}/{said.thread or said.channel}/{said.id}"

    def code_in(self, text):
        return text

    async def _add(self, said, deliver=True):
        self.messages[said.channel].append(said)
        self.channels[said.thread or said.channel]["last_message_id"] = said.id
        if deliver:
            await self.deliver(said)
        return said
