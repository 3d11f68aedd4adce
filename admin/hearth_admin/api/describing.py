"""What a client is told of an operation's arguments."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from pydantic import BaseModel

from hearth.memory.text import storable


@cache
def schema_of(model: type[BaseModel]) -> dict[str, Any]:
    """Without references, which some models' APIs refuse, and without the titles that only repeat each name."""
    schema = model.model_json_schema()

    def plain(part: Any) -> Any:
        if not isinstance(part, dict):
            return list(map(plain, part)) if isinstance(part, list) else part
        part = schema["$defs"][part["$ref"].rpartition("/")[2]] | part if "$ref" in part else part
        return {
            key: {name: plain(one) for name, one in value.items()} if key == "properties" else plain(value)
            for key, value in part.items()
            if key not in ("$ref", "$defs", "title")
        }

    return {key: value for key, value in plain(schema).items() if key != "description"}


def faults_in(errors: Sequence[Any], skip: int = 0) -> str:
    """What Pydantic found wrong with some arguments, without repeating their values."""
    places = (".".join(map(str, one["loc"][skip:])) for one in errors)
    named = (
        f"`{place[:80]}`: {one['msg']}." if place else f"{one['msg']}."
        for place, one in zip(places, errors, strict=True)
    )
    return storable(" ".join(list(named)[:5]))
