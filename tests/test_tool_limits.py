"""MCP servers and web pages that send too much, over real pipes and loopback sockets."""

import asyncio
import gzip
import json
import re
import sys
from contextlib import aclosing
from pathlib import Path

import httpx2
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from hearth.documents.converter import Converter
from hearth.errors import HearthError
from hearth.settings import Settings
from hearth.tools import servers
from hearth.tools.catalog import WEB_READ, WEB_SEARCH, Tool
from hearth.tools.toolbox import Step, Toolbox
from hearth.tools.web import Network
from tests.fakes import unruly_mcp
from tests.web import FakeInternet

TOO_LARGE = "more than 4 MB|4194304 byte limit"  # the SDK words it for a stream of events


async def page(request):
    manner = request.match_info["manner"]
    if manner == "search":
        return web.Response(text="[" * 1_000_000)
    if manner == "bomb":
        return web.Response(body=gzip.compress(bytes(2**26), 1), headers={"Content-Encoding": "gzip"})
    if manner == "headers":
        return web.Response(headers={f"X-{number}": "x" * 1000 for number in range(1000)})
    await (response := web.StreamResponse()).prepare(request)
    for _ in range(3 if manner == "large" else unruly_mcp.MEGABYTES):
        await response.write(b"x" if manner == "slow" else b"word " * (2**20 // 5))
        await asyncio.sleep(0.1 * (manner == "slow"))
    return response


@pytest.fixture
async def site():
    app = web.Application()
    app.add_routes([web.post("/{form}/{manner}", unruly_mcp.over_http), web.get("/{manner}", page)])
    async with TestServer(app) as server:
        yield server


def toolbox(site, **given):
    class ToSite(httpx2.AsyncHTTPTransport):
        """Every page is fetched from the test's own server."""

        async def handle_async_request(self, request):
            request.url = request.url.copy_with(host=site.host, port=site.port)
            return await super().handle_async_request(request)

    settings = Settings(**{"searxng_url": "http://search.test", "tool_timeout": 60, **given})
    return aclosing(Toolbox(settings, Converter(settings), Network(FakeInternet().resolve, ToSite)))


@pytest.fixture(params=["stdio", "json", "events"])
def server(request, site):
    """Gives the entry in mcp.json for a manner."""
    if request.param == "stdio":
        return lambda manner: {"command": sys.executable, "args": ["-I", unruly_mcp.__file__, manner]}
    return lambda manner: {"url": str(site.make_url(f"/{request.param}/{manner}"))}


@pytest.mark.parametrize(
    ("manner", "said"),
    [("large", "more characters]$"), ("endless", TOO_LARGE), ("failing", f"{TOO_LARGE}|an error response")],
)
async def test_a_result_past_a_limit_is_cut_or_refused(site, server, manner, said):
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"odd": server(manner)}}))
    async with toolbox(site, mcp_config=Path("mcp.json")) as tools:
        await tools.run(Tool("odd_a", "odd", "a", "", "{}"), step := Step("odd_a", {}), 1)
    assert re.search(said, step.result[-200:])
    assert len(step.result) < 12_100


@pytest.mark.parametrize(
    ("manner", "cause"),
    [
        ("many-501", "more than 500 tools"),
        ("many-100000", TOO_LARGE),
        ("heavy", "more than 4 MB"),
        ("empty", "more than 500 pages"),
        ("deep-150", "nested too deeply|recursion limit"),
        ("deep-100000", "nested too deeply|recursion limit"),
    ],
)
async def test_a_list_of_tools_past_a_limit_is_refused(site, server, manner, cause):
    async with toolbox(site) as tools:
        with pytest.raises(HearthError, match=cause):
            await tools.offered_by(servers.checked("odd", server(manner)))


@pytest.mark.parametrize(
    ("manner", "kept", "left_out"),
    [("many-500", 500, []), ("deep-30", 2, []), ("deep-95", 1, ["odd"]), ("wide", 1, ["odd"])],
)
async def test_a_schema_past_a_limit_costs_only_its_tool(site, server, manner, kept, left_out):
    async with toolbox(site) as tools:
        offered, faulty = await tools.offered_by(servers.checked("odd", server(manner)))
    assert (len(offered), faulty) == (kept, left_out)


@pytest.mark.parametrize(
    ("manner", "said"),
    [
        ("large", "more characters]"),
        ("endless", "larger than 5 MB"),
        ("slow", "took more than 1 s"),
        ("bomb", "came compressed"),
        ("headers", "could not be fetched"),
    ],
)
async def test_a_page_past_a_limit_is_cut_or_refused(site, manner, said):
    async with toolbox(site, tool_timeout=1 if manner == "slow" else 60) as tools:
        await tools.run(WEB_READ, step := Step(WEB_READ.name, {"url": f"http://site.test/{manner}"}), 1)
    assert said in step.result[-200:]


async def test_search_results_that_only_open_lists_fail_the_call(site):
    async with toolbox(site) as tools:
        await tools.run(WEB_SEARCH, step := Step(WEB_SEARCH.name, {"query": "tides"}), 1)
    assert "The search failed" in step.result
