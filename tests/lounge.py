"""A channel with an answer in its memory, for ambient mode to find."""

import json
from datetime import UTC, datetime

from tests.harness import until

FACT = "The staging database password is rotated every Friday by the platform team"
QUESTION = "Does anyone know how often the staging database password is rotated?"
DRAFT = "Every Friday."


def verdict(request, relevance=0.9, draft=DRAFT, citing="Friday"):
    if "relevance" not in request.text:
        return "PONG"
    return json.dumps({"relevance": relevance, "draft": draft, "citations": [request.label(citing)]})


class Lounge:
    def __init__(self, world):
        self.world, self.platform = world, world.platform
        self.platform.speed, world.model.reply = 50, verdict

    async def open(self):
        self.channel = await self.platform.channel()
        self.fact = await self.platform.say(self.channel, FACT, "bob", deliver=False, age=3 * 86400)
        await self.restart()
        return self

    async def restart(self, **settings):
        """It waits for the catch-up, since ambient mode passes over a message that this finds first."""
        await self.world.stop()
        began, read = datetime.now(UTC), "SELECT read_until >= $2 FROM channels WHERE external_id = $1"
        await self.world.start(**{"ambient_wait_seconds": 0, **settings})
        await until(lambda: self.world.value(read, self.channel, began))

    async def set(self, mode="live", changes="cooldown = '0'"):
        key = "SELECT id FROM channels WHERE external_id = $1"
        await self.world.sql(f"INSERT INTO ambient_channels (channel_id) {key} ON CONFLICT DO NOTHING", self.channel)
        await self.world.sql(f"UPDATE ambient_channels SET mode = '{mode}', {changes}")

    async def tell(self, command, user="admin", **how):
        return (await self.world.ask(self.channel, f"@hearth {command}", user=user, **how) or [""])[-1].replace(
            "\\", ""
        )

    async def ask(self, text=QUESTION, user="alice", **how):
        """As the first thing said for a day, so that it opens a conversation whatever came before."""
        await self.world.sql("UPDATE entries SET sent_at = sent_at - interval '1 day'")
        return await self.platform.say(self.channel, text, user, **how)

    async def fate(self, said):
        """The stage that stopped it and why, once all that was to be posted has been."""
        decided = "SELECT detail FROM audit WHERE action = 'ambient.decide' AND message = $1 ORDER BY id DESC"
        await until(lambda: self.world.value(decided, said.id))
        await self.world.idle()
        detail = json.loads(await self.world.value(decided, said.id))
        return detail["stage"], detail["reason"]

    def posts(self):
        return [said for said in self.platform.messages[self.channel] if "Nobody asked me" in said.text]
