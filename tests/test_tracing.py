import pytest
from aiohttp import web

from tests.fakes.model import Fail, Search
from tests.fakes.platform import Server
from tests.harness import until
from tests.only import on_slack


class Collector(Server):
    received = b""

    def routes(self):
        async def take(request):
            assert request.headers["Authorization"] == "Basic a2V5"
            assert request.headers["X-Langfuse-Ingestion-Version"] == "4"
            self.received += await request.read()
            return web.Response()

        return [web.post("/v1/traces", take)]


@on_slack
@pytest.mark.slow
@pytest.mark.parametrize("with_text", [False, True])
async def test_traces_hold_chat_text_only_if_asked(world, platform, model, hearth, with_text):
    async with Collector() as collector:
        channel = await platform.channel()
        traces = {"HEARTH_TRACES_URL": f"{collector.url}/v1/traces", "HEARTH_TRACES_AUTHORIZATION": "Basic a2V5"}
        await hearth.serve(platform, **model.env, **traces, HEARTH_TRACES_WITH_TEXT=str(with_text))
        await platform.say(channel, "the code is marzipan")
        model.script(Search("marzipan"), "It is marzipan", Fail(401, "could not read: marzipan"))
        for _ in range(2):
            await world.ask(channel, "@hearth is it marzipan?")
        await hearth.stop()
        await until(lambda: collector.received.count(b"hearth.message") == 2)
    assert all(word in collector.received for word in (channel.encode(), b"gen_ai.usage.", b"search_channel"))
    assert (b"marzipan" in collector.received) == with_text
