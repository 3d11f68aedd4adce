"""The installed command, as an operator meets it."""

import asyncio
import json
import os
import pty
import re
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import aiohttp
import pytest
import yaml

from hearth.doctor import examine
from hearth.errors import HearthError
from hearth.settings import Settings, load_env_file, read
from hearth_adapters.discord.settings import DiscordSettings
from hearth_adapters.lark.settings import LarkSettings
from hearth_adapters.matrix.settings import MatrixSettings
from hearth_adapters.slack.access import NEEDED_SCOPES
from hearth_adapters.slack.settings import SlackSettings
from hearth_adapters.teams.settings import TeamsSettings
from tests.fakes.discord import FOREIGN, HISTORY, TOKEN, user_id
from tests.fakes.platform import free_port
from tests.fakes.slack import FakeSlack
from tests.harness import World, until
from tests.only import PLATFORMS, on_discord, on_slack, on_slack_and_discord

ROOT = Path(__file__).parent.parent


def only_line(outcome):
    """A failure is exit code 1 and one line, with no traceback."""
    code, out, err = outcome
    [line] = [line for line in err.splitlines() if '"level": "info"' not in line]
    assert (code, out) == (1, "")
    return line


async def findings(commands, **env):
    code, out, _ = await commands.run("doctor", "--json", **env)
    lines = [json.loads(line) for line in out.splitlines()]
    assert code == any(not line["ok"] for line in lines)
    return lines


async def failures(commands, **env):
    return [f"{line['detail']} {line['fix']}" for line in await findings(commands, **env) if not line["ok"]]


async def test_chat_remembers_across_runs_and_keeps_channels_apart(hearth):
    await hearth.ok("chat", typed="/say the deploy moved to Friday\n")
    code, out, err = await hearth.run("chat", typed="when is the deploy?\n")
    assert (code, err) == (0, "")
    assert "No model is set" in out
    assert "> the deploy moved to Friday" in out
    assert "Friday" not in await hearth.ok("chat", "--channel", "other", typed="when is the deploy?\n")


async def test_chat_with_a_model_is_a_conversation_that_quotes_its_sources(hearth, model):
    model.script(lambda request: f"Friday {request.label('Friday')}\x1b[2J", "Ann.")
    typed = "/say the deploy is on Friday\n\n@hearth when is the deploy?\nwho says?"
    _, out, _ = await hearth.run("chat", "--user", "ann", typed=typed, **model.env)
    assert re.fullmatch(r"Friday \[1\]\[2J\n\n\[1\] ann, .* UTC\n+> the deploy is on Friday\n\nAnn.\n\n", out)
    assert "when is the deploy?" in model.requests[1].text


@pytest.mark.slow
async def test_serve_with_no_token_on_a_terminal_says_how_to_connect_and_opens_the_chat(hearth):
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    server, screen = await hearth.spawn("serve", stdin=theirs, stdout=theirs, stderr=theirs), bytearray()
    asyncio.get_running_loop().add_reader(ours, lambda: screen.extend(os.read(ours, 4096)))
    await until(lambda: b"> " in screen, 60)
    os.write(ours, b"help\n")
    await until(lambda: b"Here is what I can do" in screen)
    server.send_signal(signal.SIGINT)
    assert await server.wait() == 0
    asyncio.get_running_loop().remove_reader(ours)
    assert b"hearth slack manifest" in screen
    assert b"hearth discord invite" in screen
    assert b"Traceback" not in screen


@pytest.mark.slow
async def test_serve_reports_its_health_and_finishes_its_answer_when_told_to_stop(hearth, world, platform, model):
    channel = await platform.channel()
    server = await hearth.serve(platform, **model.env)

    async def status(path):
        async with aiohttp.request("GET", f"http://127.0.0.1:{hearth.env['HEARTH_PORT']}{path}") as response:
            return response.status

    async def is_ready():
        return await status("/readyz") == 200

    await until(is_ready)
    assert (await status("/healthz"), await status("/docs")) == (200, 401)
    model.reply = [1, "PONG"]
    question = await platform.say(channel, "@hearth ping")
    await until(lambda: model.requests)
    server.terminate()
    assert await server.wait() == 0
    assert platform.answers(question) == ["PONG"]
    assert all(json.loads(line)["level"] == "info" for line in hearth.log.read_text().splitlines())


@pytest.mark.slow
async def test_a_worker_serves_its_health_and_nothing_else(hearth, model, temporal):
    async def status(path):
        with suppress(aiohttp.ClientConnectionError):
            async with aiohttp.request("GET", f"http://127.0.0.1:{hearth.env['HEARTH_PORT']}{path}") as response:
                return response.status

    await hearth.spawn("worker", "--health", env=model.env | {"HEARTH_TEMPORAL_ADDRESS": temporal})
    assert await until(lambda: status("/readyz"), 60) == 200
    assert [await status(path) for path in ("/healthz", "/metrics", "/", "/login")] == [200, 200, 404, 404]


