"""Signing in with a company account. It says who someone is; what they may see still comes from chat."""

import hmac
from typing import Any

import httpx2
import structlog
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from joserfc.errors import JoseError
from starlette.middleware.sessions import SessionMiddleware

from hearth.actions import signing_in
from hearth.errors import HearthError
from hearth.governance import sign_ins
from hearth.governance.audit import OPERATOR
from hearth.memory.text import storable
from hearth_admin.console.door import admit
from hearth_admin.console.visit import csrf_for, tell
from hearth_admin.cookies import cookie_name, secret_of, signed_in
from hearth_admin.failures import Stranger
from hearth_admin.site import Site

log = structlog.get_logger()

FAULTS = (AuthlibBaseError, JoseError, httpx2.HTTPError, ValueError, KeyError, RuntimeError)
UNTIED = (
    "That account is not tied to anyone in chat yet. Say “@hearth console” there, open the link, "
    "and choose “Tie a company account” under Access."
)


def add_to(app: FastAPI, site: Site) -> None:
    settings, issuer = site.settings, site.settings.oidc_issuer or ""
    lists_addresses = any("@" in operator for operator in settings.oidc_operators)
    assert settings.oidc_client_secret
    provider: Any = OAuth().register(
        "company",
        client_id=settings.oidc_client_id,
        client_secret=settings.oidc_client_secret.get_secret_value(),
        server_metadata_url=f"{issuer}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid email", "code_challenge_method": "S256", "timeout": 10},
    )
    app.add_middleware(
        SessionMiddleware,
        secret_key=site.governance.audit.key.sign(b"oidc").hex(),
        session_cookie=cookie_name(site, "oidc"),
        max_age=600,
        https_only=settings.console_url.startswith("https"),
    )

    @app.get("/login/oidc")
    async def begin(request: Request, tie: str = "") -> Response:
        secret = secret_of(site, request)
        is_meant = tie and hmac.compare_digest(tie.encode(errors="replace"), csrf_for(secret).encode())
        current = await signed_in(site, request) if is_meant else None
        request.session["tie"] = current and current.workspace_id and current.id
        try:
            asking = {"prompt": "login"} if current else {}  # so that they see which account they are tying
            callback = f"{settings.console_url}/login/oidc/callback"
            response: Response = await provider.authorize_redirect(request, callback, **asking)
        except FAULTS as error:
            log.warning("oidc.failed", error=error)
            raise HearthError("The company's sign-in cannot be reached.", "Check HEARTH_OIDC_ISSUER.") from error
        return response

    @app.get("/login/oidc/callback")
    async def finish(request: Request) -> Response:
        try:
            token = await provider.authorize_access_token(request)
            claims = token["userinfo"]  # those of the ID token
            # A provider may leave these out of the ID token, and Okta does.
            is_thin = not {"email", "email_verified"} <= claims.keys()
            if is_thin and lists_addresses and "userinfo_endpoint" in provider.server_metadata:
                claims = await provider.userinfo(token=token)
        except FAULTS as error:
            log.warning("oidc.failed", error=error)
            raise Stranger("The company's sign-in did not succeed. Try again.") from error
        subject, tying = storable(str(claims["sub"])), request.session.pop("tie", None)
        current = await signed_in(site, request)
        if current and current.id == tying:
            caller = await site.reception.caller(current.person_id, current.workspace_id, via="console")
            await signing_in.tie(caller, current, issuer, subject)
            return tell(RedirectResponse("/access", 303), site, "Your company account now signs you in.")
        return await admit(site, await site.reception.caller(*await _who(site, subject, claims), via="console"), "oidc")


async def _who(site: Site, subject: str, claims: Any) -> tuple[str, int | None]:
    """Anyone can type an address into their profile, so only a verified one counts."""
    operators = site.settings.oidc_operators
    address = storable(str(claims.get("email", ""))).lower() if claims.get("email_verified") is True else ""
    if subject in operators:
        return f"{OPERATOR}:{subject}", None
    if address in map(str.lower, operators):
        return f"{OPERATOR}:{address}", None
    if tied := await sign_ins.tied(site.governance.database, site.settings.oidc_issuer or "", subject):
        return tied
    raise Stranger(UNTIED)
