"""What a search is looking for."""

import re
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from hearth.memory.dates import Period, periods_in
from hearth.memory.terms import SHORTEST_SUBSTRING, date_term, speaker_terms, terms_of, token_terms, tokens
from hearth.memory.text import storable

LONGEST_QUERY = 1000  # characters
MOST_TERMS = 32
BRIEF = 4  # words
LONGEST_DAY_BY_DAY = 15  # a longer period is looked up by its months

ASKS_WHEN = re.compile(r"^\W*when\b|\bhow long\b|\b(?:what|which) (?:time|day|date|month|year)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Query:
    text: str
    words: list[str]
    spellings: dict[str, str]  # for a word's term, what to look for inside longer words if it is nowhere whole
    periods: list[Period]
    asks_when: bool
    before: datetime | None = None  # nothing later is to be found
    during: tuple[datetime, datetime] | None = None  # nor anything outside this

    @property
    def is_brief(self) -> bool:
        """A few keywords, as people and agents type into a search box, and not a sentence."""
        return len(self.text.split()) <= BRIEF and not self.text.endswith("?")

    @property
    def speaker_terms(self) -> list[str]:
        return speaker_terms(self.text)[:MOST_TERMS]

    @property
    def date_terms(self) -> list[str]:
        terms = []
        for period in self.periods[:4]:
            length = (period.last - period.first).days
            if length <= LONGEST_DAY_BY_DAY:
                # People tell of a day on the days after it.
                days = [period.first + timedelta(step) for step in range(length + 3)]
                terms += [date_term(day.month, day.day) for day in days]
            if length < 100:
                terms += [date_term((period.first + timedelta(step)).month) for step in (*range(0, length, 20), length)]
        return list(dict.fromkeys(terms))


def read_query(text: str, today: date) -> Query:
    text = storable(text[:LONGEST_QUERY])
    spellings = {
        terms[-1]: token.casefold()
        for token in tokens(text)
        if len(token) >= SHORTEST_SUBSTRING and token.isascii() and (terms := token_terms(token))
    }
    return Query(text, terms_of(text)[:MOST_TERMS], spellings, periods_in(text, today), bool(ASKS_WHEN.search(text)))
