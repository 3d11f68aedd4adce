"""hearth's own parsers, on text made of their keywords and on exports with a field changed."""

import copy
import json
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from hearth.chat import rich_text
from hearth.chat.commands import catching_up, chinese, grammar
from hearth.chat.markup import render, size
from hearth.errors import HearthError
from hearth.governance.constitution import load_constitution
from hearth.governance.fga import language
from hearth.governance.fga.evaluator import Evaluator, Fact
from hearth.memory.query import read_query
from hearth.settings import Settings
from hearth.timing import moments
from hearth.timing.phrases import only_when
from hearth.timing.requests import request_in
from hearth.timing.wish import Unclear, Wish
from hearth.transfer.importer import Importer
from hearth.transfer.reading import messages_in
from hearth_adapters.discord.markdown import DIALECT as DISCORD
from hearth_adapters.slack.mrkdwn import DIALECT as SLACK
from tests.samples import LINE, slack_export, write
from tests.test_fga import HEAD
from tests.test_transcripts import claude_session, codex_session, jsonl


def made_of(words, between=" ", most=8):
    """The words are given with `;` between them."""
    parts = st.lists(st.sampled_from(words.split(";")), min_size=1, max_size=most).map(between.join)
    return parts | st.tuples(parts, st.text(max_size=3), parts).map("".join)


NOW = st.datetimes(datetime(2020, 1, 1), datetime(2040, 1, 1), timezones=st.just(UTC))  # noqa: DTZ001
WHEN = made_of(
    "every;every other;every 999;each 2;day;week;month;years;hour;5 minutes;monday;fri-tue;weekdays;next;this;"
    "next week;the 31st;the last day;last friday of the month;first weekday of each month;29 feb;feb 30;"
    "2027-13-01;2099-12-31;"
    "0/5;31/31;13/1/2030;at 9;at 0;at 24;12am;0pm;23:59;and 5;noon;midnight;tonight;morning;night;pm;today;tomorrow;"
    "in 9999 months;in 9999 weeks;in 0 days;in a year;in 1h30m;in 3 days;in an hour and 2 secs;daily;yearly;monthly;"
    "utc+14;gmt-13;Berlin time;Europe/Berlin;America/Argentina;cst;,",
    most=4,
)
PAST = made_of(
    "since;in;last;this;past;of;few;a;ten;0;2026;9999;1900;days;weeks;months;years;hours;min;ago;29;31;feb;sept;may;"
    "monday;yesterday;2024-02-30;2024-00-01;9am;0pm;23pm;99:59;24:00;٣;²",
    most=5,
)
ORDERS = made_of(
    "remember;forget;yes;no;task;stop;mark;loop-1;as;done;perspective on;turn;resonance;on;off;DELETE;catch me up;"
    "since;set tone;share with;be quiet;routine;pause;ambient;set;approve;1;#1;٣;²;:;?;`;İ;@hearth;please;\n",
    most=5,
)
CHINESE = made_of("请;记住;决定;忘掉;任务;安静;总结最近;半;十;两;３;٣;个;小时;天;确认;批准;暂停;提醒;：;？;吧; ", "", 5)
MARKDOWN = made_of(
    "*;**;_;~~;`;```;\n;\n\n; ;    ;> ;- ;123456789. ;# ;\\;|;|a|b|\n|-|:-:|\n;-|-\n;[;](;);![;<;>;&#10;&#x20;[m1];"
    "http://a.example/;mailto:a@b.example;@here;😀;\u2028;\t;===\n;" + "&" * 150,
    "",
    30,
)


@given(ORDERS | CHINESE)
def test_any_message_is_a_known_command_or_none(text):
    command = grammar.parse(text)
    assert command is None or (command.name in grammar.FORMS and command.argument == command.argument.strip())
    if (english := chinese.in_english(text)) != text and english.isascii():
        assert grammar.parse(english) == command


@given(MARKDOWN, st.sampled_from([SLACK, DISCORD, rich_text.dialect(3000)]), st.sampled_from([1, 40]))
def test_any_markdown_comes_to_messages_that_fit(text, dialect, times):
    for message in render([text * times], dialect, lambda label: dialect.citation(label, "https://chat.example/1")):
        assert message.strip()
        assert size(message) <= dialect.limit


@given(WHEN, WHEN, NOW, st.sampled_from(["UTC", "Australia/Lord_Howe", "America/Santiago"]))
def test_any_wish_comes_to_a_question_or_to_runs_in_order(first, reply, now, zone):
    request = request_in(f"remind me {first} to go")
    wish = request.wish if request else Wish()
    for one in (wish, wish.amended(only_when(reply) or Wish())):
        with suppress(Unclear):
            runs = list(islice(one.rule(now, zone).after(now), 3))
            assert runs == sorted(set(runs))
            assert runs[0] > now


@given(PAST, NOW)
def test_any_words_about_the_past_come_to_periods_in_order(text, now):
    query = read_query(text, now.date())
    for period in query.periods:
        assert period.first <= period.last
        assert (period.days_outside(now.date()) == 0) >= (period.first <= now.date() <= period.last)
    assert all(re.fullmatch(r"#\d+-\d*", term) for term in query.date_terms)
    assert (catching_up.moment_in(text, now) or now).utcoffset() == timedelta()


@given(made_of("2027;0001;9999;-;01;12;31;W53;T;24;:;00;Z;+;23:59;.;7;d;w; ", "", 10), st.booleans())
def test_any_filter_is_a_moment_or_refused(text, is_end):
    with suppress(HearthError):
        assert moments.moment_in(text, is_end=is_end).tzinfo == UTC


