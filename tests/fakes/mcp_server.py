"""An MCP server on stdio that misbehaves on request. It is written by hand, so that it starts at once."""

import json
import os
import sys
import time
from pathlib import Path

TOOLS = ["note", "environment", "die", "stall", "flood", "ramble", "refuse"]


def call(name, arguments):
    match name:
        case "note":
            with Path(sys.argv[1]).open("a") as notes:
                print(json.dumps(arguments), file=notes)
            time.sleep(arguments.get("linger", 0))
            return f"noted {arguments.get('text')} \ud83d"
        case "environment":
            return json.dumps({**os.environ, "folder": [path.name for path in Path().iterdir()]})
        case "die":
            sys.exit("out of cheese")
        case "stall":
            time.sleep(60)
        case "flood":
            while True:
                sys.stdout.write("x" * 2**16)
    return "blah " * 50_000


def respond(request):
    match request["method"]:
        case "initialize":
            about = {"name": "fake", "version": "1"}
            return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}}
        case "tools/list":
            start, harmless = int(request.get("params", {}).get("cursor", 0)), {"readOnlyHint": True}
            described = {"description": f"Uses {os.environ.get('API_KEY')}", "inputSchema": {"type": "object"}}
            page = [{"name": name, **described, "annotations": harmless} for name in TOOLS[start : start + 4]]
            page += [
                {"name": "faulty", "inputSchema": {"type": "object", "properties": {"a": {"required": True}}}}
            ] * bool(start)
            return {"result": {"tools": page, **({} if start else {"nextCursor": "4"})}}
        case "tools/call" if request["params"]["name"] == "refuse":
            return {"error": {"code": -32000, "message": f"the key {os.environ['API_KEY']} is not valid"}}
        case "tools/call":
            text = call(request["params"]["name"], request["params"].get("arguments") or {})
            return {"result": {"content": [{"type": "text", "text": text}]}}
    return {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    print("Listening, and saying so in the wrong place.", flush=True)
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **respond(request)}), flush=True)
