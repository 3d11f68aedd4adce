"""The record of what hearth did. Each row is signed as it is written; `chain` links the rows afterwards."""

import hmac
import json
import secrets
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from sqlalchemy import text

from hearth.errors import HearthError
from hearth.events import Channel, Person, Place, Workspace
from hearth.governance.fga.evaluator import Verdict
from hearth.settings import Settings, read_text
from hearth.storage.database import Queries
from hearth.storage.private_files import write_whole

OPERATOR, HEARTH = "hearth:operator", "hearth"  # the actors that policy is not asked about
THE_OPERATOR = Person(OPERATOR, "the operator")
SHORTEST_KEY = 32
SIGNED = "at, action, platform, workspace, channel, thread, actor, message, verdict, detail"

RECORD = text(f"""
    INSERT INTO audit ({SIGNED}, key_id, signature)
    VALUES (:at, :action, :platform, :workspace, :channel, :thread, :actor, :message, :verdict, :detail,
            :key, :signature)
""")


def is_operator(actor: str) -> bool:
    """One who signed in with a company account has their address after the colon."""
    return actor == OPERATOR or actor.startswith(f"{OPERATOR}:")


class Key:
    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()
        self.id = self.sign(b"id").hex()[:12]

    @classmethod
    def read(cls, path: Path) -> Key:
        if len(secret := read_text(path).strip()) < SHORTEST_KEY:
            raise HearthError(f"{path} does not hold an audit key.", "Restore it from a backup.")
        return cls(secret)

    def sign(self, content: bytes) -> bytes:
        return hmac.digest(self._secret, content, "sha256")

    def sign_row(self, at: datetime, fields: Sequence[str | None]) -> bytes:
        return self.sign(json.dumps([at.isoformat(), *fields]).encode())


class Audit:
    def __init__(self, settings: Settings) -> None:
        self.folder = settings.home / "audit"
        self._given_key = settings.audit_key

    @cached_property
    def key(self) -> Key:
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        if self._given_key:
            return Key(self._given_key.get_secret_value())
        if not (path := self.folder / "key").exists():
            with suppress(FileExistsError):  # another process was first
                write_whole(path, secrets.token_hex(32), replace=False)
        return Key.read(path)

    def digest(self, value: object) -> str:
        """Stands for a text in a row. It is keyed, so the text cannot be found by guessing."""
        return self.key.sign(b"digest" + json.dumps(value, sort_keys=True).encode()).hex()[:16]

    async def record(
        self,
        transaction: Queries,
        action: str,
        where: Place | Channel | Workspace | None,
        actor: str,
        message: str | None,
        verdict: Verdict | None = None,
        **detail: object,
    ) -> None:
        """Write it in the transaction that does the deed. `detail` takes ids, counts and digests, never text."""
        channel, thread = (where.channel, where.thread) if isinstance(where, Place) else (where, None)
        workspace = Workspace(channel.platform, channel.workspace) if isinstance(channel, Channel) else channel
        if verdict is None or is_operator(actor):
            outcome = "operator" if is_operator(actor) else "unchecked"
        else:
            outcome = "allowed" if verdict else "denied"
            why = {"path": [str(fact) for fact in verdict.path]} if verdict else {"missing": verdict.missing}
            detail |= {"check": verdict.question.relation, **why}
        fields = {
            "action": action,
            "platform": workspace.platform if workspace else None,
            "workspace": workspace.id if workspace else None,
            "channel": channel.id if isinstance(channel, Channel) else None,
            "thread": thread,
            "actor": actor,
            "message": message,
            "verdict": outcome,
            "detail": json.dumps(detail),
        }
        at = datetime.now(UTC)
        signature = self.key.sign_row(at, list(fields.values()))
        await transaction.run(RECORD, at=at, **fields, key=self.key.id, signature=signature)