OPERANDS = st.sampled_from(["owner", "a", "owner from up", "a from owner", "[person]", "[person:*, doc#owner]"])
RULES = st.recursive(
    OPERANDS | made_of("owner;or;but;not;from;(;);[;];[];[doc,];with;#;:", most=4),
    lambda inner: st.tuples(inner, st.sampled_from(["or", "and", "but not"]), inner).map(
        lambda one: f"({' '.join(one)})"
    ),
    max_leaves=4,
)


@given(RULES, RULES)
def test_any_policy_model_is_refused_or_gives_reasons(first, second):
    facts = [Fact("person:1", "owner", "doc:1"), Fact("doc:1", "up", "doc:2"), Fact("doc:1#owner", "a", "doc:2")]
    with suppress(language.Unsupported):
        model = language.parse(f"{HEAD}define up: [doc]\ndefine a: {first}\ndefine b: {second}")
        assert len(language.as_json(model)["type_definitions"]) == 2
        for relation in "ab":
            verdict = Evaluator(model, facts).check(Fact("person:1", relation, "doc:2"))
            assert (bool(verdict.path), bool(verdict.missing)) == (verdict.allowed, not verdict.allowed)


@given(
    made_of("a;1;2027-13-01;!!bool a;!!timestamp a;&x b;*x;[;];{;};:;,;~;\"\\u200b\";'';? [a]", most=3),
    made_of(r"a;(;);(?;P<;>;[;];{;1;,;};*;\;p;N;L;u;V0;V1;e<=;|;&;R;x", "", 7),
)
@example('"\\u200b"', "a")
@example("a", "(?V0V1)")
def test_any_constitution_is_refused_or_usable(phrase, pattern):
    write(
        "own.yaml", f"principles: [{{name: a, rule: b, phrases: [stop, {phrase}], patterns: [{json.dumps(pattern)}]}}]"
    )
    with suppress(HearthError):
        assert load_constitution(Settings(constitution="own.yaml")).tripped_by(["stop"])


def exports():
    """By name of file, with every field that a reader looks at."""
    slack = {name: json.loads(content) for name, content in slack_export().items()}
    slack["users.json"][1]["profile"] = {"bot_id": "B1", "real_name": "hearth"}
    slack["eng/2020-09-13.json"][1] |= {
        "files": [{"id": "F1", "name": "a.txt", "mimetype": "text/plain", "size": 1, "url_private": "u"}],
        "edited": {"ts": "1600000009.000100"},
        "blocks": [{"type": "section", "text": {"text": "a"}}],
        "attachments": [{"fields": [{"title": "a"}]}, {"fallback": "b"}],
    }
    post = {"id": "3", "content": "a", "timestamp": LINE["ts"], "author": {"id": "4", "name": "b", "isBot": True}}
    post |= {"embeds": [{"title": "a"}], "attachments": [{"id": "5", "fileName": "a", "fileSizeBytes": 1}]}
    discord = {"guild": {"id": "1"}, "channel": {"id": "2", "type": "GuildTextChat", "name": "a"}, "messages": [post]}
    turn = {"id": "1", "author": {"role": "user"}, "content": {"parts": ["a"]}, "create_time": 1_700_000_000}
    chatgpt = [{"title": "a", "current_node": "1", "mapping": {"1": {"message": turn, "parent": None}}}]
    first = LINE | {"platform": "slack", "workspace": "T1", "channel_name": "a", "name": "Ann", "thread": "0"}
    first |= {"files": [{"id": "F1", "name": "a", "media_type": "", "size": 1, "url": ""}], "edited": LINE["ts"]}
    note = first | {
        "id": "2",
        "kind": "memory",
        "category": "note",
        "tags": ["a"],
        "sources": ["1"],
        "detail": {"a": 1},
    }
    note |= {"links": [{"relation": "supersedes", "to": "1"}], "origin": {"id": "1"}, "retention_days": 9000}
    record = LINE | {"id": "3", "kind": "session", "status": "closed", "resonance": {}, "detail": {"a": "b"}}
    singles = {"d.json": discord, "conversations.json": chatgpt, "m.jsonl": [first, note, record]}
    singles |= {"claude.jsonl": claude_session(), "codex.jsonl": codex_session()}
    return [slack, *({name: content} for name, content in singles.items())]


def places_in(node, path=()):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield (*path, key)
        yield from places_in(child, (*path, key))


ODD = [
    None,
    True,
    -1,
    0.5,
    10**30,
    float("nan"),
    "",
    "\0",
    "\ud800",
    "x" * 3000,
    "0001-01-01",
    "9999-12-31",
    [[]],
    {"a": {}},
]
CHANGES = [(export, place) for export in exports() for place in places_in(export) if len(place) > 1]
changes = st.integers(0, len(CHANGES) - 1).map(CHANGES.__getitem__)


def changed(export, place, value):
    """The folder that holds it."""
    node = export = copy.deepcopy(export)
    for key in place[:-1]:
        node = node[key]
    node[place[-1]], folder = value, Path(Path(min(export)).stem)
    for name, content in export.items():
        text = jsonl(*content) if name.endswith(".jsonl") else json.dumps(content)
        write(folder / name, text.encode(errors="backslashreplace"))
    return folder


@given(changes, st.sampled_from(ODD))
def test_any_field_of_an_export_is_read_or_reported(change, value):
    for channel, message in messages_in(changed(*change, value), lambda _: None):
        assert {type(one) for one in (channel.id, channel.workspace, message.id, message.author, message.text)} == {str}


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(change=changes, value=st.sampled_from(ODD))
async def test_what_is_read_of_a_changed_export_can_be_stored(memory, change, value):
    problems = []
    tally = await Importer(memory.database, Settings(), problems.append).run(changed(*change, value))
    assert tally.stored <= tally.read
    assert tally.problems == len(problems)
