"""The console's cookies, which the API also takes for reading."""

from starlette.requests import Request
from starlette.responses import Response

from hearth.governance import sign_ins
from hearth.governance.sign_ins import SignIn
from hearth_admin.site import Site


def cookie_name(site: Site, purpose: str = "") -> str:
    """Browsers share cookies between the ports of a host, and a demo may be running on another."""
    return f"hearth{purpose}-{site.settings.port}"


def set_cookie(response: Response, site: Site, purpose: str, value: str, seconds: int) -> None:
    is_secure = site.settings.console_url.startswith("https")
    response.set_cookie(cookie_name(site, purpose), value, seconds, secure=is_secure, httponly=True)


def secret_of(site: Site, request: Request) -> str:
    return request.cookies.get(cookie_name(site), "")


async def signed_in(site: Site, request: Request) -> SignIn | None:
    return await sign_ins.find(site.governance.database, secret) if (secret := secret_of(site, request)) else None
