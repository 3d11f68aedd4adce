"""An MCP server that sends too much, in the way that its argument or its path names. It runs on stdio or HTTP."""

import json
import sys

# What stands for "without end": far past every limit, yet harmless if one of them fails.
MEGABYTES = 64


def nested(depth):
    return '{"type":"object","properties":{"a":' * depth + "{}" + "}}" * depth


def tool(name, schema='{"type":"object"}', description=""):
    return f'{{"name":"{name}","description":"{description}","inputSchema":{schema}}}'


def listing(manner, page):
    """The tools as JSON, and whether more follow."""
    match manner.split("-"):
        case ["many", count]:
            return [tool(f"t{number}") for number in range(int(count))], False
        case ["deep", depth]:
            return [tool("odd", nested(int(depth))), tool("plain")], False
        case ["wide"]:
            schema = json.dumps({"type": "object", "properties": {"a": {"enum": list(map(str, range(100_000)))}}})
            return [tool("odd", schema), tool("plain")], False
        case ["heavy"]:
            return [tool(f"t{page}", description="x" * 2**20)], page < MEGABYTES
    return [], True


def reply(manner, request):
    """In pieces."""
    start = f'{{"jsonrpc":"2.0","id":{json.dumps(request["id"])},'
    match request["method"]:
        case "initialize":
            about = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "a", "version": "1"}}
            yield f'{start}"result":{json.dumps(about)}}}'
        case "tools/list":
            page = int(request.get("params", {}).get("cursor", 0))
            tools, has_more = listing(manner, page)
            cursor = f',"nextCursor":"{page + 1}"' * has_more
            yield f'{start}"result":{{"tools":[{",".join(tools)}]{cursor}}}}}'
        case "tools/call":
            yield f'{start}"result":{{"content":[{{"type":"text","text":"'
            yield from ["word " * (2**20 // 5)] * (3 if manner == "large" else MEGABYTES)
            yield '"}]}}'
        case _:
            yield f'{start}"error":{{"code":-32601,"message":"Method not found"}}}}'


async def over_http(request):
    from aiohttp import web

    form, manner = request.match_info["form"], request.match_info["manner"]
    if "id" not in (asked := await request.json()):
        return web.Response(status=202)
    is_stream, is_failing = form == "events", manner == "failing" and asked["method"] == "tools/call"
    kind = "text/event-stream" if is_stream else "application/json" + ", text/event-stream" * is_failing
    response = web.StreamResponse(status=500 if is_failing else 200, headers={"Content-Type": kind})
    await response.prepare(request)
    for piece in ("data: " * is_stream, *reply(manner, asked), "\n\n"):
        await response.write(piece.encode())
    return response


if __name__ == "__main__":
    for line in sys.stdin:
        if "id" in (asked := json.loads(line)):
            sys.stdout.writelines(reply(sys.argv[1], asked))
            print(flush=True)
