"""The gate, the settings, and the replay."""

import json
import re
from collections import Counter
from datetime import UTC, datetime, time, timedelta
from itertools import pairwise
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearth.ambient import gate
from hearth.ambient.judging import Case
from hearth.ambient.replay import History, Outcome, simulate
from hearth.ambient.room import MEMORY, Said
from hearth.ambient.rules import Rules
from hearth.ambient.settings import changes_for
from hearth.errors import HearthError
from tests.fakes.model import Fail
from tests.lounge import DRAFT, FACT, QUESTION, verdict
from tests.only import on_slack

START = datetime(2027, 3, 26, tzinfo=UTC)


def passes(*talk):
    """Each is the minute, the speaker and the words."""
    room = gate.shipped().room()
    return [gate.shipped().judge(room.hear(Said(who, who, text, minute * 60)))[1] for minute, who, text in talk]


@pytest.mark.parametrize(
    "words",
    [
        (
            QUESTION,
            "which one do you mean, the old one?",
            "yes the old one, it stopped working today",
            "ann: it is rotated every Friday I think",
        ),
        (
            "Weiß jemand, wie oft das Passwort der Staging-Datenbank gewechselt wird?",
            "das hängt von der Datenbank ab",
            "ja, die alte Datenbank, seit heute geht nichts",
            "ann: jeden Freitag, glaube ich, oder donnerstags",
        ),
        (
            "有人知道测试数据库的密码多久更换一次吗？",
            "这要看是哪个数据库",
            "对，旧的数据库，今天开始不能用了",
            "ann: 我记得是每个星期五更换一次",
        ),
    ],
    ids=["English", "German", "Chinese"],
)
def test_only_the_opener_of_a_conversation_passes(words):
    talk = zip((600, 601, 602, 603), ("Ann", "bob", "Ann", "cy"), words, strict=True)
    assert passes((0, "cy", "ok"), *talk) == [False, True, False, False, False]


@given(
    st.lists(
        st.tuples(st.integers(0, 90), st.sampled_from(["ann", "bob", "?", "help"]), st.text(max_size=40)), max_size=12
    )
)
def test_any_talk_gets_a_score(talk):
    room = gate.shipped().room()
    for minute, who, text in talk:
        assert 0 <= gate.shipped().judge(room.hear(Said(who, who, f"{text} bob {QUESTION}", minute * 60)))[0] <= 1


def test_a_room_rebuilt_after_a_restart_scores_the_same():
    talk = [
        Said(f"p{n * n % 97}", f"p{n * n % 97}", f"p{n % 89} {QUESTION}"[n % 5 :], n * 20) for n in range(3 * MEMORY)
    ]
    scores = []
    for heard in (talk, talk[-MEMORY - 20 :]):
        room = gate.shipped().room()
        scores.append([gate.shipped().judge(room.hear(said)) for said in heard][-20:])
    assert scores[0] == scores[1]


@pytest.mark.parametrize(
    ("name", "written", "expected"),
    [
        ("threshold", "0,8", {"threshold": 0.8}),
        ("cooldown", "1h 30m", {"cooldown": timedelta(minutes=90)}),
        ("cooldown", "None", {"cooldown": timedelta()}),
        ("quiet hours", "22-7", {"quiet_from": time(22), "quiet_until": time(7)}),
        (
            "quiet hours",
            "10PM to 7:30am new york",
            {"quiet_from": time(22), "quiet_until": time(7, 30), "zone": "America/New_York"},
        ),
        ("threshold", "80", None),
        ("cooldown", "30", None),
        ("quiet hours", "10-7", None),
        ("quiet hours", "6-9pm", None),
        ("quiet hours", "22:00-07:00 Atlantis", None),
    ],
)
def test_settings_are_read_as_people_write_them_or_refused(name, written, expected):
    if expected:
        assert changes_for(name, written) == expected
    else:
        with pytest.raises(HearthError, match="like"):
            changes_for(name, written)


@given(
    st.lists(st.tuples(st.integers(0, 4 * 1440), st.integers(0, 30)), min_size=20, max_size=80),
    st.sampled_from(["Europe/Berlin", "Asia/Kathmandu", "America/Los_Angeles"]),
    st.tuples(st.integers(0, 23), st.integers(1, 12), st.integers(0, 240), st.integers(0, 6)),
)
def test_no_replayed_post_breaks_a_hard_gate(candidates, zone, numbers):
    (hour, hours, minutes, most), wait = numbers, timedelta(minutes=2)
    rules = Rules("off", 0.7, timedelta(minutes=minutes), most, time(hour), time((hour + hours) % 24), zone)
    history = History(None, None, rules, None)
    for minute, thread in sorted(candidates):
        case = object.__new__(Case)
        case.message = SimpleNamespace(thread=str(thread))
        history.outcomes.append(Outcome(START + timedelta(minutes=minute), case))
    run = simulate([history], wait)
    posts = [outcome.at + wait for outcome in run.posted]
    there = [at.astimezone(ZoneInfo(zone)) for at in posts]
    assert len(posts) + run.stops.total() == len(candidates)
    assert all((at.hour - hour) % 24 >= hours for at in there)
    assert all(second - first >= rules.cooldown for first, second in pairwise(posts))
    assert all(count <= most for count in Counter(at.date() for at in there).values())
    assert len({outcome.found.message.thread for outcome in run.posted}) == len(posts)


