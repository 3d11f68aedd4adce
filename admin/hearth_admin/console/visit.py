"""One request of someone who is signed in, and the ways in which a page answers it."""

import hashlib
import hmac
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any
from urllib.parse import quote, unquote, urlencode
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse, StreamingResponse
from starlette.datastructures import FormData

from hearth.actions.caller import Caller, Known, Room
from hearth.errors import HearthError
from hearth.governance.audit import OPERATOR, THE_OPERATOR
from hearth.governance.sign_ins import SignIn
from hearth.memory.directory import PROJECT
from hearth.memory.text import storable
from hearth.settings import Settings
from hearth.timing.zones import zone_called
from hearth_admin.console.templating import TEMPLATES, label
from hearth_admin.console.work import Works
from hearth_admin.cookies import cookie_name, set_cookie
from hearth_admin.failures import Failure, failure_of
from hearth_admin.site import Site

MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/x-ndjson"}


def tell(response: Response, site: Site, news: str) -> Response:
    """The next page shows it."""
    set_cookie(response, site, "news", quote(news[:300]), 30)
    return response


def csrf_for(secret: str) -> str:
    return hmac.digest(secret.encode(errors="replace"), b"csrf", "sha256").hex()[:32]


@dataclass
class Visit:
    site: Site
    works: Works
    request: Request
    caller: Caller
    sign_in: SignIn
    secret: str
    form: FormData = field(default_factory=FormData)
    failure: Failure | None = None  # of the form that was sent
    is_failure_placed: bool = False
    path: str = ""  # of the page, which a form's own extends
    _known: list[Known] | None = None

    @property
    def settings(self) -> Settings:
        return self.site.settings

    @property
    def csrf(self) -> str:
        return csrf_for(self.secret)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(zone_called(unquote(self.request.cookies.get("zone", ""))[:60]) or "UTC")

    def has_failed(self, form: str) -> bool:
        return bool(self.failure) and self.request.url.path == form

    def place_failure(self, form: str) -> str:
        """What went wrong with this form, which the page then need not say elsewhere."""
        self.is_failure_placed |= (is_its := self.has_failed(form))
        return self.failure.message if self.failure and is_its else ""

    def get(self, name: str, among: Sequence[str] = ()) -> str:
        """From the address. With `among`, anything else is the first of those."""
        value = storable(self.request.query_params.get(name, "")).strip()
        return value if not among or value in among else among[0]

    def number(self, name: str) -> int | None:
        return whole_number(value) if (value := self.get(name)) else None

    def field(self, name: str) -> str:
        value = self.form.get(name, "")
        return storable(value).replace("\r\n", "\n") if isinstance(value, str) else ""

    def url(self, path: str | None = None, **changes: object) -> str:
        """With the filters that the page has now."""
        kept = {name: self.get(name) for name in self.request.query_params if name != "seen"} | changes
        query = urlencode({name: value for name, value in kept.items() if value not in (None, "")})
        return (path or self.path or self.request.url.path) + f"?{query}" * bool(query)

    def paged[Item](self, items: Sequence[Item], rows: int) -> tuple[Sequence[Item], dict[str, Any]]:
        """Those that the address asks for, and the links of the pager."""
        start = self.number("start") or 0
        return items[start : start + rows], {
            "newer": start and self.url(start=max(0, start - rows) or None),
            "older": start + rows < len(items) and self.url(start=start + rows),
        }

    async def names_of(self, people: Iterable[str]) -> dict[str, str]:
        return await self.caller.directory.names_of(people) | {OPERATOR: str(THE_OPERATOR.name)}

    async def known(self) -> list[Known]:
        if self._known is None:
            found = await self.caller.known()
            self._known = sorted(found, key=lambda one: (one.channel.kind == "direct", label(one.channel).casefold()))
        return self._known

    async def readers(self) -> list[Known]:
        """Those that a memory can be shared with."""
        return [one for one in await self.known() if one.channel.kind != "direct" and one.channel.platform != PROJECT]

    async def room(self) -> Room | None:
        """The one that the address names, or else their first."""
        known = await self.known()
        if self.get("channel"):
            return await self.named_room()
        for one in (one for one in known if one.is_open):
            for room in (await self.caller.rooms([one.key])).values():
                return room
        return None

    async def named_room(self) -> Room:
        return await self.caller.room(self.get("channel"))

    async def page(self, template: str, status: int = 200, **context: Any) -> Response:
        news = unquote(self.request.cookies.get(cookie_name(self.site, "news"), ""))
        is_admin = bool(await self.caller.oversees("can_read_audit"))
        shared = {"visit": self, "is_admin": is_admin, "news": news, "known": self._known or [], "room": None}
        html = TEMPLATES.get_template(f"{template}.html").render(shared | context)
        response = HTMLResponse(html, self.failure.status if self.failure else status)
        if news and "hx-request" not in self.request.headers:
            set_cookie(response, self.site, "news", "", 0)
        return response

    async def live_page(self, template: str, **context: Any) -> Response:
        """For one that polls. If nothing has changed it is left alone, with whatever has the focus in it."""
        version = hashlib.sha256(repr(context.pop("state")).encode()).hexdigest()[:16]
        if self.get("seen") == version and not self.failure:
            return Response(status_code=204)
        return await self.page(template, version=version, **context)

    def done(self, news: str = "", url: str | None = None) -> Response:
        response = RedirectResponse(url or self.url(), 303)
        return tell(response, self.site, news) if news else response


async def _visit(request: Request) -> Visit:
    visit: Visit = request.scope["visit"]
    return visit


Visiting = Annotated[Visit, Depends(_visit)]
Handler = Callable[[Visit], Awaitable[Response]]


class Page(APIRouter):
    """A form is sent to its page's address and one more part. If it fails, the page comes back with what was typed."""

    def __init__(self) -> None:
        super().__init__()
        self._shown_by: dict[str, Handler] = {}

    def shows[Show: Handler](self, path: str) -> Callable[[Show], Show]:
        def register(show: Show) -> Show:
            async def route(visit: Visiting) -> Response:
                return await show(visit)

            self._shown_by[path] = show
            self.get(path)(route)
            return show

        return register

    def takes(self, path: str) -> Callable[[Handler], Handler]:
        page = path.rpartition("/")[0] or "/"

        def register(act: Handler) -> Handler:
            async def route(visit: Visiting) -> Response:
                visit.path = page
                try:
                    return await act(visit)
                except HearthError as error:
                    await visit.caller.note_refusal(error)
                    visit.failure = failure_of(error)
                    return await self._shown_by[page](visit)

            async def back(visit: Visiting) -> Response:
                return visit.done(url=visit.url(page))

            self.get(path)(back)  # a failed form leaves its address in the browser
            self.post(path)(route)
            return act

        return register


def whole_number(written: str) -> int:
    if not (written.isascii() and written.isdecimal() and len(written) < 18):
        raise HearthError(f"{written[:40]!r} is not a whole number.")
    return int(written)


def one_of[Item](written: str, choices: Sequence[Item]) -> Item:
    for choice in choices:
        if written == choice:
            return choice
    raise HearthError(f"Choose one of: {', '.join(map(str, choices))}.")


def download(chunks: AsyncIterator[str], name: str, form: str) -> Response:
    async def encoded() -> AsyncIterator[bytes]:
        yield "\ufeff".encode() * (form == "csv")  # or Excel would not read it as UTF-8
        async for chunk in chunks:
            yield chunk.encode(errors="replace")

    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}.{form}"}
    return StreamingResponse(encoded(), media_type=MEDIA_TYPES[form], headers=headers)
