"""Plays the story on a platform that has nobody on it."""

import asyncio
import itertools
import random
from collections.abc import AsyncGenerator
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from sqlalchemy import text

from hearth.actions import budgeting, granting, tuning
from hearth.actions.caller import Operator
from hearth.chat.adapter import Page, Receive
from hearth.chat.dialect import Dialect
from hearth.chat.own_platform import ITSELF, Operators, OwnPlatform
from hearth.demo.story import Story
from hearth.events import SELF_MENTION, Channel, Message, Person, Place, Role
from hearth.governance import limits
from hearth.wiring import Parts

DAYS_OF_QUESTIONS = 26
IS_BUSY = text("""
    SELECT 1 FROM inbox WHERE NOT finished UNION ALL SELECT 1 FROM ambient_queue UNION ALL
    SELECT 1 FROM tasks WHERE state IN ('new', 'running')
""")
# The ledger goes by the real clock, so a day of the story is dated afterwards.
BACKDATE = [
    text(f"UPDATE {table} SET day = day - CAST(:ago AS integer) WHERE day >= :today") for table in ("usage", "spend")
]


class _Team(Operators):
    async def role(self, workspace: str, person_id: str) -> Role:
        return Role.ADMIN if person_id.endswith("-lead") else Role.MEMBER

    async def channels_of(self, workspace: str, person_id: str) -> list[str]:
        return ["engineering", "launch", "support", *["leads"] * person_id.endswith("-lead")]


class Stage(OwnPlatform):
    platform = "demo"
    dialect = Dialect(limit=10**7)

    def __init__(self, story: Story) -> None:
        self.people = _Team()
        self._story, self._numbers = story, itertools.count(1)
        self._receive: asyncio.Future[Receive] = asyncio.get_running_loop().create_future()
        self._behind = timedelta()

    async def run(self, receive: Receive) -> None:
        self._receive.set_result(receive)
        await asyncio.Event().wait()

    async def post(
        self, place: Place, text: str, key: str, approval: str | None = None, mention: str | None = None
    ) -> Message:
        return Message(place.channel, key, ITSELF, text, datetime.now(UTC) - self._behind, place.thread, own=True)

    async def whisper(self, place: Place | None, person_id: str, text: str, key: str) -> None:
        """Nobody is there to read it."""

    async def history(self, place: Place, since: datetime | None) -> AsyncGenerator[Page]:
        yield Page([], [])

    async def play(self, parts: Parts) -> None:
        price = limits.Price(Decimal(3) / 10**6, Decimal(15) / 10**6)
        await limits.set_price(parts.database, parts.settings.model or "", price)
        for ago in range(max(self._story.talk), -1, -1):
            await self._day(parts, ago)
        operator = Operator(parts.governance, parts.settings)
        engineering, launch, support = [await operator.room(name) for name in ("engineering", "launch", "support")]
        await granting.share(launch, support)
        await granting.grant_tools(launch, ["web_read"], giving=True)
        await budgeting.set_limits(operator, engineering.scope.workspace, {("month", "usd"): Decimal(1)})
        await budgeting.set_limits(operator, engineering.scope.channel, {("day", "tokens"): Decimal(100_000)})
        await tuning.change(engineering, mode="shadow", written={"cooldown": "none"})
        for number, (who, words) in enumerate(self._story.unasked):
            self._behind = timedelta(minutes=3.5 * (len(self._story.unasked) - number))
            await self._say(parts, "engineering", who, words)
        self._behind = timedelta()
        for channel, who, words in [
            *((one.channel, one.by, one.request) for one in self._story.tasks),
            *self._story.routines,
        ]:
            await self._say(parts, channel, who, f"{SELF_MENTION} {words}")

    async def _day(self, parts: Parts, ago: int) -> None:
        chance, self._behind = random.Random(ago), timedelta(days=ago, hours=6)
        for said in self._story.talk.get(ago, []):
            self._behind -= timedelta(minutes=chance.randint(3, 25))
            await self._say(parts, *said)
        count = chance.randint(0, 2) + (ago < 10) if ago < DAYS_OF_QUESTIONS else 0
        for channel, who, words in chance.sample(self._story.questions, count):
            self._behind -= timedelta(minutes=chance.randint(10, 40))
            await self._say(parts, channel, who, f"{SELF_MENTION} {words}")
        for session in (one for one in self._story.sessions if one.ago == ago):
            thread = None
            for words in session.asks:
                thread = await self._say(parts, "engineering", session.by, f"{SELF_MENTION} {words}", thread)
            await parts.closer.close_due()
        for statement in BACKDATE:
            await parts.database.run(statement, ago=ago, today=limits.today())

    async def _say(self, parts: Parts, name: str, who: str, words: str, thread: str | None = None) -> str:
        """Return its thread, once hearth has done all that it set off."""
        channel = Channel(self.platform, "example-team", name, name, self._story.channels[name], threaded=True)
        number, at = f"m{next(self._numbers)}", datetime.now(UTC) - self._behind
        message = Message(channel, number, Person(who, who), words, at, thread, addressed=SELF_MENTION in words)
        await (await self._receive)(message)
        while await parts.database.run(IS_BUSY):  # noqa: ASYNC110 - the database is what knows
            await asyncio.sleep(0.01)
        return thread or number
