"""The fake MCP server, set up as an operator would."""

import json
import sys
from pathlib import Path

from tests.fakes import mcp_server

SECRET = "correct-horse-battery"


def approved_by(name, platform):
    """What the request to run desk_note then says. Lark's card holds plain text."""
    return f"{name} approved {'desk_note' if platform.name == 'lark' else '`desk_note`'}."


class Desk:
    """Its tools are desk_note and so on."""

    def __init__(self, hearth):
        self._hearth, self._notes = hearth, hearth.folder / "notes"

    async def add(self):
        command = [sys.executable, "-I", mcp_server.__file__, str(self._notes)]
        await self._hearth.ok("tools", "add", "desk", "--env", f"API_KEY={SECRET}", "--", *command)
        return self

    @property
    def notes(self):
        """The arguments of each call of desk_note that ran."""
        return [json.loads(line) for line in Path(self._notes).read_text().splitlines()] if self._notes.exists() else []
