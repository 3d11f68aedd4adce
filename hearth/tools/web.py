"""Searching the web through SearXNG, and reading a public page."""

import asyncio
import html
import ipaddress
import json
import re
import socket
from collections.abc import Awaitable, Callable, Iterable
from contextlib import aclosing
from dataclasses import dataclass

import httpx2

from hearth.documents.converter import Converter
from hearth.errors import HearthError

LARGEST_PAGE = 5 * 2**20  # bytes
MOST_REDIRECTS = 5
MOST_RESULTS = 8
HEADERS = {"User-Agent": "hearth", "Accept-Encoding": "identity"}  # a compressed page could unpack to any size
KINDS = {"text/html": "html", "application/xhtml+xml": "html", "application/pdf": "pdf"}
GLOBAL_UNICAST, SIX_TO_FOUR = ipaddress.ip_network("2000::/3"), ipaddress.ip_network("2002::/16")
# Python takes two addresses of the first for public. The second is Azure's own services, reached from inside a machine.
ALSO_INTERNAL = [ipaddress.ip_network("192.0.0.0/24"), ipaddress.ip_network("168.63.129.16/32")]
_URL = re.compile(r"https?://[^\s<>\"`“”«»。，、；！？（）「」]+", re.IGNORECASE)


class WebFailed(HearthError):
    pass


def urls_in(texts: Iterable[str]) -> set[str]:
    """Each with and without the punctuation that may follow it in a sentence."""
    found = [(url, len(url.rstrip(".,;:!?'’*_)]"))) for text in texts for url in _URL.findall(text)]
    return {as_sent(url[:end]) for url, bare in found for end in range(bare, min(bare + 4, len(url)) + 1)}


def as_sent(url: str) -> str:
    """Two spellings with the same result make the same request, so a choice between them tells the site nothing."""
    try:
        parsed = httpx2.URL(url.strip().partition("#")[0])
        return str(parsed.copy_with(raw_path=parsed.raw_path))
    except httpx2.InvalidURL, ValueError:
        return ""


def is_public(address: str) -> bool:
    """Forms of IPv6 that wrap an IPv4 address are not, whatever they wrap."""
    ip = ipaddress.ip_address(address)
    if ip.version == 6 and (ip not in GLOBAL_UNICAST or ip in SIX_TO_FOUR):
        return False
    return ip.is_global and not ip.is_multicast and not any(ip in network for network in ALSO_INTERNAL)


async def _resolve(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in found]


@dataclass(frozen=True)
class Network:
    resolve: Callable[[str], Awaitable[list[str]]] = _resolve
    transport: Callable[[], httpx2.AsyncBaseTransport] = httpx2.AsyncHTTPTransport


class Web:
    def __init__(self, converter: Converter, searxng_url: str | None, network: Network) -> None:
        self._converter = converter
        self._searxng_url = searxng_url
        self._network = network

    async def search(self, query: str) -> tuple[str, list[str]]:
        """The results as text, and their URLs. The operator chose this host, so it may be a private one."""
        url = httpx2.URL(f"{self._searxng_url}/search", params={"q": query, "format": "json"})
        response, body = await self._get(url, url)
        if response.status_code == 403:
            raise WebFailed("SearXNG refused. Its settings must list json under search.formats.")
        try:
            found = json.loads(body)
            results = [one for one in found["results"] if as_sent(one.get("url") or "")][:MOST_RESULTS]
            lines = [f"{one.get('title')}\n{one['url']}\n{html.unescape(one.get('content') or '')}" for one in results]
        except ValueError, KeyError, TypeError, AttributeError, RecursionError:
            raise WebFailed(f"The search failed (status {response.status_code}).") from None
        # SearXNG answers 200 even when every engine has turned it away.
        nothing = "Nothing was found." + " Some search engines did not answer." * bool(
            found.get("unresponsive_engines")
        )
        return "\n\n".join(lines) or nothing, [as_sent(one["url"]) for one in results]

    async def read(self, address: str) -> str:
        url = httpx2.URL(as_sent(address))
        for _ in range(MOST_REDIRECTS + 1):
            response, body = await self._get(url, url.copy_with(host=await self._public_address(url)))
            if not response.has_redirect_location:
                break
            try:
                url = url.join(response.headers["Location"])
            except httpx2.InvalidURL:
                raise WebFailed("The page redirects to something that is not a URL.") from None
        else:
            raise WebFailed(f"The page redirects more than {MOST_REDIRECTS} times.")
        media_type = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        if not response.is_success:
            raise WebFailed(f"The page answered with the status {response.status_code}.")
        if response.charset_encoding and media_type != "application/pdf":
            body = httpx2.Response(200, headers=response.headers, content=body).text.encode("utf-8-sig")
        return await self._converter.text(KINDS.get(media_type, "text"), body)

    async def _public_address(self, url: httpx2.URL) -> str:
        """The request goes to the address that was checked, so a second answer from DNS changes nothing."""
        if url.scheme not in ("http", "https") or not url.host or url.userinfo:
            raise WebFailed("Only http and https addresses without a password are read.")
        try:
            addresses = await self._network.resolve(url.raw_host.decode())
        except OSError, UnicodeError:
            raise WebFailed("The page's host was not found.") from None
        if not addresses or not all(map(is_public, addresses)):
            raise WebFailed("The page is not at a public address.")
        return min(addresses, key=lambda address: ":" in address)  # many hosts have no route for IPv6

    async def _get(self, url: httpx2.URL, at: httpx2.URL) -> tuple[httpx2.Response, bytes]:
        headers, body = {**HEADERS, "Host": url.netloc.decode()}, bytearray()
        request = httpx2.Request("GET", at, headers=headers, extensions={"sni_hostname": url.raw_host.decode()})
        try:
            async with (
                await asyncio.to_thread(self._network.transport) as transport,  # it reads certificates
                aclosing(await transport.handle_async_request(request)) as response,
            ):
                if response.headers.get("Content-Encoding", "identity") != "identity":
                    raise WebFailed("The page came compressed, though it was asked not to.")
                assert isinstance(response.stream, httpx2.AsyncByteStream)
                async for chunk in response.stream:
                    body += chunk
                    if len(body) > LARGEST_PAGE:
                        raise WebFailed(f"The page is larger than {LARGEST_PAGE // 2**20} MB.")
        except httpx2.HTTPError as error:
            raise WebFailed(f"The page could not be fetched ({type(error).__name__}).") from None
        return response, bytes(body)