@pytest.mark.slow
async def test_readyz_fails_while_the_platform_is_away(hearth, platform):
    platform.refuse_sockets(seconds=120)
    await hearth.spawn("serve", env=platform.env, stdin=asyncio.subprocess.DEVNULL)
    await until(lambda: platform.count("auth"), 60)
    async with aiohttp.request("GET", f"http://127.0.0.1:{hearth.env['HEARTH_PORT']}/readyz") as response:
        assert (response.status, await response.json()) == (
            503,
            {"ready": False, "database": True, platform.name: False},
        )


@on_slack_and_discord
async def test_a_wrong_token_is_named(hearth, platform):
    for name in [name for name in platform.env if name.endswith("TOKEN")]:
        wrong = {**platform.env, name: platform.env[name] + "x"}
        line = only_line(await hearth.run("serve", **wrong))
        assert f"refused {name}" in line
        assert "Set it to" in line
        assert "secret" not in line


@on_slack
@pytest.mark.slow
async def test_a_missing_scope_is_named(hearth, platform):
    platform.scopes.remove("groups:history")
    line = only_line(await hearth.run("serve", **platform.env))
    assert "lacks these scopes: groups:history. Add them" in line
    assert await failures(hearth, **platform.env) == [line.removeprefix("hearth: ")]


@on_discord
@pytest.mark.slow
async def test_a_missing_intent_is_named(hearth, platform):
    platform.has_content_intent = False
    line = only_line(await hearth.run("serve", **platform.env))
    assert "Message Content intent. Turn it on" in line
    platform.permissions &= ~HISTORY
    intent, permissions, approval = await failures(hearth, **platform.env)
    assert intent in line
    assert "In Acme the bot lacks: read_message_history" in permissions
    assert f"Add {FOREIGN} to DISCORD_SERVER_IDS" in approval


@on_discord
@pytest.mark.slow
async def test_a_crash_loop_stops_before_discord_resets_the_token(hearth, platform):
    platform.sessions_left = 5
    assert "about to reset its token" in only_line(await hearth.run("serve", **platform.env))
    assert platform.connections == 0


@on_discord
@pytest.mark.slow
async def test_one_platforms_trouble_does_not_stop_the_other(hearth, platform):
    platform.has_content_intent = False
    async with FakeSlack() as slack:
        await hearth.serve(slack, **platform.env)
        await until(lambda: "Message Content intent" in hearth.log.read_text())
        question = await slack.say(await slack.channel(), "@hearth help")
        await until(lambda: slack.answers(question))


@pytest.mark.slow
async def test_chat_records_its_last_answer_and_ends_when_nobody_reads_it(hearth, database_url):
    reading, writing = os.pipe()
    os.close(reading)
    chat = await hearth.spawn("chat", stdin=asyncio.subprocess.PIPE, stdout=writing)
    await chat.communicate(b"one?\ntwo?\n")
    os.close(writing)
    assert chat.returncode == 0
    assert [row[0] for row in await World(None, None, database_url).sql("SELECT finished FROM inbox")] == [True]


async def test_a_cache_that_is_a_file_is_named(hearth):
    (hearth.folder / "taken").touch()
    assert re.search(
        "Cannot use .*taken.*HEARTH_CACHE",
        only_line(await hearth.run("setup", HEARTH_CACHE="taken", HEARTH_DATABASE_URL="")),
    )


async def test_a_port_in_use_is_named(hearth):
    with socket.create_server(("127.0.0.1", int(hearth.env["HEARTH_PORT"]))):
        assert re.search("is in use.*HEARTH_PORT", only_line(await hearth.run("serve")))


async def test_no_address_is_printed_with_a_port_that_the_system_chooses(hearth):
    hearth.env["HEARTH_PORT"] = "0"
    assert re.search("HEARTH_PORT=0.*serve --link", only_line(await hearth.run("login")))
    assert ":0/" not in (await hearth.run("mcp", "--print-config"))[2]
    link = await hearth.ok("login", HEARTH_PUBLIC_URL="https://hearth.example.com")
    assert link.startswith("https://hearth.example.com/login?code=")


async def test_an_unreachable_database_is_named_without_its_password(commands):
    url = f"postgresql://me:marzipan@127.0.0.1:{free_port()}/db"
    line = only_line(await commands.run("chat", HEARTH_DATABASE_URL=url))
    assert "Cannot connect to HEARTH_DATABASE_URL" in line
    assert "marzipan" not in line


async def test_doctor_passes_a_good_set_up_without_opening_a_socket(hearth, platform, model):
    lines = await findings(hearth, **platform.env, **model.env, DISCORD_SERVER_IDS=FOREIGN)
    assert {line["check"] for line in lines} == {
        "policy",
        "temporal",
        "settings",
        "disk",
        "database",
        "embeddings",
        "model",
        *(fake.name for fake in PLATFORMS),
    }
    assert all(line["ok"] for line in lines)
    assert (len(model.requests), platform.live_sockets) == (1, [])
    assert platform.connections == 0 or platform.name == "teams"  # its fake counts a sign-in as one


