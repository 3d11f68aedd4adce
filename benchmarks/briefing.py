"""Times the briefing in a channel of 10,000 sessions, 6,000 matters and 2,000 memories.

python -m benchmarks.briefing
"""

import asyncio
import json
import random
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from benchmarks.figures import percentiles
from benchmarks.labelled import scratch_database
from benchmarks.reply_path import chatter
from hearth.memory import memories, recall, store, vitality
from hearth.memory.directory import Directory, local_channel
from hearth.memory.summary import HEARTH
from hearth.resonance import matters, sessions
from hearth.resonance.briefing import LONG, SHORT, briefing
from hearth.vocabulary import Relation


async def fill(database, scope, chance, now):
    for number in range(10_000):
        at, words = now - timedelta(hours=10_000 - number), " ".join(chatter(chance) for _ in range(4))
        session = sessions.Open(scope.channel_id, "", f"session-{number}", at, 2, [], 0).entry(words, at, [], None)
        entries = [replace(session, resonance=tuple(round(chance.uniform(-1, 1), 2) for _ in range(11)))]
        if number % 5 < 3:
            kind = chance.choice(list(matters.STATUSES))
            update = matters.Update(
                kind=kind,
                text=chatter(chance),
                remark=chatter(chance),
                status=chance.choice([None, matters.STATUSES[kind][-1]]),
            )
            entries += matters.entries_for([(update, [])], [], matters.Occasion(HEARTH, at))
        entries += [store.Entry(f"mem-{number}", HEARTH, chatter(chance), at, "memory", title="fact")] * (
            number % 5 == 0
        )
        await store.save(database, scope, await store.prepare(Directory(database), scope, entries))
        used = f"mem-{chance.randrange(0, number + 1, 5)}"
        await memories.link(database, scope, session.id, Relation.ABOUT, used)
        await vitality.use(database, await recall.by_id(database, scope, [used]), at)


async def timed(job):
    times = []
    for _ in range(200):
        began = time.perf_counter()
        await job()
        times.append(1000 * (time.perf_counter() - began))
    return percentiles(times)


async def main():
    now = datetime.now(UTC)
    async with scratch_database() as (_, database):
        scope = await Directory(database).scope(local_channel("busy"))
        await fill(database, scope, random.Random(0), now)
        figures = {
            "short": await timed(lambda: briefing(database, scope, now, SHORT)),
            "long": await timed(lambda: briefing(database, scope, now, LONG)),
            "alike": await timed(lambda: sessions.alike(database, scope, (0.5,) * 11, 5)),
        }
        print(json.dumps(figures))


if __name__ == "__main__":
    asyncio.run(main())
