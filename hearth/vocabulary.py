"""The kinds of memory, and of link between memories."""

from enum import StrEnum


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
