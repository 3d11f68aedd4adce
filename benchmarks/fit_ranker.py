"""Fits the search ranker, reports recall@10 on conversations held out from fitting, and writes the weights.

python -m benchmarks.fit_ranker FOLDER... [--write]
"""

import argparse
import asyncio
import json
import random
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from statistics import mean

import numpy as np

from benchmarks.labelled import lines, scratch_database
from hearth.memory.directory import Directory
from hearth.memory.embedder import embedder_for
from hearth.memory.indexer import wait_until_embedded
from hearth.memory.ranker import Ranker
from hearth.memory.search import Search
from hearth.memory.terms import terms_of, tokens
from hearth.transfer.importer import Importer

WEIGHTS = Path(__file__).parent.parent / "config/hearth_config/ranker.json"
FOLDS, HIDDEN, STEPS, RATE = 5, 16, 150, 0.03
KEYWORDS, KEYWORD_QUERIES = "keyword queries", 250
DECAY = {"direct": 3e-3, "hidden": 2e-2, "bias": 1e-4, "output": 2e-2}


@dataclass
class Example:
    source: str
    fold: int
    scope: object
    query: str
    evidence: set
    columns: dict = None
    is_evidence: np.ndarray = None


def conversations(folder):
    """Numbers each message's conversation: its channel if the set has enough of them, else its channel and day."""
    messages = lines(folder / "messages.jsonl")
    by_channel = len({message["channel"] for message in messages}) >= FOLDS
    numbers, found = {}, {}
    for message in messages:
        key = message["channel"], by_channel or datetime.fromisoformat(message["ts"]).date()
        found[message["channel"], message["id"]] = numbers.setdefault(key, len(numbers))
    return found


async def examples_in(folder, directory):
    number = conversations(folder)
    return [
        Example(
            folder.name,
            number.get((asked["channel"], asked["evidence"][0]), 0) % FOLDS,
            (await directory.one_for_operator(asked["channel"]))[1],
            asked["query"],
            set(asked["evidence"]),
        )
        for asked in lines(folder / "questions.jsonl")
    ]


async def keyword_examples(folder, directory):
    """Labelled questions are all sentences. These are a few of a message's words, answered by all that have them."""
    chance, number, messages = random.Random(0), conversations(folder), lines(folder / "messages.jsonl")
    terms = [set(terms_of(message["text"])) for message in messages]
    examples = []
    for message in chance.sample(messages, min(KEYWORD_QUERIES, len(messages))):
        words = [token for token in dict.fromkeys(tokens(message["text"])) if terms_of(token)]
        query = " ".join(chance.sample(words, min(len(words), chance.randint(1, 3))))
        wanted, channel = set(terms_of(query)), message["channel"]
        having = {m["id"] for m, has in zip(messages, terms, strict=True) if m["channel"] == channel and wanted <= has}
        if len(having) <= 10:
            scope = (await directory.one_for_operator(channel))[1]
            examples.append(Example(KEYWORDS, number[channel, message["id"]] % FOLDS, scope, query, having))
    return examples


