"""Someone with an HTTP client, and a team whose every kind of record holds words that a test can look for."""

import html
import json
import re
from types import SimpleNamespace

import httpx2

from hearth.actions import signing_in
from hearth.actions.caller import Operator
from hearth.tools.web import Network
from tests import scribe
from tests.fakes.model import Call
from tests.harness import until
from tests.lounge import FACT, QUESTION
from tests.office import Office


class Visitor:
    def __init__(self, world):
        self.world, self.csrf = world, ""
        self.http = httpx2.AsyncClient(base_url=world.url, follow_redirects=True, trust_env=False, timeout=60)

    async def open(self, link):
        response = await self.http.get("/login?" + link.partition("?")[2])
        if found := re.search('name="csrf" value="(.*?)"', response.text):
            self.csrf = found[1]
        return response

    async def get(self, path, **query):
        return await self.http.get(path, params=query or None)

    async def read(self, path, **query):
        response = await self.get(path, **query)
        assert response.status_code == 200, response.text[-1500:]
        return html.unescape(response.text)

    async def post(self, path, query=None, **form):
        return await self.http.post(path, params=query, data={"csrf": self.csrf, **form})


async def operators_link(world):
    return await signing_in.link_for(Operator(world.hearth.parts.governance, world.hearth.parts.settings))


async def link_for(world, channel, name):
    """As they get it by asking in chat."""
    before = len(world.platform.whispered_to(name))
    await world.ask(channel, "@hearth console", user=name)
    [*_, told] = await until(lambda: world.platform.whispered_to(name)[before:])
    return re.search(r"http\S+code=[0-9a-f]+", told)[0]


async def signed_in(world, channel=None, name=None):
    visitor = Visitor(world)
    response = await visitor.open(await link_for(world, channel, name) if name else await operators_link(world))
    assert response.status_code == 200, response.text[-1500:]
    return visitor


class Team(Office):
    async def restart(self, **settings):
        await super().restart(http=True, ambient_wait_seconds=0, network=Network(_no_web), **settings)

    async def furnish(self, channel, user, words, helper="owner"):
        """`user` is an admin or a manager of it, and `helper` is in it too."""
        world, found = self.world, SimpleNamespace(channel=channel)
        world.model.reply = lambda request: _reply(request, words)
        await self.platform.say(channel, f"{FACT} {words}", helper, age=3 * 86400)
        await world.settle(channel)
        key = await world.key_of(channel)
        await world.sql("INSERT INTO ambient_channels (channel_id, mode) VALUES ($1, 'shadow')", key)
        await world.sql("UPDATE channels SET instructions = $2, tone = $2 WHERE id = $1", key, words)
        await world.sql("UPDATE entries SET sent_at = sent_at - interval '1 day' WHERE channel_id = $1", key)
        await self.platform.say(channel, f"{QUESTION} {words}", user)
        found.draft = await until(lambda: world.value("SELECT id FROM ambient_drafts WHERE channel_id = $1", key))
        await self.say(f"@hearth remember fact: {words}", channel=channel, user=user)
        found.question = await self.say(f"@hearth what about {words}?", channel=channel, user=user)
        await self.say("@hearth and then?", thread=found.question, user=user)
        await scribe.close_sessions(world)
        await world.grant(channel, "granted", tool="web_read")
        await self.task(f"read https://example.com/ for {words}", channel=channel, user=user)
        await self.mention(channel=channel)
        await world.sql("UPDATE people SET time_zone = 'UTC'")
        await self.say(f"@hearth remind me every day at 9am to {words}", channel=channel, user=user)
        latest = {
            "task": "SELECT max(id) FROM tasks WHERE channel_id = $1",
            "routine": "SELECT max(id) FROM routines WHERE channel_id = $1",
            "code": "SELECT code FROM approvals WHERE channel_id = $1",
            "memory": "SELECT external_id FROM entries WHERE channel_id = $1 AND kind = 'memory'",
            "session": "SELECT external_id FROM entries WHERE channel_id = $1 AND kind = 'session'",
            "loop": "SELECT external_id FROM entries WHERE channel_id = $1 AND kind = 'loop'",
        }
        vars(found).update({name: await world.value(query, key) for name, query in latest.items()}, key=key)
        found.row = await world.value("SELECT max(id) FROM audit WHERE message = $1", found.question.id)
        assert [name for name, value in vars(found).items() if not value] == []
        return found


async def _no_web(host):
    raise OSError


def _reply(request, words):
    if "relevance" in request.text:
        return json.dumps({"relevance": 0.8, "draft": f"Fridays {words}", "citations": [request.label("Friday")]})
    if scribe.job_of(request) == "close":
        updates = [{"kind": kind, "text": words, "remark": words} for kind in ("inquiry", "tension")]
        updates.append({"kind": "loop", "text": words, "target": words[:200]})
        return json.dumps({"summary": words, "scores": {"alignment": 0.5, "depth": -0.4}, "updates": updates})
    if "update_checklist" in request.tools:
        steps = [Call("update_checklist", {"to_do": [words]}), Call("web_read", {"url": "https://example.com/"})]
        return [*steps, "It is done."][min(len(request.results), 2)]
    return f"{words} {request.label('Friday')}"
