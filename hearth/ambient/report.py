"""What a replay found, as data and as a page to decide from."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

from hearth.ambient.judging import Case
from hearth.ambient.replay import History, Outcome, Run, simulate
from hearth.ambient.rules import Stage
from hearth.ambient.settings import in_words
from hearth.amounts import quantity
from hearth.memory.recall import Remembered
from hearth.memory.text import one_line
from hearth.memory.traits import asks

Line = dict[str, Any]
THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9)
WIDTH = 220  # characters of a quoted message


def lines_of(histories: Sequence[History], wait: timedelta) -> list[Line]:
    """A summary, and then each message that had evidence, the most promising first."""
    run, outcomes = simulate(histories, wait), [outcome for history in histories for outcome in history.outcomes]
    first, last = min(one.at for one in outcomes).date(), max(one.at for one in outcomes).date()
    days, judged = (last - first).days + 1, any(outcome.judgement for outcome in outcomes)
    summary = {
        "type": "summary",
        "channels": sum(bool(history.outcomes) for history in histories),
        "messages": len(outcomes),
        "first_day": first.isoformat(),
        "last_day": last.isoformat(),
        "days": days,
        "wait_seconds": wait.total_seconds(),
        "judged": judged,
        "stopped": [
            {"stage": stage, "reason": reason, "messages": count} for (stage, reason), count in run.stops.most_common()
        ],
        "posts": len(run.posted),
        "unjudged": sum(bool(one.judgement and one.judgement.relevance is None) for one in outcomes),
        "thresholds": [_at(threshold, simulate(histories, wait, threshold), days) for threshold in THRESHOLDS],
    }
    if not judged:  # a model that stayed silent would set off no cooldown, and so be asked about every one
        everything = Run(judged=[outcome for history in histories for outcome, _ in history.cases], posted=run.posted)
        summary["thresholds"] = [_at(None, everything, days)]
    posted = set(map(id, run.posted))
    cases = [
        _case(history, outcome, case, id(outcome) in posted) for history in histories for outcome, case in history.cases
    ]
    return [
        summary,
        *sorted(
            cases,
            key=lambda one: (not one["would_post"], -(one["relevance"] or 0), not asks(one["text"]), -one["strength"]),
        ),
    ]


def _at(threshold: float | None, run: Run, days: int) -> Line:
    costs = [outcome.cost for outcome in run.judged]
    return {
        "threshold": threshold,
        "posts": len(run.posted),
        "posts_a_day": len(run.posted) / days,
        "calls_a_day": len(run.judged) / days,
        "tokens_a_day": sum(outcome.tokens for outcome in run.judged) / days,
        "usd_a_day": None if None in costs else sum(filter(None, costs)) / days,
    }


def _case(history: History, outcome: Outcome, case: Case, is_posted: bool) -> Line:
    judgement = outcome.judgement
    return {
        "type": "candidate",
        "channel": history.channel.id,
        "channel_name": history.channel.title,
        **message_line(case.message),
        "strength": case.evidence.strength,
        "relevance": judgement and judgement.relevance,
        "draft": judgement and judgement.draft,
        "would_post": bool(judgement and is_posted),
        "objection": judgement and judgement.objection(history.rules.threshold),
        "evidence": list(
            map(message_line, judgement.cited if judgement and judgement.cited else case.evidence.entries[:3])
        ),
        "reply": outcome.reply
        and message_line(outcome.reply) | {"after_seconds": (outcome.reply.sent_at - outcome.at).total_seconds()},
    }


def message_line(entry: Remembered) -> Line:
    return {"id": entry.id, "user": entry.author, "ts": entry.sent_at.isoformat(), "text": entry.text}


def page(lines: list[Line], most: int) -> Iterator[str]:
    summary, *cases = lines
    total, wait = summary["messages"], in_words(timedelta(seconds=summary["wait_seconds"]))
    where = f"{quantity(total, 'messages')} in {quantity(summary['channels'], 'channels')}"
    when = f"{summary['first_day']} to {summary['last_day']} ({quantity(summary['days'], 'days')})"
    yield f"Replayed {where}, {when}. Nothing was posted."
    if unjudged := summary["unjudged"]:
        yield f"The model gave no verdict on {unjudged:,} of {len(cases):,}, so every figure below may be too low."
    yield _finding(summary, cases)
    yield "\nWhere messages stopped"
    stages = {
        Stage.HARD_GATES: "1 Hard gates",
        Stage.GATE: "2 Opens no conversation",
        Stage.PEOPLE_FIRST: f"3 People first (wait: {wait})",
        Stage.EVIDENCE: "4 Nothing in memory",
        Stage.JUDGE: "5 The judge",
    }
    for stage, title in list(stages.items())[: 4 + summary["judged"]]:
        stops = [one for one in summary["stopped"] if one["stage"] == stage]
        count, reasons = (
            sum(one["messages"] for one in stops),
            ", ".join(f"{one['reason']} {one['messages']:,}" for one in stops),
        )
        yield f"  {title:<36}{count:>8,}{count / total:>7.1%}  {reasons}".rstrip()
    ending = "Would have been posted" if summary["judged"] else "Left, if the judge agreed each time"
    yield f"  {ending:<36}{summary['posts']:>8,}{summary['posts'] / total:>7.1%}"
    yield from _thresholds(summary)
    shown = [one for one in cases if one["draft"] or not summary["judged"]]
    if shown:
        title, more = (
            "Drafts" if summary["judged"] else "Questions first, by the strength of their evidence",
            " (--show N for more)" * (len(shown) > most),
        )
        yield f"\n{title}: {min(most, len(shown))} of {len(shown):,}{more}"
    for one in shown[:most]:
        yield from _story(one)


def _finding(summary: Line, cases: list[Line]) -> str:
    posts, often = summary["posts"], _how_often(summary["posts"] / summary["days"])
    if not summary["judged"]:
        return (
            f"No model judged it, so there are no drafts. Memory had something for {len(cases):,}, of which "
            f"{sum(asks(one['text']) for one in cases):,} have a question mark.\n"
            f"hearth speaks only to questions and to plans, and would have posted at most {posts:,} ({often})."
        )
    alone = sum(one["would_post"] and not one["reply"] for one in cases)
    return (
        f"hearth would have spoken {quantity(posts, 'times')} ({often})."
        + f" No reply from a person was seen to {alone:,} of those." * bool(posts)
    )


def _how_often(a_day: float) -> str:
    return f"{a_day:.1f} a day" if a_day >= 1 else f"one every {1 / a_day:.1f} days" if a_day else "never"


def _thresholds(summary: Line) -> Iterator[str]:
    yield "\nA day, over all of these channels" + " (estimated, and at most)" * (not summary["judged"])
    yield f"  {'Threshold':<11}{'Posts':>8}{'Model calls':>13}{'Tokens':>10}  Cost"
    for row in summary["thresholds"]:
        cost = "no known price" if row["usd_a_day"] is None else quantity(row["usd_a_day"], "usd")
        counts = f"{row['posts_a_day']:>8.2f}{row['calls_a_day']:>13.2f}{row['tokens_a_day']:>10,.0f}"
        yield f"  {row['threshold'] or 'any':<11}{counts}  {cost}"


def _story(case: Line) -> Iterator[str]:
    yield f"\n#{case['channel_name']}, {quoted(case)}"
    if case["draft"]:
        fate = "would post" if case["would_post"] else case["objection"] or "held back by a hard gate"
        yield f"  hearth ({case['relevance']:.2f}, {fate}): {case['draft']}"
    for entry in case["evidence"]:
        yield f"    evidence: {quoted(entry)}"
    if reply := case["reply"]:
        after = reply["after_seconds"] / 60
        when = quantity(after, "minutes") if after < 120 else quantity(after / 60, "hours")
        yield f"  {reply['user']}, {when} later: {_short(reply['text'])}"
    else:
        yield "  No reply was seen."


def quoted(entry: Line) -> str:
    return f"{entry['ts'][:10]} {entry['user']}: {_short(entry['text'])}"


def _short(text: str) -> str:
    return one_line(text[: 4 * WIDTH], WIDTH)
