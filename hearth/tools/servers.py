"""The operator's file of MCP servers, in the `mcpServers` form that other clients use."""

import json
import os
import re
from itertools import pairwise
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from hearth.errors import HearthError
from hearth.memory.text import redacted
from hearth.settings import Settings, read_text
from hearth.storage.private_files import write_whole

WEB = "web"  # the server that the built-in tools count as being on
SHORTEST_SECRET = 6  # shorter values, such as "true" or a port, would be cut out of every result
FORM = 'Write {"mcpServers": {"NAME": {"command": "...", "args": [...]}}}, or a "url" in place of the command.'
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_SECRET_OPTION = re.compile(r"key|token|secret|password|auth", re.IGNORECASE)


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
    disabled: bool = False

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("it needs either a command or a url")
        if self.url and not self.url.lower().startswith(("http://", "https://", "${")):
            raise ValueError("its url should start with http:// or https://")
        return self

    def expanded(self) -> "Server":
        """With each ${NAME} replaced from hearth's own environment."""

        def value(found: re.Match[str]) -> str:
            if (given := os.environ.get(found[1], found[2])) is None:
                raise HearthError(f"The server needs {found[1]}, which is not set.", "Set it in .env.")
            return json.dumps(given)[1:-1]

        return Server.model_validate_json(_VARIABLE.sub(value, self.model_dump_json()))

    def without_secrets(self, text: str) -> str:
        """A server may echo what it was given, in a result, an error or a description."""
        for secret in sorted(self._secrets(), key=len, reverse=True):
            for spelling in {secret, json.dumps(secret)[1:-1], quote(secret, safe="")}:
                text = text.replace(spelling, "[redacted]")
        return redacted(text)

    def _secrets(self) -> set[str]:
        full = self.expanded()
        found = {os.environ.get(name, "") for name, _ in _VARIABLE.findall(self.model_dump_json())}
        found |= {*full.env.values(), *(value.split(" ", 1)[-1] for value in full.headers.values())}
        words = [part for argument in full.args for part in re.split(r"(?<=\w)=", argument, maxsplit=1)]
        for option, word in pairwise(words):
            if _SECRET_OPTION.search(option) and "/" not in option:
                found.add(word)
        for url in [full.url or "", *full.args, *full.env.values()]:
            found |= {
                form for password in re.findall(r"://[^/:@]*:([^/@]+)@", url) for form in (password, unquote(password))
            }
        found |= {full.url or "", *(value for _, value in parse_qsl(urlsplit(full.url or "").query))}
        return {secret for secret in found if len(secret) >= SHORTEST_SECRET}


def path_of(settings: Settings) -> Path:
    return settings.mcp_config or settings.home / "mcp.json"


def configured(settings: Settings) -> dict[str, Server]:
    path = path_of(settings)
    servers = read(path) if settings.mcp_config or path.exists() else {}
    return {name: server for name, server in servers.items() if not server.disabled}


def read(path: Path) -> dict[str, Server]:
    return {name: checked(name, fields, f"In {path}, t") for name, fields in _document(path)["mcpServers"].items()}


def checked(name: str, fields: object, lead: str = "T") -> Server:
    if name == WEB or not (name.strip() and name.isprintable() and len(name) <= 40):
        raise HearthError(f"{lead}he server name {name!r} cannot be used.", f"Use up to 40 characters, and not {WEB}.")
    try:
        return Server.model_validate(fields)
    except ValidationError as error:
        [fault, *_] = error.errors()
        cause = " ".join(
            [*map(str, fault["loc"][:1]), fault["msg"].removeprefix("Value error, ").removeprefix("Input ")]
        )
        raise HearthError(f"{lead}he server {name} is not valid: {cause}.", FORM) from None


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
