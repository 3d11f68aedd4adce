import asyncio
import json
import random
from contextlib import suppress
from decimal import Decimal

import pytest

from hearth.agent.prices import tariff_of
from hearth.governance import limits
from hearth.governance.limits import Price, Tariff
from hearth.governance.meter import BudgetSpent
from hearth.settings import Settings
from tests.harness import kill, until
from tests.only import on_slack

SIX_THOUSAND = {"prompt_tokens": 2000, "completion_tokens": 4000, "total_tokens": 6000}


def greedily(model):
    """It uses all the output that it is allowed, and a token for each byte of its input."""

    def reply(request):
        model.usage = {"prompt_tokens": len(request.text.encode()), "completion_tokens": request.body["max_tokens"]}
        model.usage["total_tokens"] = sum(model.usage.values())
        return "PONG"

    return reply


@on_slack
async def test_the_worst_case_is_reserved_before_the_call_and_settled_after(world, platform, model, channel):
    model.reply = [finish := asyncio.Event(), "PONG"]
    question = await platform.say(channel, "@hearth " + "語" * 500)
    [request] = await until(lambda: model.requests)
    assert await world.spent() > len(request.text.encode()) + request.body["max_tokens"]
    finish.set()
    await world.answered(question)
    assert [tuple(row) for row in await world.sql("SELECT DISTINCT tokens FROM spend")] == [(110,)]


@on_slack
async def test_a_response_without_usage_is_estimated_and_marked(world, model, channel):
    model.usage = None
    prompt = await world.prompt_for(channel)
    assert len(prompt.text) / 5 < await world.spent() < 4000
    assert (await world.audited("reply"))[0]["charged_as"] == ["estimated"]


@on_slack
@pytest.mark.parametrize(
    ("limit", "others_are_answered", "resets"),
    [
        ("--daily-tokens 6100", [False, False], "midnight UTC"),
        ("--channel eng --monthly-tokens 6.1k", [False, True], "1 at 00:00 UTC"),
        ("--each channel --daily-usd $0.043", [False, True], "midnight UTC"),
        ("--person alice --monthly-usd .043", [True, False], "1 at 00:00 UTC"),
        ("--each person --per-minute 1", [True, False], "within a minute"),
    ],
)
async def test_each_limit_holds_its_own_in_a_running_server(
    world, platform, model, hearth, limit, others_are_answered, resets
):
    platform.speed, model.usage = 20, SIX_THOUSAND
    eng, ops = await platform.channel(name="eng"), await platform.channel(name="ops")
    await world.start()
    await hearth.ok("budget", "price", "openai/fake", "--input", "1", "--output", "10")
    assert await world.ask(eng) == ["PONG"]
    await hearth.ok("budget", "set", *limit.split())

    told = await world.ask(eng) or await until(lambda: platform.whispered_to("alice"))
    assert resets in told[0]
    assert [await world.ask(eng, user="bob") == ["PONG"], await world.ask(ops) == ["PONG"]] == others_are_answered
    assert "what I can do" in (await world.ask(eng, "@hearth help"))[0]

    await world.sql("UPDATE spend SET day = day - 31")
    await world.sql("UPDATE charges SET at = at - interval '1 minute'")
    assert await world.ask(eng) == ["PONG"]


async def test_a_budget_for_one_call_makes_one_call_and_says_so_once(world, platform, model):
    platform.speed, model.usage = 20, SIX_THOUSAND
    channel = await platform.channel()
    await world.start(daily_tokens=7000)
    model.reply = [0.3, "PONG"]

    questions = [await platform.say(channel, f"@hearth question {n}", ["alice", "bob"][n % 2]) for n in range(20)]

    answers = [answer for question in questions for answer in await world.answered(question)]
    assert len(model.requests) == answers.count("PONG") == 1
    assert ["7,000 tokens a day" in answer for answer in answers if answer != "PONG"] == [True]
    assert len(await until(lambda: platform.whispered_to("alice") + platform.whispered_to("bob"))) == 1
    assert len(await world.audited("refusal")) == 19


@on_slack
async def test_a_call_blocked_only_by_open_reservations_waits_for_them(world, platform, model):
    platform.speed, channel = 20, await platform.channel()
    await world.start(daily_tokens=9000, model_timeout=6)  # the last waits for longer than that
    model.reply = [1.5, "PONG"]
    questions = [await platform.say(channel, f"@hearth question {number}") for number in range(8)]
    assert [await world.answered(question) for question in questions] == [["PONG"]] * 8
    assert [request.body["max_tokens"] for request in model.requests] == [4000] * 8


