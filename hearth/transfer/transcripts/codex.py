"""Reads a Codex rollout: one JSON object in the earliest versions, then bare lines, and now lines in envelopes."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from itertools import chain

from hearth.archive import Archive, BadRecord
from hearth.events import Person
from hearth.transfer.records import moment_of
from hearth.transfer.transcripts.session import YOU, Line, Session, Turn, tags, texts_in, without_elements

CODEX = Person("transcripts:codex", "Codex", is_bot=True)
# What Codex adds in the user's name is a part of its own, and its tags keep changing.
INJECTED = tags(r"[a-z]+_[a-z_]+|skill|permissions instructions|INSTRUCTIONS")
IMAGE_TAG = re.compile("</?image(?: [^<>]*)?>")
BOILERPLATE = (
    "# AGENTS.md instructions",
    "Another language model started to solve this problem",
    "You were originally given instructions from a user",
    "Warning: apply_patch was requested",
    "Warning: The maximum number of unified exec",
)
CITATIONS = tags("oai-mem-citation")
AFTER_EDITOR_CONTEXT = re.compile("^## My request(?: for Codex)?:", re.MULTILINE)
FOLDER = re.compile("<environment_context>.*?(?:<cwd>|Current working directory: )([^<\n]+)", re.DOTALL)
PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)", re.MULTILINE)
FAILED = re.compile(
    r'"exit_code": ?-?[1-9]|^(?:Exit code:|Process exited with code) -?[1-9]'
    r"|\A(?:apply_patch verification failed|(?:patch|exec command) rejected|aborted)",
    re.MULTILINE,
)


class CodexSession(Session):
    SIGN = re.compile(rb'"type" ?: ?"(?:session_meta|response_item)"|"record_type" ?: ?"state"')
    BULK = re.compile(rb'"type" ?: ?"(?:event_msg|compacted|reasoning|\w+_output|image_generation_call)"')

    def __init__(self) -> None:
        super().__init__()
        self._origin = ""
        self._began: datetime | None = None
        self._messages = 0
        self._is_subagent = False

    def _turns(self, archive: Archive, name: str) -> Iterator[Turn | None]:
        if name.endswith(".json"):
            return chain(*(archive.records(name, part, self.turn_in) for part in ("session", "items.item")))
        return super()._turns(archive, name)

    def turn_in(self, line: Line) -> Turn | None:
        kind = line.get("type")
        item = line["payload"] if kind in ("session_meta", "response_item") else line
        if kind == "session_meta" or (kind is None and "id" in line):
            self._begin(item)
        elif self._is_subagent:
            return None
        elif item.get("type") == "message":  # the `event_msg` that repeats it is passed over
            return self._message(line, item)
        elif item.get("type") in ("function_call", "custom_tool_call", "local_shell_call"):
            self._call(item)
        elif item.get("type") in ("function_call_output", "custom_tool_call_output") and _failed(item.get("output")):
            self.note_failure(str(item.get("call_id")))
        return None

    def _begin(self, about: Line) -> None:
        """A fork has its own heading, then its ancestors' and a copy of their turns with new times."""
        if not self._messages:
            self._origin = str(about.get("forked_from_id") or about["id"])
        if self._began is None:
            self.folder = str(about.get("cwd") or "")
            self._is_subagent = isinstance(source := about.get("source"), dict) and "subagent" in source
            self._began = moment_of(about, "timestamp")

    def _message(self, line: Line, item: Line) -> Turn | None:
        if item["role"] not in ("user", "assistant"):
            return None
        self._messages += 1
        parts = texts_in(item["content"], "input_text", "output_text", "text")
        if item["role"] == "assistant":
            speaker, text = CODEX, without_elements(CITATIONS, "\n".join(parts)).strip()
        else:
            speaker, text = YOU, "\n".join(filter(None, map(self._typed, parts)))
        if not (sent_at := moment_of(line, "timestamp") if "timestamp" in line else self._began):
            raise BadRecord("it has no `timestamp`, and nor has the session")
        # Messages have no ids, and a fork changes their times.
        return Turn(f"codex {self._origin} {self._messages} {text}", speaker, text, sent_at) if text else None

    def _typed(self, part: str) -> str:
        part = part.strip()
        if not self.folder and (found := FOLDER.match(part)):
            self.folder = found[1].strip()
        if part.startswith(BOILERPLATE) or IMAGE_TAG.fullmatch(part) or not without_elements(INJECTED, part).strip():
            return ""
        return AFTER_EDITOR_CONTEXT.split(part, maxsplit=1)[-1].strip()

    def _call(self, item: Line) -> None:
        try:
            given = json.loads(item["arguments"]) if "arguments" in item else item.get("action") or item
            command = given.get("command") or given.get("cmd") or given.get("input") or ""
        except ValueError, AttributeError:  # the model's mistake, and no fault of the file
            return
        call, command = str(item.get("call_id")), str(command[-1] if isinstance(command, list) else command)
        for path in (paths := PATCHED.findall(command)):
            self.note_edit(call, path.strip())
        if not paths:
            self.note_command(call, command)


def _failed(output: object) -> bool:
    return isinstance(output, str) and bool(FAILED.search(output[:300]) or FAILED.search(output[-100:]))
