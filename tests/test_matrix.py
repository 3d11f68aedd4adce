"""What is particular to Matrix, and needs no real homeserver."""

import asyncio

import nio
import pytest

from hearth.chat.adapter import PlatformError, RateLimited, Unconfirmed
from hearth.errors import HearthError
from hearth.events import Channel
from hearth_adapters.matrix.client import Client, path_to
from hearth_adapters.matrix.parser import message_of
from tests.fakes.matrix import error, user_id
from tests.harness import until
from tests.only import on_matrix

pytestmark = [on_matrix, pytest.mark.slow]


async def test_only_an_allowed_persons_invitation_is_taken_even_if_joining_fails_at_first(world, platform, channel):
    platform.fail("join", "500")
    rooms = {name: await platform.ask_in(name) for name in ("outsider", "guest", "bob", "admin")}
    await until(lambda: not platform.invitations)
    assert [name for name, room in rooms.items() if room in platform.channels] == ["bob", "admin"]


async def test_what_the_inviting_server_says_of_a_room_counts_for_nothing(world, platform, channel):
    preview = [platform.invitation("admin"), {**platform.invitation("admin"), "unsigned": 7}, {"type": 7}, 7]
    room = await platform.ask_in("outsider", preview)
    await until(lambda: not platform.invitations)
    assert room not in platform.channels


async def test_a_notice_is_remembered_and_never_answered(world, platform, model, channel):
    await platform.say(channel, "@hearth hello", "robot")
    await world.settle(channel)
    assert (model.requests, await world.value("SELECT count(*) FROM entries")) == ([], 2)


async def test_a_direct_message_that_gains_a_member_keeps_nothing_of_before(world, platform, model, channel):
    await world.stored(await platform.say(channel, "the vault is in the marzipan cellar"))
    direct = await platform.channel("direct")
    model.script("It is marzipan", [finish := asyncio.Event(), "Still marzipan"], "PONG")
    await world.answered(first := await platform.say(direct, "where is my nougat vault?"))
    slow = await world.start_asking(direct, "which vault again?", requests=2)
    await platform.enter(direct, "guest")
    await until(lambda: world.sql("SELECT FROM channels WHERE external_id = $1 AND kind = 'private'", direct))
    finish.set()
    await world.answered(slow)
    await world.caught_up(direct)

    prompt = await world.prompt_for(direct, "@hearth where is the vault?", user="guest")
    assert ("marzipan" in prompt.text, "nougat" in prompt.text) == (False, False)
    assert platform.all_answers() == ["It is marzipan", "PONG"]
    assert "nougat" in await world.dump()
    await platform.delete(first)
    await world.settle(direct)
    assert "nougat" not in await world.dump()


@pytest.mark.parametrize("while_down", [False, True])
async def test_a_room_that_has_had_three_people_is_never_a_direct_message(world, platform, model, channel, while_down):
    await world.ask(room := await platform.channel("direct"), "hello")
    if while_down:
        await world.stop()
    await platform.enter(room, "guest")
    await platform.leave(room, "guest")
    await world.stop()
    await world.start()
    await world.settle(room)
    await world.ask(channel, "@hearth console")
    await until(lambda: platform.whispered_to("alice"))
    assert (len(model.requests), sum(said.user == "hearth" for said in platform.messages[room])) == (1, 1)


async def test_an_invitation_outlasts_a_restart(world, platform, channel):
    platform.fail("join", *["429"] * 100)
    room = await platform.ask_in("bob")
    await until(lambda: world.sql("SELECT FROM adapter_notes WHERE note->'invitations' ? $1", room))
    await world.stop()
    platform.faults.clear()
    await world.start()
    await until(lambda: room in platform.channels)


async def test_a_proxy_that_has_lost_the_homeserver_is_waited_out(world, platform, channel):
    platform.fail("sync", "404", "404", "404")
    await world.ask(channel)
    assert await world.ask(channel) == ["PONG"]


async def test_someone_of_another_server_makes_a_room_external(world, platform, channel):
    await platform.enter(channel, "outsider")
    await world.ask(channel, "@hearth task: count")
    assert await world.sql("SELECT FROM tasks") == []


@pytest.mark.parametrize("oddity", ["redacted", "misnamed"])
async def test_an_odd_membership_still_counts(world, platform, oddity):
    channel = await platform.channel()
    await world.start(adapter := platform.adapter())
    for name, membership in (("outsider", "join"), ("bob", "leave")):
        event = platform.envelope(name, "m.room.member", {"membership": membership}, state_key=user_id(name))
        if oddity == "redacted":
            event["unsigned"] = {"redacted_because": platform.redaction(name, event["event_id"])}
        else:
            event["content"]["displayname"] = 7
        platform.emit(channel, event)
    await world.settle(channel)
    [room] = await adapter.channels()
    assert (await adapter.people.is_external(room), await adapter.people.is_in(room, user_id("bob"))) == (True, False)


@pytest.mark.parametrize(
    ("was", "rule", "state_key"), [("private", "public", "another"), ("public", "org.example.by_vote", "")]
)
async def test_only_a_rooms_own_rule_that_anyone_may_join_makes_it_public(world, platform, was, rule, state_key):
    channel = await platform.channel(was)
    await world.start()
    await world.caught_up(channel)
    platform.emit(channel, platform.envelope("admin", "m.room.join_rules", {"join_rule": rule}, state_key=state_key))
    await world.settle(channel)
    assert await world.value("SELECT kind FROM channels") == "private"


