"""Reads a Claude Code transcript: a line for each message, or each block of one, among lines of bookkeeping."""

import re
from typing import Any

from hearth.events import Person
from hearth.transfer.records import moment_of
from hearth.transfer.transcripts.session import YOU, Line, Session, Turn, tags, texts_in, without_elements

CLAUDE = Person("transcripts:claude", "Claude", is_bot=True)
NOT_SAID = ("isSidechain", "isMeta", "isCompactSummary", "isVisibleInTranscriptOnly", "isApiErrorMessage")
EDITORS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
INJECTED = tags(
    r"system-reminder|ide_\w+|local-command-\w+|command-\w+|bash-\w+|[\w-]+-hook|[\w-]+-notification"
    "|teammate-message|cross-session-message"
)
# Older versions do not flag these.
BOILERPLATE = (
    "[Request interrupted by user",
    "Caveat: The messages below were generated",
    "This session is being continued from a previous conversation",
)
COMMAND_PART = re.compile("<command-(name|args)>([^<]*+(?:<(?!/?command-)[^<]*+)*+)</command-")


class ClaudeSession(Session):
    SIGN = re.compile(
        rb'"(?:parentUuid|leafUuid)" ?:|"type" ?: ?"(?:file-history-snapshot|queue-operation|permission-mode)"'
    )
    BULK = re.compile(rb'"type" ?: ?"(?:tool_result|progress|file-history-snapshot)"|"isSidechain" ?: ?true')

    def turn_in(self, line: Line) -> Turn | None:
        if any(map(line.get, NOT_SAID)):
            return None
        self.folder = self.folder or str(line.get("cwd") or "")  # later lines follow the agent's `cd`
        kind = line["type"]
        if kind == "assistant" and line["message"].get("model") != "<synthetic>":
            speaker, text = CLAUDE, self._reply(line["message"]["content"])
        elif kind == "user":
            speaker, text = YOU, self._prompt(line, line["message"]["content"])
        elif kind == "attachment" and line["attachment"]["type"] == "queued_command":  # typed while the agent worked
            speaker, text = YOU, self._prompt(line["attachment"], line["attachment"]["prompt"])
        else:
            return None
        if not text:
            return None
        # A resumed session repeats earlier lines with their ids. A fork gives them new ones, and names the old.
        key = (line.get("forkedFrom") or {}).get("messageUuid") or line["uuid"]
        return Turn(f"claude {key}", speaker, text, moment_of(line, "timestamp"))

    def _reply(self, content: Any) -> str:
        for call in _blocks(content, "tool_use"):
            given = call["input"]
            if call["name"] in EDITORS and (path := given.get("file_path") or given.get("notebook_path")):
                self.note_edit(call["id"], path)
            elif call["name"] == "Bash":
                self.note_command(call["id"], str(given.get("command")))
        return "\n".join(texts_in(content, "text")).strip().removeprefix("(no content)")

    def _prompt(self, holder: Line, content: Any) -> str:
        for result in _blocks(content, "tool_result"):
            if result.get("is_error"):
                self.note_failure(result["tool_use_id"])
        if holder.get("isMeta") or (holder.get("origin") or {}).get("kind", "human") != "human":
            return ""
        return "\n".join(filter(None, map(_typed, texts_in(content, "text"))))


def _blocks(content: Any, kind: str) -> list[Line]:
    return [] if isinstance(content, str) else [block for block in content if block["type"] == kind]


def _typed(text: str) -> str:
    command = dict(COMMAND_PART.findall(text))
    if len(command.get("args", "").split()) > 1:  # a request in words, and not a setting such as `/model opus`
        return f"{command.get('name', '')} {command['args']}".strip()
    text = without_elements(INJECTED, text).strip()
    return "" if text.startswith(BOILERPLATE) else text
