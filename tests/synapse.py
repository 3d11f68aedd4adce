"""A real homeserver, and people who use it through clients of their own."""

import asyncio
import io
import itertools
import json
import subprocess
import sys
from contextlib import asynccontextmanager, suppress

import aiohttp
import nio

from hearth.concurrency import cancel
from tests.fakes.platform import free_port
from tests.harness import until

PASSWORD = "a test's password"
AMPLE = {"per_second": 1000, "burst_count": 1000}
NUMBERS = itertools.count()


@asynccontextmanager
async def running_synapse(folder):
    """On loopback, with no federation."""
    port = free_port()
    config = {
        "server_name": "acme.test",
        "report_stats": False,
        "listeners": [
            {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http", "resources": [{"names": ["client"]}]}
        ],
        "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
        "media_store_path": str(folder / "media"),
        "signing_key": "ed25519 a_test " + "A" * 43,
        "macaroon_secret_key": "for tests",
        "trusted_key_servers": [],
        "federation_domain_whitelist": [],
        "enable_registration": True,
        "enable_registration_without_verification": True,
        "bcrypt_rounds": 4,
        **dict.fromkeys(("rc_message", "rc_registration", "rc_room_creation"), AMPLE),
        "rc_login": {"address": AMPLE, "account": AMPLE},
    }
    (folder / "homeserver.yaml").write_text(json.dumps(config))
    with (folder / "log").open("w") as log:
        command = [sys.executable, "-m", "synapse.app.homeserver", "-c", "homeserver.yaml"]
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)

    async def is_up():
        assert process.poll() is None, (folder / "log").read_text()
        with suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"http://127.0.0.1:{port}/health") as response:
                return response.ok

    try:
        await until(is_up, 120)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


class User:
    """`seen` is what their client could read."""

    def __init__(self, url, name, folder):
        self.name, self.seen = name, []
        self.client = nio.AsyncClient(url, store_path=str(folder))

    async def __aenter__(self):
        registered = await self.client.register(f"{self.name}-{next(NUMBERS)}", PASSWORD)
        self.id = registered.user_id
        await self.client.set_displayname(self.name)
        self.client.add_event_callback(lambda room, event: self.seen.append((room.room_id, event.source)), nio.Event)
        self._syncing = asyncio.create_task(self.client.sync_forever(30_000))
        await self.client.synced.wait()
        return self

    async def __aexit__(self, *_):
        await cancel([self._syncing])
        await self.client.close()

    async def create_room(self, guests, *, encrypted, name="eng"):
        state = [nio.EnableEncryptionBuilder().as_dict()] * encrypted
        room = (await self.client.room_create(name=name, invite=guests, initial_state=state)).room_id
        await until(lambda: room in self.client.rooms)
        return room

    def members(self, room):
        users = self.client.rooms[room].users.values() if room in self.client.rooms else []
        return {user.user_id for user in users if not user.invited}

    async def say(self, room, text, *, to=None, thread=None, **content):
        """`to` is mentioned, as Element does it."""
        content = {"msgtype": "m.text", "body": text, "m.mentions": {}, **content}
        if to:
            pill = f'<a href="https://matrix.to/#/{to}">Hearth</a>'
            content |= {"body": f"Hearth: {text}", "m.mentions": {"user_ids": [to]}}
            content |= {"format": "org.matrix.custom.html", "formatted_body": f"{pill}: {text}"}
        if thread:
            content["m.relates_to"] = {"rel_type": "m.thread", "event_id": thread}
        return await self.send(room, "m.room.message", content)

    async def send(self, room, kind, content):
        if self.client.should_query_keys:
            await self.client.keys_query()
        return (await self.client.room_send(room, kind, content, ignore_unverified_devices=True)).event_id

    async def share(self, room, name, content):
        is_secret = self.client.rooms[room].encrypted
        uploaded, keys = await self.client.upload(io.BytesIO(content), encrypt=is_secret, filesize=len(content))
        where = {"file": {"url": uploaded.content_uri, **keys}} if is_secret else {"url": uploaded.content_uri}
        return await self.say(room, name, msgtype="m.file", **where)

    def replies(self, sender, thread):
        messages = [one for _, one in self.seen if (one["sender"], one["type"]) == (sender, "m.room.message")]
        return [one for one in messages if one["content"].get("m.relates_to", {}).get("event_id") == thread]
