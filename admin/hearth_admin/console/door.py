"""Signing in, by a one-time link or a company account. It is all that a stranger sees of the console."""

import asyncio
import base64
import hashlib
import importlib
from functools import cache
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from hearth.actions import signing_in
from hearth.actions.caller import Caller
from hearth.errors import HearthError
from hearth.governance import sign_ins
from hearth_admin.console.templating import TEMPLATES
from hearth_admin.cookies import set_cookie, signed_in
from hearth_admin.failures import Failure, Stranger, failure_of
from hearth_admin.site import Site
from hearth_admin.throttle import Throttle, TooOften

PATHS = ("/login", "/login/oidc", "/login/oidc/callback")
MOST_FAILURES = 10  # a minute, from one address
SPENT = "That link has been used, or has expired."


async def create_app(site: Site) -> FastAPI:
    app, failures, database = FastAPI(openapi_url=None), Throttle("failed sign-ins"), site.governance.database

    async def refuse(request: Request, error: Exception) -> Response:
        assert isinstance(error, HearthError)
        if isinstance(error, Stranger) and error.cause:
            try:  # a good link always works, or one client behind a proxy could keep everyone out
                failures.admit(request.client and request.client.host, MOST_FAILURES)
            except TooOften as refusal:
                error = refusal
        return turned_away(site, request, failure_of(error))

    @app.get("/login")
    async def open_link(request: Request, code: str = "") -> Response:
        if not code:
            raise Stranger("")
        current = await signed_in(site, request)
        link = await sign_ins.find(database, code, is_link=True)
        if link is None and current:  # their own link, opened a second time
            return RedirectResponse("/", 303)
        if link is None:
            raise Stranger(SPENT)
        if current and current.person_id != link.person_id:  # a link must not make them somebody else unawares
            raise HearthError("This browser is signed in as someone else.", "Sign out, and open the link again.")
        caller = await site.reception.caller(link.person_id, link.workspace_id, via="console")
        if not await sign_ins.take_link(database, code):
            raise Stranger(SPENT)
        return await admit(site, caller, "link")

    if site.settings.oidc_issuer:
        oidc = await asyncio.to_thread(importlib.import_module, "hearth_admin.console.oidc")
        oidc.add_to(app, site)
    app.add_exception_handler(HearthError, refuse)
    for status in (404, 405):
        app.add_exception_handler(status, lambda request, _: turned_away(site, request, failure_of(Stranger(""))))
    return app


async def admit(site: Site, caller: Caller, by: str) -> Response:
    is_new = caller.is_operator and not site.is_demo and not await caller.known()
    response = RedirectResponse("/setup" if is_new else "/", 303)
    set_cookie(response, site, "", await signing_in.begin(caller, by), round(site.settings.sign_in_hours * 3600))
    return response


def turned_away(site: Site, request: Request, failure: Failure) -> Response:
    """Its style is inline, since a stranger is not even given the console's files."""
    style, digest = _style()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; frame-ancestors 'none'"
    headers = {**failure.headers, "Content-Security-Policy": policy}
    if "hx-request" in request.headers:  # a page that polls waits out an outage, and reloads once it is signed out
        return Response(status_code=204) if failure.status == 503 else Response(None, 401, {"HX-Refresh": "true"})
    page = TEMPLATES.get_template("door.html").render(site=site, failure=failure, style=style)
    return HTMLResponse(page, failure.status, headers)


@cache
def _style() -> tuple[str, str]:
    static = Path(__file__).with_name("static")
    style = (static / "theme.css").read_text() + (static / "door.css").read_text()
    return style, base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
