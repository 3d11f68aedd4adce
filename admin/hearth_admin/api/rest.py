"""`/api/v1`, made from the operations, and `/v1`."""

import inspect
import re
from collections.abc import Callable
from http import HTTPStatus
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import Body, FastAPI, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, create_model
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from hearth.documents.kinds import LARGEST_FILE
from hearth.errors import HearthError
from hearth_admin.api import completions, shapes
from hearth_admin.api.describing import faults_in
from hearth_admin.api.gate import Gate, error_response
from hearth_admin.api.handlers import perform
from hearth_admin.api.operations import OPERATIONS, Arguments, Operation
from hearth_admin.failures import Failure, failure_of
from hearth_admin.site import Site

PREFIX = "/api/v1"
MAY_HOLD_SLASHES = re.compile(r"\{(memory_id|to|project)\}")
ERRORS: dict[int | str, dict[str, Any]] = {
    status: {"model": shapes.Error} for status in (400, 401, 403, 404, 409, 413, 422, 429, 503)
}
BROKEN = Failure(500, "internal", "Something went wrong in hearth. The cause is in its log.")


async def create_app(site: Site) -> ASGIApp:
    return Gate(site, routes(site), "api", {f"{PREFIX}/documents": LARGEST_FILE * 4 // 3 + 2**20})


def routes(site: Site) -> FastAPI:
    app = FastAPI(
        title="hearth",
        version=version("hearth"),
        openapi_url=f"{PREFIX}/openapi.json",
        docs_url=None,  # FastAPI's pages load scripts from another host
        redoc_url=None,
        responses=ERRORS,
        redirect_slashes=False,
    )
    for operation in OPERATIONS:
        method, path = operation.route.split()
        app.add_api_route(
            PREFIX + MAY_HOLD_SLASHES.sub(r"{\1:path}", path),
            _endpoint(site, operation),
            methods=[method],
            response_model=operation.gives,
            operation_id=operation.__name__,
            summary=operation.route,
            description=operation.__doc__,
            tags=[path.split("/")[1]],
        )
    app.include_router(completions.routes(site))
    app.add_route(f"{PREFIX}/docs", lambda _: RedirectResponse("/access/api"), include_in_schema=False)
    for kind in (HearthError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _failed)
    plain = app.openapi

    def with_security() -> dict[str, Any]:
        (described := plain())["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return described | {"security": [{"token": []}]}

    app.openapi = with_security  # type: ignore[method-assign]
    return app


def _endpoint(site: Site, operation: type[Operation]) -> Callable[..., Any]:
    """What is not in the path is in the query of a GET or DELETE, and otherwise in the body."""
    fields, in_path = operation.model_fields, re.findall(r"\{(\w+)\}", operation.route)
    others: dict[str, Any] = {name: (one.annotation, one) for name, one in fields.items() if name not in in_path}
    rest = create_model(operation.__name__, __base__=Arguments, **others)

    async def endpoint(request: Request, given: BaseModel | None = None, **path: Any) -> Response:
        asked = operation.model_construct(**dict(given or rest()), **path)
        done = await perform(asked, request.scope["caller"], site.kit)
        return Response(done.model_dump_json(), media_type="application/json")

    def parameter(name: str, kind: Any, default: Any = inspect.Parameter.empty) -> inspect.Parameter:
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=default)

    parameters = [parameter("request", Request)]
    parameters += [parameter(name, Annotated[fields[name].rebuild_annotation(), Path()]) for name in in_path]
    if others and operation.route.startswith(("GET", "DELETE")):
        parameters.append(parameter("given", Annotated[rest, Query()]))
    elif any(one.is_required() for _, one in others.values()):
        parameters.append(parameter("given", Annotated[rest, Body()]))
    elif others:
        parameters.append(parameter("given", Annotated[rest, Body()], rest()))
    endpoint.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return endpoint


async def _failed(request: Request, error: Exception) -> Response:
    match error:
        case HearthError():
            return error_response(failure_of(error))
        case RequestValidationError(body=bytes()) if "json" not in request.headers.get("content-type", ""):
            return error_response(Failure(422, "invalid", "Send JSON, with `Content-Type: application/json`."))
        case RequestValidationError():
            return error_response(Failure(422, "invalid", faults_in(error.errors(), skip=1)))
        case HTTPException():
            code = HTTPStatus(error.status_code).name.lower()
            return error_response(Failure(error.status_code, code, f"{error.detail}.", dict(error.headers or {})))
    return error_response(BROKEN)
