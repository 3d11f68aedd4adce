"""Labelled conversations for the recall benchmarks: a folder with messages.jsonl and questions.jsonl.

A question has `channel`, `query`, and `evidence`, the ids of the messages that answer it.
"""

import json
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from hearth import logs
from hearth.settings import Settings
from hearth.storage.database import open_database


def lines(path):
    return [json.loads(line) for line in path.read_text().split("\n") if line.strip()]


@asynccontextmanager
async def scratch_database(home=None):
    """A throwaway one, unless `home` says where to keep it."""
    logs.configure("error")
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(home=home or Path(folder), database_url=None)
        async with open_database(settings) as database:
            yield settings, database
