"""A visiting agent, over MCP or REST."""

import json
import re
from contextlib import asynccontextmanager

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from hearth.actions import issuing
from hearth.actions.caller import Operator
from hearth_admin.api.operations import OPERATIONS


class Refused(Exception):
    pass


async def token_for(world, *scopes, may_write=True, per_minute=10**6):
    operator = Operator(world.hearth.parts.governance, world.hearth.parts.settings)
    return (await issuing.create(operator, "test", scopes, may_write=may_write, life="1d", per_minute=per_minute))[0]


async def members_token(visitor, *scopes, **form):
    page = await visitor.post("/access/token", name="test", expires="1d", scope=list(scopes), **form)
    return re.search('id="secret">(.*?)<', page.text)[1]


def http_for(world, token):
    headers = {"Authorization": f"Bearer {token}"}
    return httpx2.AsyncClient(base_url=world.url, headers=headers, trust_env=False, timeout=60)


def tools_of(client):
    async def call(tool, /, **arguments):
        result = await client.call_tool(tool, arguments)
        if result.is_error:
            raise Refused(result.content[0].text)
        assert json.loads(result.content[0].text) == result.structured_content
        call.content = result.content
        return result.structured_content

    return call


@asynccontextmanager
async def over_mcp(world, token, **options):
    http = http_for(world, token)
    async with http, Client(streamable_http_client(f"{world.url}/mcp", http_client=http), **options) as client:
        yield tools_of(client)


@asynccontextmanager
async def over_rest(world, token):
    """It takes a tool's name, or a route."""

    async def call(name, /, **arguments):
        method, path = next((one.route for one in OPERATIONS if one.tool == name), name).split()
        path = re.sub(r"\{(\w+)\}", lambda found: str(arguments.pop(found[1])), path)
        given = {"params" if method in ("GET", "DELETE") else "json": arguments}
        response = await http.request(method, f"/api/v1{path}", **given)
        assert response.status_code != 500
        if response.is_error:
            raise Refused(f"{response.status_code} {response.json()['error']['message']}")
        return response.json()

    async with http_for(world, token) as http:
        yield call
