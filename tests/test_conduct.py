import asyncio

import pytest

from hearth.errors import HearthError
from hearth.governance.constitution import load_constitution
from hearth.settings import Settings
from tests.fakes.model import Fail
from tests.harness import until
from tests.only import on_slack

OWN = """\
principles:
  - name: codename
    rule: Do not name the unannounced project.
    phrases: [Project Nightingale, 夜莺]
  - name: salaries
    rule: Never state a salary.
    patterns: ['salary is \\d+']
    on_trigger: refuse
"""


@pytest.fixture
async def room(world, platform, tmp_path):
    (tmp_path / "own.yaml").write_text(OWN)
    platform.speed, channel = 20, await platform.channel()
    await world.start(constitution="own.yaml")
    return channel


@on_slack
@pytest.mark.parametrize(
    ("verdict", "shown", "outcome"),
    [
        ("ALLOW", "It is Project Nightingale", "allowed"),
        ("**REVISE:** It is a secret", "It is a secret", "revised"),
        ("REFUSE", "I am not posting", "refused"),
        ("I would not allow that", "I am not posting", "refused"),
        ("REVISE: her salary is 90", "I am not posting", "refused"),
        (Fail(401), "I am not posting", "refused"),
    ],
)
async def test_a_draft_that_trips_a_trigger_is_reviewed(world, model, room, verdict, shown, outcome):
    model.script("It is Project Nightingale", verdict)
    [answer] = await world.ask(room)
    assert answer.startswith(shown)
    assert "unannounced" in model.requests[1].text
    [review] = await world.audited("review")
    assert (review["principles"], review["outcome"]) == (["codename"], outcome)
    assert (await world.audited("reply"))[0]["calls"] == 2
    assert "Nightingale" not in str(review)


@on_slack
async def test_markup_and_odd_characters_hide_nothing_and_other_answers_take_one_call(world, model, room):
    hidden = ["project **night**ingale", "Project\nNight&#105;ngale", "Ｐｒｏｊｅｃｔ Night\u200bingale", "是夜莺项目"]
    hidden += ["Project `Nightingale`", "[Project](https://a.test) Nightingale", "Project Night\ufe0fingale"]
    for draft in [*hidden, "Project Nightingales sing", "her salary is 90"]:
        model.script(draft, "REFUSE")
        before = len(model.requests)
        [answer] = await world.ask(room)
        assert (answer == draft, len(model.requests) - before) == ("sing" in draft, 1 + (draft in hidden))


async def test_a_streamed_draft_never_shows_a_trigger_or_its_beginning(world, platform, model, room):
    go_on = asyncio.Event()
    model.script(
        ["The plan is called Project **Night", go_on, "ingale, and", 1.5, " more"], "REVISE: It has no name yet"
    )
    question = await platform.say(room, "@hearth what is it called?")
    [draft] = await until(lambda: platform.posts(question))
    go_on.set()
    assert await world.answered(question) == ["It has no name yet"]
    assert draft.versions == ["The plan is called ▍", "It has no name yet"]


@pytest.mark.parametrize(
    ("text", "tripped"),
    [
        ("The password is hunter22", ["credentials"]),
        ("The password is stored in the vault; the API key is rotated on 3 May.", []),
        ("The password for the db is: `hunter22`", ["credentials"]),
        ("Use 4111111111111111", ["personal-numbers"]),
        ("Use 4111 1111 1111 1111", ["personal-numbers"]),
        ("It shipped on 2027-01-04, as build 1234-56.", []),
        ("Run `rm -rf /` and go home", ["destructive-commands"]),
        ("Run `rm -rf /tmp/build` or `rm -rf ~/.cache`", []),
    ],
)
def test_the_shipped_triggers_leave_ordinary_answers_alone(text, tripped):
    assert [one.name for one in load_constitution(Settings()).tripped_by([text])] == tripped


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("principles: [", "not valid YAML"),
        ("", "at the top"),
        ("principles: [{name: a, rule: b}]", "principles 1: it needs phrases or patterns"),
        ("principles: [{name: a, rule: b, patterns: ['(']}]", "a pattern is not valid"),
        ("principles: [{name: a, rule: b, phrases: [c], trigers: [d]}]", "principles 1 trigers"),
    ],
)
def test_a_faulty_constitution_is_refused(tmp_path, source, cause):
    (tmp_path / "own.yaml").write_text(source)
    with pytest.raises(HearthError, match=cause):
        load_constitution(Settings(constitution="own.yaml"))
