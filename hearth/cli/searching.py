"""`hearth memory search` and `hearth memory status`."""

import gc
import json
from collections.abc import Iterator
from pathlib import Path

from hearth.archive import MALFORMED, cause_of
from hearth.cli.session import with_governance
from hearth.cli.terminal import say, say_json
from hearth.errors import HearthError
from hearth.governance.bundle import Governance
from hearth.governance.policy import Scope
from hearth.memory import indexer, recall
from hearth.memory.directory import Directory
from hearth.memory.embedder import embedder_for
from hearth.memory.recall import Remembered
from hearth.memory.search import SHOWN_SIGNALS, Hit, Search
from hearth.settings import Settings
from hearth.timing.moments import period_in


def search(
    query: str | None,
    channel: str | None,
    file: Path | None,
    limit: int,
    period: tuple[str | None, str | None],
    explain: bool,
    as_json: bool,
) -> None:
    during = period_in(*period)
    asked = list(_queries_in(file, channel)) if file else [(channel or "", query or "")]

    async def job(governance: Governance, settings: Settings) -> None:
        database = governance.database
        embedder, scopes = embedder_for(settings, governance.budgets), dict[str, Scope]()
        for name in dict.fromkeys(name for name, _ in asked):
            scopes[name] = await governance.policy.with_grants((await Directory(database).one_for_operator(name))[1])
        try:
            await embedder.load()
        except HearthError as error:
            say(f"hearth: {error}", aside=True)
        gc.freeze()
        find = Search(database, embedder)
        for name, words in asked:
            hits = await find(scopes[name], words, limit=limit, during=during, explain=explain)
            if as_json:
                dropped = {"dropped": [_as_json(hit) for hit in hits if hit.dropped]} if explain else {}
                say_json({"hits": [_as_json(hit) for hit in hits if not hit.dropped], **dropped})
            else:
                say("\n".join(_as_text(hit, explain) for hit in hits) or "Nothing was found.")

    with_governance(job)


def _queries_in(file: Path, channel: str | None) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(file.read_bytes().splitlines(), 1):
        try:
            if line.strip():
                asked = {key.lower(): value for key, value in json.loads(line).items()}
                yield str(asked.get("channel") or channel or asked["channel"]), str(asked["query"])
        except MALFORMED as error:
            raise HearthError(
                f"{file}, line {number}: {cause_of(error)}.", 'Write {"channel": ..., "query": ...}.'
            ) from None


def entry_as_json(entry: Remembered) -> dict[str, object]:
    about = {"id": entry.id, "text": entry.text, "kind": entry.kind, "user": entry.author_id, "name": entry.author}
    named: dict[str, dict[str, object]] = {
        "memory": {"category": entry.title, "tags": entry.tags},
        "passage": {"file": entry.title},
    }
    return {**about, "ts": entry.sent_at.isoformat(), "thread": entry.thread, **named.get(entry.kind, {})}


def entry_as_text(entry: Remembered, remark: str = "", *, whole: bool = False) -> str:
    what = {"memory": f" ({entry.title})", "passage": f" in {entry.title}"}.get(entry.kind, "")
    words = " ".join(entry.text.split())
    words = words if whole or len(words) <= 400 else f"{words[:400]}…"
    return f"{entry.id}  {entry.sent_at:%Y-%m-%d %H:%M}  {entry.author}{what}{remark}\n    {words}"


def _as_json(hit: Hit) -> dict[str, object]:
    more = {"superseded_by": hit.superseded_by and hit.superseded_by.id, "signals": hit.signals, "why": hit.dropped}
    return {**entry_as_json(hit.entry), "score": hit.score, **{name: value for name, value in more.items() if value}}


def _as_text(hit: Hit, explain: bool) -> str:
    shown = entry_as_text(hit.entry, f", superseded by {hit.superseded_by.id}" if hit.superseded_by else "")
    if not explain:
        return shown
    signals = ", ".join(f"{name} {hit.signals[name]:.2f}" for name in SHOWN_SIGNALS if hit.signals.get(name))
    return f"{shown}\n    {f'DROPPED, {hit.dropped}' if hit.dropped else 'CHOSEN'}: score {hit.score:.2f}; {signals}"


def status(as_json: bool) -> None:
    async def job(governance: Governance, _: Settings) -> None:
        database = governance.database
        for channel, scope in await Directory(database).for_operator():
            holdings = await recall.holdings(database, scope)
            if as_json:
                say_json({"platform": channel.platform, "channel": channel.id, "name": channel.name, **holdings})
            else:
                counts = ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in holdings.items() if count)
                say(f"{channel.platform}:{channel.id}  #{channel.name or channel.id}  {counts or 'empty'}")
        state = await indexer.progress(database)
        more = f" `hearth serve` or `hearth chat` embeds the other {state.waiting:,}." if state.waiting else ""
        say(f"{state.embedded:,} entries are embedded, with {state.model or 'no model yet'}.{more}", aside=as_json)

    with_governance(job)
