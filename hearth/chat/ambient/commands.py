"""`go ambient`, `go live`, `ambient status` and the like."""

import re
from dataclasses import replace
from datetime import UTC, datetime

from hearth.agent.answer import Answer
from hearth.agent.citations import Sources
from hearth.ambient import control, drafts
from hearth.ambient.settings import NEEDS_A_MODEL, changes_for, described, for_the_audit, mute_in_words
from hearth.chat.commands import confirming
from hearth.chat.commands.grammar import Command
from hearth.chat.markup import escape
from hearth.chat.turn import Turn
from hearth.errors import HearthError
from hearth.governance import limits
from hearth.governance.bundle import Governance
from hearth.settings import Settings
from hearth.storage.database import Queries

MOST_DRAFTS, LONGEST_QUOTE = 5, 120
SHADOW = """\
Ambient mode is on here, in shadow. I work out what I would say when nobody has answered, and post none of it. \
`ambient log` shows the record, and an admin can then say `go live`. \
Say `ambient opt out` to keep your own messages out."""
HOW_TO_SET = """\
`ambient set` takes `threshold 0.8`, `cooldown 1h`, `posts 3`, `quiet hours 22:00-07:00`, `time zone Berlin` or \
`budget 100k`."""
_SETTING = re.compile(
    r"(?:the |daily )?(threshold|cooldown|posts|quiet[ -]hours|time ?zone|budget)(?: to|:| =)? (.+)", re.I
)


