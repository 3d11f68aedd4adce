"""Setting platforms up, serving them together, and adding another."""

import json
import re
import subprocess
import sys
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from pathlib import Path

import pytest

from hearth.chat.adapter import Unconfirmed
from hearth.events import Place
from tests.fakes.lark import FakeLark
from tests.fakes.matrix import FakeMatrix
from tests.fakes.teams import FakeTeams
from tests.harness import World, kill, until
from tests.only import PLATFORMS

ROOT = Path(__file__).parent.parent
SECRETS = {FakeTeams: "TEAMS_APP_SECRET", FakeLark: "LARK_APP_SECRET", FakeMatrix: "MATRIX_PASSWORD"}


@pytest.mark.slow
@pytest.mark.parametrize("platform", SECRETS, ids=lambda fake: fake.name, indirect=True)
async def test_the_doctor_names_what_is_wrong(platform, hearth):
    async def finding(**changes):
        code, out, _ = await hearth.run("doctor", **platform.env | changes)
        return code, out[out.index(f" {platform.name} ") :]

    secret = SECRETS[type(platform)]
    assert (await finding())[0] == 0
    code, said = await finding(**{secret: "a-wrong-secret"})
    assert (code, secret in said, "a-wrong-secret" in said) == (1, True, False)
    assert f"{secret} is not set" in (await finding(**{secret: ""}))[1]
    if platform.name == "lark":
        platform.scopes.remove("im:message.group_msg")
        assert "lacks these scopes: im:message.group_msg." in (await finding())[1]
    assert not getattr(platform, "tokens", None)  # it leaves no Matrix device behind


@pytest.mark.slow
async def test_one_hearth_serves_all_five_and_keeps_them_apart(hearth, model, database_url):
    async with AsyncExitStack() as stack:
        fakes = [await stack.enter_async_context(fake()) for fake in PLATFORMS]
        channels = [await fake.channel() for fake in fakes]
        await hearth.serve(fakes[0], **model.env, **{name: value for fake in fakes for name, value in fake.env.items()})
        await until(lambda: all(fake.connections for fake in fakes), 120)
        for fake, channel in zip(fakes, channels, strict=True):
            await (world := World(fake, model, database_url)).caught_up(channel)
            await fake.say(channel, f"the vault is in {fake.name}-cellar")
            prompt = await world.prompt_for(channel, "@hearth where is the vault?")
            assert (re.findall(r"(\w+)-cellar", prompt.text), fake.all_answers()) == ([fake.name], ["PONG"])
        await hearth.stop()


@pytest.mark.slow
@pytest.mark.parametrize("platform", [FakeLark, FakeMatrix], ids=lambda fake: fake.name, indirect=True)
async def test_a_request_after_the_adapter_has_stopped_fails_in_the_cores_terms(world, platform):
    await platform.channel()
    await world.start(adapter := platform.adapter())
    [channel] = await adapter.channels()
    await world.stop()
    with pytest.raises(Unconfirmed):
        await adapter.clear_working(Place(channel), "question")


def test_a_platform_that_is_not_set_up_imports_no_sdk():
    code = "import sys, hearth.wiring as w; w.configured_adapters(); print(*sys.modules)"
    loaded = set(
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    )
    assert "hearth_adapters.lark" in loaded
    assert loaded.isdisjoint({"microsoft_teams", "lark_oapi", "nio", "slack_bolt", "discord"})


@pytest.mark.slow
async def test_the_example_in_the_docs_answers_once_across_a_crash(hearth, model, database_url, tmp_path):
    page = (ROOT / "docs/adapters.md").read_text()
    [source], [entry] = re.findall(r"```python\n(.*?)```", page, re.DOTALL), re.findall(r'^(\w+) = "(.*)"$', page, re.M)
    (installed := tmp_path / "site/logbook-1.dist-info").mkdir(parents=True)
    (installed / "METADATA").write_text("Name: logbook\nVersion: 1\n")
    (installed / "entry_points.txt").write_text(f"[hearth.adapters]\n{' = '.join(entry)}\n")
    (installed.parent / "logbook.py").write_text(source)
    (book := tmp_path / "book.jsonl").touch()
    hearth.env |= {"PYTHONPATH": str(installed.parent), "LOGBOOK_FILE": str(book), **model.env}

    def write(text):
        with book.open("a") as file:
            print(json.dumps({"at": datetime.now(UTC).isoformat(), "user": "alice", "text": text}), file=file)

    def answers():
        return [line["text"] for line in map(json.loads, book.read_text().splitlines()) if line["user"] == "hearth"]

    model.reply = lambda request: "Friday" if "moved to Friday" in request.text else "No idea"
    write("the deploy moved to Friday")
    write("@hearth when is the deploy?")
    server = await hearth.spawn("serve", stdin=subprocess.DEVNULL)
    await until(answers, 60)
    await kill(server)
    write("@hearth help")
    await hearth.spawn("serve", stdin=subprocess.DEVNULL)
    await until(lambda: "Here is what I can do" in answers()[-1], 60)
    assert [answer.split()[0] for answer in answers()[:-1]] == ["Friday"]
