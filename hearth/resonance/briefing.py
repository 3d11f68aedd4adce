"""What a newcomer, or a new model, should know of a channel. It is read from the records, with no model call."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import zip_longest

from sqlalchemy import text

from hearth.agent.prompt import BYTES_PER_TOKEN
from hearth.governance.policy import Scope
from hearth.memory import axes, vitality
from hearth.memory.recall import Remembered
from hearth.memory.text import one_line
from hearth.resonance import matters, sessions
from hearth.resonance.drift import drift_of
from hearth.storage.database import Queries

SHORT, LONG = 300, 1500  # tokens
DRIFT_OVER = 12  # sessions
SECTIONS = {"loop": "Open loops", "tension": "Tensions", "inquiry": "Inquiries"}
# An SQL condition, so that the reply path can learn in passing that there is nothing to brief on.
HAS_BRIEFING = f"""(
    EXISTS (SELECT FROM entries WHERE channel_id = :channel AND kind = 'session' AND NOT deleted)
    OR EXISTS (SELECT FROM entries m WHERE channel_id = :channel AND {matters.IS_LIVE}))"""
COUNTS = text(f"""
    SELECT (SELECT count(*) FROM entries WHERE channel_id = :channel AND kind = 'session' AND NOT deleted) AS sessions,
           count(*) FILTER (WHERE kind = 'inquiry') AS open_threads,
           count(*) FILTER (WHERE kind = 'tension') AS open_tensions,
           count(*) FILTER (WHERE kind = 'loop') AS open_loops
    FROM entries m WHERE channel_id = :channel AND {matters.IS_LIVE}
""")


@dataclass(frozen=True)
class Line:
    text: str
    entries: tuple[Remembered, ...] = ()  # whose words it has, the one to link first


@dataclass(frozen=True)
class Briefing:
    sections: dict[str, list[Line]]

    @property
    def entries(self) -> list[Remembered]:
        return [entry for lines in self.sections.values() for line in lines for entry in line.entries]

    def __str__(self) -> str:
        return "".join(
            f"{title}:\n" + "".join(f"- {line.text}\n" for line in lines) for title, lines in self.sections.items()
        )


async def briefing(queries: Queries, scope: Scope, now: datetime, tokens: int = LONG) -> Briefing:
    """As text it fits the budget, at three bytes a token. The sections take turns, so that none crowds out another."""
    each, longest = max(2, min(tokens // 200, 20)), max(100, min(tokens // 3, 600))
    recent = await sessions.latest(queries, scope, max(each, DRIFT_OVER))
    live = await matters.listed(queries, scope, which="newest", limit=each, remarks=3)
    # A short one comes with a search, which finds the memories that matter.
    lively = await vitality.standing(queries, scope, now, only_recent=True) if tokens > SHORT else []
    offered = {
        "Recent sessions": [_of_session(one, longest) for one in reversed(recent[-each:])],
        **{
            title: [line_of(one, longest) for one in live if one.entry.kind == kind] for kind, title in SECTIONS.items()
        },
        "Drift": list(_of_drift(recent)),
        "Liveliest memories": [
            Line(_clipped(one.entry.text, longest), (one.entry,)) for one in lively[:each] if one.state == "active"
        ],
    }
    room, taken = tokens * BYTES_PER_TOKEN, {title: list[Line]() for title in offered}
    for turn in zip_longest(*offered.values()):
        for title, line in zip(offered, turn, strict=True):
            if line and (cost := len(line.text.encode()) + 3 + (len(title) + 2) * (not taken[title])) <= room:
                taken[title].append(line)
                room -= cost
    return Briefing({title: lines for title, lines in taken.items() if lines})


async def counts(queries: Queries, scope: Scope) -> dict[str, int | None]:
    return dict((await queries.run(COUNTS, channel=scope.channel_id))[0])


def line_of(matter: matters.Matter, longest: int = 300) -> Line:
    standing, latest = matter.standing, matter.latest
    said = f"{matter.entry.id}{f' ({standing})' * bool(standing)}: {_clipped(matter.entry.text, longest)}"
    if latest is None:
        return Line(said, (matter.entry,))
    lead = "Heading" if matter.entry.kind == "inquiry" else "Latest"
    return Line(f"{said} {lead}: {_clipped(latest.text, longest)}", (matter.entry, latest))


def _of_session(session: sessions.Session, longest: int) -> Line:
    felt = f" (to me: {axes.in_words(session.scores)})" if session.scores else ""
    return Line(f"{session.entry.sent_at:%Y-%m-%d}{felt}: {_clipped(session.entry.text, longest)}", (session.entry,))


def _of_drift(recent: list[sessions.Session]) -> Iterator[Line]:
    drift = drift_of(recent)
    if drift.trend:
        yield Line(f"Over the last {len(drift.sessions)} sessions, {drift.trend}")
    for point in reversed(drift.turning_points[-2:]):
        yield Line(f"A turning point on {point.session.entry.sent_at:%Y-%m-%d}, {point}")


def _clipped(text: str, longest: int) -> str:
    return one_line(text[: 2 * longest], longest)
