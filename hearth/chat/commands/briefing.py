"""`what's open?`, `brief me`, reflections, and the commands that close a session or change what is open."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from hearth.agent.answer import Answer
from hearth.agent.citations import Sources
from hearth.chat.commands.grammar import Command
from hearth.chat.markup import escape
from hearth.chat.turn import Turn
from hearth.dreaming.digesting import latest_reflection
from hearth.errors import HearthError
from hearth.memory import recall, store
from hearth.resonance import matters, sessions
from hearth.resonance.briefing import SECTIONS, Briefing, briefing, line_of
from hearth.resonance.matters import LONGEST, Occasion, Update
from hearth.storage.database import Database, Queries

MOST_OF_A_KIND = 20
HOW = "_Say `mark ID done` or `resolved`, or `perspective on ID: …`._"
SWITCHED = {
    "on": "Resonance is on here. It records how the work went from my own side, and nothing about anyone.",
    "off": "Resonance is off here. `delete resonance` also removes what I have recorded.",
    "delete": "Resonance is off here, and every score is deleted.",
}


async def run(database: Database, turn: Turn, command: Command) -> Answer | None:
    match command:
        case Command("whats_open"):
            return await _whats_open(database, turn)
        case Command("brief"):
            return await _brief(database, turn)
        case Command("reflection", period):
            return await reflection(database, turn, period)
        case Command("close_session"):
            return await _close(database, turn)
        case Command("mark" | "perspective" as verb, words):
            return await _remark(database, turn, words, is_status=verb == "mark")
        case Command("resonance", words):
            return await _switch(turn, next(word for word in ("delete", "off", "on") if word in words.lower().split()))
    return None


def _shown(package: Briefing, sources: Sources) -> str:
    lines = []
    for title, section in package.sections.items():
        lines.append(f"\n**{title}**")
        for line in section:
            link = f" [m{sources.add(line.entries[0])}]" if line.entries and line.entries[0].origin else ""
            lines.append(f"- {escape(line.text)}{link}")
    for entry in package.entries:
        sources.consult(entry)
    return "\n".join(lines)


async def _whats_open(database: Database, turn: Turn) -> Answer:
    live, sources = await matters.listed(database, turn.duty.scope, limit=MOST_OF_A_KIND + 1, remarks=3), Sources()
    found = {title: [line_of(one) for one in live if one.entry.kind == kind] for kind, title in SECTIONS.items()}
    package = Briefing({title: lines[:MOST_OF_A_KIND] for title, lines in found.items() if lines})
    more = [f"_Those are the oldest {MOST_OF_A_KIND} of each._"] * any(
        len(lines) > MOST_OF_A_KIND for lines in found.values()
    )
    return Answer(
        _shown(package, sources) or "Nothing is open here.", "listed", sources, notes=[*more, HOW] * bool(live)
    )


async def _brief(database: Database, turn: Turn) -> Answer:
    scope = turn.duty.scope
    summaries, package = (
        await recall.by_id(database, scope, [recall.SUMMARY_ID]),
        await briefing(database, scope, datetime.now(UTC)),
    )
    sources = Sources(summaries)
    said = "\n".join([*(one.text for one in summaries), _shown(package, sources)]).strip()
    return Answer(
        said or "I have nothing to brief you on yet. `catch me up` summarises the last day.", "briefed", sources
    )


async def reflection(database: Database, turn: Turn, period: str) -> Answer:
    if (entry := await latest_reflection(database, turn.duty.scope, period.lower())) is None:
        return Answer(
            f"There is no {period.lower()} reflection yet. I write them overnight, if enough was said.", "reflected"
        )
    return Answer(escape(entry.text) + " [m1]" * bool(entry.origin), "reflected", Sources([entry]))


async def _close(database: Database, turn: Turn) -> Answer:
    await turn.require("can_write", turn.duty.scope.memory)
    if (session := await sessions.open_in(database, turn.duty.scope, turn.duty.place.thread or "")) is None:
        return Answer("No session is open here.", "refused")
    if session.turns < sessions.WORTH_A_CALL:
        return Answer(
            "One question and its answer leave nothing to record.",
            "closed",
            effect=partial(sessions.end, session=session),
        )
    said = "I am closing this session. `brief me` will show what I made of it."
    return Answer(said, "closed", effect=partial(sessions.set_due, session=session, at=datetime.now(UTC)))


async def _remark(database: Database, turn: Turn, words: str, *, is_status: bool) -> Answer:
    await turn.require("can_write", turn.duty.scope.memory)
    asked, (name, rest) = turn.duty.question, re.split(r"(?i)`?(?:\s*:\s*| (?:as )?)", words, maxsplit=1)
    if (matter := await matters.get(database, turn.duty.scope, name)) is None:
        return Answer(f"There is no {escape(name)} here. `what's open?` lists them.", "refused")
    if len(rest) > LONGEST:
        return Answer(f"That is more than {LONGEST:,} characters.", "refused")
    status = "resolved" if rest.lower() == "done" and matter.entry.kind != "loop" else rest.lower()
    update = Update.model_validate(
        {"kind": matter.entry.kind, "id": name, **({"status": status} if is_status else {"remark": rest})}
    )
    try:
        entries = matters.entries_for([(update, [asked])], [matter], Occasion(asked.speaker, datetime.now(UTC)))
    except HearthError as error:
        return Answer(str(error), "refused")
    prepared = await store.prepare(turn.directory, turn.duty.scope, entries)
    answer = Answer(
        f"Noted on {escape(matter.entry.id)}.",
        "matter.update",
        Sources([matter.entry]),
        detail={"matter": matter.entry.id},
    )
    return replace(answer, effect=partial(store.save, scope=turn.duty.scope, prepared=prepared))


async def _switch(turn: Turn, action: str) -> Answer:
    """Any member may turn it off."""
    if turn.duty.place.channel.kind == "direct":
        return Answer("Resonance is always off in a direct message.", "refused")
    await turn.require_role("can_stop_task" if action == "off" else "can_manage")

    async def save(transaction: Queries) -> None:
        await sessions.switch_resonance(transaction, turn.duty.scope, action)

    return Answer(SWITCHED[action], f"resonance.{action}", effect=save)
