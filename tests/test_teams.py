"""What is particular to Teams."""

import asyncio
import io
import json
import ssl
import subprocess
import time
import zipfile

import aiohttp
import jwt
import pytest
from PIL import Image

from hearth.chat.attachments import NOT_FETCHED
from tests import samples
from tests.fakes.platform import Hold
from tests.fakes.teams import APP, IDS
from tests.harness import until
from tests.only import on_teams

pytestmark = [on_teams, pytest.mark.slow]


async def send(platform, activity, token, path="/api/messages", method="POST", scheme="http", **options):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    body = {"data": io.BytesIO(activity)} if isinstance(activity, bytes) else {"json": activity}
    url = f"{scheme}://127.0.0.1:{platform.ports[0]}{path}"
    async with (
        aiohttp.ClientSession() as session,
        session.request(method, url, headers=headers, **body, **options) as reply,
    ):
        return reply.status


def remark(platform, channel, text="marzipan", **changes):
    return platform.activity(channel, "alice", "message", id=str(platform.now()), text=text) | changes


async def test_only_a_token_for_this_app_and_service_lets_an_activity_in(world, platform, channel):
    claims = jwt.decode(platform.token(), options={"verify_signature": False})
    tokens = {
        "missing": None,
        "nonsense": "a.b.c",
        "expired": platform.token(exp=time.time() - 301),
        "another app's": platform.token(aud=IDS["robot"]),
        "another service's": platform.token(serviceurl="https://smba.example/"),
        "no service's": platform.token(serviceurl=None),
        "an agent's": platform.token(iss=f"https://login.microsoftonline.com/{IDS['acme']}/v2.0", tid=IDS["acme"]),
        "forged": platform.token(key="someone else"),
        "unsigned": jwt.encode(claims, None, "none", {"kid": "key-1"}),
    }
    statuses = {name: await send(platform, remark(platform, channel), token) for name, token in tokens.items()}
    assert statuses == dict.fromkeys(tokens, 401)
    for elsewhere in ("https://smba.example/", None):
        assert await send(platform, remark(platform, channel, serviceUrl=elsewhere), platform.token()) == 401
    assert "marzipan" not in await world.dump()

    assert await send(platform, remark(platform, channel), platform.token()) == 200
    assert "marzipan" in await world.dump()


async def test_the_endpoint_serves_nothing_else_and_only_this_tenants_teams(world, platform):
    channel = await platform.channel()
    await world.start(http=True)
    token = platform.token()
    for path in ("/", "/healthz", "/metrics", "/api/v1/channels", "/mcp"):
        assert await send(platform, {}, token, path, "GET") == 404
    assert [await send(platform, body, token) for body in (b"{", b"[1]", b"[" * 10**5, b" " * 2**21)] == [
        400,
        400,
        400,
        413,
    ]
    foreign = {"id": channel, "tenantId": IDS["other"]}
    for changes in ({"channelId": "directline"}, {"conversation": foreign}):
        assert await send(platform, remark(platform, channel, **changes), token) == 200
    assert "marzipan" not in await world.dump()


async def test_it_serves_https_itself_if_given_a_certificate(world, platform):
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=x -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split()], check=True, capture_output=True)
    await world.start(platform.adapter(tls_cert="cert", tls_key="key"))
    activity, trusting = remark(platform, await platform.channel()), ssl.create_default_context(cafile="cert")
    assert await send(platform, activity, platform.token(), scheme="https", ssl=trusting) == 200


async def test_a_personal_chats_file_is_read_and_its_token_is_not_kept(world, platform, model, channel):
    direct = await platform.channel("direct")
    assert await world.ask(direct, "who?", file=("q3.csv", "text/csv", b"city,sales\nBern,4711\n")) == ["PONG"]
    assert "Bern,4711" in model.requests[0].text
    assert "tempauth" not in await world.dump()


async def test_a_picture_is_fetched_from_the_connector_and_from_nowhere_else(world, platform, model, channel):
    model.script("A whiteboard.", "PONG")
    assert await world.ask(channel, file=("", "image/png", samples.png())) == ["PONG"]
    assert "A whiteboard." in model.requests[-1].text
    elsewhere = [{"contentType": "image/png", "contentUrl": f"{model.url}/v3/attachments/1"}]
    await platform.emit(remark(platform, channel, attachments=elsewhere))
    await until(lambda: world.sql("SELECT FROM files WHERE problem = $1", NOT_FETCHED))


async def test_where_graph_shows_no_personal_chat_a_lost_response_repeats_the_answer(world, platform, channel):
    platform.shows_personal_chats, direct = False, await platform.channel("direct")
    assert await world.ask(direct, "hello") == ["PONG"]
    platform.fail("post", "lost")
    assert await world.ask(direct, "again") == ["PONG"] * 3


async def test_a_message_that_comes_while_hearth_signs_in_is_answered(world, platform):
    platform.shows_personal_chats, direct = False, await platform.channel("direct")
    platform.fail("auth", signing_in := Hold(applied=False))
    starting = asyncio.create_task(world.start())
    await signing_in.reached.wait()
    question = await platform.say(direct, "hello")
    await world.stored(question)
    signing_in.release.set()
    await starting
    assert await world.answered(question) == ["PONG"]


async def test_a_guest_has_no_role_and_only_the_setting_makes_an_admin(world, platform, channel):
    platform.members[channel] |= {"owner", "outsider"}
    done = [bool(await world.ask(channel, "@hearth set tone: dry", user=name)) for name in ("owner", "admin")]
    assert done == [False, True]
    for name in ("guest", "outsider"):
        await world.ask(channel, "@hearth task: count", user=name)
    assert await world.sql("SELECT FROM tasks") == []


async def test_the_package_asks_for_consent_to_read(platform, commands):
    website = "--website", "https://wiki.acme.test/hearth"
    assert "TEAMS_APP_ID is not set" in (await commands.run("teams", "package", *website))[2]
    assert "not an app's id" in (await commands.run("teams", "package", *website, "--app-id", "hearth"))[2]
    await commands.ok("teams", "package", *website, TEAMS_APP_ID=f"{{{APP.upper()}}}")
    with zipfile.ZipFile("hearth-teams.zip") as package:
        manifest = json.loads(package.read("manifest.json"))
        sizes = {kind: Image.open(package.open(name)).size for kind, name in manifest["icons"].items()}
    assert sizes == {"color": (192, 192), "outline": (32, 32)}
    assert manifest["bots"][0]["botId"] == manifest["webApplicationInfo"]["id"] == APP
    consents = manifest["authorization"]["permissions"]["resourceSpecific"]
    assert {"name": "ChannelMessage.Read.Group", "type": "Application"} in consents
