"""Slack's Web API, with its failures put in the core's terms."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError, SlackRequestError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse
from yarl import URL

from hearth.chat.adapter import Json, NoThread, Refused, Unconfirmed, patiently
from hearth.chat.remote import DOWNLOADING, failure, open_session, reaching, read_at_most
from hearth.events import File, Place
from hearth_adapters.slack.settings import SlackSettings

# Slack's reference says that the first two may have partly succeeded. The rest pass by themselves.
UNCERTAIN = {
    *("internal_error", "fatal_error"),
    *("service_unavailable", "request_timeout", "team_added_to_org", "org_login_required"),
}
# An admin can put these right, so an answer that meets one is kept.
FIXABLE = {"missing_scope", "invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"}
SCANNING = (0.1, 0.5, 1, 2, 4, 8, 15, 30)  # seconds between looks at an upload
FILE_HOSTS = {"files.slack.com", "files.slack-gov.com"}


class SlackRefused(Refused):
    def __init__(self, method: str, code: str) -> None:
        super().__init__(f"Slack refused {method}: {code}.")
        self.code = code


class SlackApi:
    def __init__(self, settings: SlackSettings) -> None:
        assert settings.bot_token
        # The SDK's default retry after a broken connection could post twice.
        self.client = AsyncWebClient(settings.bot_token.get_secret_value(), f"{settings.api_url}/", retry_handlers=[])

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Without a session of its own, the SDK makes a new connection for every call."""
        async with open_session() as self.client.session:
            yield

    async def call(self, method: str, **arguments: Any) -> AsyncSlackResponse:
        """`method` is the SDK's name for it, such as chat_postMessage."""
        try:
            response: AsyncSlackResponse = await getattr(self.client, method)(**arguments)
        except SlackApiError as error:
            raise _translated(method.replace("_", "."), error.response) from error
        except (aiohttp.ClientError, OSError, SlackRequestError) as error:
            raise Unconfirmed(
                f"Slack could not be reached ({type(error).__name__}).", "Check the network, and SLACK_API_URL if set."
            ) from error
        return response

    async def pages(self, method: str, key: str, **arguments: Any) -> AsyncGenerator[list[Json]]:
        """A short or empty page is not the end: only an empty cursor is."""
        cursor = None
        while True:
            response = await patiently(partial(self.call, method, cursor=cursor, limit=200, **arguments))
            yield response.get(key) or []
            if not (cursor := response.get("response_metadata", dict[str, str]()).get("next_cursor")):
                return

    async def upload(self, place: Place, name: str, content: bytes) -> str:
        """Return the id of the message that shares it, which Slack posts only once it has scanned the file."""
        where = {"channel": place.channel.id, "thread_ts": place.thread}
        file_id = (await self.call("files_upload_v2", filename=name, file=content, **where))["file"]["id"]
        for pause in SCANNING:
            await asyncio.sleep(pause)
            info = await patiently(partial(self.call, "files_info", file=file_id), retries=3)
            for shares in (info["file"].get("shares") or {}).values():
                for share in shares.get(place.channel.id) or []:
                    return str(share["ts"])
        raise Refused("Slack took the file, but did not share it.")

    async def download(self, file: File, most_bytes: int) -> bytes:
        # In a shared channel the event may hold no more than the file's id.
        url = URL(
            file.url
            or (await self.call("files_info", file=file.id)).get("file", dict[str, str]()).get("url_private", "")
        )
        at_slack = url.scheme == "https" and url.host in FILE_HOSTS
        if not (at_slack or (url.absolute and url.origin() == URL(self.client.base_url).origin())):
            raise Refused("The file is not at Slack, and the token goes nowhere else.")
        assert self.client.session
        headers = {"Authorization": f"Bearer {self.client.token}"}
        with reaching("Slack"):
            async with self.client.session.get(
                url, headers=headers, allow_redirects=False, proxy=self.client.proxy, timeout=DOWNLOADING
            ) as response:
                # Without the right to a file, Slack sends its sign-in page with a 200.
                if response.status != 200 or (response.content_type == "text/html" and "html" not in file.media_type):
                    raise Refused("Slack did not hand over the file.")
                return await read_at_most(response, most_bytes)


def _translated(method: str, response: object) -> Exception:
    if not isinstance(response, AsyncSlackResponse):
        return Unconfirmed(f"Slack's response to {method} was not JSON.", "Check SLACK_API_URL if set.")
    code = response.data.get("error") if isinstance(response.data, dict) else None
    if response.status_code == 429 or code in ("ratelimited", "rate_limited"):
        return failure("Slack", 429, response.headers.get("Retry-After"))
    if code is None or code in UNCERTAIN or response.status_code >= 500:
        return Unconfirmed(f"Slack failed at {method} ({code or response.status_code}).", "Check SLACK_API_URL if set.")
    return NoThread("The thread is gone.") if code == "thread_not_found" else SlackRefused(method, code)