async def test_a_gap_is_filled_so_that_an_old_messages_redaction_and_a_reaction_count(world, platform, channel):
    await world.stored(old := await platform.say(channel, "marzipan", age=40 * 86_400))
    await world.ask(channel, "@hearth go ambient")
    await world.stop()
    await platform.delete(old)
    await platform.react(old, "🔇", "bob")
    for number in range(250):
        await platform.say(channel, f"note {number}", age=3600)
    await world.start()
    await until(lambda: world.audited("ambient.mute"))
    assert "marzipan" not in await world.dump()


async def test_a_redaction_that_the_server_did_not_apply_erases_nothing(world, platform, channel):
    said = await platform.say(channel, "marzipan")
    platform.emit(channel, platform.redaction("outsider", said.id))
    await world.settle(channel)
    assert "marzipan" in await world.dump()


async def test_no_content_stops_the_timeline(world, platform, channel):
    odd = [None, 7, "\0\ud800", [], [{}], {}, {"rel_type": "m.thread", "event_id": 7}, {"user_ids": 7}, 10**30]
    odd += [{"rel_type": kind, "event_id": "$\0", "key": "🔇"} for kind in ("m.thread", "m.replace", "m.annotation")]
    keys = "body", "msgtype", "formatted_body", "m.relates_to", "m.mentions", "m.new_content", "url", "info", "redacts"
    for kind in ("m.room.message", "m.room.encrypted", "m.reaction", "m.room.redaction", "m.call.invite"):
        for content in (
            {"msgtype": "m.file", "body": "x", "url": "mxc://a/b", key: one} for key in keys for one in odd
        ):
            platform.emit(channel, platform.envelope("guest", kind, content))
    for kind, key in [("power_levels", "users"), ("name", "name"), ("canonical_alias", "alias"), ("topic", "topic")]:
        for one in odd:
            platform.emit(channel, platform.envelope("guest", f"m.room.{kind}", {key: one}, state_key=""))
    assert await world.answered(await platform.say(channel, "@hearth ping"), 90) == ["PONG"]


@pytest.mark.parametrize(
    "body", ["hearth: help", f"[hearth](https://matrix.to/#/{user_id('hearth')}) help", f"{user_id('hearth')} help"]
)
async def test_each_clients_way_to_mention_is_understood(world, platform, channel, body):
    content = {"msgtype": "m.text", "body": body, "m.mentions": {"user_ids": [user_id("hearth")]}}
    platform.emit(channel, platform.envelope("alice", "m.room.message", content))
    assert "Here is what I can do" in (await until(platform.all_answers))[0]


async def test_two_servers_may_not_share_a_device(world, platform, channel):
    await until(lambda: platform.live_sockets)
    with pytest.raises(HearthError, match="Another hearth is using the Matrix device"):
        await world.start(platform.adapter(folder="home/matrix"))
    world.running.pop()


async def test_an_answer_is_kept_while_the_account_is_held_back(world, platform, channel):
    platform.fail("post", error(403, "M_USER_SUSPENDED"), error(403, "M_RESOURCE_LIMIT_EXCEEDED"))
    assert await world.ask(channel) == ["PONG"]


async def test_a_room_too_large_to_join_is_not_taken_for_an_account_held_back(platform):
    platform.fail("sync", error(400, "M_RESOURCE_LIMIT_EXCEEDED"))
    client = Client(platform.url, user_id("hearth"), None)
    with pytest.raises(PlatformError) as raised:
        await client.get(path_to("sync"))
    await client.close()
    assert not isinstance(raised.value, Unconfirmed)


@pytest.mark.parametrize(("status", "headers", "seconds"), [(429, {"Retry-After": "7"}, 7), (400, {}, 3)])
async def test_a_rate_limit_is_known_by_its_code_and_its_header_comes_first(platform, status, headers, seconds):
    (refusal := error(status, "M_LIMIT_EXCEEDED", retry_after_ms=2500)).headers.update(headers)
    platform.fail("sync", refusal)
    client = Client(platform.url, user_id("hearth"), None)
    with pytest.raises(RateLimited) as raised:
        await client.get(path_to("sync"))
    await client.close()
    assert raised.value.retry_after == seconds


@pytest.mark.parametrize(
    ("content", "more", "is_valid"),
    [
        ({"m.new_content": {"body": "new"}}, {}, True),
        ({"body": "* new"}, {}, False),
        ({"m.new_content": {"body": "new"}}, {"state_key": ""}, False),
    ],
)
def test_only_a_valid_edit_counts(platform, content, more, is_valid):
    original = {"type": "m.room.message", "event_id": "$1", "sender": user_id("bob"), "content": {"body": "old"}}
    edit = original | more | {"content": content | {"m.relates_to": {"rel_type": "m.replace", "event_id": "$1"}}}
    room = nio.MatrixRoom("!a:b", user_id("hearth"))
    message = message_of(room, Channel("matrix", "b", "!a:b", "a", "public", threaded=True), original, edit)
    assert (message.text == "new", message.edited_at is not None) == (is_valid, is_valid)
