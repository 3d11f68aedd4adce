"""Secrets that have no format, and are known by the name they are given. People paste them to coding agents."""

import re

from hearth.memory.text import REDACTED, redacted

_WORD = "PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|CREDENTIALS?|API[_-]?KEY"
_QUOTED = r"""(?:"[^"\n]+"|'[^'\n]+')"""
_BARE = r"(?![=$])[^\s`]+"  # not a comparison, nor another variable
_SETTING = rf"(?:{_WORD}|_KEY|_PASS|_PWD|_SALT)(?:_[A-Z0-9]{{1,20}}){{0,3}}"
# What comes before each kind of secret, and the secret.
_FORMS = [
    (rf"^[A-Z0-9_]{{0,60}}{_SETTING}=", r"""(?![=$"'])[^\s`]+(?: [^\s=`]+){0,8}(?=[ \r]*$)"""),  # .env allows spaces
    (rf"""{_SETTING}["']? ?[=:] ?""", f"{_QUOTED}|{_BARE}"),
    (rf"""(?i:{_WORD}|secret_?key)["']? ?[=:] ?""", _QUOTED),
    (rf"(?i:{_WORD}|secret_?key)=", _BARE),
    ("(?i:password|secret|api[_-]?key): ", rf"(?!(?:str|string);?\s*$){_BARE}(?=[ \r]*$)"),
    (r"://[^\s:/@]{0,100}:", r"[^\s/]{1,200}(?=@)"),
    ("(?i:password|api[_-]?key) = ", r"[^\s`$(]+(?=[ \r]*$)"),
    ("--(?:password|token|api-key) ", rf"{_QUOTED}|(?!-){_BARE}"),
    ("""(?i:authorization["']?: ?["']?(?:bearer|basic) )""", r"[\w.~+/=-]{8,}"),
]
_SECRET = re.compile("|".join(f"({before})(?:{secret})" for before, secret in _FORMS), re.MULTILINE)
_HINT = re.compile(f"{_WORD}|_key|_pass|_pwd|_salt|://|authorization".lower())  # many times faster to rule out


def without_passwords(text: str) -> str:
    if not (_HINT.search(text.lower()) and _SECRET.search(text)):
        return text
    # Known formats go first: with its start taken out, a key of several lines would no longer be known.
    return _SECRET.sub(lambda found: found[found.lastindex or 0] + REDACTED.decode(), redacted(text))
