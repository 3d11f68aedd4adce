"""Times each page of the console over HTTP, with a million messages and a million audit rows in 1,000 channels.

python -m benchmarks.console [--messages COUNT] [--home FOLDER]

Messages are imported, with made-up vectors. All else is generated in SQL. A folder that is given is filled once.
"""

import argparse
import asyncio
import json
import random
import statistics
import time
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import uvloop
from sqlalchemy import text

from benchmarks.labelled import scratch_database
from benchmarks.memory_at_scale import MAKE_UP_VECTORS, Talk
from hearth.actions import signing_in
from hearth.chat.dialect import Dialect
from hearth.chat.own_platform import Operators, OwnPlatform
from hearth.cli.running import listening
from hearth.concurrency import cancel
from hearth.events import Role
from hearth.governance.audit import OPERATOR
from hearth.memory.embedder import embedder_for
from hearth.memory.indexer import wait_until_embedded
from hearth.transfer.importer import Importer
from hearth.wiring import open_hearth
from hearth_admin import server

LARGE = "(SELECT id FROM channels WHERE external_id = 'large')"
SOME = f"(SELECT *, row_number() OVER (ORDER BY id) AS n FROM entries WHERE channel_id = {LARGE} LIMIT 10000) m"
FILL = [
    "UPDATE workspaces SET platform = 'bench', external_id = 'team'",
    "UPDATE channels SET platform = 'bench', imported = false",
    """INSERT INTO audit (at, action, platform, workspace, channel, actor, message, verdict, detail, key_id, signature)
       SELECT now() - (:messages - n) * interval '2 s', action, 'bench', 'team',
           CASE WHEN n % 10 = 0 THEN 'large' ELSE 'room' || (random() * (:messages / 1000 - 3))::int END,
           CASE action WHEN 'ambient.decide' THEN 'hearth' ELSE 'person' || (random() * 39)::int END, n::text,
           CASE action WHEN 'refusal' THEN 'denied' ELSE 'allowed' END,
           jsonb_build_object('outcome', 'answered', 'model', 'm', 'calls', 1, 'tokens', 900, 'cost', 0.003,
               'seconds', random(), 'stage', 'gate', 'reason', 'not an opener', 'cited', ARRAY[n::text],
               'shown', ARRAY(SELECT generate_series(n, n + 20)::text), 'check', 'can_ask',
               'path', ARRAY['channel:1 is home of memory:1'])::text, 'made up', sha256(n::text::bytea)
       FROM generate_series(1, :messages) n, LATERAL (SELECT random() + 0 * n AS r) chance, LATERAL (
           SELECT CASE WHEN r < .5 THEN 'reply' WHEN r < .95 THEN 'ambient.decide' WHEN r < .99 THEN 'tool.call'
                       WHEN r < .9999 THEN 'refusal' ELSE 'budget.set' END AS action) kind""",
    """INSERT INTO usage SELECT dimension, current_date - ago, 1, name, 9, 9000 * random(), random()
       FROM generate_series(0, 120) ago, (
           SELECT 'channel', 'channel:' || id FROM channels UNION ALL
           SELECT 'person', 'person:person' || generate_series(1, 1000) UNION ALL
           VALUES ('model', 'm'), ('purpose', 'reply'), ('purpose', 'task')) names (dimension, name)""",
    "INSERT INTO spend SELECT name, day, tokens, cost FROM usage WHERE dimension IN ('channel', 'person')",
    "INSERT INTO limits SELECT 'channel:' || id, 'month', 'tokens', 1e6 FROM channels WHERE id % 10 = 0",
    f"INSERT INTO ambient_channels (channel_id, mode) VALUES ({LARGE}, 'shadow')",
    f"""INSERT INTO ambient_drafts (entry_id, channel_id, thread, mode, at, relevance, body, cited, sources, spoke_at)
        SELECT id, channel_id, external_id, 'shadow', sent_at, random(), text, ARRAY[id], ARRAY[id], sent_at
        FROM {SOME}""",
    f"""INSERT INTO inbox (message_id, channel_id, thread, from_bot, asked_at, finished)
        SELECT id, channel_id, '', false, sent_at, true FROM {SOME}""",
    f"""INSERT INTO tasks (channel_id, request_id, asked_in, home, zone, their_channels, state)
        SELECT channel_id, id, id, '', 'UTC', '{{}}', CASE WHEN n % 100 = 0 THEN 'running' ELSE 'done' END
        FROM {SOME}""",
    f"""INSERT INTO entries (channel_id, external_id, kind, title, author_id, text, sent_at, resonance)
        SELECT channel_id, what || n, what, 'fact', author_id, text, sent_at, CASE what WHEN 'session' THEN
            ARRAY(SELECT round((2 * random() - 1 + 0 * n)::numeric, 2) FROM generate_series(1, 11))::vector END
        FROM {SOME}, unnest(ARRAY['memory', 'session']) what""",
    "VACUUM ANALYZE",
]
SAMPLE = "ORDER BY random() LIMIT 1000"
DEEP = {
    "message": f"SELECT id FROM entries WHERE channel_id = {LARGE} AND kind = 'message' {SAMPLE}",
    "entry": f"SELECT external_id FROM entries WHERE channel_id = {LARGE} {SAMPLE}",
    "memory": f"SELECT id FROM entries WHERE channel_id = {LARGE} AND kind = 'memory'",
    "session": f"SELECT id FROM entries WHERE channel_id = {LARGE} AND kind = 'session'",
    "row": f"SELECT id FROM audit WHERE channel = 'large' {SAMPLE}",
    "number": "SELECT generate_series(1, 10000)",
}
FOR_ALL = """
    / /chat /channels /channels?start=900 /channel?{large} /memory?{large} /memory?{large}&before={memory}
    /memory?{large}&tab=messages&before={message} /memory?{large}&tab=review /memory?{large}&q={words}
    /memory?{large}&tag=none /memory/entry?{large}&id={entry} /memory/transfer?{large} /ambient?{large}
    /ambient?{large}&before={number} /ambient/preview?{large}&threshold=0.3 /tasks /tasks?tab=ended&before={number}
    /resonance?{large}&before={session} /access /access?who=person1&action=export&where=large"""
