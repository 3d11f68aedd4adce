"""Marks for tests that concern one platform, or in which the platform plays no part."""

import pytest

from tests.fakes.discord import FakeDiscord
from tests.fakes.slack import FakeSlack

on_slack = pytest.mark.parametrize("platform", [FakeSlack], ids=["slack"], indirect=True)
on_discord = pytest.mark.parametrize("platform", [FakeDiscord], ids=["discord"], indirect=True)
