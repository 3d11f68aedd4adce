"""Who may come in over HTTP, and the one form that errors take."""

from dataclasses import dataclass, field

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hearth.actions.caller import Caller
from hearth.errors import HearthError
from hearth.governance import tokens
from hearth_admin.bodies import check_json, limited
from hearth_admin.cookies import signed_in
from hearth_admin.failures import Failure, Stranger, failure_of
from hearth_admin.site import Site

MOST_FAILURES = 20  # a minute, from one address
LARGEST_BODY = 4 * 2**20
NO_TOKEN = "This takes a token that is live, as `Authorization: Bearer TOKEN`. `hearth token create` makes one."


def error_response(failure: Failure) -> Response:
    headers = failure.headers | ({"WWW-Authenticate": "Bearer"} if failure.status == 401 else {})
    return JSONResponse({"error": {"code": failure.code, "message": failure.message}}, failure.status, headers)


@dataclass(frozen=True)
class Gate:
    """Nothing behind it runs, and no body is read, until the caller is known."""

    site: Site
    inner: ASGIApp
    via: str
    larger: dict[str, int] = field(default_factory=dict)  # bodies, by path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            scope["caller"] = await self._caller(request)
            check_json(body := await limited(request, self.larger.get(scope["path"], LARGEST_BODY)).body())
        except HearthError as error:
            return await error_response(failure_of(error))(scope, receive, send)
        except ClientDisconnect:
            return None
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        return await self.inner(scope, receive_again, send)

    async def _caller(self, request: Request) -> Caller:
        site, (scheme, _, secret) = self.site, request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (token := await tokens.find(site.governance.database, secret.strip())):
            site.requests.admit(token.id, token.per_minute)
            return await site.reception.bearer(token, self.via)
        # Only to read, so there is no form to forge.
        if not scheme and request.method == "GET" and (sign_in := await signed_in(site, request)):
            return await site.reception.caller(sign_in.person_id, sign_in.workspace_id, via=self.via)
        if scheme:
            site.bad_tokens.admit(request.client and request.client.host, MOST_FAILURES)
        raise Stranger(NO_TOKEN)
