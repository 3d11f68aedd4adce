"""The console's routes, behind one guard: a request reaches none of them without a live sign-in."""

import hmac
from pathlib import Path
from urllib.parse import urlsplit

from fastapi import Depends, FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from hearth.errors import HearthError
from hearth_admin.bodies import limited
from hearth_admin.console import door
from hearth_admin.console.pages import (
    access,
    ambient,
    audit,
    budgets,
    channels,
    chat,
    memory,
    overview,
    resonance,
    setup,
    tasks,
    transfer,
)
from hearth_admin.console.visit import Visit
from hearth_admin.console.work import Works
from hearth_admin.cookies import secret_of, signed_in
from hearth_admin.failures import Failure, Stranger, failure_of
from hearth_admin.site import Site

PAGES = overview, setup, chat, audit, budgets, channels, memory, transfer, ambient, tasks, resonance, access
LARGEST_FORM = 2**20  # bytes
FORGED = "That form did not come from this sign-in's pages. Reload the page, and send it again."


async def create_app(site: Site) -> ASGIApp:
    inside, entrance, works = _pages(), await door.create_app(site), Works(site)

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        if scope["path"] in door.PATHS:
            return await entrance(scope, receive, send)  # it reads no body
        try:
            if (sign_in := await signed_in(site, request)) is None:
                raise Stranger("")
            afresh = request.method != "GET" or scope["path"].endswith("/export")  # as chat's commands do
            caller = await site.reception.caller(sign_in.person_id, sign_in.workspace_id, afresh=afresh, via="console")
        except HearthError as error:
            return await door.turned_away(site, request, failure_of(error))(scope, receive, send)
        scope["visit"] = Visit(site, works, request, caller, sign_in, secret_of(site, request))
        return await inside(scope, receive, send)

    return guard


class _Assets(StaticFiles):
    """Their addresses change with their content."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "private, max-age=31536000, immutable"
        return response


def _pages() -> FastAPI:
    app = FastAPI(openapi_url=None, dependencies=[Depends(_read_form)])
    for page in PAGES:
        app.include_router(page.router)
    app.mount("/static", _Assets(directory=Path(__file__).with_name("static")))

    async def failed(request: Request, error: Exception) -> Response:
        visit: Visit = request.scope["visit"]
        if isinstance(error, HTTPException):
            said = "There is no such page." if error.status_code == 404 else error.detail
            failure = Failure(error.status_code, "http", said)
        else:
            assert isinstance(error, HearthError)
            await visit.caller.note_refusal(error)
            failure = failure_of(error)
        if failure.status == 503:  # a page would need what is down
            return door.turned_away(visit.site, request, failure)
        return await visit.page("failure", failure.status, failure=failure)

    app.add_exception_handler(HearthError, failed)
    app.add_exception_handler(HTTPException, failed)
    return app


async def _read_form(request: Request) -> None:
    """Nothing but a GET gets past this without the sign-in's own token."""
    visit: Visit = request.scope["visit"]
    if request.method not in ("GET", "HEAD"):
        origin, ours = request.headers.get("origin"), (request.url.netloc, urlsplit(visit.settings.console_url).netloc)
        if origin is not None and origin.partition("://")[2] not in ours:
            raise HTTPException(403, FORGED)
        is_upload = request.url.path == transfer.IMPORT
        largest = transfer.largest_upload(visit.caller) if is_upload else LARGEST_FORM
        # A file goes to disk, but each field is held in memory, with up to a megabyte.
        visit.form = await limited(request, largest).form(max_files=1, max_fields=10 if is_upload else 1000)
        if not hmac.compare_digest(visit.field("csrf").encode(), visit.csrf.encode()):
            raise HTTPException(403, FORGED)