@pytest.fixture
def history(tmp_path):
    """The question is asked before the fact is known, after, and once more with a reply."""
    said = [(0, "ann", QUESTION), (2 * 1440, "bob", FACT), (4 * 1440, "cy", QUESTION), (6 * 1440, "dee", QUESTION)]
    said += [(6 * 1440 + 1, "bob", "every week"), (4 * 1440 + 180, "bob", "cy: on Fridays \x1b[2J")]
    rows = [
        {
            "channel": "eng",
            "id": str(number),
            "user": who,
            "ts": (START + timedelta(minutes=at)).isoformat(),
            "text": text,
        }
        for number, (at, who, text) in enumerate(said)
    ]
    (tmp_path / "talk.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return rows


async def test_the_gate_alone_needs_no_database_and_sees_only_earlier_messages(commands, history, tmp_path):
    whole = [
        json.loads(line)
        for line in (await commands.ok("ambient", "replay", "talk.jsonl", "--gate-only", "--json")).splitlines()
    ]
    assert [(line["channel"], line["id"]) for line in whole] == [("eng", row["id"]) for row in history]
    assert [line["passed"] for line in whole if line["id"] != "1"] == [True, True, True, False, False]
    (tmp_path / "talk.jsonl").write_text("\n".join([*map(json.dumps, history[:3]), "{broken"]))
    code, out, err = await commands.run("ambient", "replay", "talk.jsonl", "--gate-only", "--json")
    assert (code, list(map(json.loads, out.splitlines())), "line 4" in err) == (1, whole[:3], True)
    assert not (tmp_path / "home/postgres").exists()


@pytest.mark.slow
async def test_a_replay_asks_before_it_spends_and_keeps_nothing(hearth, history, model):
    model.reply = verdict
    hearth.env |= model.env
    code, out, err = await hearth.run("ambient", "replay", "talk.jsonl")
    assert (code, model.requests, "1 call of openai/fake" in err, "No model judged it" in out) == (0, [], True, True)

    out = await hearth.ok("ambient", "replay", "talk.jsonl", "--yes")
    assert all(words in out for words in ("spoken 1 time", f"(0.90, would post): {DRAFT}", FACT, "bob, 3 hours later"))
    assert "\x1b" not in out
    [request] = model.requests
    assert "on Fridays" not in request.text
    assert await hearth.ok("export") == ""
    model.reply = Fail(401)
    await hearth.ok("import", "talk.jsonl")
    code, out, _ = await hearth.run("ambient", "replay", "--channel", "eng", "--yes")
    assert (code, "gave no verdict on 1 of 1" in out) == (1, True)


@on_slack
@pytest.mark.slow
async def test_a_replay_is_estimated_at_the_price_of_the_channels_own_model(hearth, world, history, model):
    hearth.env |= model.env | {"HEARTH_OTHER_MODELS": "openai/dear"}
    await hearth.ok("import", "talk.jsonl", "--wait")
    await world.sql("UPDATE channels SET model = 'openai/dear'")
    await hearth.ok("budget", "price", "openai/dear", "--input", "1000", "--output", "1000")
    *_, err = await hearth.run("ambient", "replay", "--channel", "eng")
    tokens, dollars = re.search(r"1 call of openai/dear: about ([\d,]+) tokens, \$([\d.]+\d)", err).groups()
    assert float(dollars) == pytest.approx(int(tokens.replace(",", "")) / 1000, abs=0.01)


@pytest.mark.slow
async def test_a_stored_channel_is_replayed_with_its_own_settings(hearth, history, model):
    model.reply = verdict
    await hearth.ok("import", "talk.jsonl", "--wait")
    await hearth.ok("ambient", "set", "--channel", "eng", "--threshold", "0.95")
    out = await hearth.ok(
        "ambient", "replay", "--channel", "eng", "--since", "2027-03-29", "--yes", "--json", **model.env
    )
    summary, candidate = map(json.loads, out.splitlines())
    assert (summary["messages"], summary["posts"], candidate["objection"]) == (4, 0, "below the threshold")
    assert [row["posts"] for row in summary["thresholds"]] == [1] * 5
    assert {"stage": "people first", "reason": "someone answered", "messages": 1} in summary["stopped"]
    assert json.loads(await hearth.ok("audit", "export", "--action", "ambient.replay"))["tokens"] == 110
