"""Times import, embedding and search, on generated talk.

python -m benchmarks.memory_at_scale [--total 1000000] [--large 100000]

The small channel, of 1,000 messages, and --embed more are really embedded. The rest get made-up vectors.
"""

import argparse
import asyncio
import gc
import itertools
import json
import random
import resource
import time
from datetime import UTC, datetime, timedelta

from sqlalchemy import text

from benchmarks.figures import percentiles
from benchmarks.labelled import scratch_database
from hearth.memory import indexer
from hearth.memory.directory import Directory
from hearth.memory.embedder import embedder_for
from hearth.memory.indexer import wait_until_embedded
from hearth.memory.search import Search
from hearth.transfer.importer import Importer

COMMON = ["the", "we", "is", "to", "a", "it", "and", "for", "on", "that", "with", "this"]
# Each is the normalised sum of two real ones, so that they are spread much as real ones are.
MAKE_UP_VECTORS = text("""
    WITH real AS (SELECT row_number() OVER () - 1 AS n, vector FROM embeddings WHERE signs IS NOT NULL LIMIT 1000)
    UPDATE embeddings e SET vector = l2_normalize(a.vector + b.vector), signs = binary_quantize(a.vector + b.vector)
    FROM real a, real b WHERE e.signs IS NULL AND a.n = e.id % 1000 AND b.n = e.id / 1000 % 1000
""")


class Talk:
    """Words by Zipf's law from the embedder's own English vocabulary, between common ones."""

    def __init__(self, settings, seed):
        vocabulary = json.loads(next(settings.cache.glob("models/Xenova--all-MiniLM*/tokenizer.json")).read_bytes())
        self.words = [
            word for word in vocabulary["model"]["vocab"] if word.isascii() and word.isalpha() and len(word) > 3
        ]
        self.weights = list(itertools.accumulate(1 / (rank + 20) for rank in range(len(self.words))))
        self.chance = random.Random(seed)
        self.number = 0

    def sentence(self, length):
        words = self.chance.choices(self.words, cum_weights=self.weights, k=length)
        return " ".join(f"{self.chance.choice(COMMON)} {word}" for word in words)

    def write(self, path, channels):
        start = datetime(2024, 1, 1, tzinfo=UTC)
        with path.open("w") as file:
            for channel in channels:
                self.number += 1
                line = {"channel": channel, "id": self.number, "user": f"person{self.chance.randrange(40)}"}
                line |= {"ts": (start + timedelta(seconds=30 * self.number)).isoformat()}
                file.write(json.dumps(line | {"text": self.sentence(self.chance.randint(2, 16))}) + "\n")
        return path


async def timed(work):
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def search_times(search, scope, talk):
    forms = ["what did we say about {}?", "when did person7 mention {}?", "{} in March"]
    queries = [talk.chance.choice(forms).format(talk.sentence(talk.chance.randint(1, 5))) for _ in range(320)]
    waits = [1000 * await timed(search(scope, query)) for query in queries][20:]
    return percentiles(waits)


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--total", type=int, default=1_000_000)
    parser.add_argument("--large", type=int, default=100_000, help="messages in the large channel")
    parser.add_argument("--embed", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    async with scratch_database() as (settings, database):
        embedder = embedder_for(settings)
        await embedder.load()
        talk, file = Talk(settings, options.seed), settings.home / "talk.jsonl"

        async def load(channels, count):
            seconds = await timed(Importer(database, settings).run(talk.write(file, channels)))
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
            print(json.dumps({"imported": count, "a_second": round(count / seconds), "peak_mb": peak}), flush=True)

        first = 1000 + options.embed
        await load(["small"] * 1000 + ["other"] * options.embed, first)
        print(json.dumps({"embedded_a_second": round(first / await timed(wait_until_embedded(database, embedder)))}))
        # The large channel's messages lie scattered among those of 100 others, as live ones would.
        rest = options.total - first
        is_large = (n * options.large // rest != (n + 1) * options.large // rest for n in range(rest))
        await load(("large" if large else f"room{talk.chance.randrange(100)}" for large in is_large), rest)
        await database.run(MAKE_UP_VECTORS)
        await indexer.tidy(database, after=rest)

        gc.freeze()
        for name in ("small", "large"):
            _, scope = await Directory(database).one_for_operator(name)
            print(
                json.dumps({"search": name, **await search_times(Search(database, embedder), scope, talk)}), flush=True
            )


if __name__ == "__main__":
    asyncio.run(main())
