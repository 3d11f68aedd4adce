import asyncio
import json

import pytest
from sqlalchemy import Engine, event

from hearth.governance.policy import Scope
from tests.harness import until
from tests.only import on_slack


def test_only_the_policy_layer_makes_a_scope():
    with pytest.raises(TypeError, match="policy"):
        Scope(1, 1, (1,), object())


async def test_a_reply_is_audited_by_the_platforms_ids_and_without_text(world, platform, model, channel, capsys):
    fact = await platform.say(channel, "marzipan is on Friday")
    model.reply = lambda request: f"Nougat {request.label('Friday')}"
    question = await platform.say(channel, "@hearth when is marzipan?")
    await world.answered(question)

    [row] = await world.sql("SELECT * FROM audit")

    assert (row["action"], row["platform"], row["channel"], row["message"]) == (
        "reply",
        platform.name,
        channel,
        question.id,
    )
    assert row["actor"] == await world.value("SELECT external_id FROM people WHERE name = 'alice'")
    assert json.loads(row["detail"]) == {
        "outcome": "answered",
        "model": "openai/fake",
        "calls": 1,
        "tokens": 110,
        "shown": [fact.id],
        "cited": [fact.id],
    }
    logged = capsys.readouterr().err
    assert [json.loads(line)["event"] for line in logged.splitlines()].count("reply") == 1
    assert not any(word in logged for word in ("marzipan", "Nougat", "secret"))
    assert "Nougat" not in str(await world.sql("SELECT * FROM outbox"))


@on_slack
async def test_nothing_is_posted_unless_its_audit_row_commits(world, platform, model, channel):
    await world.sql("ALTER TABLE audit ADD CONSTRAINT refuse CHECK (false)")
    question = await platform.say(channel, "@hearth ping")
    await until(lambda: len(model.requests) == 2)
    assert (platform.all_answers(), await world.sql("SELECT FROM outbox")) == ([], [])
    await world.sql("ALTER TABLE audit DROP CONSTRAINT refuse")
    assert await world.answered(question) == ["PONG"]


@on_slack
async def test_the_worst_case_is_reserved_before_the_call_and_settled_after(world, platform, model, channel):
    model.reply = [finish := asyncio.Event(), "PONG"]
    question = await platform.say(channel, "@hearth " + "語" * 500)
    [request] = await until(lambda: model.requests)
    assert await world.spent() > len(request.text.encode()) + request.body["max_tokens"]
    finish.set()
    await world.answered(question)
    assert await world.spent() == 110


@on_slack
async def test_a_response_without_usage_is_not_free(world, model, channel):
    model.usage = None
    prompt = await world.prompt_for(channel)
    assert len(prompt.text) / 5 < await world.spent() < 4000


@on_slack
async def test_the_cap_is_shared_by_a_workspaces_channels_and_resets_daily(world, platform, model):
    await world.start(daily_tokens=10_000)
    model.usage = {"prompt_tokens": 2000, "completion_tokens": 4000, "total_tokens": 6000}
    assert await world.ask(await platform.channel()) == ["PONG"]
    [refusal] = await world.ask(other := await platform.channel())
    assert "resets at midnight UTC" in refusal
    await world.sql("UPDATE spend SET day = day - 1")
    assert await world.ask(other) == ["PONG"]


@on_slack
async def test_the_statements_before_a_post_are_few(world, platform, channel):
    await world.ask(channel)
    statements = []

    def note(_connection, _cursor, statement, *_):
        is_background = statement == "SELECT 1" or any(
            part in statement for part in ("HAVING", "signs IS NULL", "UPDATE files", "retention IS NOT")
        )
        if len(platform.all_answers()) == 1 and not is_background:
            statements.append(statement)

    event.listen(Engine, "before_cursor_execute", note)
    try:
        await world.ask(channel)
    finally:
        event.remove(Engine, "before_cursor_execute", note)
    # Two for each copy of the mention; the claim, context, search and reservation; and five to commit.
    assert 11 <= len(statements) <= 13
