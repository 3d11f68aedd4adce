"""The operator's file of MCP servers, in the `mcpServers` form that other clients use."""

import json
import os
import re
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, unquote

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from hearth.errors import HearthError
from hearth.memory.text import redacted
from hearth.settings import Settings, http_url, read_text
from hearth.storage.private_files import write_whole

WEB = "web"  # the server that the built-in tools count as being on
SHORTEST_SECRET = 6  # shorter values, such as "true" or a port, would be cut out of every result
FORM = 'Write {"mcpServers": {"NAME": {"command": "...", "args": [...]}}}, or a "url" in place of the command.'
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_SECRET_NAME = r"key|token|secret|pass|pwd|auth|credential"
# --token X, api_key=X, "Authorization": "Bearer X"
_NAMED_SECRET = re.compile(
    rf"""(?:(?<!\S)-[\w-]*(?:{_SECRET_NAME})[\w-]* |(?:{_SECRET_NAME})[\w-]*["']? ?[:=] ?["']?)"""
    r"""(?:(?:Bearer|Basic|Token) )?([^\s"'&;,]+)""",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/@]+)@")


class Server(BaseModel):
    """Other clients' own fields, such as a list of tools to approve, are ignored."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    type: str | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("it needs either a command or a url")
        try:
            if self.url and "${" not in self.url:
                http_url(self.url)
        except ValueError:
            raise ValueError("its url should be one that starts with http:// or https://") from None
        return self

    def expanded(self) -> Server:
        """With each ${NAME} replaced from hearth's own environment."""

        def value(found: re.Match[str]) -> str:
            if (given := os.environ.get(found[1], found[2])) is None:
                raise HearthError(f"The server needs {found[1]}, which is not set.", "Set it in .env.")
            return json.dumps(given)[1:-1]

        return _validated(
            json.loads(_VARIABLE.sub(value, self.model_dump_json())), "With its variables filled in, the server"
        )

    def without_secrets(self, text: str) -> str:
        """A server may echo what it was given, in a result, an error or a description."""
        for secret in sorted(self._secrets(), key=len, reverse=True):
            for spelling in {secret, json.dumps(secret)[1:-1], quote(secret, safe="")}:
                text = text.replace(spelling, "[redacted]")
        return redacted(text)

    def _secrets(self) -> set[str]:
        full = self.expanded()
        found = {os.environ.get(name, "") for name, _ in _VARIABLE.findall(self.model_dump_json())}
        found |= {value.split(" ", 1)[-1] for value in full.headers.values()}
        # A plain word or a folder under a harmless name, as in NODE_ENV=production, would be cut out of every result.
        found |= {
            value
            for name, value in full.env.items()
            if re.search(_SECRET_NAME, name, re.IGNORECASE) or not re.fullmatch(r"[a-z]{1,15}|[~/][\w./-]*", value)
        }
        written = " ".join([*full.args, full.url or "", *full.env.values()])
        found |= {*_NAMED_SECRET.findall(written), *_URL_PASSWORD.findall(written)}
        for url in re.findall(r"https?://\S+", written):
            found |= {part for part in re.split(r"[/?&=#]", url)[3:] if len(part) >= 16 and not part.isalpha()}
        return {form for secret in found for form in (secret, unquote(secret)) if len(form) >= SHORTEST_SECRET}


def path_of(settings: Settings) -> Path:
    return settings.mcp_config or settings.home / "mcp.json"


def listed(settings: Settings) -> dict[str, object]:
    """Each entry as it is written. They are checked one by one, so that a faulty one spoils no other."""
    path = path_of(settings)
    return entries_in(path) if settings.mcp_config or path.exists() else {}


def entries_in(path: Path) -> dict[str, object]:
    return dict(_document(path)["mcpServers"])


def enabled(entries: dict[str, object]) -> dict[str, object]:
    return {name: one for name, one in entries.items() if not (isinstance(one, dict) and one.get("disabled"))}


def checked(name: str, fields: object) -> Server:
    if name == WEB or not (name.strip() and name.isprintable() and len(name) <= 40):
        raise HearthError(f"The server name {name!r} cannot be used.", f"Use up to 40 characters, and not {WEB}.")
    return _validated(fields, f"The server {name}")


def _validated(fields: object, subject: str) -> Server:
    try:
        return Server.model_validate(fields)
    except ValidationError as error:
        [fault, *_] = error.errors()
        reason = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
        raise HearthError(f"{subject} is not valid: {' '.join([*map(str, fault['loc'][:1]), reason])}.", FORM) from None


def save(settings: Settings, name: str, server: Server | None) -> None:
    """None removes it. All else in the file is kept."""
    path = path_of(settings)
    document = _document(path) if path.exists() else {"mcpServers": {}}
    document["mcpServers"].pop(name, None)
    document["mcpServers"] |= {name: server.model_dump(exclude_defaults=True)} if server else {}
    write_whole(path, json.dumps(document, indent=2) + "\n")


def _document(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise HearthError(f"{path} is not valid JSON at line {error.lineno}: {error.msg}.", FORM) from None
    if not isinstance(document, dict) or not isinstance(document.get("mcpServers"), dict):
        raise HearthError(f"{path} has no mcpServers.", FORM)
    return document
