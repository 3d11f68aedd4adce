"""`hearth resonance`."""

from datetime import UTC, datetime

from hearth.actions import channels
from hearth.actions.caller import Operator
from hearth.cli.naming import channel_called, room_called, rooms_called
from hearth.cli.session import as_operator, with_governance
from hearth.cli.terminal import confirm, say, say_json
from hearth.errors import HearthError
from hearth.events import Channel
from hearth.governance.bundle import Governance
from hearth.memory import axes
from hearth.resonance import matters, sessions
from hearth.resonance.briefing import briefing, line_of
from hearth.resonance.drift import drift_of
from hearth.resonance.sessions import Session
from hearth.settings import Settings

BARS = "▁▂▃▄▅▆▇█"
WIDEST = 40  # sessions in a sparkline


def overview(name: str | None, limit: int, as_json: bool) -> None:
    async def job(operator: Operator) -> None:
        database, shown = operator.database, 0
        for channel, scope in ((room.channel, room.scope) for room in await rooms_called(operator, name)):
            if found := await sessions.latest(database, scope, limit):
                shown += 1
                _show_json(channel, found) if as_json else _show(channel, found)
        if not (shown or as_json):
            say("No session has closed yet. It takes a task, or two answers in a thread, and then some quiet.")

    as_operator(job)


def _line(session: Session) -> dict[str, object]:
    entry, scores = session.entry, axes.named(session.scores) if session.scores else None
    return {
        "id": entry.id,
        "ended": entry.sent_at.isoformat(),
        **session.detail,
        "summary": entry.text,
        "resonance": scores,
    }


def _in_words(session: Session) -> str:
    felt = axes.in_words(session.scores) if session.scores else "not scored"
    entry = session.entry
    return f"{entry.sent_at:%Y-%m-%d %H:%M}  {entry.id}  {felt}\n    {' '.join(entry.text.split())}"


def _show_json(channel: Channel, found: list[Session]) -> None:
    drift = drift_of(found)
    points = [
        {"session": one.session.entry.id, "total": one.total, "moved_most": one.moved_most}
        for one in drift.turning_points
    ]
    say_json(
        {"channel": channel.id, "sessions": list(map(_line, found)), "drift": drift.series, "turning_points": points}
    )


def _show(channel: Channel, found: list[Session]) -> None:
    drift = drift_of(found)
    say("\n".join([f"Sessions in {channel.title}", *map(_in_words, found), ""]))
    if drift.sessions:
        say(f"Drift{f', {drift.trend}' if drift.trend else ''}")
    for name, scores in drift.series.items() if drift.sessions else ():
        bars, (low, high) = (
            "".join(BARS[round((score + 1) / 2 * (len(BARS) - 1))] for score in scores[-WIDEST:]),
            axes.AXES[name],
        )
        say(f"  {name.partition('_')[0]:<14}{bars}  {scores[-1]:+.1f}  ({low} to {high})")
    for point in drift.turning_points:
        say(f"Turning point on {point.session.entry.sent_at:%Y-%m-%d} ({point.total:g} in all): {point}")


def like(name: str, written: str, limit: int, as_json: bool) -> None:
    async def job(governance: Governance, _: Settings) -> None:
        database, (_channel, scope) = governance.database, await channel_called(governance.database, name)
        session = await sessions.get(database, scope, written.strip())
        if written.strip().startswith("session-") and not (session and session.scores):
            raise HearthError("This channel has no scored session with that id.", "`hearth resonance` lists them.")
        scores = session.scores if session and session.scores else axes.scores_from(written)
        found = await sessions.alike(database, scope, scores, limit, besides=session.entry.id if session else "")
        for one in found:
            say_json(_line(one)) if as_json else say(_in_words(one))
        if not (found or as_json):
            say("There is no scored session there to compare with.")

    with_governance(job)


def list_open(name: str, every: bool, as_json: bool) -> None:
    async def job(governance: Governance, _: Settings) -> None:
        _channel, scope = await channel_called(governance.database, name)
        found = await matters.listed(governance.database, scope, which="every" if every else "oldest", limit=10**6)
        for one in found:
            entry, remarks = one.entry, [remark.text for remark, _ in one.remarks if remark.text]
            about = {"id": entry.id, "kind": entry.kind, "status": one.status, "ts": entry.sent_at.isoformat()}
            more = {
                "text": entry.text,
                "source": entry.origin and entry.origin[1],
                "remarks": remarks,
                "sessions": one.sessions,
            }
            say_json(about | one.detail | more) if as_json else say(
                f"{entry.sent_at:%Y-%m-%d}  {line_of(one, 1000).text}"
            )
        if not (found or as_json):
            say("Nothing is open there.")

    with_governance(job)


def brief(name: str, tokens: int) -> None:
    async def job(governance: Governance, _: Settings) -> None:
        _channel, scope = await channel_called(governance.database, name)
        package = str(await briefing(governance.database, scope, datetime.now(UTC), tokens)).rstrip()
        say(package) if package else say("There is nothing to brief on, or none of it fits.", aside=True)

    with_governance(job)


def switch(name: str, action: str, yes: bool) -> None:
    confirm(f"Delete every resonance score in {name}? It cannot be undone.", yes=yes or action != "delete")

    async def job(operator: Operator) -> None:
        deleted = await channels.switch_resonance(room := await room_called(operator, name), action)
        say(
            f"Resonance is {'on' if action == 'on' else 'off'} in {room.channel.title}."
            + f" Scores deleted: {deleted:,}." * (action == "delete")
        )

    as_operator(job)
