"""The record of what hearth did."""

import json

from sqlalchemy import text

from hearth.events import Channel
from hearth.storage.database import Queries

RECORD = text("""
    INSERT INTO audit (action, platform, workspace, channel, actor, message, detail)
    VALUES (:action, :platform, :workspace, :channel, :actor, :message, :detail)
""")


async def record(
    transaction: Queries, action: str, channel: Channel | None, actor: str, message: str | None, **detail: object
) -> None:
    """Write it in the transaction that does the deed. `detail` takes ids, counts and digests, never message text."""
    await transaction.run(
        RECORD,
        action=action,
        platform=channel and channel.platform,
        workspace=channel and channel.workspace,
        channel=channel and channel.id,
        actor=actor,
        message=message,
        detail=json.dumps(detail),
    )
