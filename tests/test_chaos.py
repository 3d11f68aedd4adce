import pytest

from tests.chaos import CAP, Chaos
from tests.only import on_slack


@on_slack
@pytest.mark.slow
@pytest.mark.heavy
@pytest.mark.timeout(900)
async def test_nothing_is_lost_or_doubled_while_everything_fails_in_turn(platform, model, commands):
    report = await Chaos(platform, model, commands, seed=1).run(events=1500, crowd=4)
    assert (report["wrong"], report["faults"]) == ({}, 7)
    assert report["tokens under the cap"] > CAP / 2
    assert report["tokens served under the cap"]
    assert any("Too little is left of this channel's budget" in text for text in platform.all_answers())
