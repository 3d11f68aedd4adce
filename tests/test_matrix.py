"""What is particular to Matrix, and needs no real homeserver."""

import pytest

from hearth.errors import HearthError
from tests.fakes.matrix import user_id
from tests.harness import until
from tests.only import on_matrix

pytestmark = [on_matrix, pytest.mark.slow]


async def test_only_an_allowed_persons_invitation_is_taken_even_if_joining_fails_at_first(world, platform, channel):
    platform.fail("join", "500")
    rooms = {name: await platform.ask_in(name) for name in ("outsider", "guest", "bob", "admin")}
    await until(lambda: not platform.invitations)
    assert [name for name, room in rooms.items() if room in platform.channels] == ["bob", "admin"]


async def test_a_notice_is_remembered_and_never_answered(world, platform, model, channel):
    await platform.say(channel, "@hearth hello", "robot")
    await world.settle(channel)
    assert (model.requests, await world.value("SELECT count(*) FROM entries")) == ([], 2)


async def test_a_direct_message_ends_when_a_third_person_comes_in(world, platform, model, channel):
    await world.stored(await platform.say(channel, "the vault is in the marzipan cellar"))
    direct = await platform.channel("direct")
    assert "marzipan" in (await world.prompt_for(direct, "where is the vault?")).text
    await platform.enter(direct, "guest")
    assert "marzipan" not in (await world.prompt_for(direct, "@hearth where is the vault?")).text


async def test_someone_of_another_server_makes_a_room_external(world, platform, channel):
    await platform.enter(channel, "outsider")
    await world.ask(channel, "@hearth task: count")
    assert await world.sql("SELECT FROM tasks") == []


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
    for kind in ("m.room.message", "m.room.encrypted", "m.reaction", "m.room.redaction"):
        for content in (
            {"msgtype": "m.file", "body": "x", "url": "mxc://a/b", key: one} for key in keys for one in odd
        ):
            platform.emit(channel, platform.envelope("guest", kind, content))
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
