"""Letta 0.16.8's HTTP API, as far as hearth and its tests use it, and a relay that adds faults to any Letta."""

import asyncio
import re
import uuid
from datetime import UTC, datetime

import aiohttp
from aiohttp import web

from tests.fakes.platform import Hold, Server

TOKEN, EMBEDDING = "letta-fake-secret", "openai/text-embedding-3-small"


class FakeLetta(Server):
    def __init__(self):
        self.tables = {kind: {} for kind in ("agent", "archive", "block", "passage")}

    def routes(self):
        table = [
            ("GET", "health/", lambda _: {"version": "0.16.8", "status": "ok"}),
            ("GET", "models/embedding", lambda _: [{"handle": EMBEDDING}]),
            (
                "POST",
                "agents/",
                lambda given: self._add("agent", name=given["name"], blocks=given.get("block_ids", [])),
            ),
            ("PATCH", "agents/{agent}/archives/attach/{archive}", self._attach),
            ("GET", "agents/{agent}/core-memory/blocks", self._agents_blocks),
            ("GET", "agents/{agent}/archival-memory", self._agents_passages),
            ("POST", "archives/", self._add_archive),
            ("POST", "archives/{archive}/passages", self._add_passage),
            ("DELETE", "archives/{archive}/passages/{passage}", lambda given: self._delete("passage", given)),
            ("POST", "blocks/", lambda given: self._add("block", **{"limit": 100_000, "metadata": {}, **given})),
            ("POST", "passages/search", self._search),
        ]
        for kind in ("agent", "archive", "block"):
            table += [
                ("GET", f"{kind}s/", lambda given, kind=kind: self._list(kind, given)),
                ("GET", f"{kind}s/{{{kind}}}", lambda given, kind=kind: given[kind]),
                ("PATCH", f"{kind}s/{{{kind}}}", lambda given, kind=kind: self._update(given.pop(kind), given)),
                ("DELETE", f"{kind}s/{{{kind}}}", lambda given, kind=kind: self._delete(kind, given)),
            ]
        return [web.route(verb, f"/v1/{path}", self._endpoint(run)) for verb, path, run in table]

    def _endpoint(self, run):
        async def endpoint(request):
            if request.headers.get("Authorization") != f"Bearer {TOKEN}" and request.path != "/v1/health/":
                raise web.HTTPUnauthorized
            named = {kind: self._get(kind, one) for kind, one in request.match_info.items()}
            body = await request.json() if request.can_read_body else {}
            return web.json_response(run({**request.query, **body, **named}))

        return endpoint

    def _get(self, kind, key):
        if key not in self.tables[kind]:
            raise web.HTTPNotFound
        return self.tables[kind][key]

    def _add(self, kind, **fields):
        row = {"id": f"{kind}-{uuid.uuid4()}", "created_at": datetime.now(UTC).isoformat(), **fields}
        self.tables[kind][row["id"]] = row
        return row

    def _update(self, row, fields):
        row.update(fields)  # like the real one, it does not hold a block to its limit
        return row

    def _delete(self, kind, given):
        del self.tables[kind][gone := given[kind]["id"]]
        self.tables["passage"] = {key: one for key, one in self.tables["passage"].items() if one["archive_id"] != gone}

    def _list(self, kind, given):
        if not re.fullmatch(r"[a-zA-Z0-9_/-]{1,50}", given.get("label", "any")):
            raise web.HTTPUnprocessableEntity
        wanted = {field: given[field] for field in ("name", "label") if field in given}
        return page([row for row in self.tables[kind].values() if wanted.items() <= row.items()], given)

    def _add_archive(self, given):
        if given.get("embedding", EMBEDDING) != EMBEDDING:
            raise web.HTTPBadRequest
        return self._add("archive", **given)

    def _add_passage(self, given):
        return self._add("passage", archive_id=given.pop("archive")["id"], **{"metadata": {}, **given})

    def _attach(self, given):
        given["agent"]["archive"] = given["archive"]["id"]

    def _passages(self, archive):
        found = [one for one in self.tables["passage"].values() if one["archive_id"] == archive]
        return sorted(found, key=lambda one: (date_of(one), one["id"]))

    def _agents_blocks(self, given):
        attached = sorted(given["agent"]["blocks"] & self.tables["block"].keys(), reverse=True)
        return page([self.tables["block"][key] for key in attached], given)

    def _agents_passages(self, given):
        return page(self._passages(given["agent"].get("archive")), given)

    def _search(self, given):
        if not 1 <= given.get("limit", 50) <= 100:
            raise web.HTTPUnprocessableEntity
        start = datetime.fromisoformat(given.get("start_date", "0001-01-01T00:00Z"))
        end = datetime.fromisoformat(given.get("end_date", "9999-01-01T00:00Z"))
        found = self._passages(self._get("archive", given["archive_id"])["id"])
        within = [{"passage": one, "score": 0.0} for one in found if start <= date_of(one) <= end]
        return within[: given.get("limit", 50)]


def date_of(passage):
    return datetime.fromisoformat(passage["created_at"])


def page(rows, given):
    start = [row["id"] for row in rows].index(given["after"]) + 1 if "after" in given else 0
    return rows[start : start + int(given.get("limit", 50))]


class Relay(Server):
    """Stands between hearth and a Letta, fake or real."""

    def __init__(self, target):
        self.target = target
        self.is_down = False
        self.refuses = None  # words that make a request fail
        self.faults = {}  # for the next POST to a path with this ending: "lost", or a Hold
        self.requests = []
        self.passing = []

    def routes(self):
        return [web.route("*", "/{path:.*}", self._relay)]

    def hold(self, ending):
        """The request reaches Letta once it is released, even if its sender has died."""
        self.faults[ending] = hold = Hold(applied=False)
        return hold

    async def _relay(self, request):
        body = await request.read()
        self.requests.append((request.method, request.path))
        if self.refuses and self.refuses.encode() in body:
            return web.json_response({"detail": body.decode()}, status=500)
        fault = self.faults.pop(request.path.strip("/").split("/")[-1], None) if request.method == "POST" else None
        response = web.Response()
        if not self.is_down:
            self.passing.append(task := asyncio.create_task(self._pass_on(request, body, fault)))
            response = await asyncio.shield(task)
        if self.is_down or fault == "lost":
            request.transport.abort()
        return response

    async def _pass_on(self, request, body, fault):
        if isinstance(fault, Hold):
            await fault.wait()
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type") if name in request.headers}
        async with aiohttp.request(
            request.method, self.target + request.raw_path, data=body, headers=headers
        ) as answer:
            return web.Response(status=answer.status, body=await answer.read(), content_type=answer.content_type)
