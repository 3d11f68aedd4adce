"""What is particular to Lark."""

import asyncio
import json

import asyncpg
import pytest
from aiohttp import web

from hearth.chat.adapter import Unconfirmed
from hearth.settings import read
from hearth_adapters.lark import bodies
from hearth_adapters.lark.api import LarkApi
from hearth_adapters.lark.people import LarkPeople
from hearth_adapters.lark.settings import LarkSettings
from tests.fakes.lark import SECRET
from tests.fakes.model import Call
from tests.harness import until
from tests.only import on_lark

pytestmark = [on_lark, pytest.mark.slow]


async def test_an_event_is_acknowledged_only_once_it_is_stored(world, platform, channel):
    connection = await asyncpg.connect(world.database_url)
    await connection.execute("BEGIN; LOCK TABLE entries IN SHARE MODE")
    said = await platform.say(channel, "marzipan")
    await until(lambda: world.sql("SELECT FROM pg_locks WHERE NOT granted"))
    assert platform.unacked
    await connection.close()
    await until(lambda: not platform.unacked)
    assert await world.sql("SELECT FROM entries WHERE external_id = $1", said.id)


async def test_a_long_stream_leaves_an_edit_for_the_answer(world, platform, model, channel):
    model.reply = [part for number in range(24) for part in (f"{number} ", 1.3)]
    question = await platform.say(channel, "@hearth count")
    await world.answered(question, 90)
    [post] = platform.posts(question)
    assert (post.text.endswith("23"), platform.count("delete")) == (True, 0)


async def test_the_longest_message_of_the_heaviest_kind_fits(world, model, channel):
    for model.reply in ("*好* **好** " * 900, "好\n" * 3000, '"\\\\' * 3000):
        assert len(await world.ask(channel)) > 1


async def test_a_file_in_a_direct_message_that_cannot_be_read_is_named(world, platform, channel):
    [answer] = await world.ask(await platform.channel("direct"), "", file=("huge.log", "", b"x" * 51 * 2**20))
    assert "I could not read huge.log: it is larger than 50 MB" in answer


async def test_the_commands_work_in_chinese(office, world, platform, model):
    assert (await office.say("@hearth 记住：发布改到周五了。")).reply == "Saved as a note."
    assert "发布改到周五了" in (await office.say("@hearth 关于发布，你记得什么？")).reply
    await office.say("@hearth 安静两个小时！")
    assert await world.value("SELECT round(extract(epoch FROM muted_until - now()) / 3600) FROM ambient_channels") == 2
    assert model.requests == []

    model.script(Call("ask_person", {"question": "哪个季度？"}))
    asked = await office.say("@hearth 任务：整理发布记录")
    await office.mention()
    assert "整理发布记录" in model.requests[0].question
    assert (await office.say("@hearth 停止。", asked)).reply == "Task 1 is stopped."


@pytest.mark.parametrize(("name", "host"), [("Lark", "open.larksuite.com"), ("feishu", "open.feishu.cn")])
def test_both_domains_are_known_by_name(platform, monkeypatch, name, host):
    for setting, value in (platform.env | {"LARK_DOMAIN": name}).items():
        monkeypatch.setenv(setting, value)
    assert read(LarkSettings).domain == f"https://{host}"


async def test_an_answer_outlasts_a_secret_that_is_refused_for_a_while(world, platform, model, channel):
    model.reply = [finish := asyncio.Event(), "PONG"]
    question = await world.start_asking(channel, "@hearth ping")
    platform.token, platform.secret, asked = "t-next", "another", platform.count("auth")
    finish.set()
    await until(lambda: platform.count("auth") > asked)
    platform.secret = SECRET
    assert await world.answered(question) == ["PONG"]


async def test_no_card_keeps_history_from_being_read(world, platform):
    channel = await platform.channel()
    for card in ({"title": {"content": "x"}}, {"elements": 7}, {"elements": [[7]]}, [], None):
        platform.add(channel, "robot", "", None, kind="interactive", content=card)
    await platform.say(channel, "marzipan")
    await world.start()
    await world.caught_up(channel)
    assert "marzipan" in await world.dump()


def test_a_styled_post_in_chinese_fits_as_it_is_sent(platform):
    for count in range(100, 200, 5):
        post = bodies.post("好" * (3000 - 8 * count) + " **好** 好" * count)
        assert len(json.dumps({"content": bodies.encoded(post)})) < 26_000


async def test_an_answer_outlasts_refusals_that_pass(world, platform, channel):
    platform.fail("post", *(web.json_response({"code": code}, status=400) for code in (11247, 99991401, 99991662)))
    assert await world.ask(channel) == ["PONG"]


async def test_a_failure_of_the_contacts_service_makes_nobody_a_guest(platform, monkeypatch):
    for setting, value in platform.env.items():
        monkeypatch.setenv(setting, value)
    platform.fail("user", web.json_response({"code": 40003}, status=400))
    async with (api := LarkApi(read(LarkSettings))).opened():
        with pytest.raises(Unconfirmed):
            await LarkPeople(api).role("", "ou_bob")