@on_slack
@pytest.mark.parametrize("cap", [1700, 3000])
async def test_a_small_cap_still_buys_a_short_answer(world, platform, model, cap):
    channel = await platform.channel()
    for number in range(20):
        await platform.say(channel, f"the deploy is on day {number} " * 10, deliver=False)
    await world.start(daily_tokens=cap)
    model.reply = greedily(model)
    assert (await world.ask(channel, "@hearth when is the deploy?"))[0].startswith("PONG")
    assert cap / 2 < await world.spent() <= cap


@on_slack
async def test_a_call_that_breaks_off_before_its_first_word_is_not_free(world, model, channel):
    model.script([0.1, ConnectionError], "PONG")
    await world.ask(channel)
    assert await world.spent() > 4000


@on_slack
async def test_an_interrupted_answer_is_charged_and_on_the_record(world, model, channel):
    model.reply = [asyncio.Event()]
    await world.start_asking(channel, "@hearth ping")
    await world.stop()
    [row] = await world.audited("budget.cut_off")
    assert (row["tokens"], row["channel"], row["actor"]) == (await world.spent(), channel, "U0ALICE")


@on_slack
async def test_a_request_that_is_merely_too_large_uses_up_no_warning(world, platform, model):
    channel = await platform.channel()
    for _ in range(30):
        await platform.say(channel, "much was said " * 30, deliver=False)
    await world.start(daily_tokens=6000)
    assert "A smaller request may still fit" in (await world.ask(channel, "@hearth catch me up"))[0]
    await world.hearth.parts.governance.budgets.tidy()
    assert await world.sql("SELECT key FROM notices UNION SELECT key FROM told") == []


@on_slack
async def test_fixing_a_typo_is_not_a_second_question(world, platform, model, channel):
    await world.sql("INSERT INTO limits VALUES ('person:*', 'minute', 'questions', 1)")
    model.reply = [go_on := asyncio.Event(), "PONG"]
    question = await world.start_asking(channel, "@hearth pign")
    await platform.edit(question, "@hearth ping")
    await until(lambda: world.sql("SELECT FROM entries WHERE revision > 0"))
    go_on.set()
    assert await world.answered(question) == ["PONG"]


async def test_admins_are_warned_once_at_eighty_percent(world, platform, model):
    platform.speed, channel = 20, await platform.channel()
    await world.start(daily_tokens=30_000)
    await world.ask(channel, "@hearth budget", user="admin")
    model.usage = SIX_THOUSAND
    for _ in range(3):
        await world.ask(channel)
    await world.hearth.parts.governance.budgets.tidy()
    assert await world.sql("SELECT FROM notices") == []
    for _ in range(2):
        await world.ask(channel)
        [warning] = await until(lambda: platform.whispered_to("admin"))
    assert "24,000 tokens of 30,000 tokens a day" in warning
    assert {whom for whom, _ in platform.whispers} <= {"admin", "owner"}


@on_slack
async def test_a_limit_of_zero_is_no_cause_for_a_warning(world, channel):
    await world.sql("INSERT INTO limits VALUES ('channel:*', 'day', 'tokens', 0)")
    assert "Too little is left" in (await world.ask(channel))[0]
    await world.hearth.parts.governance.budgets.tidy()
    assert await world.sql("SELECT FROM notices") == []


@on_slack
async def test_a_money_limit_needs_a_price(world, model, hearth, channel):
    limit = "budget", "set", "--daily-usd", "5"
    code, _, error = await hearth.run(*limit, **model.env)
    assert (code, "openai/fake has no known price" in error) == (1, True)
    assert await world.ask(channel) == ["PONG"]

    await hearth.ok(*limit)  # set before the model was chosen
    assert "no known price" in (await world.ask(channel))[0]
    await hearth.ok("budget", "price", "--input", "2", "--output", "10", **model.env)
    assert await world.ask(channel) == ["PONG"]
    shown = json.loads(await hearth.ok("budget", "show", "--channel", channel, "--json"))
    assert (shown["tokens_today"], shown["usd_today"]) == (220, 0.0003)


@pytest.mark.slow
def test_listed_prices_are_found_on_both_routes(tmp_path):
    def tariff(model, **settings):
        return tariff_of(Settings(model=model, **settings))

    assert tariff("openai/gpt-4o", model_base_url="https://api.openai.com/v1").dearest.of(10**6, 10**6) == Decimal(
        "12.5"
    )
    assert tariff("openai/gpt-4o", model_base_url="http://127.0.0.1:1/v1").dearest is None
    assert tariff("anthropic/claude-sonnet-4-5").dearest.of(10**6, 10**6) == 18
    own = {"model": "openai/own", "input_cost_per_token": 0.000002, "output_cost_per_token": 0.000004}
    deployments = [{"model_name": "team", "litellm_params": {"model": "ollama/small"}}]
    deployments.append({"model_name": "spare", "litellm_params": own})
    for routing, dearest in (({}, 0), ({"fallbacks": [{"team": ["spare"]}]}, 6)):
        (tmp_path / "models.yaml").write_text(json.dumps({"model_list": deployments, "router_settings": routing}))
        found = tariff("team", litellm_config="models.yaml")
        assert (found.dearest.of(10**6, 10**6), found.by_answerer["small"].of(1, 1)) == (dearest, 0)