FOR_ADMINS = """
    /audit /audit?before={row} /audit?{large}&before={row} /audit?action=budget /audit?verdict=denied&before={row}
    /audit?actor=person7&action=budget.set /audit?{large}&action=refusal&actor=person3 /audit?actor=hearth&action=reply
    /audit?until=12d /audit/row?id={row} /budgets /budgets?by=person&days=90"""


class Team(Operators):
    """Everyone is in a hundred channels."""

    async def role(self, workspace, person_id):
        return Role.ADMIN if person_id == "person0" else Role.MEMBER

    async def channels_of(self, workspace, person_id):
        return ["small", "large", *(f"room{number}" for number in range(98))]


class Bench(OwnPlatform):
    platform, dialect, people = "bench", Dialect(10**6), Team()


def size_and_home(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--messages", type=int, default=1_000_000, help="there is a channel for each thousand")
    parser.add_argument("--home", type=Path)
    if (options := parser.parse_args()).messages < 3000:
        parser.error("--messages is at least 3000")
    return vars(options)


@asynccontextmanager
async def large_install(home, messages=1_000_000, adapter=None, **changes):
    """Yields hearth, not running, with talk to make queries from."""
    async with scratch_database(home) as (settings, database):
        await (embedder := embedder_for(settings)).load()
        talk, file = Talk(settings, 1), settings.home / "talk.jsonl"
        if not await database.run(text("SELECT 1 FROM usage LIMIT 1")):
            await Importer(database, settings).run(talk.write(file, ["small"] * 1000))
            await wait_until_embedded(database, embedder)
            rooms = (
                "large" if n % 10 == 0 else f"room{talk.chance.randrange(messages // 1000 - 2)}"
                for n in range(messages - 1000)
            )
            await Importer(database, settings).run(talk.write(file, rooms))
            for statement in [MAKE_UP_VECTORS, *map(text, FILL)]:
                await database.run(statement, messages=messages)
        settings, listener = listening(settings.model_copy(update={"port": 0, **changes}))
        async with open_hearth(settings, [adapter or Bench()]) as hearth:
            await hearth.parts.embedder.load()
            serving = asyncio.create_task(server.serve(listener, hearth.site()))
            yield hearth, talk
            await cancel([serving])


async def main():
    async with large_install(**size_and_home(__doc__)) as (hearth, talk):
        keys = {name: [row[0] for row in await hearth.parts.database.run(text(query))] for name, query in DEEP.items()}
        for who, person in {"operator": OPERATOR, "admin": "person0", "member": "person1"}.items():
            link = await signing_in.link_for(await hearth.site().reception.caller(person, 1))
            jar = aiohttp.CookieJar(unsafe=True)
            async with aiohttp.ClientSession(
                link.partition("/login")[0], cookie_jar=jar, raise_for_status=True
            ) as http:
                await http.get("/login?" + link.partition("?")[2])
                for path in (FOR_ALL + FOR_ADMINS * (who != "member")).split():
                    waits = []
                    for _ in range(41):
                        chosen = {name: random.choice(each) for name, each in keys.items()}
                        url, began = path.format(**chosen, large="channel=large", words=talk.sentence(3)), time.time()
                        await (await http.get(url)).read()
                        waits.append(1000 * (time.time() - began))
                    p95 = statistics.quantiles(waits[1:], n=20, method="inclusive")[-1]
                    print(
                        json.dumps(
                            {"as": who, "page": path, "p50_ms": round(statistics.median(waits)), "p95_ms": round(p95)}
                        )
                    )
                for path in ("/audit/export", "/memory/export?channel=large") * (who == "operator"):
                    began, size, first = time.time(), 0, 0
                    async for chunk in (await http.get(path)).content.iter_any():
                        first, size = time.time() - began if size < 100 else first, size + len(chunk)
                    spent = {"first_ms": round(1000 * first), "seconds": round(time.time() - began, 1)}
                    print(json.dumps({"export": path, "mb": size // 2**20, **spent}))


if __name__ == "__main__":
    uvloop.run(main())
