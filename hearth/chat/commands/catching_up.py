"""`catch me up`, on a thread or on the channel since a given time."""

import re
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from typing import TYPE_CHECKING

from hearth.agent.answer import Answer
from hearth.chat.turn import Turn
from hearth.memory import recall
from hearth.memory.dates import COUNT, count_of, periods_in
from hearth.storage.database import Database

if TYPE_CHECKING:
    from hearth.agent.writer import Writer

MOST_MESSAGES, MOST_CALLS, QUOTED = 600, 5, 8
BEGINNING = datetime.min.replace(tzinfo=UTC) + timedelta(days=1)
_HOURS = re.compile(rf"\b(?:{COUNT} ?)?(?P<unit>h(?:ou)?rs?|hours?|h|min(?:ute)?s?)\b")
_CLOCK = re.compile(r"\b(?P<hour>[0-9]{1,2})(?::(?P<minute>[0-5][0-9]) ?(?:am|pm)?| ?(?:am|pm))\b")


def moment_in(words: str, now: datetime) -> datetime | None:
    words = words.lower()
    if found := _HOURS.search(words):
        return now - count_of(found["count"] or "1") * timedelta(minutes=1 if found["unit"][0] == "m" else 60)
    day = min((period.first for period in periods_in(_CLOCK.sub(" ", words), now.date())), default=None)
    clock = _CLOCK.search(words)
    if clock is None or int(clock["hour"]) > 23:
        return datetime.combine(day, time(), UTC) if day else None
    hour = int(clock["hour"]) % 12 + 12 * clock[0].endswith("pm") if clock[0].endswith("m") else int(clock["hour"])
    moment = datetime.combine(day or now.date(), time(hour, int(clock["minute"] or 0)), UTC)
    return moment - timedelta(days=moment > now)


async def catch_up(database: Database, writer: Writer | None, turn: Turn, when: str) -> Answer | None:
    """None for "catch me up on the migration", which is a question."""
    duty = turn.duty
    asked, names_thread = duty.question, re.fullmatch(r"on (?:this|the) thread", when, re.IGNORECASE)
    names_channel = re.fullmatch(r"on (?:this|the) channel", when, re.IGNORECASE)
    since = moment_in(when, asked.sent_at)
    if when and not (since or names_thread or names_channel):
        hint = "I could not tell when that is. Try `since Monday`, `since 3 March` or `for the last 2 hours`."
        return None if when.lower().startswith("on") else Answer(hint, "refused")
    # In the terminal everything is in a thread, and nobody means it.
    in_thread = names_thread or (not when and not duty.is_in_terminal)
    thread = asked.thread if in_thread else None
    since = BEGINNING if thread else since or asked.sent_at - timedelta(days=1)
    span = "in this thread" if thread else f"since {since:%a %Y-%m-%d %H:%M} UTC"

    # A channel that may read another is not away from that one.
    is_personal = duty.place.channel.kind == "direct" or duty.is_in_terminal
    scope = await turn.widest_scope() if is_personal else duty.scope
    messages = await recall.talk(database, scope, since, thread, MOST_MESSAGES + 1)
    if not messages:
        return Answer(f"Nothing has been said {span}.", "caught_up")
    if writer is None:
        fullest = sorted(sorted(messages, key=lambda one: -len(one.text))[:QUOTED], key=lambda one: one.sent_at)
        lead = f"No model is set (`HEARTH_MODEL`), so I can only quote. Here are the fullest messages {span}:"
        return Answer.quoting(lead, "caught_up", fullest)
    covered = [message for batch in writer.batches(messages[-MOST_MESSAGES:])[-MOST_CALLS:] for message, _ in batch]
    count = f"the latest {len(covered)}" if len(covered) < len(messages) else str(len(covered))
    note = f"_From {count} message{'s' * (len(covered) > 1)} {span}._"
    return replace(await writer.catch_up(covered, turn.elsewhere_by_name, turn.meter), notes=[note])
