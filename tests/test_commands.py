"""Which messages are commands."""

import pytest

from hearth.chat.commands.grammar import Command, parse


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("@hearth Remember: the code is 1.", Command("remember", "the code is 1.")),
        ("@hearth, please forget about my phone", Command("forget", "my phone")),
        ("WHAT DO YOU REMEMBER ABOUT the Q3 plan?? @hearth", Command("recall", "the Q3 plan")),
        ("catch me up since Monday.", Command("catch_up", "since Monday")),
        ("yes, 1 3", Command("yes", "1 3")),
        ("@hearth remember when we shipped?", None),
        ("@hearth forgetting is hard", None),
        ("@hearth yes that works", None),
        ("@hearth I remember that", None),
    ],
)
def test_commands(text, command):
    assert parse(text) == command


@pytest.mark.parametrize(
    ("said", "name"),
    [
        ("*Task:* do it", "task"),
        ("task 12: also this", "steer"),
        ("Stop task #3, please", "stop"),
        ("status?", "status"),
        ("my tasks", "tasks"),
        ("cancel reminder 2", "routine"),
        ("what's the status?", "status"),
        ("status 500", None),
        ("🔇", "quiet"),
        ("mute for 2h", "quiet"),
        ("mute for the staging alerts", None),
        ("quiet for weeks now, any idea why", None),
        ("ambient mode on?", "ambient"),
        ("opt out?", None),
        ("Task 1: buy milk\nTask 2: rest\nwhich first?", None),
        ("my timezone is different from Bob's, so what now", None),
        ("status of the migration?", None),
        ("stop the deploy", None),
        ("continue the story", None),
        ("tasks for the offsite?", None),
    ],
)
def test_commands_are_whole_messages(said, name):
    assert getattr(parse(f"@hearth {said}"), "name", None) == name


ASKING = "@hearth {}?", "@hearth {}?!", "{} @hearth?", "@hearth _{}？_", "@hearth {} ❓", "{} @hearth ⁉️", "@hearth {}؟"
ORDERS = """yes | confirm 1 2 | approved | deny 1a2b3c4d | share with #ops | stop sharing | stop | try again
    | delete routine 3 | speak again | go live | ambient bad 3 | close the session | mark loop-1a as done
    | no | cancel | my time zone is UTC | 结束会话 | 取消静音 | 批准"""


@pytest.mark.parametrize("order", [one.strip() for one in ORDERS.split("|")])
def test_to_ask_about_an_order_is_not_to_give_it(order):
    assert parse(f"@hearth {order}") == parse(f"@hearth *{order}*!") == parse(f"{order} @hearth.") is not None
    assert [form for form in ASKING if parse(form.format(order))] == []


@pytest.mark.parametrize("order", ["remember when we left", "forget me", "ambient threshold 0.5"])
def test_nor_is_one_that_carries_words(order):
    assert [form for form in ["@hearth {}", *ASKING] if parse(form.format(order))] == ["@hearth {}"]


def test_asking_whether_ambient_mode_is_off_shows_its_status():
    assert [parse(f"@hearth {said}").name for said in ("ambient off?", "关闭主动模式？")] == ["ambient"] * 2


@pytest.mark.parametrize("note", ['ask "who?"', "use `id = ?;`", "```\nid = ?\n```", "标题是《为什么？》", "„Warum?“"])
def test_a_note_may_end_in_a_quoted_question(note):
    assert parse(f"@hearth remember: {note}").argument == note


def test_quotation_marks_make_no_order_of_a_question():
    assert [parse(f"@hearth {said}") for said in ('"approved?"', 'remember asking "who?"?')] == [None, None]


@pytest.mark.parametrize(
    ("said", "name", "argument"),
    [
        ("帮助！", "help", ""),
        ("，请记住：密码在保险柜里。", "remember", "密码在保险柜里。"),
        ("記住 決定：用Ｒｅｄｉｓ", "remember", "decision: 用Ｒｅｄｉｓ"),
        ("忘记我", "forget", "me"),
        ("忘掉我的电话", "forget", "我的电话"),
        ("是，１，３", "yes", "1,3"),
        ("任务：写周报？", "task", "写周报？"),
        ("任务１２：改成英文", "steer", "12"),
        ("取消任务３", "stop", "3"),
        ("取消", "no", ""),
        ("任务", "tasks", ""),
        ("任务 7 的状态？", "status", "7"),
        ("暂停定时任务2", "routine", "pause routine 2"),
        ("安静。", "quiet", ""),
        ("安静半个小时", "quiet", "for 30 minutes"),
        ("安静半天", "quiet", "for 12 hours"),
        ("记住：了解需求是第一位", "remember", "了解需求是第一位"),
        ("安静二十五分钟吧", "quiet", "for 25 minutes"),
        ("安靜１０天", "quiet", "for 10 days"),
        ("总结最近十二小时", "catch_up", "on the last 12 hours"),
        ("批准　1a2b3c4d", "approve", "1a2b3c4d"),
        ("开启主动模式", "go_ambient", ""),
        ("退出主动模式", "opt", "out"),
        ("本周回顾", "reflection", "weekly"),
        ("设置语气：简洁", "tone", "简洁"),
        ("分享给 ＃支持", "share", "支持"),
    ],
)
def test_a_command_in_chinese(said, name, argument):
    assert parse(f"@hearth {said}") == parse(f"@hearth{said}") == Command(name, argument)


@pytest.mark.parametrize(
    "said",
    [
        "记住了吗",
        "记住我的生日了吗",
        "忘记密码怎么办",
        "安静的会议室在哪里？",
        "任务是什么时候完成的",
        "为什么部署失败了",
        "同意？",
        "记住",
        "记住密码功能有bug，帮我看看",
        "忘掉密码了怎么找回",
        "我的时区是什么？",
        "批准?!",
        "是？！",
    ],
)
def test_a_question_in_chinese_is_no_command(said):
    assert parse(f"@hearth {said}") is None
