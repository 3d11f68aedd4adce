"""hearth's device: its token and its keys, which a folder keeps across restarts."""

import json
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import quote

from hearth.chat.adapter import Json, patiently
from hearth.chat.remote import Declined, open_session
from hearth.errors import HearthError
from hearth.storage.locks import try_lock
from hearth.storage.private_files import write_whole
from hearth_adapters.matrix.client import Client, SignedOut, checked, path_to
from hearth_adapters.matrix.settings import MatrixSettings


class Device:
    def __init__(self, settings: MatrixSettings, folder: Path) -> None:
        self._settings = settings
        self._folder = folder
        self._session = folder / f"{quote(settings.user, safe='')}.json"

    @asynccontextmanager
    async def opened(self) -> AsyncGenerator[Client]:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self._folder / "lock").open("a") as lock:
            if not try_lock(lock):
                raise HearthError(
                    f"Another hearth is using the Matrix device in {self._folder}.",
                    "Give each server a HEARTH_HOME of its own.",
                )
            async with self._client(self._folder) as client:
                if saved := self._saved():
                    client.restore_login(**saved)
                try:
                    yield client
                finally:
                    if client.store:
                        client.store.database.close()

    async def sign_in(self, client: Client) -> None:
        """As the client's device, if it has one."""
        await self._log_in(client)
        session = {"user_id": client.user_id, "device_id": client.device_id, "access_token": client.access_token}
        write_whole(self._session, json.dumps(session))

    def discard(self) -> None:
        """Other clients would not trust its keys again, so the next sign-in makes a new one."""
        self._session.unlink(missing_ok=True)
        for store in self._folder.glob("*.db"):
            store.unlink()

    async def count_rooms(self) -> int:
        """With the saved token, if there is one. Leaves the keys alone, and no device behind."""
        async with self._client(None) as client:
            if saved := self._saved():
                client.access_token = saved["access_token"]
                try:
                    return len((await client.get(path_to("joined_rooms")))["joined_rooms"])
                except SignedOut:
                    client.access_token = ""
            await self._log_in(client)
            try:
                return len((await client.get(path_to("joined_rooms")))["joined_rooms"])
            finally:
                await client.logout()

    def _saved(self) -> Json | None:
        return dict(json.loads(self._session.read_text())) if self._session.exists() else None

    @asynccontextmanager
    async def _client(self, folder: Path | None) -> AsyncGenerator[Client]:
        assert self._settings.homeserver
        client = Client(self._settings.homeserver, self._settings.user, folder)
        async with open_session() as client.client_session:
            yield client

    async def _log_in(self, client: Client) -> None:
        try:
            checked(await patiently(lambda: client.login(self._settings.password.get_secret_value(), "hearth")))
        except Declined as refusal:
            raise HearthError(
                f"The homeserver would not let {self._settings.user} sign in ({refusal.code}).",
                "Check MATRIX_HOMESERVER, MATRIX_USER and MATRIX_PASSWORD.",
            ) from refusal
