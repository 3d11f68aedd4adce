"""Message files as other programs write them."""

import json
import math

import pytest

from hearth.transfer.reading import messages_in

LINE = {"channel": "eng", "id": 1, "user": "ann", "ts": "2024-03-01T09:30:00Z", "text": "hello"}


def read(folder, *changes):
    (path := folder / "talk.jsonl").write_text("".join(json.dumps(LINE | change) + "\n" for change in changes))
    problems = []
    return [(one.id, one.thread) for _, one in messages_in(path, problems.append)], problems


def test_a_data_frames_threads_are_those_that_it_means(tmp_path):
    """A column of whole numbers with gaps becomes one of floats, with NaN in the gaps."""
    changes = {"thread": math.nan}, {"id": 2, "thread": 1.0}, {"id": 3.5, "thread": math.nan, "bot": 0.0}
    assert read(tmp_path, *changes) == ([("1", None), ("2", "1"), ("3.5", None)], [])


@pytest.mark.parametrize("number", [math.inf, 1.2345678901234568e18])
def test_a_number_that_has_lost_digits_is_no_id(tmp_path, number):
    messages, [problem] = read(tmp_path, {"thread": number})
    assert not messages
    assert "line 1: its `thread` is too large a number to be exact" in problem


@pytest.mark.parametrize("first_line", ["// exported on Monday", "```json"])
def test_an_array_below_a_stray_line_is_reported_and_not_taken_for_a_document(tmp_path, first_line):
    (path := tmp_path / "talk.json").write_text(f"{first_line}\n{json.dumps([LINE], indent=2)}")
    problems = []
    assert not messages_in(path, problems.append)
    assert "line 1: it is not JSON" in problems[0]
