"""Times one search in process, through REST and through MCP, and how soon `hearth mcp` lists its tools.

python -m benchmarks.api [--messages COUNT] [--home FOLDER]

The install is that of benchmarks.console. Each query goes every way in turn, in a shuffled order.
"""

import asyncio
import gc
import json
import random
import statistics
import sys
import time
from asyncio.subprocess import PIPE

import aiohttp
import uvloop
from mcp import Client, StdioServerParameters

from benchmarks.console import large_install, size_and_home
from hearth.actions import issuing
from hearth.governance.audit import OPERATOR

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "benchmark", "version": "1"}}


def rpc(method, params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def search_for(query):
    return rpc("tools/call", {"name": "memory_search", "arguments": {"query": query, "project": "small"}})


async def main():
    async with large_install(**size_and_home(__doc__)) as (hearth, talk):
        settings, reception = hearth.parts.settings, hearth.site().reception
        command, env = ["-m", "hearth", "mcp", "--folder", str(settings.home)], {"HEARTH_HOME": str(settings.home)}
        starts = []
        for _ in range(5):
            began = time.perf_counter()
            async with Client(StdioServerParameters(command=sys.executable, args=command, env=env)) as client:
                await client.list_tools()
                starts.append(round(time.perf_counter() - began, 2))
        print(json.dumps({"seconds_to_list_tools": starts}))

        callers = {"operator": await reception.caller(OPERATOR, None), "member": await reception.caller("person1", 1)}
        scope, headers = (await callers["operator"].room("small")).scope, {}
        for who, caller in callers.items():
            secret, _ = await issuing.create(caller, "bench", ["small"], may_write=False, life="1h", per_minute=10**6)
            headers[who] = {"Authorization": f"Bearer {secret}", "Accept": "application/json, text/event-stream"}
        stdio = await asyncio.create_subprocess_exec(sys.executable, *command, env=env, stdin=PIPE, stdout=PIPE)

        async def over_stdio(request):
            stdio.stdin.write(json.dumps(request).encode() + b"\n")
            return json.loads(await stdio.stdout.readline())["result"]

        async def over_http(method, path, who, **how):
            return await (await http.request(method, settings.console_url + path, headers=headers[who], **how)).json()

        await over_stdio(rpc("initialize", HELLO))
        ways = {"in process": lambda query: hearth.parts.search(scope, query)}
        ways["MCP on stdio"] = lambda query: over_stdio(search_for(query))
        for who in callers:
            ways[f"REST, {who}'s token"] = lambda query, who=who: over_http(
                "GET", "/api/v1/search", who, params={"query": query, "project": "small"}
            )
            ways[f"MCP over HTTP, {who}'s token"] = lambda query, who=who: over_http(
                "POST", "/mcp", who, json=search_for(query)
            )
        waits = {way: [] for way in ways}
        async with aiohttp.ClientSession(raise_for_status=True) as http:
            for number in range(320):
                query = f"what did we say about {talk.sentence(3)}?"
                for way in random.sample(list(ways), len(ways)):
                    began = time.perf_counter()
                    found = await ways[way](query)
                    waits[way].append(1000 * (time.perf_counter() - began))
                    assert way == "in process" or '"hits"' in json.dumps(found)
                if number == 19:
                    gc.freeze()
        stdio.stdin.close()
        await stdio.wait()
        for way, times in waits.items():
            more = [one - base for one, base in zip(times[20:], waits["in process"][20:], strict=True)]
            p50, added = statistics.median(times[20:]), statistics.median(more)
            print(json.dumps({"way": way, "p50_ms": round(p50, 1), "more_ms": round(added, 1)}))


if __name__ == "__main__":
    uvloop.run(main())
