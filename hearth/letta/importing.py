"""Turns a Letta agent's blocks and passages into memories."""

from collections import Counter
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from semantic_text_splitter import TextSplitter
from sqlalchemy import text

from hearth.actions import projects
from hearth.actions.caller import Operator, Room
from hearth.actions.remembering import LONGEST_TAG, MOST_TAGS, tidy_tags
from hearth.errors import Conflict
from hearth.events import Person
from hearth.governance.fga.evaluator import Verdict
from hearth.memory import memories, store
from hearth.memory.directory import LOCAL, PROJECT, only_one
from hearth.memory.store import Entry
from hearth.memory.text import one_line, redacted
from hearth.transfer.projects import LONGEST_NAME, is_unshared

if TYPE_CHECKING:
    from hearth.letta.server import Agent, Item, Server

AT_ONCE = 100
OUTCOMES = ("added", "changed", "unchanged", "forgotten", "mirrored")

LAST_HOME = text("SELECT channel_id FROM letta_imports WHERE agent_id = :agent ORDER BY imported_at DESC LIMIT 1")
ONE_AT_A_TIME = text("SELECT pg_advisory_xact_lock(hashtext('hearth'), hashtext('letta'))")
KNOWN = text("""
    SELECT source_id, digest, memory_ids, EXISTS (
        SELECT FROM entries WHERE channel_id = :channel AND external_id = ANY(memory_ids) AND deleted) AS is_forgotten
    FROM letta_imports WHERE channel_id = :channel AND (source_id = ANY(:sources) OR digest = ANY(:digests))
""")
NOTE = text("""
    INSERT INTO letta_imports VALUES (:channel, :source, :agent, :digest, :ids)
    ON CONFLICT (channel_id, source_id) DO UPDATE
    SET agent_id = :agent, digest = :digest, memory_ids = :ids, imported_at = now()
""")


async def project_for(operator: Operator, agent: Agent, name: str | None) -> Room:
    """With no name: where the agent's memory went before, or else a project named for it."""
    if name is None and (before := await operator.database.run(LAST_HOME, agent=agent.id)):
        return (await operator.rooms(before[0]))[before[0].channel_id]
    title = name or one_line(f"letta-{agent.name.replace(':', ' ')}", LONGEST_NAME)
    if not (found := await operator.directory.for_operator(title)):
        return await projects.create(operator, title, "Imported from a Letta agent.")
    [room] = await operator.enter([only_one(title, found)])
    # A member or a token could have given their own project that name.
    is_the_operators = (room.channel.platform, room.channel.workspace) == (PROJECT, LOCAL)
    if not (is_the_operators if name else await is_unshared(operator.database, room.channel, room.scope)):
        raise Conflict(f"Other people may read {title}.", "Use --channel to import into it, or --project another name.")
    return room


async def import_agent(room: Room, server: Server, agent: Agent) -> Counter[str]:
    """Count its blocks and passages by their outcomes. Each batch commits, so a second run carries on."""
    verdict, counts, batch = await room.require("can_write"), Counter[str](), []
    async for item in server.memory_of(agent):
        if item.mark:
            counts["mirrored"] += 1
        else:
            batch.append(item)
        if len(batch) == AT_ONCE:
            counts += await _save(room, verdict, agent, batch)
            batch = []
    return counts + await _save(room, verdict, agent, batch)


async def _save(room: Room, verdict: Verdict, agent: Agent, items: list[Item]) -> Counter[str]:
    scope, directory, counts = room.scope, room.caller.directory, Counter[str]()
    digests = {item.id: room.caller.governance.audit.digest(item.text) for item in items}
    entries = {item.id: _entries(agent, item) for item in items}
    prepared = {source: await store.prepare(directory, scope, parts) for source, parts in entries.items()}
    async with room.database.transaction() as transaction:
        await transaction.run(ONE_AT_A_TIME)
        rows = await transaction.run(KNOWN, channel=scope.channel_id, sources=[*digests], digests=[*digests.values()])
        known = {row.source_id: row for row in rows}
        # Forgotten words could move to another part of a block, or come back under a new id.
        barred = {name for row in rows if row.is_forgotten for name in (row.source_id, row.digest)}
        for source, digest in digests.items():
            old, ids = known.get(source), [entry.id for entry in entries[source]]
            if barred & {source, digest}:
                counts["forgotten"] += 1
            elif old and old.digest == digest:
                counts["unchanged"] += 1
            elif ids and not await store.save(transaction, scope, prepared[source]):
                counts["forgotten"] += 1  # with all that the agent said
            elif old or ids:
                for surplus in old.memory_ids[len(ids) :] if old else ():
                    await store.retire(transaction, scope, surplus)
                await transaction.run(
                    NOTE, channel=scope.channel_id, source=source, agent=agent.id, digest=digest, ids=ids
                )
                counts["changed" if old else "added"] += 1
        await room.record(transaction, "letta.import", verdict, None, agent=agent.id, **counts)
    return counts


def _entries(agent: Agent, item: Item) -> list[Entry]:
    """The agent is their author, and a bot: a model wrote them."""
    author, now = Person(f"letta:{agent.id}", agent.name, is_bot=True), datetime.now(UTC)
    tags = tuple(tag[:LONGEST_TAG] for tag in tidy_tags(["letta", *item.tags])[:MOST_TAGS])
    parts = TextSplitter(memories.LONGEST_MEMORY).chunks(redacted(item.text))  # first, or a cut could hide a key
    return [
        Entry(
            memories.id_for(f"letta {item.id} {number}"),
            author,
            part,
            min(item.at, now),
            "memory",
            edited_at=now,
            title=memories.category_of(part),
            tags=tags,
        )
        for number, part in enumerate(parts)
    ]
