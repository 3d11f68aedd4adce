"""What each floor on the strength of evidence would lose and save.

python -m benchmarks.ambient_floor FOLDER...

A good case is a question, in its own channel, for which search finds labelled evidence. An idle one is the same
question put to a channel of another folder. See benchmarks/labelled.py for the folders.
"""

import asyncio
import json
import random
import sys
from pathlib import Path

from benchmarks.labelled import lines, scratch_database
from hearth.ambient.evidence import MOST_SHOWN, strength_of
from hearth.memory.directory import Directory
from hearth.memory.embedder import embedder_for
from hearth.memory.indexer import wait_until_embedded
from hearth.memory.search import Search
from hearth.transfer.importer import Importer

SAMPLE, FLOORS = 400, (0.25, 0.3, 0.35, 0.4, 0.45, 0.5)


async def main(folders):
    chance, questions = random.Random(0), {folder: lines(folder / "questions.jsonl") for folder in folders}
    async with scratch_database() as (settings, database):
        for folder in folders:
            await Importer(database, settings).run(folder / "messages.jsonl")
        await wait_until_embedded(database, embedder := embedder_for(settings))
        search, scopes = (
            Search(database, embedder),
            {c.id: scope for c, scope in await Directory(database).for_operator()},
        )
        for folder, asked in questions.items():
            others = sorted({one["channel"] for other in folders if other != folder for one in questions[other]})
            good, idle = [], []
            for one in chance.sample(asked, min(SAMPLE, len(asked))):
                hits = await search(scopes[one["channel"]], one["query"])
                if any(hit.entry.id in one["evidence"] for hit in hits[:MOST_SHOWN]):
                    good.append(strength_of(one["query"], hits))
                idle.append(strength_of(one["query"], await search(scopes[chance.choice(others)], one["query"])))
            for floor in FLOORS:
                lost, saved = (round(sum(one < floor for one in found) / len(found), 3) for found in (good, idle))
                print(json.dumps({"set": folder.name, "floor": floor, "good_lost": lost, "idle_stopped": saved}))


if __name__ == "__main__":
    asyncio.run(main([Path(name) for name in sys.argv[1:]]))
