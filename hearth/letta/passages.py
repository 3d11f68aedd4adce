"""Makes an archive's passages equal to a channel's memories.

Letta chooses a passage's id, and cannot tell a repeated request. So each try is recorded first, and one whose outcome
is unknown is looked for afterwards: for an hour, since the request may still be waiting for its embedding.
"""

from collections import Counter
from dataclasses import dataclass, field

from sqlalchemy import text

from hearth.governance.policy import Scope
from hearth.letta.contents import VERSION
from hearth.letta.server import Item, Server
from hearth.storage.database import Database, Rows

AT_ONCE = 50  # then erasures and other channels get their turn

TRIES = text("""
    SELECT *, tried_at < now() - interval '1 hour' AS is_old FROM letta_passages
    WHERE channel_id = :channel ORDER BY tried_at
""")
# The text is read just before it is sent. The date is the memory's, with a random fraction of a second.
TRY = text(f"""
    WITH memory AS (
        SELECT * FROM entries m
        WHERE id = :key AND channel_id + 0 = :channel AND {VERSION} = :version AND NOT (deleted OR archived)
    ), tried AS (
        INSERT INTO letta_passages (channel_id, entry_id, version, dated)
        SELECT channel_id, id, :version, date_trunc('second', sent_at) + random() * interval '1 second' FROM memory
        RETURNING mark, dated
    )
    SELECT mark, dated, text, array_remove(title || tags, NULL) AS tags FROM memory, tried
""")
CONFIRM = text("UPDATE letta_passages SET passage_id = :passage WHERE mark = :mark")
DROP = text("DELETE FROM letta_passages WHERE mark = :mark")


@dataclass
class Passages:
    database: Database
    server: Server
    scope: Scope
    archive: str
    counts: Counter[str] = field(default_factory=Counter)

    async def settle_doubts(self) -> None:
        for row in await self._tries():
            if row.passage_id is None:
                await self._settle([row], await self.server.passages(self.archive, row.dated))

    async def compare_all(self) -> bool:
        """For when either side may have been changed or restored. Return whether others have written there too."""
        found, tries = await self.server.passages(self.archive), await self._tries()
        await self._settle(tries, found)
        known = {row.passage_id for row in await self._tries()}
        for stray in found:
            if stray.mark and stray.id not in known:
                await self._delete(stray.id)
        return any(one.mark is None for one in found)

    async def has_doubts(self) -> bool:
        return any(row.passage_id is None for row in await self._tries())

    async def remove_all_but(self, wanted: dict[int, str]) -> None:
        unmatched = dict(wanted)
        for row in await self._tries():
            if row.passage_id and unmatched.get(row.entry_id) == row.version:
                del unmatched[row.entry_id]
            elif row.passage_id:
                await self._delete(row.passage_id)
                await self.database.run(DROP, mark=row.mark)

    async def add_missing(self, wanted: dict[int, str]) -> bool:
        """Return whether some are left. One that has failed goes last, so that it holds up no other."""
        tries = await self._tries()
        there, failures = {row.entry_id for row in tries if row.passage_id}, Counter(row.entry_id for row in tries)
        missing = sorted((key for key in wanted if key not in there), key=lambda key: failures[key])
        for key in missing[:AT_ONCE]:
            for row in await self.database.run(TRY, channel=self.scope.channel_id, key=key, version=wanted[key]):
                passage = await self.server.add_passage(self.archive, row.text, row.tags, row.mark, row.dated)
                await self.database.run(CONFIRM, mark=row.mark, passage=passage)
                self.counts["added"] += 1
        return len(missing) > AT_ONCE

    async def _settle(self, tries: Rows, found: list[Item]) -> None:
        by_mark = {one.mark: one.id for one in found}
        for row in tries:
            if (passage := by_mark.get(row.mark)) is None:
                if row.passage_id or row.is_old:
                    await self.database.run(DROP, mark=row.mark)
            elif passage != row.passage_id:
                await self.database.run(CONFIRM, mark=row.mark, passage=passage)

    async def _delete(self, passage: str) -> None:
        await self.server.delete_passage(self.archive, passage)
        self.counts["removed"] += 1

    async def _tries(self) -> Rows:
        return await self.database.run(TRIES, channel=self.scope.channel_id)
