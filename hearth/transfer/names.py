"""Looks things up among an archive's names, of which there may be very many."""

from bisect import bisect_left
from collections.abc import Iterator


def starting_with(prefix: str, sorted_names: list[str]) -> Iterator[str]:
    position = bisect_left(sorted_names, prefix)
    while position < len(sorted_names) and sorted_names[position].startswith(prefix):
        yield sorted_names[position]
        position += 1
