"""Tells a command from a question. A command is the whole message, in any letter case or punctuation, or a prefix."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from hearth.chat.commands.chinese import LONGEST_WHOLE, in_english
from hearth.events import SELF_MENTION

_END = r"[\W_]*$"
_MARKS = "?？؟❓❔⁉"
_CODE = r"(?:[\s:]+(?P<argument>\d[0-9a-f]{7}))?"
_THIS = r"(?: this channel(?:['’]s memory)?| (?:this |the )?memory)?"
_NUMBER = r"\s*#?(?P<argument>[0-9]{1,15})"
_WHICH = rf"(?: (?:the |this )?task(?:{_NUMBER})?)?(?:[\s,]+(?:please|now|it))?"
_CHANNEL = r"<?#(?P<argument>[^\s>]*\w)"
_AMBIENT = "ambient(?: mode)?"
_MATTER = "(?:loop|tension|inquiry)-[0-9a-z]{1,20}"
_LIST = r"(?:(?:list|show) )?(?:(?:my|the|all) )?"
OF_ANY_LENGTH = ("remember", "forget", "instructions", "tone", "task", "steer", "perspective")
FORMS = {
    "help": "help" + _END,
    "recall": rf"what do you (?:remember|recall)(?:\s+(?:about|of)\s+(?P<argument>.*\w))?{_END}",
    "remember": r"remember(?:\s+(?:that|this))?(?:\s*+[:,]\s*+|\s++)(?P<argument>.++)",
    "forget": r"forget(?:\s+(?:about|that))?(?:\s*+[:,]\s*+|\s++)(?P<argument>.++)",
    "catch_up": rf"catch me up(?:[\s,]+(?P<argument>(?:since|from|on|for|over)\b.{{0,60}}\w))?(?:[\s,]+please)?{_END}",
    "yes": rf"(?:yes|confirm)(?:[\s,:]+(?P<argument>\d[\d\s,]{{0,80}}))?{_END}",
    "no": "(?:no|cancel)" + _END,
    "approve": rf"approved?{_CODE}{_END}",
    "deny": rf"(?:deny|denied|reject){_CODE}{_END}",
    "why": "why" + _END,
    "budget": "budget" + _END,
    "console": "(?:open (?:the )?)?console" + _END,
    "settings": "(?:settings|tools)" + _END,
    "share": rf"share{_THIS} with {_CHANNEL}{_END}",
    "unshare": rf"stop sharing{_THIS}(?: with {_CHANNEL})?{_END}",
    "instructions": r"set (?:the )?instructions\s*+(?::|to\b:?)(?P<argument>.*)",
    "tone": r"set (?:the )?tone\s*+(?::|to\b:?)(?P<argument>.*)",
    "task": r"(?:new )?task[*_]{0,2}\s*+[:：][*_]{0,2}(?P<argument>.*)",
    "steer": rf"task{_NUMBER}\s*+[:：]\s*+\S(?!.*\btask\s*#?[0-9]+\s*+:)",
    "stop": rf"(?:stop|abort|cancel(?= (?:the |this )?task)){_WHICH}{_END}",
    "go_on": rf"(?:go on|continue|carry on|keep going|resume|retry|try again)(?: with)?{_WHICH}{_END}",
    "status": rf"(?:what(?:['’]s| is) the )?(?:task )?status(?: of(?= (?:the |this )?task))?{_WHICH}{_END}",
    "tasks": rf"{_LIST}tasks{_END}",
    "routines": rf"{_LIST}(?:routines|reminders|schedules){_END}",
    "routine": r"(?P<argument>(?:pause|stop|resume|unpause|run|delete|remove|cancel) (?:the |this |that |my )?"
    rf"(?:routine|reminder)(?:\s*#?[0-9]{{1,15}})?)(?: now)?{_END}",
    "quiet": r"(?:(?:can|could|would) you (?:please )?)?(?:be|stay|keep) quiet\b(?P<argument>[^?]{0,60})\W*$",
    "hush": r"(?:quiet|shut up|hush|shh+|mute(?: yourself)?)(?:[\s,]+please)?"
    rf"(?P<argument> (?:for (?:[0-9]|an? |half |the rest)|until )[^?,]{{0,30}})?{_END}",
    "speak": rf"(?:(?:you (?:can|may) )?(?:speak|talk) again|unmute){_END}",
    "go_ambient": rf"(?:go ambient|(?:turn )?{_AMBIENT} on|go shadow){_END}",
    "go_live": rf"go live{_END}",
    "ambient_off": rf"(?:(?:turn )?{_AMBIENT} off|(?:stop|turn off) {_AMBIENT}){_END}",
    "opt": rf"(?:{_AMBIENT} )?opt(?: me)?[ -](?P<argument>out|in)(?: (?:of|to) {_AMBIENT})?{_END}",
    "ambient": rf"{_AMBIENT}(?: (?P<argument>status|settings|log|on|off))?{_END}",
    "ambient_set": rf"{_AMBIENT} (?:set\b|(?=(?:threshold|cooldown|quiet hours|budget) ))(?P<argument>[^?]*)$",
    "ambient_rate": rf"{_AMBIENT} (?P<argument>(?:good|bad) (?:draft )?#?[0-9]{{1,15}}){_END}",
    "whats_open": rf"(?:what(?:['’]?s| is) (?:still )?open(?: here)?|open loops){_END}",
    "brief": rf"(?:brief me|briefing)(?:[\s,]+please)?{_END}",
    "reflection": rf"(?:(?:post|show)(?: me)? )?(?:the )?(?P<argument>daily|weekly|monthly) reflection{_END}",
    "close_session": rf"(?:close|end) (?:the |this )?session{_END}",
    "mark": rf"mark `?(?P<argument>{_MATTER}`? (?:as )?[a-z]+){_END}",
    "perspective": rf"perspective (?:on )?`?(?P<argument>{_MATTER}`?\s*+:\s*+\S.*)",
    "resonance": rf"(?P<argument>(?:turn )?resonance (?:on|off|delete)|(?:delete|turn o(?:n|ff)) resonance){_END}",
    "time_zone": rf"(?:set (?:my )?time ?zone(?: to|:)|my time ?zone is) (?P<argument>(?:\S+ ){{0,2}}\S*\w){_END}",
}
# These change nothing, or carry words that may well be a question. Any other is only asked about if it ends in a mark.
MAY_ASK = {
    *("help", "recall", "catch_up", "why", "budget", "console", "settings", "status", "tasks", "routines", "ambient"),
    *("whats_open", "brief", "reflection", "quiet", "instructions", "tone", "task", "steer", "perspective"),
}
_ASKS = re.compile(rf"[{_MARKS}][\W_]*$")
_QUOTES_A_QUESTION = re.compile(rf"""[{_MARKS}](?:\W*`|["'”’“»」』》】)）\]>])[^{_MARKS}]*$""")
_MENTION = re.compile(rf"^\W{{0,5}}{SELF_MENTION}|{SELF_MENTION}[^\w{_MARKS}]{{0,5}}(?=[{_MARKS}]\W{{0,4}}$|$)")
_FORMS = {name: re.compile(rf"[\W_]{{0,20}}(?:please\s+)?{form}", re.I | re.S) for name, form in FORMS.items()}


@dataclass(frozen=True)
class Command:
    name: str
    argument: str


def tells_nothing(text: str) -> bool:
    """Such a command is not searched. A task's or a perspective's words are, or `forget` would not find them."""
    return (command := parse(text)) is not None and command.name not in ("task", "steer", "perspective")


def parse(text: str) -> Command | None:
    return next((command for command, is_given in _readings(text) if is_given), None)


def is_question(text: str) -> bool:
    return bool(_ASKS.search(_without_mention(text)[-LONGEST_WHOLE:]))


def asks_about_an_order(text: str) -> bool:
    """As "approved?" does. "Forget Berlin, could you use Paris?" says more than that."""
    return any(not (is_given or command.name in OF_ANY_LENGTH) for command, is_given in _readings(text))


def _without_mention(text: str) -> str:
    return _MENTION.sub(" ", text.strip()).strip()


def _readings(text: str) -> Iterator[tuple[Command, bool]]:
    """Each command that it could be, and whether it is given rather than asked about."""
    asks, text = is_question(text), _without_mention(text)
    quotes = asks and bool(_QUOTES_A_QUESTION.search(text[-LONGEST_WHOLE:]))
    text = "be quiet" if text.rstrip("\ufe0f! ") in ("🔇", ":mute:") else in_english(text)
    for name, form in _FORMS.items():
        if (name in OF_ANY_LENGTH or len(text) < LONGEST_WHOLE) and (found := form.match(text)):
            command = Command("quiet" if name == "hush" else name, (found.groupdict().get("argument") or "").strip())
            yield command, not asks or name in MAY_ASK or (quotes and name in OF_ANY_LENGTH)
