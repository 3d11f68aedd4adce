"""Drives tasks and routines as people in a channel would."""

from temporalio.client import Client

from tests.harness import HUNG, until


class Office:
    def __init__(self, world, address):
        self.world, self.platform, self.address = world, world.platform, address
        self.platform.may_mention, self.platform.speed = True, 50

    async def open(self):
        self.channel = await self.platform.channel()
        await self.restart()
        await self.world.caught_up(self.channel)
        return self

    async def restart(self, **settings):
        await self.world.stop()
        await self.world.start(**{"temporal_address": self.address, **settings})

    async def say(self, text, thread=None, channel=None, **how):
        """Return the message once it has been answered, with the answer as its `reply`."""
        said = await self.platform.say(
            thread.channel if thread else channel or self.channel, text, thread=thread, **how
        )
        await self.world.answered(said)
        posted = (
            "SELECT posted_id FROM outbox JOIN entries m ON m.id = reply_to WHERE external_id = $1 AND position = 1"
        )
        said.answer = self.platform.find(said.channel, await self.world.value(posted, said.id))
        said.reply = said.answer and said.answer.text.replace("\\", "")
        return said

    async def task(self, text="do the thing", **how):
        return await self.say(f"@hearth task: {text}", **how)

    def mentions(self, channel=None):
        return [said for said in self.platform.messages[channel or self.channel] if said.mentions]

    async def mention(self, number=1, channel=None, seconds=HUNG):
        """hearth's message that notifies someone, once it and all else that is due has gone out."""
        await until(lambda: len(self.mentions(channel)) >= number, seconds)
        await self.world.idle(seconds)
        return self.mentions(channel)[number - 1]

    async def reaches(self, state, task=1):
        await until(
            lambda: self.world.sql("SELECT FROM tasks WHERE (id, state) = ($1, $2) AND owner IS NULL", task, state)
        )

    async def make_due(self, ago="0 seconds"):
        """As if the time had come."""
        await self.world.sql(
            f"UPDATE routines SET next_at = now() - interval '{ago}', sync_at = now() WHERE state = 'active'"
        )

    async def temporal(self, name):
        """A client, and the id that a task's workflow or a routine's schedule has."""
        installation = await until(lambda: self.world.value("SELECT name FROM installation"))
        return await Client.connect(self.address), f"{installation}-{name}"
