"""OpenFGA's HTTP API, as far as hearth uses it, with the limits and errors of its specification."""

import itertools
import re

from aiohttp import web

from tests.fakes.platform import Server

TOKEN = "fga-fake-secret"
MOST_WRITES, MOST_CHECKS, LARGEST_PAGE = 100, 50, 100
NOW = "2027-01-01T00:00:00Z"


class Invalid(Exception):
    pass


def key_of(fields):
    key = fields["user"], fields["relation"], fields["object"]
    if not (re.fullmatch(r"[^\s:#]+:[^\s:#]+(#\w+)?", key[0]) and re.fullmatch(r"[^\s:#]+:[^\s:#]+", key[2])):
        raise Invalid("validation_error")
    return key


class FakeOpenFga(Server):
    def __init__(self):
        self.stores = {}
        self.fails = None  # "down", or "lost" to apply one write and drop its response
        self.vetoes = set()  # relations that it denies whatever the tuples say
        self.checks = self.turned_away = 0
        self._ids = itertools.count(1)

    @property
    def settings(self):
        return {"openfga_url": self.url, "openfga_token": TOKEN}

    @property
    def tuples(self):
        [store] = self.stores.values()
        return store["tuples"]

    def routes(self):
        table = [
            ("POST", "", self._create),
            ("GET", "/{store}", self._get),
            ("POST", "/{store}/authorization-models", self._write_model),
            ("POST", "/{store}/read", self._read),
            ("POST", "/{store}/write", self._write),
            ("POST", "/{store}/batch-check", self._batch_check),
        ]
        return [web.route(verb, "/stores" + path, self._endpoint(run)) for verb, path, run in table]

    def _endpoint(self, run):
        async def endpoint(request):
            def error(status, code):
                return web.json_response({"code": code, "message": code}, status=status)

            if self.fails == "down":
                self.turned_away += 1
                return error(503, "unavailable")
            if request.headers.get("Authorization") != f"Bearer {TOKEN}":
                return error(401, "bearer_token_missing")
            store = self.stores.get(request.match_info.get("store"))
            if request.match_info and store is None:
                return error(404, "store_id_not_found")
            try:
                body = run(store, await request.json() if request.can_read_body else {})
            except Invalid as invalid:
                return error(400, str(invalid))
            if self.fails == "lost" and run == self._write:
                self.fails = None
                request.transport.abort()
            return web.json_response(body, status=201 if run in (self._create, self._write_model) else 200)

        return endpoint

    def _create(self, _, body):
        store = {"id": f"{next(self._ids):026d}", "name": body["name"], "models": {}, "tuples": set()}
        self.stores[store["id"]] = store
        return self._get(store, {})

    def _get(self, store, _):
        return {"id": store["id"], "name": store["name"], "created_at": NOW, "updated_at": NOW}

    def _write_model(self, store, body):
        if body["schema_version"] != "1.1":
            raise Invalid("invalid_authorization_model")
        store["models"][model_id := f"{next(self._ids):026d}"] = {one["type"]: one for one in body["type_definitions"]}
        return {"authorization_model_id": model_id}

    def _read(self, store, body):
        if not 1 <= body.get("page_size", 50) <= LARGEST_PAGE:
            raise Invalid("page_size_invalid")
        start = int(body.get("continuation_token") or 0)
        end = start + body.get("page_size", 50)
        keys = [dict(zip(("user", "relation", "object"), key, strict=True)) for key in sorted(store["tuples"])]
        more = str(end) if end < len(keys) else ""
        return {"tuples": [{"key": key, "timestamp": NOW} for key in keys[start:end]], "continuation_token": more}

    def _write(self, store, body):
        writes, deletes = body.get("writes") or {}, body.get("deletes") or {}
        added, removed = ([key_of(key) for key in part.get("tuple_keys", [])] for part in (writes, deletes))
        if not 0 < len(added + removed) <= MOST_WRITES:
            raise Invalid("exceeded_entity_limit")
        if len({*added, *removed}) < len(added + removed):
            raise Invalid("cannot_allow_duplicate_tuples_in_one_request")
        if (store["tuples"] & {*added} and writes.get("on_duplicate") != "ignore") or (
            {*removed} - store["tuples"] and deletes.get("on_missing") != "ignore"
        ):
            raise Invalid("write_failed_due_to_invalid_input")
        self._validate(self._model(store, body), added)
        store["tuples"] = store["tuples"] - {*removed} | {*added}
        return {}

    def _batch_check(self, store, body):
        if not 0 < len(body["checks"]) <= MOST_CHECKS or body.get("consistency") != "HIGHER_CONSISTENCY":
            raise Invalid("validation_error")
        model, result = self._model(store, body), {}
        for check in body["checks"]:
            given = [key_of(key) for key in (check.get("contextual_tuples") or {}).get("tuple_keys", [])]
            self._validate(model, given)
            key = key_of(check["tuple_key"])
            allowed = key[1] not in self.vetoes and holds(model, store["tuples"] | {*given}, *key)
            result[check["correlation_id"]] = {"allowed": allowed}
            self.checks += 1
        return {"result": result}

    def _model(self, store, body):
        if body["authorization_model_id"] not in store["models"]:
            raise Invalid("authorization_model_not_found")
        return store["models"][body["authorization_model_id"]]

    def _validate(self, model, keys):
        for user, relation, target in keys:
            relations = model.get(target.split(":")[0], {}).get("metadata", {}).get("relations", {})
            form = {"type": user.split(":")[0]} | ({"wildcard": {}} if user.endswith(":*") else {})
            form |= {"relation": user.split("#")[1]} if "#" in user else {}
            if form not in relations.get(relation, {}).get("directly_related_user_types", []):
                raise Invalid("validation_error")


def holds(model, tuples, user, relation, target):
    """Written from the API's JSON, and so independently of hearth's evaluator."""

    def related(name):
        return [subject for subject, *rest in tuples if rest == [name, target]]

    def applies(rule):
        match rule:
            case {"this": _}:
                groups = (one.split("#") for one in related(relation) if "#" in one)
                named = {user, user.split(":")[0] + ":*"} & set(related(relation))
                return bool(named) or any(holds(model, tuples, user, role, group) for group, role in groups)
            case {"computedUserset": other}:
                return holds(model, tuples, user, other["relation"], target)
            case {"tupleToUserset": {"tupleset": link, "computedUserset": other}}:
                return any(holds(model, tuples, user, other["relation"], one) for one in related(link["relation"]))
            case {"difference": parts}:
                return applies(parts["base"]) and not applies(parts["subtract"])
        [(operator, parts)] = rule.items()
        return {"union": any, "intersection": all}[operator](map(applies, parts["child"]))

    return applies(model[target.split(":")[0]]["relations"][relation])
