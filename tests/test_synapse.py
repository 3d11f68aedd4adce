"""hearth on a real Synapse, in a plain room and in an encrypted one."""

import asyncio
import json
from contextlib import AsyncExitStack

import pytest
import pytest_asyncio
from nio import ToDeviceMessage
from nio.crypto import decrypt_attachment

from tests.fakes.model import Call
from tests.harness import World, kill, until
from tests.lounge import DRAFT, FACT, QUESTION, verdict
from tests.synapse import PASSWORD, User, running_synapse
from tests.tooling import Desk

pytestmark = pytest.mark.slow
in_both_rooms = pytest.mark.parametrize("room", [False, True], ids=["plain", "encrypted"], indirect=True)
encrypted = pytest.mark.parametrize("room", [True], ids=["encrypted"], indirect=True)


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def synapse(tmp_path_factory):
    async with running_synapse(tmp_path_factory.mktemp("synapse")) as url:
        yield url


class Room:
    """alice is an admin, bob a member and eve neither. hearth runs as its own process."""

    def __init__(self, commands, world):
        self.commands, self.world = commands, world

    async def serve(self):
        def connections():
            return self.commands.log.read_text().count("platform.connected")

        self.commands.log.touch()
        before = connections()
        self.server = await self.commands.start("serve")
        await until(lambda: connections() > before or self.server.returncode is not None, 90)
        assert self.server.returncode is None, self.commands.log.read_text()

    async def ask(self, text, thread=None, user=None):
        """Return the question's id, and the text of the next reply to it."""
        user = user or self.alice
        before = len(self.replies(thread)) if thread else 0
        asked = await user.say(self.id, text, to=self.hearth, thread=thread)
        await until(
            lambda: self.world.sql(
                "SELECT FROM inbox JOIN entries m ON m.id = message_id WHERE external_id = $1 AND finished", asked
            ),
            60,
        )
        await until(lambda: len(self.replies(thread or asked)) > before, 60)
        return asked, self.replies(thread or asked)[-1]["content"]["body"]

    def replies(self, thread):
        return self.alice.replies(self.hearth, thread)

    async def stored(self, event):
        await until(lambda: self.world.sql("SELECT FROM entries WHERE external_id = $1", event), 60)
        return event


@pytest.fixture
async def room(request, synapse, temporal, hearth, model, database_url, tmp_path):
    room = Room(hearth, World(None, model, database_url))
    async with User(synapse, "Hearth", tmp_path) as account:
        room.hearth = account.id
        await account.client.logout()
    async with AsyncExitStack() as stack:
        room.alice, room.bob, room.eve = [
            await stack.enter_async_context(User(synapse, name, tmp_path)) for name in ("alice", "bob", "eve")
        ]
        hearth.env |= {"MATRIX_HOMESERVER": synapse, "MATRIX_USER": room.hearth, "MATRIX_PASSWORD": PASSWORD}
        hearth.env |= {"MATRIX_ALLOWED": room.bob.id, "MATRIX_ADMINS": room.alice.id, **model.env}
        hearth.env |= {"HEARTH_TEMPORAL_ADDRESS": temporal, "HEARTH_AMBIENT_WAIT_SECONDS": "0"}
        hearth.env |= {"MATRIX_EDITS_PER_MINUTE": "0"}  # on a busy machine, any answer might be streamed
        await room.serve()
        room.id = await room.alice.create_room([room.hearth, room.bob.id], encrypted=request.param)
        await room.bob.client.join(room.id)
        await until(lambda: len(room.alice.members(room.id)) == len(room.bob.members(room.id)) == 3, 60)
        await room.world.caught_up(room.id)
        yield room


