"""Both routes to a model, and what happens when it fails."""

import asyncio
import json

import pytest
import yaml

from hearth.errors import HearthError
from tests.fakes.model import KEY, Fail, FakeModel, Search
from tests.fakes.platform import free_port
from tests.harness import until
from tests.only import on_slack

pytestmark = on_slack


def routed(folder, *deployments, **more):
    """Settings that go through LiteLLM. The first deployment is "team", and any second is "spare"."""
    names = ["team", "spare"]
    entries = [{"model_name": name, "litellm_params": one} for name, one in zip(names, deployments, strict=False)]
    (path := folder / "litellm.yaml").write_text(yaml.safe_dump({"model_list": entries, **more}))
    return {"model": "team", "model_base_url": None, "model_api_key": None, "litellm_config": path}


def openai_at(url):
    return {"model": "openai/fake", "api_base": f"{url}/v1", "api_key": KEY}


@pytest.fixture(params=["direct", pytest.param("litellm", marks=pytest.mark.slow)])
async def start(request, world, model, tmp_path):
    """Starts hearth on one route, and returns a channel."""

    async def start(url=model.url, **settings):
        route = {"model_base_url": f"{url}/v1"} if request.param == "direct" else routed(tmp_path, openai_at(url))
        channel = await world.platform.channel()
        await world.start(**route, **settings)
        return channel

    return start


async def test_it_answers_with_the_key_the_limit_and_a_stable_start(world, platform, model, start):
    channel = await start(answer_tokens=300)
    assert await world.ask(channel) == await world.ask(await platform.channel(), user="bob") == ["PONG"]
    first, second = model.requests
    assert first.headers["Authorization"] == f"Bearer {KEY}"
    assert first.body["model"] == "fake"
    assert first.body.get("max_tokens", first.body.get("max_completion_tokens")) == 300
    assert (first.body["tools"], first.body["messages"][0]) == (second.body["tools"], second.body["messages"][0])
    assert await world.spent() == 220


async def test_a_tool_call_is_followed_by_the_answer(world, model, start):
    model.script(["Let me look.", Search("anything")], "PONG")
    assert await world.ask(await start()) == ["PONG"]
    assert model.requests[1].body["messages"][-1]["content"] == "Nothing was found."
    assert await world.spent() == 220


@pytest.mark.parametrize("refusal", [Fail(400, "llama2 does not support tools"), Fail(500, "tools need --jinja")])
async def test_a_model_that_cannot_call_tools_still_answers(world, model, start, refusal):
    model.reply = lambda request: refusal if "tools" in request.body else "PONG"
    channel = await start()
    assert await world.ask(channel) == await world.ask(channel) == ["PONG"]
    assert ["tools" in request.body for request in model.requests] == [True, False, False]


async def test_a_model_that_only_ever_searches_is_made_to_answer(world, model, start):
    model.reply = lambda request: Search("more") if "tools" in request.body else "PONG"
    assert await world.ask(await start()) == ["PONG"]
    assert len(model.requests) == 6


async def test_a_prompt_too_long_for_the_model_is_shortened(world, platform, model, start):
    too_long = Fail(400, "This model's maximum context length is 2048 tokens", "context_length_exceeded")
    model.reply = lambda request: too_long if len(request.text) > 5000 else "PONG"
    channel = await start()
    for _ in range(20):
        await platform.say(channel, "chatter " * 60)
    assert await world.ask(channel) == ["PONG"]
    assert len(model.requests) > 1


@pytest.mark.parametrize(
    "failure",
    [Fail(429, headers={"Retry-After": "1"}), Fail(503), ["Half an", 0.1, ConnectionError]],
    ids=["429", "503", "broken stream"],
)
async def test_a_passing_failure_is_retried(world, model, start, failure):
    model.script(failure, "PONG")
    assert await world.ask(await start()) == ["PONG"]


@pytest.mark.parametrize(
    ("failure", "tries", "cause"),
    [
        (Fail(500, f"Traceback: key {KEY}"), 3, "had an error"),
        (Fail(429, f"slow down, {KEY}"), 3, "rate-limiting"),
        (Fail(429, headers={"Retry-After": "600"}), 1, "rate-limiting"),
        (Fail(401, f"Incorrect API key provided: {KEY}"), 1, "refused the key"),
        (Fail(404, "no such model"), 1, "not found"),
    ],
    ids=["500", "429", "long 429", "401", "404"],
)
async def test_a_lasting_failure_is_told_once_and_plainly(world, model, start, capsys, failure, tries, cause):
    model.reply = failure
    [notice] = await world.ask(await start(), "@hearth marzipan?")
    assert cause in notice
    assert len(model.requests) == tries
    assert await world.spent() == 0
    shown = notice + "".join(capsys.readouterr())
    assert not any(secret in shown for secret in (KEY, "Traceback", "marzipan"))


