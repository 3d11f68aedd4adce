"""hearth's evaluator against OpenFGA's own engine, in the `fga` program."""

import json
import random
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest

from hearth.errors import HearthError
from hearth.governance import tuples
from hearth.governance.fga import language
from hearth.governance.fga.evaluator import Evaluator, Fact
from hearth.governance.policy import Policy
from hearth.settings import Settings

SHIPPED = files("hearth_config").joinpath("model.fga").read_text()
HEAD = "model\n  schema 1.1\ntype person\ntype doc\n  relations\n    define owner: [person]\n"


def fga(*arguments):
    done = subprocess.run([Path(sys.executable).with_name("fga"), *arguments], capture_output=True, text=True)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def by_the_real_engine(source, facts, questions):
    checks = [{"user": who, "object": what, "assertions": {relation: True}} for who, relation, what in questions]
    stored = [{"user": who, "relation": relation, "object": what} for who, relation, what in facts]
    Path("store.fga.yaml").write_text(
        json.dumps({"model": source, "tuples": stored, "tests": [{"name": "t", "check": checks}]})
    )
    [test] = fga("model", "test", "--tests", "store.fga.yaml", "--verbose")
    assert not any(one.get("error") for one in test["check_results"])
    return {Fact(*map(one["request"].get, ("user", "relation", "object"))): one["got"] for one in test["check_results"]}


def random_world(model, chance, checks):
    def one(written):
        kind, mark, relation = written.partition("#")
        return written if written.endswith("*") else f"{kind}:{chance.randrange(5)}{mark}{relation}"

    relations = [(kind, name, rule) for kind in model for name, rule in model[kind].items()]
    forms = [
        (subject, name, kind)
        for kind, name, rule in relations
        for leaf in language.leaves(rule)
        if isinstance(leaf, language.Direct)
        for subject in leaf.subjects
    ]
    facts = {
        Fact(one(s), name, one(kind))
        for s, name, kind in forms
        for _ in range(2 if "*" in s else chance.randrange(2, 14))
    }
    askers = ["person"] * 8 + [kind for kind in ("channel", "token") if kind in model]
    everything = [
        Fact(f"{a}:{i}", name, f"{kind}:{j}")
        for a in askers
        for kind, name, _ in relations
        for i in range(5)
        for j in range(5)
    ]
    return sorted(facts), list(dict.fromkeys(chance.sample(everything, len(everything))))[:checks]


def random_model(chance):
    """Each relation uses only earlier ones, so none is recursive."""
    lines, earlier = ["model", "  schema 1.1", "type person"], []

    def rule(kind, number, depth):
        if depth and chance.random() < 0.7:
            operator = chance.choice([" or ", " and ", " but not "])
            return "(" + operator.join(rule(kind, number, depth - 1) for _ in range(2)) + ")"
        return (
            f"r{chance.randrange(8)} from parent"
            if earlier and chance.random() < 0.3
            else f"r{chance.randrange(number)}"
        )

    for kind in ("org", "team", "doc"):
        lines += [f"type {kind}", "  relations", *[f"    define parent: [{', '.join(earlier)}]"] * bool(earlier)]
        for number in range(8):
            types = [
                "person",
                *chance.sample(
                    ["person:*", *(f"{one}#r{chance.randrange(8)}" for one in earlier)], chance.randrange(2)
                ),
            ]
            direct = f"[{', '.join(types)}]"
            written = (
                direct
                if number < 3
                else chance.choice([f"{direct} or ", f"{direct} but not ", ""]) + rule(kind, number, 2)
            )
            lines.append(f"    define r{number}: {written}")
        earlier.append(kind)
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 5))])
async def test_the_shipped_model_over_postgres_agrees_with_the_real_engine(memory, seed):
    """With the other seeds, 10,000 checks."""
    facts, questions = random_world(language.parse(SHIPPED), random.Random(seed), 2000)
    await tuples.add(memory.database, facts)
    ours = {}
    for question in questions[:200]:  # alone, a check loads only what it needs
        ours[question] = (await memory.governance.policy.check([question]))[0].allowed
    ours |= {verdict.question: verdict.allowed for verdict in await memory.governance.policy.check(questions[200:])}
    assert ours == by_the_real_engine(SHIPPED, facts, questions)
    assert len(ours) == 2000
    assert 200 < sum(ours.values()) < 1800


@pytest.mark.parametrize("seed", [0, 1, 3, 4, 5])  # the real engine refuses the model of seed 2 as a "potential loop"
def test_random_models_agree_with_the_real_engine(seed):
    source = random_model(chance := random.Random(seed))
    facts, questions = random_world(model := language.parse(source), chance, 600)
    verdicts = list(map(Evaluator(model, facts).check, questions))
    assert {one.question: one.allowed for one in verdicts} == by_the_real_engine(source, facts, questions)
    assert all(set(one.path) <= set(facts) and bool(one.path) != bool(one.missing) for one in verdicts)


def test_the_model_is_sent_as_the_real_program_would_send_it():
    def without_blanks(node):
        if isinstance(node, dict):
            return {key: without_blanks(value) for key, value in node.items() if value not in (None, [], "")}
        return [without_blanks(one) for one in node] if isinstance(node, list) else node

    Path("model.fga").write_text(SHIPPED)
    theirs = fga("model", "transform", "--file", "model.fga")
    assert without_blanks(language.as_json(language.parse(SHIPPED))) == without_blanks(theirs)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (HEAD + "    define viewer: [person with in_hours]", "line 7 .* not conditions"),
        (HEAD + "condition in_hours(hour: int) {\n hour < 17\n}", "line 7 starts with `condition`"),
        ("module core\ntype person", "must start with `model`"),
        (HEAD.replace("1.1", "1.2"), "schema 1.1"),
        (HEAD + "    define parent: [doc]\n    define viewer: owner or viewer from parent", "doc#viewer is recursive"),
        (HEAD + "    define viewer: owner or owner and owner", "needs parentheses"),
        (HEAD + "    define viewer: editor", "doc#editor, which is not defined"),
        (HEAD + "    define viewer: [robot]", "robot, which is not defined"),
        (HEAD + "    define viewer: owner from viewer", "must be a plain list"),
        (HEAD + "    define viewer: (owner", "line 7"),
        (HEAD + "    define owner: [person]", "defines owner again"),
        (HEAD, "lacks token#maker"),
    ],
)
def test_a_model_that_cannot_be_evaluated_is_refused(source, cause, tmp_path):
    (tmp_path / "own.fga").write_text(source)
    with pytest.raises(HearthError, match=cause):
        Policy(None, Settings(policy_model="own.fga"))
