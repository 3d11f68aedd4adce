"""An adapter's notes, in the database, so that every server and every backup has them."""

import json

from sqlalchemy import text

from hearth.chat.adapter import Json
from hearth.storage.database import Database

READ = text("SELECT key, CAST(note AS text) FROM adapter_notes WHERE platform = :platform")
WRITE = text("""
    INSERT INTO adapter_notes VALUES (:platform, :key, CAST(CAST(:note AS text) AS jsonb))
    ON CONFLICT (platform, key) DO UPDATE SET note = excluded.note
""")
ERASE = text("DELETE FROM adapter_notes WHERE platform = :platform AND key = :key")


class StoredNotebook:
    def __init__(self, database: Database, platform: str) -> None:
        self._database = database
        self._platform = platform

    async def read(self) -> dict[str, Json]:
        return {key: json.loads(note) for key, note in await self._database.run(READ, platform=self._platform)}

    async def write(self, key: str, note: Json) -> None:
        await self._database.run(WRITE, platform=self._platform, key=key, note=json.dumps(note))

    async def erase(self, key: str) -> None:
        await self._database.run(ERASE, platform=self._platform, key=key)