@in_both_rooms
async def test_it_answers_from_memory_follows_an_edit_and_erases_a_redaction(room, model):
    fact = await room.stored(await room.bob.say(room.id, "the door code is nougat"))
    edit = {"m.new_content": {"msgtype": "m.text", "body": "the door code is marzipan"}}
    await room.bob.say(room.id, "*", **edit, **{"m.relates_to": {"rel_type": "m.replace", "event_id": fact}})
    await room.alice.say(
        room.id,
        "*",
        **{"m.new_content": {"body": "forged"}, "m.relates_to": {"rel_type": "m.replace", "event_id": fact}},
    )
    model.reply = lambda request: f"It is marzipan {request.label('marzipan')}"

    asked, answer = await room.ask("what is the door code?")

    assert answer.startswith("It is marzipan")
    assert f'href="https://matrix.to/#/{room.id}/{fact}' in room.replies(asked)[0]["content"]["formatted_body"]
    assert model.requests[0].question == "what is the door code?"
    assert "nougat" not in (dump := await room.world.dump())
    assert "forged" not in dump
    held = await room.alice.client.room_messages(room.id, limit=1)
    raw = await held.transport_response.text()
    assert ("marzipan" in raw) != room.alice.client.rooms[room.id].encrypted

    await room.bob.client.room_redact(room.id, fact)
    await until(lambda: room.world.sql("SELECT FROM entries WHERE deleted"))
    assert "marzipan" not in await room.world.dump()


@in_both_rooms
async def test_a_task_reports_back_across_a_crash_as_the_same_device(room, model):
    model.script([asyncio.Event()], "\n\n".join(f"Part {number}. " + "word " * 300 for number in range(8)))
    asked, _ = await room.ask("task: write it all up")
    await until(lambda: model.requests, 60)
    await kill(room.server)
    missed = await room.bob.say(room.id, "help", to=room.hearth)
    await room.serve()

    await until(lambda: len(room.replies(asked)) == 3 and room.replies(missed), 90)
    _, result, file = (one["content"] for one in room.replies(asked))
    assert (result["m.mentions"], result["msgtype"]) == ({"user_ids": [room.alice.id]}, "m.text")
    content = (await room.alice.client.download(file.get("file", file)["url"])).body
    if lock := file.get("file"):
        content = decrypt_attachment(content, lock["key"]["k"], lock["hashes"]["sha256"], lock["iv"])
    assert (b"Part 7." in content, bool(lock)) == (True, room.alice.client.rooms[room.id].encrypted)
    assert "Rooms: 1." in await room.commands.ok("doctor")
    room.alice.client.users_for_key_query.add(room.hearth)
    assert len((await room.alice.client.keys_query()).device_keys[room.hearth]) == 1


@in_both_rooms
async def test_a_tool_runs_once_it_is_approved_and_a_refusal_comes_in_private(room, model, hearth):
    desk = await Desk(hearth).add()
    await room.world.grant(room.id, "granted", tool="desk_note")
    model.reply = lambda request: "Noted" if request.results else Call("desk_note", {"text": "buy milk"})
    asked, asking = await room.ask("note that down")
    assert "Reply `approve` or `deny`" in asking

    await room.bob.say(room.id, "approve", to=room.hearth, thread=asked)
    [direct] = await until(lambda: list(room.bob.client.invited_rooms), 60)
    await until(lambda: room.world.sql("SELECT FROM notices WHERE posted_id IS NOT NULL"), 60)
    await room.bob.client.join(direct)
    await until(lambda: any("Only the person who asked" in json.dumps(one) for _, one in room.bob.seen), 60)
    assert (desk.notes, room.bob.client.rooms[direct].encrypted) == ([], True)

    assert (await room.ask("approve", asked))[1].startswith("Noted")
    assert desk.notes == [{"text": "buy milk"}]


