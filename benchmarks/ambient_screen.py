"""Times the first two stages as a server runs them, with their queries and audit rows.

python -m benchmarks.ambient_screen MESSAGE_FILE
"""

import asyncio
import json
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.labelled import lines, scratch_database
from hearth.ambient import control
from hearth.ambient.funnel import Funnel, Means
from hearth.events import Person
from hearth.governance.bundle import open_governance
from hearth.memory import store
from hearth.memory.directory import Directory, local_channel

MESSAGES = 1000


async def main(path):
    rows, began = lines(path)[:MESSAGES], datetime.now(UTC)
    async with scratch_database() as (settings, database), open_governance(database, settings) as governance:
        directory, funnel = Directory(database), Funnel(Means(settings, governance, None, None, bool), "local", bool)
        for at_once in (1, 10, 200):
            scope, seconds = await directory.scope(channel := local_channel(f"by-{at_once}")), 0
            await control.change(database, scope, {"mode": "shadow"})
            for first in range(0, len(rows), at_once):
                entries = [
                    store.Entry(
                        row["id"],
                        Person(row["user"], row["user"]),
                        row["text"],
                        began + timedelta(seconds=10 * n),
                        live=True,
                    )
                    for n, row in enumerate(rows[first : first + at_once], first)
                ]
                await store.save(database, scope, await store.prepare(directory, scope, entries))
                seconds -= time.perf_counter()
                await funnel.screen(channel, scope)
                seconds += time.perf_counter()
            print(json.dumps({"at_once": at_once, "ms_a_message": round(1000 * seconds / len(rows), 2)}))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