@pytest.mark.parametrize("written", ["1,5", "10.000", "-3", "lots", "1e9", "$5", "", "1.5"])
async def test_an_amount_that_could_be_misread_is_refused(hearth, written):
    code, _, error = await hearth.run("budget", "set", f"--daily-tokens={written}")
    assert (code, "is not an amount" in error) == (1, True)


@pytest.mark.parametrize("seed", range(3))
async def test_no_mix_of_calls_overshoots_any_limit(memory, seed):
    chance, database = random.Random(seed), memory.database
    scopes, tariff = (
        [await memory.scope(name) for name in "abc"],
        Tariff("m", Price(Decimal("0.001"), Decimal("0.004"))),
    )
    caps = {"workspace:*": ("tokens", 60_000), "channel:*": ("usd", 50), "person:p0": ("tokens", 9000)}
    caps |= {"task:*": ("tokens", 7000), f"ambient:{scopes[0].channel_id}": ("usd", 9)}
    for account, (unit, amount) in caps.items():
        await limits.set_limit(database, account, chance.choice(["day", "month"]), unit, Decimal(amount))
    used, stopped = [], set()

    async def work():
        scope = chance.choice(scopes)
        more = chance.choice([[], [f"task:{chance.randrange(2)}"], [f"ambient:{scope.channel_id}"]])
        async with memory.governance.budgets.meter(scope, "reply", f"p{chance.randrange(4)}", more) as meter:
            with suppress(BudgetSpent):
                for _ in range(chance.randint(1, 3)):
                    charge = await meter.reserve(tariff, size := chance.randrange(1, 900), 1000)
                    await asyncio.sleep(chance.random() / 100)
                    if chance.random() < 0.8:  # the others break off
                        charge.used(chance.randint(1, size), chance.randint(0, charge.most_output))
            used.append(meter.tokens)
            stopped.update([meter.stopped_by.account.partition(":")[0]] if meter.stopped_by else [])

    await asyncio.gather(*(work() for _ in range(120)))

    spend = await limits.spend(database)
    assert all(one.spent <= one.amount and not one.held for one in await limits.standing(database, spend, 10**9))
    assert spend[scopes[0].workspace]["tokens_today"] == sum(used)
    assert len(stopped) >= 2


@on_slack
@pytest.mark.slow
async def test_a_call_cut_off_by_a_crash_is_charged_its_reservation(world, platform, model, hearth):
    channel, server = await platform.channel(), await hearth.serve(platform, **model.env)
    model.script([asyncio.Event()], "PONG")
    question = await world.start_asking(channel, "@hearth ping")
    reserved = await world.spent()
    await kill(server)
    await world.start(daily_tokens=2 * reserved)
    assert await world.answered(question) == ["PONG"]
    [cut_off] = await until(lambda: world.audited("budget.cut_off"))
    assert (cut_off["tokens"], await world.value("SELECT max(tokens) FROM spend")) == (reserved, reserved + 110)


@on_slack
@pytest.mark.slow
@pytest.mark.heavy
@pytest.mark.parametrize(("cap", "fewest", "most"), [(300_000, 50, 60), (5000, 1, 1)])
async def test_two_hundred_mentions_across_two_servers_never_overshoot(
    world, platform, model, hearth, cap, fewest, most
):
    platform.speed, model.reply = 100, greedily(model)
    channels = [await platform.channel() for _ in range(20)]
    await hearth.ok("budget", "set", "--daily-tokens", str(cap))
    for _ in range(2):
        await hearth.serve(platform, **model.env, HEARTH_PORT="0")

    questions = [await platform.say(channels[number % 20], f"@hearth question {number}") for number in range(200)]
    answers = [answer for question in questions for answer in await world.answered(question, 90)]

    used = sum(len(request.text.encode()) + request.body["max_tokens"] for request in model.requests)
    assert used <= cap
    assert await world.spent() <= cap
    assert fewest <= len(model.requests) == sum(answer.startswith("PONG") for answer in answers) <= most
    assert await world.value("SELECT count(DISTINCT owner) FROM inbox") == 2
    await hearth.stop()
    assert "as they were written" in await hearth.ok("audit", "verify")
