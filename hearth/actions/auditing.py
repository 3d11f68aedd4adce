"""The audit log, as far as one caller may read it."""

import statistics
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from hearth.actions.caller import Caller, Room
from hearth.actions.granting import person_called
from hearth.errors import Missing
from hearth.governance import chain, trail
from hearth.governance.audit import HEARTH, OPERATOR, Key, is_operator
from hearth.governance.trail import Filter, Line
from hearth.memory import recall
from hearth.memory.recall import Remembered

MOST_COUNTED, MOST_TIMED = 10_000, 500
ANSWERS = ["answered", "quoted", "caught_up", "withheld", "failed"]  # the outcomes of all but commands
EVIDENCE = ("cited", "shown", "dropped")
Seen = tuple[Room, Remembered]


@dataclass(frozen=True)
class Story:
    """A row, with what the caller may read of the entries that it names."""

    line: Line
    room: Room | None
    trigger: Remembered | None
    evidence: dict[str, list[Seen | None]]
    beside: list[Line]  # the other rows about the same message


@dataclass(frozen=True)
class Activity:
    answers: int
    refusals: int
    failures: int  # among those that were timed
    timed: int
    median: float | None
    slow: float | None  # the 95th percentile


async def actor_called(caller: Caller, name: str) -> str:
    """As the log names them."""
    if name == HEARTH or is_operator(name):
        return name
    return OPERATOR if name == "operator" else await person_called(caller, name)


async def _theirs(caller: Caller, wanted: Filter) -> Filter:
    await caller.require_oversight("can_read_audit")
    return replace(wanted, workspace=caller.workspace.id) if caller.workspace else wanted


async def page(
    caller: Caller, wanted: Filter, limit: int, *, before: int | None = None, after: int | None = None
) -> list[Line]:
    return await trail.page(caller.database, await _theirs(caller, wanted), limit, before=before, after=after)


async def of_room(room: Room, wanted: Filter, limit: int, before: int | None) -> list[Line]:
    await room.require("can_read_audit")
    wanted = replace(wanted, channel=room.channel.id, workspace=room.channel.workspace)
    return await trail.page(room.database, wanted, limit, before=before)


async def export(caller: Caller, wanted: Filter) -> AsyncIterator[Line]:
    """Up to now, so that it ends however busy hearth is."""
    wanted = replace(await _theirs(caller, wanted), until=wanted.until or datetime.now(UTC))
    await caller.record(caller.database, "audit.export", await caller.oversees("can_read_audit"))
    return trail.lines(caller.database, wanted)


async def story(caller: Caller, number: int) -> Story:
    if not (found := await page(caller, Filter(number=number), 1)):
        raise Missing("The audit log has no such row.")
    [line] = found
    here = await caller.directory.find(line["platform"], line["channel"]) if line["channel"] else None
    room = next(iter(await caller.enter([here] if here else [])), None)
    names = {kind: [name for name in line.get(kind) or [] if isinstance(name, str)] for kind in EVIDENCE}
    names["shown"] = [name for name in names["shown"] if name not in names["cited"]]
    seen = (
        await _seen(room, [line["message"] or "", *(name for each in names.values() for name in each)]) if room else {}
    )
    at, minutes = datetime.fromisoformat(line["at"]), timedelta(minutes=10)
    nearby = Filter(at - minutes, at + timedelta(microseconds=1), line["channel"])
    beside = await page(caller, nearby, 200) if line["channel"] and line["message"] else []
    return Story(
        line,
        room,
        seen[line["message"]][1] if line["message"] in seen else None,
        {kind: [seen.get(name) for name in each] for kind, each in names.items()},
        [one for one in reversed(beside) if one["message"] == line["message"] and one["id"] != number],
    )


async def _seen(room: Room, names: list[str]) -> dict[str, Seen]:
    """An entry of another channel is named CHANNEL/ID."""
    found = {entry.id: (room, entry) for entry in await recall.by_id(room.database, room.scope, names)}
    others = [name.partition("/")[::2] for name in names if name not in found and "/" in name]
    for channel_id in {channel_id for channel_id, _ in others if channel_id}:
        for there in await room.caller.enter(await room.caller.directory.for_operator(channel_id)):
            ids = [entry_id for one, entry_id in others if one == channel_id]
            entries = await recall.by_id(room.database, there.scope, ids)
            found |= {f"{channel_id}/{entry.id}": (there, entry) for entry in entries}
    return found


async def activity(caller: Caller, span: timedelta) -> Activity:
    replies = await _theirs(caller, Filter(since=datetime.now(UTC) - span, action="reply"))
    replies = replace(replies, exactly=True, outcomes=ANSWERS)
    latest = await trail.page(caller.database, replies, MOST_TIMED)
    seconds = sorted(line["seconds"] for line in latest if "seconds" in line)
    return Activity(
        await trail.count(caller.database, replies, MOST_COUNTED),
        await trail.count(caller.database, replace(replies, action="refusal", outcomes=None), MOST_COUNTED),
        sum(line.get("outcome") == "failed" for line in latest),
        len(latest),
        statistics.median(seconds) if seconds else None,
        seconds[int(0.95 * len(seconds))] if seconds else None,
    )


async def verify(
    caller: Caller,
    keys: Iterable[Key] = (),
    checkpoints: Sequence[chain.Checkpoint] = (),
    progress: Callable[[int], None] = lambda _: None,
) -> tuple[chain.Report, int]:
    """The chain runs through every workspace. Also return how many checkpoints there were to hold it to."""
    await caller.require_oversight("can_read_audit")
    audit = caller.governance.audit
    checkpoints = [*chain.saved_checkpoints(audit), *checkpoints]
    own = [path for path in [audit.folder / "key"] if path.exists()]  # in use until HEARTH_AUDIT_KEY was set
    report = await chain.verify(caller.database, [audit.key, *map(Key.read, own), *keys], checkpoints, progress)
    return report, len(checkpoints)


def in_words(report: chain.Report, checkpoints: int) -> str:
    tail = "" if checkpoints or not report.rows else " There is no checkpoint, so a cut-off tail would not show."
    return report.problem or f"All {report.rows:,} rows are as they were written, and in order.{tail}"
