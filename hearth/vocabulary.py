"""What the command line must know of memory before it loads the core."""

from enum import StrEnum

LONGEST_RETENTION = 36_500  # days


class Category(StrEnum):
    FACT = "fact"
    DECISION = "decision"
    PREFERENCE = "preference"
    HOW_TO = "how-to"
    REFERENCE = "reference"
    NOTE = "note"


class Relation(StrEnum):
    SUPERSEDES = "supersedes"
    CONTRADICTS = "contradicts"
    SUPPORTS = "supports"
    PART_OF = "part-of"
    ABOUT = "about"