class AmbientCommands:
    def __init__(self, governance: Governance, settings: Settings) -> None:
        self._governance = governance
        self._database = governance.database
        self._settings = settings

    async def run(self, turn: Turn, command: Command) -> Answer | None:
        match command:
            case Command("go_ambient" | "go_live") if turn.duty.place.channel.kind == "direct":
                return Answer("In a direct message I answer everything anyway.", "refused")
            case Command("go_ambient"):
                await turn.require_role("can_start_task")
                return await self._change(turn, {"mode": "shadow"}, SHADOW)
            case Command("go_live"):
                return await self._propose_going_live(turn)
            case Command("ambient_off"):
                await turn.require_role("can_stop_task")
                return await self._change(turn, {"mode": "off"}, "Ambient mode is off here. I still answer mentions.")
            case Command("quiet" | "speak" as word):
                return await self._mute(turn, ending=word == "speak")
            case Command("opt", way):
                return _opt(turn, out=way.lower() == "out")
            case Command("ambient", what):
                return await (self._log(turn) if what.lower() == "log" else self._status(turn))
            case Command("ambient_set", words):
                return await self._set(turn, words)
            case Command("ambient_rate", words):
                return await self._rate(turn, words)
        return None

    async def go_live(self, turn: Turn) -> Answer:
        """Once they have seen the record, and said yes."""
        turn.effects.append(confirming.settle(turn.duty))
        said = "Ambient mode is live here. Anyone can say `be quiet`, or react with 🔇."
        return await self._objection(turn) or await self._change(turn, {"mode": "live"}, said)

    async def _objection(self, turn: Turn) -> Answer | None:
        await turn.require_role("can_change_ambient")
        mode = (await control.rules_of(self._database, turn.duty.scope)).mode
        reasons = {"off": "Say `go ambient` first, so that there is a record to go by.", "live": "It is live already."}
        reason = reasons.get(mode) if self._settings.model else NEEDS_A_MODEL
        return Answer(reason, "refused") if reason else None

    async def _propose_going_live(self, turn: Turn) -> Answer:
        if refusal := await self._objection(turn):
            return refusal
        record, asking = await self._log(turn), confirming.ask(turn.duty, "live", None)
        return replace(record, outcome="asked", notes=[f"{confirming.HOW} to go live."], effect=asking)

    async def _change(self, turn: Turn, changes: dict[str, object], said: str) -> Answer:
        zone = await turn.roster.time_zone(turn.duty.place.channel, turn.access.person_id)
        rules = await control.rules_of(self._database, turn.duty.scope)
        is_muted = changes.get("mode") in ("shadow", "live") and rules.is_muted(datetime.now(UTC))
        return Answer(
            said,
            "ambient.set",
            notes=[f"I am still muted here, {mute_in_words(rules)}."] if is_muted else [],
            effect=lambda transaction: control.change(transaction, turn.duty.scope, changes, zone),
            detail=for_the_audit(changes),
        )

    async def _mute(self, turn: Turn, *, ending: bool) -> Answer:
        """A mute has been applied already; see muting.py."""
        duty, rules = turn.duty, await control.rules_of(self._database, turn.duty.scope)
        if not rules.is_muted(datetime.now(UTC)):
            return Answer("I am not muted here.", "refused")
        if not ending:
            return Answer(f"I will not speak unasked {mute_in_words(rules)}. Mentions I still answer.", "muted")
        await turn.require_role("can_stop_task")
        said = "I am no longer muted." + f" Ambient mode is {rules.mode} here." * (rules.mode != "live")
        return Answer(
            said, "ambient.unmute", effect=lambda queries: control.mute(queries, duty.scope, duty.said_at, None)
        )

    async def _status(self, turn: Turn) -> Answer:
        situation = await control.situation(self._database, turn.duty.scope, self._settings.daily_tokens)
        lines = [f"- **{name}:** {value}" for name, value in described(situation).items()]
        return Answer("\n".join(lines), "settings", notes=[HOW_TO_SET])

    async def _log(self, turn: Turn) -> Answer:
        scope, sources = turn.duty.scope, Sources()
        lines = [str(await drafts.shadow_record(self._database, scope)), ""]
        for draft in await drafts.latest(self._database, scope, MOST_DRAFTS, spoken=bool(self._settings.model)):
            message, cited = await draft.entries(self._database, scope)
            if message and (shown := await turn.drawn_on(draft.sources or [])):
                asked = escape(" ".join(message.text.split())[:LONGEST_QUOTE])
                lines.append(f"- **Draft {draft.id}** ({draft.fate}), to “{asked}” [m{sources.add(message)}]")
                lines.append(
                    f"  {escape(draft.body or 'Evidence:')}{''.join(f' [m{sources.add(one)}]' for one in cited)}"
                )
                for entry in shown:
                    sources.consult(entry)
        notes = ["Say `ambient good 12` or `ambient bad 12` to judge a draft."] * (len(lines) > 2)
        return Answer("\n".join(lines), "ambient_log", sources, notes=notes)

    async def _set(self, turn: Turn, words: str) -> Answer:
        if not (found := _SETTING.fullmatch(" ".join(words.split()).rstrip(".!"))):
            return Answer(HOW_TO_SET, "refused")
        name = found[1].lower().replace("-", " ").replace("timezone", "time zone")
        await turn.require_role("can_change_budget" if name == "budget" else "can_change_ambient")
        try:
            if name != "budget":
                return await self._change(turn, changes_for(name, found[2]), f"I have set the {name}.")
            amount, account = (
                limits.amount_in(found[2].lower().removesuffix(" tokens"), "tokens"),
                control.account(turn.duty.scope),
            )
        except HearthError as error:
            return Answer(escape(str(error)), "refused")
        return Answer(
            "I have set the tokens that ambient mode may use here in a day.",
            "budget.set",
            effect=lambda transaction: limits.set_limit(transaction, account, "day", "tokens", amount),
            detail={
                "account": account,
                "period": "day",
                "unit": "tokens",
                "amount": None if amount is None else float(amount),
            },
        )

    async def _rate(self, turn: Turn, words: str) -> Answer:
        await turn.require_role("can_stop_task")
        good, number = words.lower().startswith("good"), int("".join(filter(str.isdecimal, words)))
        if (draft := await drafts.get(self._database, turn.duty.scope, number)) is None:
            return Answer(f"This channel has no draft {number}. `ambient log` lists them.", "refused")

        async def save(transaction: Queries) -> None:
            who = turn.access.person_id
            await drafts.rate(transaction, self._governance.audit, turn.duty.place, draft, who, turn.verdict, good=good)

        return Answer("Noted." if good else "Noted. Bad drafts make me surer before I speak.", "rated", effect=save)


def _opt(turn: Turn, *, out: bool) -> Answer:
    if turn.is_by_a_bot:
        return Answer("I never speak up about a bot's messages.", "refused")
    said = (
        "I will not respond to your messages unasked, in any channel."
        if out
        else "I may respond to your messages again."
    )
    person_id = turn.access.person_id
    return Answer(
        said,
        f"ambient.opt_{'out' if out else 'in'}",
        effect=lambda queries: control.opt_out(queries, person_id, out=out),
    )
