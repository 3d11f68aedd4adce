"""Works out what a model's words rest on, of all that it was shown.

Were it everything, each record would rest on the one before, and one corrected typo would erase a year of them. So it
is what the model cites, and whatever else its words could only have come from.
"""

from collections.abc import Iterable

from sqlalchemy import text

from hearth.memory.recall import ENTRIES, Remembered, remembered_from
from hearth.memory.terms import terms_of
from hearth.storage.database import Queries

BEHIND = text(f"""
    WITH RECURSIVE behind (id) AS (
        SELECT unnest(CAST(:keys AS bigint[])) UNION
        SELECT unnest(e.sources) FROM behind, LATERAL (SELECT sources FROM entries WHERE id = behind.id AND own) e
    )
    {ENTRIES} WHERE m.id = ANY(ARRAY(SELECT id FROM behind LIMIT 2000)) AND NOT m.deleted
      AND NOT (m.own AND m.kind = 'message')
""")


class Tracer:
    def __init__(self, shown: Iterable[Remembered]) -> None:
        self._shown = [(entry, set(terms_of(entry.text))) for entry in shown]

    def sources_of(self, written: str, cited: Iterable[Remembered]) -> list[Remembered]:
        found = {entry.key: entry for entry in cited}
        unexplained = set(terms_of(written)).difference(*(terms_of(entry.text) for entry in found.values()))
        return list((found | {entry.key: entry for entry, terms in self._shown if terms & unexplained}).values())


async def behind(queries: Queries, answers: Iterable[Remembered]) -> list[Remembered]:
    """What hearth had been shown when it wrote these."""
    keys = [answer.key for answer in answers if answer.own]
    return list(map(remembered_from, await queries.run(BEHIND, keys=keys))) if keys else []
