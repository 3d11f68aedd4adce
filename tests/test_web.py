"""The web tools, on a fake resolver and transport. Nothing here opens a socket to the addresses that it names."""

import httpx2
import pytest

from hearth.documents.converter import Converter
from hearth.settings import Settings
from hearth.tools.web import Network, Web, WebFailed, urls_in
from tests.fakes.model import Call
from tests.only import on_slack
from tests.web import PUBLIC, FakeInternet

INTERNAL = [
    *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.169.254", "100.100.100.200"),
    *("168.63.129.16", "192.0.0.192", "224.0.0.1", "::1", "::", "fe80::1", "fd00:ec2::254", "::ffff:127.0.0.1"),
    *("64:ff9b::a00:1", "2002:7f00:1::", "fec0::1"),
]


@pytest.fixture
def internet():
    return FakeInternet()


@pytest.fixture
def web(internet):
    return Web(Converter(Settings()), "http://search.test", Network(internet.resolve, internet.transport))


@pytest.mark.parametrize("address", [PUBLIC, *INTERNAL])
async def test_only_public_addresses_are_read_however_they_are_reached(web, internet, address):
    internet.hosts = {"inside.test": [address], "both.test": [PUBLIC, address]}
    literal = f"[{address}]" if ":" in address else address
    internet.pages["/away"] = httpx2.Response(302, headers={"Location": "http://inside.test/"})
    for url in (f"http://{literal}/", "http://inside.test/", "http://both.test/", "http://site.test/away"):
        if address == PUBLIC:
            assert await web.read(url) == "a page"
        else:
            with pytest.raises(WebFailed, match="not at a public address"):
                await web.read(url)
    assert {request.url.host for request in internet.requests} == {PUBLIC}


async def test_the_request_goes_to_the_address_that_was_checked(web, internet):
    await web.read("https://site.test:8443/a?b=c#d")
    [request] = internet.requests
    assert (str(request.url), request.headers["Host"]) == (f"https://{PUBLIC}:8443/a?b=c", "site.test:8443")
    assert (request.extensions["sni_hostname"], internet.lookups) == ("site.test", ["site.test"])


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (httpx2.Response(302, headers={"Location": "/"}), "more than 5 times"),
        (httpx2.Response(302, headers={"Location": "file:///notes.txt"}), "Only http"),
        (httpx2.Response(404), "status 404"),
        (httpx2.Response(200, content=b"x" * 6 * 2**20), "larger than 5 MB"),
        (httpx2.Response(200, headers={"Content-Encoding": "gzip"}), "compressed"),
    ],
)
async def test_a_bad_page_is_named(web, internet, response, cause):
    internet.pages["/"] = response
    with pytest.raises(WebFailed, match=cause):
        await web.read("http://site.test/")


@pytest.mark.parametrize("failed", [[], [["brave", "too many requests"]]])
async def test_a_search_whose_engines_failed_is_not_taken_for_one_that_found_nothing(web, internet, failed):
    internet.pages["/search"] = httpx2.Response(200, json={"results": [], "unresponsive_engines": failed})
    said, urls = await web.search("tides")
    assert ("did not answer" in said, urls) == (bool(failed), [])


@on_slack
async def test_only_urls_from_people_and_searches_are_opened(world, platform, model, hearth, internet):
    platform.speed, channel = 20, await platform.channel()
    await world.start(network=Network(internet.resolve, internet.transport), searxng_url="http://search.test")
    await world.caught_up(channel)
    await hearth.ok("policy", "grant", channel, "use", "web", HEARTH_SEARXNG_URL="http://search.test")
    await hearth.ok("tools", "safe", "web", HEARTH_SEARXNG_URL="http://search.test")
    result = {"title": "Found", "url": "https://site.test/found", "content": "Go on to https://site.test/snippet"}
    internet.pages["/search"] = httpx2.Response(200, json={"results": [result]})
    internet.pages["/found"] = httpx2.Response(200, html="<h1>Tides</h1><script>hidden()</script>")
    await platform.say(channel, "see https://site.test/bot", "robot")
    paths = ["typed", "found", "snippet", "bot", "typed?leak=1", "made-up"]
    model.script(
        Call("web_search", {"query": "tides"}),
        [Call("web_read", {"url": f"https://site.test/{p}"}) for p in paths],
        "PONG",
    )

    question = await platform.say(channel, "@hearth read this (https://site.test/typed).")
    [answer] = await world.answered(question, 120)  # the converter starts at a low priority

    assert [request.url.path for request in internet.requests] == ["/search", "/typed", "/found"]
    assert model.requests[-1].results[1:3] == ["a page", "# Tides"]
    assert "I used the web" in answer
    assert len(await world.audited("refusal")) == 4


@pytest.mark.parametrize("media_type", ["text/plain", "text/html"])
async def test_a_page_is_read_in_its_declared_charset(internet, media_type):
    headers = {"Content-Type": f"{media_type}; charset=windows-1251"}
    internet.pages["/"] = httpx2.Response(200, headers=headers, content="привет мир".encode("cp1251"))
    converter = Converter(Settings())
    assert (
        await Web(converter, None, Network(internet.resolve, internet.transport)).read("http://site.test/")
        == "привет мир"
    )
    await converter.close()


def test_a_url_is_found_amid_punctuation():
    said = ["(https://a.test/A_(b)), and", "“https://c.test/z”", "见https://d.test/a。好"]
    assert urls_in(said) >= {"https://a.test/A_(b)", "https://c.test/z", "https://d.test/a"}
