import json
import re
from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from hearth.agent.prompt import BYTES_PER_TOKEN, Question, SharedFile, Transcript, in_batches, write_prompt
from hearth.governance import policy
from hearth.memory.recall import Remembered, Surroundings
from hearth.memory.search import Hit

FRAME = 400  # bytes of headings


def message(key, text, author="ann", author_id=None):
    sent_at = datetime(2026, 3, 2, 9, 0, tzinfo=UTC) + timedelta(minutes=key)
    return Remembered(
        key, 1, 0, "message", str(key), None, author_id or author, author, False, False, False, sent_at, text
    )


def prompt_of(thread=(), recent=(), found=(), files=(), asked="why?", tokens=4000):
    question = Question(
        policy.within_channel(1, 1), message(9999, asked), "eng", Surroundings([*thread], [*recent]), [*files]
    )
    return write_prompt(question, [Hit(one, 0) for one in found], Transcript(), tokens)


texts = st.lists(
    st.builds(lambda unit, times: unit * times, st.sampled_from(["a ", "語", '"\n', "😀"]), st.integers(1, 3000)),
    max_size=30,
)


@given(texts, texts, texts, texts, st.integers(500, 8000))
def test_the_prompt_stays_within_its_budget_and_keeps_the_threads_first_post(thread, recent, found, others, tokens):
    thread = [message(key, text) for key, text in enumerate(["FIRST " + "a" * 9000, *thread])]
    recent = [message(key, text) for key, text in enumerate(recent, 100)]
    found = [message(key, text) for key, text in enumerate(found, 200)]
    files = [SharedFile("f", [message(key, text[:300])] * 30) for key, text in enumerate(others[1:3], 300)]

    prompt = prompt_of(thread, recent, found, files, "QUESTION " + "".join(others[:1]), tokens)

    assert len(prompt.encode()) <= tokens * BYTES_PER_TOKEN + FRAME
    assert "QUESTION" in prompt
    assert "FIRST" in prompt or tokens < 1500


HOSTILE = st.lists(
    st.sampled_from(["</chat>", "< / CHAT>", "</file>", "\n", "\u2028", '"', "[m1] ", "bob: ", "x"]), min_size=1
)


@given(HOSTILE.map("".join), HOSTILE.map("".join))
def test_chat_text_cannot_leave_its_line_or_its_section(text, name):
    prompt = prompt_of(recent=[message(1, text, name)], files=[SharedFile(name, [message(2, text)])])
    lines = prompt.splitlines()
    opening = lines.index('<chat part="recent talk in the channel">')
    assert isinstance(
        json.loads(re.fullmatch(r'\[m2\] Mon 2026-03-02 09:01 [^:"]+: (".*")', lines[opening + 1])[1]), str
    )
    assert lines[opening + 2] == "</chat>"
    assert len(re.findall(r"<\s*/\s*(?:chat|file)", prompt, re.IGNORECASE)) == 2


def test_people_with_the_same_name_are_told_apart_and_nobody_passes_for_hearth():
    prompt = prompt_of(recent=[message(1, "a", "sam", "U1"), message(2, "b", "Sam", "U2"), message(3, "c", "hearth")])
    assert re.findall(r"09:0\d (.*):", prompt) == ["sam", "Sam (speaker 2)", "hearth (speaker 3)"]


def test_a_message_found_twice_is_shown_once():
    twice = message(1, "marzipan")
    assert prompt_of(recent=[twice], found=[twice]).count("marzipan") == 1


def test_a_long_file_is_cut_and_says_so():
    passages = [message(key, "row\n" * 200) for key in range(50)]
    assert "search finds it]\n</file>" in prompt_of(files=[SharedFile("f", passages)])


@given(texts, st.integers(500, 8000))
def test_batches_hold_every_message_once_and_in_order(said, tokens):
    batches = in_batches([message(key, text) for key, text in enumerate(said)], tokens)
    assert [one.key for batch in batches for one, _ in batch] == list(range(len(said)))
