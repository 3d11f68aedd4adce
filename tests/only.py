"""Marks for tests that concern one platform, or in which the platform plays no part."""

import pytest

from tests.fakes.discord import FakeDiscord
from tests.fakes.lark import FakeLark
from tests.fakes.matrix import FakeMatrix
from tests.fakes.slack import FakeSlack
from tests.fakes.teams import FakeTeams

PLATFORMS = [FakeSlack, FakeDiscord, FakeTeams, FakeLark, FakeMatrix]
on_slack, on_discord, on_teams, on_lark, on_matrix = (
    pytest.mark.parametrize("platform", [fake], ids=[fake.name], indirect=True) for fake in PLATFORMS
)
on_slack_and_discord = pytest.mark.parametrize("platform", PLATFORMS[:2], ids=lambda fake: fake.name, indirect=True)