@in_both_rooms
async def test_ambient_mode_goes_from_shadow_to_live_to_muted(room, model):
    async def fate():
        await room.world.sql("UPDATE entries SET sent_at = sent_at - interval '1 day'")
        asked = await room.alice.say(room.id, QUESTION)
        decided = "SELECT detail::json->>'reason' FROM audit WHERE action = 'ambient.decide' AND message = $1"
        return asked, await until(lambda: room.world.value(decided, asked), 60)

    model.reply = verdict
    await room.stored(await room.bob.say(room.id, FACT))
    assert "in shadow" in (await room.ask("go ambient", user=room.bob))[1]
    await room.ask("ambient set cooldown 0")
    shadowed, reason = await fate()
    assert reason == "would have been posted"

    assert "is live" in (await room.ask("yes", (await room.ask("go live"))[0]))[1]
    asked, reason = await fate()
    [post] = await until(lambda: room.replies(asked), 60)
    assert (reason, post["content"]["body"].startswith(DRAFT)) == ("posted", True)

    relates = {"rel_type": "m.annotation", "event_id": post["event_id"], "key": "🔇"}
    await room.bob.send(room.id, "m.reaction", {"m.relates_to": relates})
    await until(lambda: room.world.audited("ambient.mute"))
    assert ((await fate())[1], room.replies(shadowed)) == ("muted", [])


@encrypted
async def test_a_gap_is_filled_a_file_is_read_and_a_strangers_invitation_is_declined(room, model):
    old = await room.stored(await room.bob.say(room.id, "my password is marzipan"))
    await kill(room.server)
    await room.bob.client.room_redact(room.id, old)
    shared = await room.bob.share(room.id, "lease.txt", b"The rent is 4200 euros.")
    for number in range(110):
        await room.bob.say(room.id, f"note {number}")
    trap = await room.eve.create_room([room.hearth], encrypted=False)
    await room.serve()

    await room.ask("what is the rent?", shared)
    assert "4200 euros" in model.requests[-1].text
    await until(lambda: room.world.value("SELECT count(*) = 110 FROM entries WHERE text LIKE 'note %'"), 60)
    assert "marzipan" not in await room.world.dump()
    await until(lambda: room.hearth not in room.eve.client.rooms[trap].users, 60)
    assert await room.world.sql("SELECT FROM channels WHERE external_id = $1", trap) == []


@encrypted
async def test_a_device_that_was_signed_out_gives_way_to_a_new_one(room, synapse):
    await room.ask("ping")
    [session] = (room.commands.folder / "home/matrix").glob("*.json")
    before = json.loads(session.read_text())
    assert session.stat().st_mode & 0o077 == session.parent.stat().st_mode & 0o077 == 0
    client = type(room.alice.client)(synapse)
    client.access_token = before["access_token"]
    await client.logout()
    await client.close()
    await until(lambda: room.commands.log.read_text().count("platform.connected") == 2, 60)
    device = json.loads(session.read_text())["device_id"]
    await until(lambda: device in room.alice.client.device_store[room.hearth], 60)
    assert (await room.ask("ping"))[1] == "PONG"


@encrypted
async def test_a_message_to_the_device_that_cannot_be_decrypted_stops_nothing(room):
    await room.ask("ping")
    [device], eve = room.alice.client.device_store[room.hearth].values(), room.eve.client
    for kind in (0, 1):
        sender = {
            "algorithm": "m.olm.v1.curve25519-aes-sha2",
            "sender_key": eve.olm.account.identity_keys["curve25519"],
        }
        content = {**sender, "ciphertext": {device.curve25519: {"type": kind, "body": "AAAA"}}}
        await eve.to_device(ToDeviceMessage("m.room.encrypted", room.hearth, device.id, content))
    assert (await room.ask("ping"))[1] == "PONG"


@encrypted
async def test_an_encrypted_message_cannot_pass_for_the_rooms_state(room, monkeypatch):
    olm = room.bob.client.olm
    encrypt = olm.group_encrypt
    monkeypatch.setattr(olm, "group_encrypt", lambda where, plain: encrypt(where, {**plain, "state_key": ""}))
    await room.bob.send(room.id, "m.room.join_rules", {"join_rule": "public"})
    await room.ask("ping")
    assert await room.world.value("SELECT kind FROM channels WHERE external_id = $1", room.id) == "private"
