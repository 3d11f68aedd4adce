import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearth.memory.text import redacted

CHANCE = random.Random(3)


def made_up(length, alphabet=string.ascii_letters + string.digits):
    return "".join(CHANCE.choices(alphabet, k=length))


@pytest.mark.parametrize(
    "key",
    [
        f"xoxb-{made_up(12, string.digits)}-{made_up(13, string.digits)}-{made_up(24)}",
        f"xapp-1-A{made_up(10, string.ascii_uppercase)}-{made_up(13, string.digits)}-{made_up(64, 'abcdef0123456789')}",
        f"M{made_up(25)}.{made_up(6)}.{made_up(38)}",
        f"sk-ant-api03-{made_up(93)}AA",
        f"glpat-{made_up(20)}",
    ],
    ids=["slack bot", "slack app", "discord", "anthropic", "gitlab"],
)
def test_a_key_goes_and_the_words_around_it_stay(key):
    assert redacted(f"voilà {key} and {key} again") == "voilà [redacted] and [redacted] again"


def test_an_aws_pair_goes_in_prose_too():
    text = f"my key is AKIA{made_up(16, string.ascii_uppercase)} with {made_up(40)} since {(commit := 'a1' * 20)}"
    assert redacted(text) == f"my key is [redacted] with [redacted] since {commit}"


@given(
    st.uuids(),
    st.binary(min_size=20, max_size=20),
    st.sampled_from(["token", "api key", "heroku key", "secret", "sourcegraph"]),
)
def test_hashes_and_uuids_survive_whatever_is_said_of_them(uuid, digest, word):
    for text in (f"{word}: {uuid}", f"{word} = {digest.hex()}"):
        assert redacted(text) == text
