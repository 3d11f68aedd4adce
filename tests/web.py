"""A resolver and a transport that stand in for the internet, without a socket."""

import ipaddress

import httpx2

PUBLIC = "93.184.216.34"


class FakeInternet:
    def __init__(self):
        self.hosts, self.pages, self.requests, self.lookups = {}, {}, [], []

    async def resolve(self, host):
        self.lookups.append(host)
        try:
            return [str(ipaddress.ip_address(host))]
        except ValueError:
            return self.hosts.get(host, [PUBLIC])

    def transport(self):
        def respond(request):
            self.requests.append(request)
            return self.pages.get(request.url.path) or httpx2.Response(200, text="a page")

        return httpx2.MockTransport(respond)