async def test_doctor_names_an_unreachable_model_and_a_misspelt_setting(hearth, model):
    env = {**model.env, "HEARTH_MODEL_BASE_URL": f"http://127.0.0.1:{free_port()}/v1", "HEARTH_DAILY_TOKEN": "5"}
    misspelt, unreachable = await failures(hearth, **env)
    assert "Did you mean HEARTH_DAILY_TOKENS?" in misspelt
    assert re.search("could not be reached.*HEARTH_MODEL_BASE_URL", unreachable)


async def test_doctor_names_the_missing_extra_for_traces(hearth, monkeypatch):
    monkeypatch.setitem(sys.modules, "hearth.trace_export", None)
    for name, value in (hearth.env | {"HEARTH_TRACES_URL": f"http://127.0.0.1:{free_port()}/v1/traces"}).items():
        monkeypatch.setenv(name, value)
    [failure] = [finding async for finding in examine() if finding.fix]
    assert (failure.check, "extra `traces`" in failure.fix) == ("traces", True)


async def test_a_malformed_setting_in_the_env_file_is_named(hearth):
    (hearth.folder / ".env").write_text("HEARTH_DAILY_TOKENS=lots\n")
    assert re.search("HEARTH_DAILY_TOKENS is not valid.*integer.*Correct it", only_line(await hearth.run("serve")))


@pytest.mark.parametrize(
    ("kind", "name", "value", "cause"),
    [
        (Settings, "HEARTH_PORT", "99999", "HEARTH_PORT is not valid"),
        (Settings, "HEARTH_MODEL_BASE_URL", "localhost:11434", "starts with http"),
        (Settings, "HEARTH_MODEL_BASE_URL", "http://localhost:11434", "HEARTH_MODEL is not set"),
        (Settings, "HEARTH_DATABASE_URL", "mysql://me:marzipan@db", "should look like postgresql://"),
        (Settings, "HEARTH_STALE_HOURS", "nan", "HEARTH_STALE_HOURS is not valid"),
        (Settings, "HEARTH_HOME", "~nosuchuser/x", "HEARTH_HOME is not valid"),
        (SlackSettings, "SLACK_BOT_TOKEN", "xoxb-marzipan", "SLACK_APP_TOKEN is not set"),
        (SlackSettings, "SLACK_BOT_TOKEN", "xapp-marzipan", "SLACK_BOT_TOKEN is another kind"),
        (DiscordSettings, "DISCORD_BOT_TOKEN", "“marzipan”", "copy it again"),
        (DiscordSettings, "DISCORD_SERVER_IDS", "my server", "DISCORD_SERVER_IDS is not valid"),
    ],
)
def test_a_malformed_setting_is_named_and_not_repeated(monkeypatch, kind, name, value, cause):
    monkeypatch.setenv(name, value)
    with pytest.raises(HearthError, match=cause) as raised:
        read(kind)
    assert "marzipan" not in str(raised.value)


@pytest.mark.parametrize(
    "content",
    [
        b"HEARTH_PORT=9000",
        b"\xef\xbb\xbfHEARTH_PORT=9000\r\n",
        b"\n# note\nexport HEARTH_PORT = '9000' # mine",
        b"hearth_port=9000",
    ],
)
def test_an_env_file_is_read_as_people_save_it(monkeypatch, content):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    Path(".env").write_bytes(content)
    load_env_file()
    assert read(Settings).port == 9000


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"A=1\n\nHEARTH_PORT: 9000\n", "Line 3"),
        (b"xoxb-pasted-alone", "Line 1"),
        ("A=1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_broken_env_file_is_named(content, cause):
    Path(".env").write_bytes(content)
    with pytest.raises(HearthError, match=cause):
        load_env_file()


def test_the_example_env_file_has_every_setting_with_its_true_default():
    shown = dict(re.findall(r"^# ([A-Z_]+)=(.*)$", (ROOT / ".env.example").read_text(), re.MULTILINE))
    for kind in (Settings, SlackSettings, DiscordSettings, TeamsSettings, LarkSettings, MatrixSettings):
        for field, about in kind.model_fields.items():
            value = shown[f"{kind.model_config['env_prefix']}{field}".upper()]
            if isinstance(about.default, int | str):
                assert value.rstrip("/").lower() == str(about.default).lower()


async def test_the_slack_manifest_and_its_link_agree(commands):
    _, out, _ = await commands.run("slack", "manifest")
    manifest = yaml.safe_load(out)
    link = urlsplit(re.search(r"https://api\.slack\.com\S+", out)[0])
    assert json.loads(parse_qs(link.query)["manifest_json"][0]) == manifest
    assert set(manifest["oauth_config"]["scopes"]["bot"]) > NEEDED_SCOPES


async def test_the_discord_invitation_asks_for_the_least(commands):
    _, out, _ = await commands.run("discord", "invite", DISCORD_BOT_TOKEN=TOKEN)
    query = {"client_id": [user_id("hearth")], "scope": ["bot"], "permissions": ["309237746752"]}
    assert parse_qs(urlsplit(out.strip()).query) == query
    assert "DISCORD_BOT_TOKEN is not set" in only_line(await commands.run("discord", "invite"))