def fit(examples):
    """Listwise softmax loss, by Adam. Each set of questions weighs the same, and keyword queries less."""
    examples = [example for example in examples if example.columns and example.is_evidence.any()]
    names = list(examples[0].columns)
    table = np.vstack([np.column_stack([one.columns[name] for name in names]) for one in examples]).astype("f4")
    centre, spread = table.mean(axis=0), table.std(axis=0).clip(0.25)
    table = (table - centre) / spread
    sizes = [len(one.is_evidence) for one in examples]
    starts = np.cumsum([0, *sizes[:-1]])
    sources = [one.source for one in examples]
    share = {source: 0.3 if source == KEYWORDS else 1 for source in sources}
    weight = np.repeat(
        [share[source] / sum(share.values()) / sources.count(source) for source in sources], sizes
    ).astype("f4")
    target = np.concatenate([one.is_evidence / one.is_evidence.sum() for one in examples]).astype("f4")

    chance = np.random.default_rng(0)
    shapes = {"direct": len(names), "hidden": (len(names), HIDDEN), "bias": HIDDEN, "output": HIDDEN}
    parts = {name: chance.normal(0, 0.1, shape).astype("f4") for name, shape in shapes.items()}
    speed, energy = ({name: 0 * part for name, part in parts.items()} for _ in range(2))
    for step in range(1, STEPS + 1):
        active = np.tanh(table @ parts["hidden"] + parts["bias"])
        scores = table @ parts["direct"] + active @ parts["output"]
        odds = np.exp(scores - np.repeat(np.maximum.reduceat(scores, starts), sizes))
        error = (odds / np.repeat(np.add.reduceat(odds, starts), sizes) - target) * weight
        inner = np.outer(error, parts["output"]) * (1 - active * active)
        slopes = {
            "direct": error @ table,
            "hidden": table.T @ inner,
            "bias": inner.sum(axis=0),
            "output": error @ active,
        }
        for name, slope in slopes.items():
            slope += DECAY[name] * parts[name]
            speed[name] += 0.1 * (slope - speed[name])
            energy[name] += 0.01 * (slope * slope - energy[name])
            parts[name] -= RATE * speed[name] / (1 - 0.9**step) / (np.sqrt(energy[name] / (1 - 0.99**step)) + 1e-8)

    # Fold the scaling into the weights, so that search needs none.
    parts["direct"] /= spread
    parts["hidden"] /= spread[:, None]
    parts["bias"] -= centre @ parts["hidden"]
    return {"signals": names, **{name: part.astype(float).round(4).tolist() for name, part in parts.items()}}


async def recall(search, example):
    found = {hit.entry.id for hit in await search(example.scope, example.query)}
    return len(found & example.evidence) / len(example.evidence)


async def fit_and_report(mode, database, embedder, examples):
    for example in examples:
        if signals := await Search(database, embedder).signals(example.scope, example.query):
            example.columns = signals.columns
            example.is_evidence = np.array([row.id in example.evidence for row in signals.rows])
    held_out = {example.source: [] for example in examples}
    for fold in range(FOLDS):
        ranker = Ranker.from_json(fit([example for example in examples if example.fold != fold]))
        search = Search(database, embedder, {mode: ranker})
        for example in (example for example in examples if example.fold == fold):
            held_out[example.source].append(await recall(search, example))
    for source, recalls in held_out.items():
        own = [example for example in examples if example.source == source]
        report = {"mode": mode, "set": source, "held_out": round(mean(recalls), 3)}
        report["among_candidates"] = round(
            mean(one.is_evidence.sum() / len(one.evidence) if one.columns else 0 for one in own), 3
        )
        if others := [example for example in examples if example.source != source]:
            search = Search(database, embedder, {mode: Ranker.from_json(fit(others))})
            report["fitted_on_other_sets"] = round(mean([await recall(search, example) for example in own]), 3)
        print(json.dumps(report), flush=True)
    return fit(examples)


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--write", action="store_true", help=f"replace {WEIGHTS.name}")
    options = parser.parse_args()
    async with scratch_database() as (settings, database):
        examples, weights = [], {}
        for folder in options.folders:
            await Importer(database, settings).run(folder / "messages.jsonl")
            examples += await examples_in(folder, Directory(database))
            examples += await keyword_examples(folder, Directory(database))
        embedder = embedder_for(settings)
        weights["keywords_only"] = await fit_and_report("keywords_only", database, embedder, examples)
        await wait_until_embedded(database, embedder)
        weights["with_vectors"] = await fit_and_report("with_vectors", database, embedder, examples)
    if options.write:
        WEIGHTS.write_text(json.dumps(weights) + "\n")


if __name__ == "__main__":
    asyncio.run(main())
