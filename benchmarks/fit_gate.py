"""Fits the ambient gate, and writes config/hearth_config/gate.json. It needs the `training` extra.

python -m benchmarks.fit_gate TRAINING VALIDATION...

Only the threshold is chosen on the validation files. Each file is a message file whose rows may have a `label`: open
(the first message of five or more words in a new conversation), mid (another person already takes part), self (the
author adds to their own opener), short or other.
"""

import argparse
import json
import random
import re
import warnings
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from benchmarks.labelled import lines
from hearth.ambient.gate import LEAST_WORDS, Gate, inputs
from hearth.ambient.room import Room, Said

WEIGHTS = Path(__file__).parent.parent / "config/hearth_config/gate.json"
CREDIT = (
    "Fitted on #ubuntu logs from jkkummerfeld/irc-disentanglement (CC BY 4.0), with the reply links made by the "
    "annotators of Kummerfeld et al., A Large-Scale Corpus for Conversation Disentanglement, ACL 2019."
)
WORTH = {"open": 1, "mid": 1, "self": 0.5}  # of each kind of example
NETWORKS, UNITS, EPOCHS = 4, 24, 14
THRESHOLDS = (0.45, 0.5, 0.55)


def logs_in(path):
    """Each a list of a message and its label."""
    logs = defaultdict(list)
    for row in lines(path):
        at = datetime.fromisoformat(row["ts"]).timestamp()
        logs[row["channel"]].append((Said(row["user"], row["user"], row["text"], at), row.get("label")))
    return list(logs.values())


def conversations_in(log):
    """A guess, from the labels and from who names whom."""
    room, found, latest, last_open = Room(lambda _: 0), [], {}, None
    for said, label in log:
        turn = room.hear(said).turn
        theirs = [latest[one] for one in sorted(turn.to) if one in latest]
        mine = latest.get(said.author)
        if label == "open":
            found.append(conversation := [])
            last_open = conversation
        elif mine is not None and (not theirs or any(one.author in turn.to for one, _ in mine[-20:])):
            conversation = mine
        elif (conversation := theirs[0] if theirs else last_open if label == "mid" else None) is None:
            continue
        conversation.append((said, label))
        latest[said.author] = conversation
    return found


def quieter(log, chance):
    """The same conversations as a slow channel would have them: far apart, unhurried, and with fewer names."""
    conversations, names = conversations_in(log), {said.author for said, _ in log}
    apart, slower, unnamed = 300 * 30 ** chance.random(), chance.uniform(1, 3), chance.uniform(0.3, 0.9)
    talk, start = [], 0
    for conversation in conversations:
        start += chance.expovariate(1 / (60 if chance.random() < 0.45 else apart))  # people turn up together
        for said, label in conversation[:40]:
            first, *rest = re.split(r"[:,]? ", said.text, maxsplit=1)
            text = rest[0] if rest and first in names and chance.random() < unnamed else said.text
            talk.append((replace(said, text=text, at=start + slower * (said.at - conversation[0][0].at)), label))
    return sorted(talk, key=lambda one: one[0].at)


def read(logs, read_as_opener=lambda _: 0):
    readings = []
    for log in logs:
        room = Room(read_as_opener)
        readings += [(reading, label) for said, label in log if (reading := room.hear(said)) and label]
    return readings


def learnable(readings):
    return [
        (one, label)
        for one, label in readings
        if label in WORTH and one.turn.words + one.turn.is_directed >= LEAST_WORDS
    ]


def fit_phrases(logs):
    """Beside the shape, so that a phrase is credited only with what it adds."""
    examples = learnable(read(logs))
    counter = CountVectorizer(analyzer=lambda reading: reading.wording.phrases, min_df=8)
    counts = counter.fit_transform(reading for reading, _ in examples)
    shape = np.array([reading.shape for reading, _ in examples], dtype=float)
    both = sparse.hstack([counts, sparse.csr_matrix((shape - shape.mean(0)) / (shape.std(0) + 0.1))])
    model = LogisticRegression(C=0.05, max_iter=500).fit(both, [label == "open" for _, label in examples])
    weights = zip(counter.get_feature_names_out(), model.coef_[0], strict=False)
    return {phrase: round(float(weight), 3) for phrase, weight in weights if abs(weight) >= 0.015}


def fit_network(readings, in_english):
    """The mean of several, which is itself one with more units."""
    examples = learnable(readings)
    values = np.array([inputs(reading, in_english=in_english) for reading, _ in examples], dtype=np.float32)
    mean, spread = values.mean(0), values.std(0) + 0.1
    opens, worth = [label == "open" for _, label in examples], np.array([WORTH[label] for _, label in examples])
    models = [
        MLPClassifier(
            (UNITS,), alpha=0.03, batch_size=256, learning_rate_init=0.002, max_iter=EPOCHS, random_state=seed
        )
        for seed in range(NETWORKS)
    ]
    models = [model.fit((values - mean) / spread, opens, sample_weight=worth) for model in models]
    hidden = np.hstack([model.coefs_[0] for model in models]) / spread[:, None]
    weights = {
        "hidden": hidden,
        "bias": np.hstack([model.intercepts_[0] for model in models]) - mean @ hidden,
        "output": np.hstack([model.coefs_[1][:, 0] for model in models]) / NETWORKS,
        "offset": np.mean([model.intercepts_[1][0] for model in models]),
    }
    return {name: np.round(np.asarray(array, dtype=float), 4).tolist() for name, array in weights.items()}


def fit(logs):
    chance, phrases = random.Random(0), fit_phrases(logs)
    readings = read(
        [*logs, *(quieter(log, chance) for log in logs)], lambda found: sum(phrases.get(one, 0) for one in found)
    )
    networks = {
        name: fit_network(readings, name == "english") | {"threshold": 0.5} for name in ("english", "any_language")
    }
    return {"credit": CREDIT, "phrases": phrases, **networks}


def quality(scored, threshold):
    passed = Counter(label for score, label in scored if score >= threshold)
    opens = sum(label == "open" for _, label in scored)
    return {
        "f1": round(2 * passed["open"] / (passed["open"] + passed["mid"] + opens), 3),
        "passed": round(passed.total() / len(scored), 3),
    }


def scores(weights, logs, in_english):

    gate, scored = Gate(weights), []
    for log in logs:
        room = gate.room()
        readings = [(replace(room.hear(said), is_english=in_english), label) for said, label in log]
        scored += [(gate.judge(reading)[0], label) for reading, label in readings if label]
    return scored


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("training", type=Path)
    parser.add_argument("validation", type=Path, nargs="+")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)  # it is stopped early on purpose
    weights = fit(logs_in(options.training))
    for name in ("english", "any_language"):
        scored = {path.stem: scores(weights, logs_in(path), name == "english") for path in options.validation}
        pooled = [one for found in scored.values() for one in found]
        weights[name]["threshold"] = best = max(THRESHOLDS, key=lambda threshold: quality(pooled, threshold)["f1"])
        print(
            json.dumps({"network": name, "threshold": best} | {key: quality(one, best) for key, one in scored.items()})
        )
    WEIGHTS.write_text(json.dumps(weights, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