async def test_a_stalled_model_is_given_up_on_and_its_draft_replaced(world, model, start):
    model.reply = ["Half an", asyncio.Event()]
    [notice] = await world.ask(await start(model_timeout=0.7))
    assert notice.startswith("I could not answer. The model took too long.")
    assert len(model.requests) <= 3
    assert await world.spent() > 3 * 4000  # cut-off calls keep their reservations


async def test_an_unreachable_model_is_named_with_the_fix(world, start):
    [notice] = await world.ask(await start(f"http://127.0.0.1:{free_port()}"))
    assert "could not be reached" in notice
    assert "HEARTH_MODEL_BASE_URL" in notice


async def test_an_answer_cut_at_the_limit_says_so(world, model, channel):
    model.reply, model.finish_reason = "```\nopen code", "length"
    assert await world.ask(channel) == ["```\nopen code\n```\n\n_The answer reached its length limit._"]


async def test_an_answer_without_citations_links_what_it_repeats(world, platform, model, channel):
    fact = await platform.say(channel, "the offsite is at Quinta Regaleira in Sintra")
    other = await platform.say(channel, "the offsite needs a budget")
    model.reply = "It is at Quinta Regaleira, Sintra."
    [answer] = await world.ask(channel, "@hearth where is the offsite?")
    assert f"Possibly related: <{platform.link(fact)}|[1]>" in answer
    assert platform.link(other) not in answer


@pytest.mark.slow
async def test_the_router_falls_back(world, platform, model, tmp_path):
    down = openai_at(f"http://127.0.0.1:{free_port()}")
    await world.start(
        **routed(tmp_path, down, openai_at(model.url), litellm_settings={"fallbacks": [{"team": ["spare"]}]})
    )
    assert await world.ask(await platform.channel()) == ["PONG"]


@pytest.mark.slow
async def test_the_router_falls_back_from_a_silent_model(world, platform, model, tmp_path):
    async with FakeModel() as silent:
        silent.reply = [asyncio.Event()]
        settings = routed(
            tmp_path, openai_at(silent.url), openai_at(model.url), router_settings={"fallbacks": [{"team": ["spare"]}]}
        )
        await world.start(**settings, model_timeout=4)
        assert await world.ask(await platform.channel()) == ["PONG"]


async def test_a_passing_error_that_names_a_function_does_not_cost_the_tool(world, model, channel):
    model.script(Fail(504, "FUNCTION_INVOCATION_TIMEOUT in tool"), "PONG")
    await world.ask(channel)
    assert ["tools" in request.body for request in model.requests] == [True, True]


async def test_a_stream_that_just_ends_is_not_passed_off_as_whole(world, model, channel):
    model.reply, model.finish_reason, model.usage = "You should not", None, None
    assert "may be cut off" in (await world.ask(channel))[0]


async def test_an_emoji_split_between_chunks_is_joined(world, model, channel):
    model.reply, model.usage = ["Done \ud83d", "\ude00"], None
    assert await world.ask(channel) == ["Done 😀"]


async def test_the_router_speaks_to_a_provider_that_is_not_openai(world, platform, model, tmp_path, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", KEY)
    await world.start(
        **routed(tmp_path, {"model": "anthropic/fake", "api_base": model.url, "api_key": "os.environ/TEAM_KEY"})
    )
    assert await world.ask(await platform.channel()) == ["PONG"]
    assert model.requests[0].headers["x-api-key"] == KEY
    assert await world.spent() == 110


async def test_a_litellm_model_name_needs_no_file(world, platform, model, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_BASE", model.url)
    await world.start(model="anthropic/fake", model_base_url=None)
    assert await world.ask(await platform.channel()) == ["PONG"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("model_list:\n  - a: [\n", "not valid YAML at line 3"),
        ("models: []", "has no model_list"),
        ("model_list: [{model_name: team}]", "Entry 1"),
        ("model_list: []", "neither a model_name"),
        ("model_list: [{model_name: team, litellm_params: {model: openai/x}}]\nrouter_settings: {nope: 1}", "accept"),
    ],
)
async def test_a_bad_litellm_file_is_named(world, tmp_path, content, cause):
    settings = routed(tmp_path)
    settings["litellm_config"].write_text(content)
    with pytest.raises(HearthError, match=cause):
        await world.start(**settings)
    world.running.clear()


async def test_another_providers_key_is_not_sent_to_the_endpoint(world, platform, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai-only")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer sk-for-openai-only\nApi-Key: sk-for-openai-only")
    await world.start(model_api_key=None)
    await platform.say(await platform.channel(), "@hearth ping")
    [request] = await until(lambda: model.requests)
    assert "sk-for-openai-only" not in json.dumps(request.headers)


async def test_a_count_that_the_provider_left_out_is_marked_as_an_estimate_on_both_routes(world, model, start):
    model.usage = None
    prompt = await world.prompt_for(await start())
    assert len(prompt.text) / 5 < await world.spent() < 4000
    assert (await world.audited("reply"))[0]["charged_as"] == ["estimated"]
