"""Tells a command from a question. A command is the whole message, in any letter case or punctuation, or a prefix."""

import re
from dataclasses import dataclass

from hearth.events import SELF_MENTION

_END = r"[\W_]*$"
# "Remember when we ...?" and "forget that, what about ...?" are questions.
_STATEMENT = r"(?P<argument>.++)(?<![?？])"
_CODE = r"(?:[\s:]+(?P<argument>\d[0-9a-f]{7}))?"
_THIS = r"(?: this channel(?:['’]s memory)?| (?:this |the )?memory)?"
_CHANNEL = r"<?#(?P<argument>[^\s>]*\w)"
OF_ANY_LENGTH = ("remember", "forget", "instructions", "tone")
FORMS = {
    "help": "help" + _END,
    "recall": rf"what do you (?:remember|recall)(?:\s+(?:about|of)\s+(?P<argument>.*\w))?{_END}",
    "remember": rf"remember(?:\s+(?:that|this))?(?:\s*+[:,]\s*+|\s++){_STATEMENT}",
    "forget": rf"forget(?:\s+(?:about|that))?(?:\s*+[:,]\s*+|\s++){_STATEMENT}",
    "catch_up": rf"catch me up(?:[\s,]+(?P<argument>(?:since|from|on|for|over)\b.{{0,60}}\w))?(?:[\s,]+please)?{_END}",
    "yes": rf"(?:yes|confirm)(?:[\s,:]+(?P<argument>\d[\d\s,]{{0,80}}))?{_END}",
    "no": "(?:no|cancel)" + _END,
    "approve": rf"approved?{_CODE}{_END}",
    "deny": rf"(?:deny|denied|reject){_CODE}{_END}",
    "why": "why" + _END,
    "budget": "budget" + _END,
    "settings": "(?:settings|tools)" + _END,
    "share": rf"share{_THIS} with {_CHANNEL}{_END}",
    "unshare": rf"stop sharing{_THIS}(?: with {_CHANNEL})?{_END}",
    "instructions": r"set (?:the )?instructions\s*+(?::|to\b:?)(?P<argument>.*)",
    "tone": r"set (?:the )?tone\s*+(?::|to\b:?)(?P<argument>.*)",
}
_FORMS = {name: re.compile(rf"[\W_]{{0,20}}(?:please\s+)?{form}", re.I | re.S) for name, form in FORMS.items()}


@dataclass(frozen=True)
class Command:
    name: str
    argument: str


def parse(text: str) -> Command | None:
    text = re.sub(rf"^\W{{0,5}}{SELF_MENTION}|{SELF_MENTION}\W{{0,5}}$", " ", text.strip()).strip()
    for name, form in _FORMS.items():
        if (name in OF_ANY_LENGTH or len(text) < 500) and (found := form.match(text)):
            return Command(name, (found.groupdict().get("argument") or "").strip())
    return None
