import re
from collections import Counter
from pathlib import Path

import pytest

from hearth.governance.policy import Scope
from hearth.storage.database import Transaction
from tests.only import on_slack

UPKEEP = (
    "key_id =",
    "UPDATE audit",
    "'audit'",
    "SELECT 1 FROM charges",
    "* FROM standing",
    "UPDATE approvals",
    "UPDATE notices",
    "changes > 0",
    "due_at <= ",
    "INTO dreams",
    "FROM ambient_queue",
    "wake_at IS NOT NULL",
)


def test_only_the_policy_layer_makes_a_scope():
    with pytest.raises(TypeError, match="policy"):
        Scope(1, 1, (1,), object())


@on_slack
async def test_the_statements_before_a_post_are_few(world, platform, channel, monkeypatch):
    await world.ask(channel)
    counts, run = Counter(), Transaction.run

    def noted(transaction, statement, **values):
        is_background = statement.text == "SELECT 1" or any(
            part in statement.text for part in ("HAVING", "signs IS NULL", "UPDATE files", "retention IS NOT", *UPKEEP)
        )
        if len(platform.all_answers()) == answered and not is_background:
            counts[answered] += 1
        return run(transaction, statement, **values)

    answered = 1
    monkeypatch.setattr(Transaction, "run", noted)
    while answered < 5:  # other work may fall within one answer, but not within all
        await world.ask(channel)
        answered += 1
    # Two to store the mention; the claim, policy, context, search and reservation; and six to commit.
    assert min(counts.values()) == 13


def test_each_promise_in_the_docs_names_a_test_that_exists():
    root = Path(__file__).parent
    written = "".join(path.read_text() for path in root.rglob("test_*.py"))
    named = re.findall(r"`(test_\w+)`", (root.parent / "docs/security.md").read_text())
    assert len(named) > 20
    assert [name for name in named if f"def {name}(" not in written] == []
