"""A channel's instructions and tone, as its admins set them."""

from typing import Literal

from sqlalchemy import text

from hearth.errors import HearthError
from hearth.governance.policy import Scope
from hearth.memory.text import redacted
from hearth.storage.database import Queries

Aspect = Literal["instructions", "tone"]
LONGEST = {"instructions": 4000, "tone": 300}  # characters

GET = text("SELECT instructions, tone FROM channels WHERE id = :channel")
SET = {aspect: text(f"UPDATE channels SET {aspect} = :value WHERE id = :channel") for aspect in LONGEST}
# An SQL expression: both, as the model is given them.
FOR_THE_MODEL = """(
    SELECT concat(E'\\nThis channel''s admins have these instructions for you:\\n' || instructions,
                  E'\\nYour tone: ' || tone)
    FROM channels WHERE id = :channel)"""
AS_ONE_TEXT = text(f"SELECT {FOR_THE_MODEL}")


def cleaned(aspect: Aspect, value: str) -> str | None:
    """None for a value that clears it."""
    if len(value) > LONGEST[aspect]:
        raise HearthError(f"A channel's {aspect} can have up to {LONGEST[aspect]:,} characters.", "Shorten the text.")
    return None if value.strip(" .").casefold() in ("", "none") else redacted(value.strip())


async def get(queries: Queries, scope: Scope) -> dict[str, str | None]:
    return dict((await queries.run(GET, channel=scope.channel_id))[0])


async def for_the_model(queries: Queries, scope: Scope) -> str:
    return str((await queries.run(AS_ONE_TEXT, channel=scope.channel_id))[0][0])


async def set_to(queries: Queries, scope: Scope, aspect: Aspect, value: str | None) -> None:
    await queries.run(SET[aspect], channel=scope.channel_id, value=value)
