"""The tools that every task has. None has an effect outside hearth, so each is safe to repeat."""

import json
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Field, field_validator

from hearth.memory.text import one_line
from hearth.tasks.records import Item
from hearth.tools.catalog import Tool

MOST_ITEMS, LONGEST_ITEM = 10, 80


class SearchChannel(BaseModel):
    """Search the channel's history and files."""

    query: str


class ReadChannel(BaseModel):
    """Read what was said on some days. Dates are written YYYY-MM-DD."""

    first_day: date = Field(gt=date(1970, 1, 1))
    last_day: date = Field(lt=date(9999, 1, 1))

    def span(self, zone: str) -> tuple[datetime, datetime]:
        start, end = (datetime.combine(day, time(), ZoneInfo(zone)) for day in (self.first_day, self.last_day))
        return start, end + timedelta(days=1)


class UpdateChecklist(BaseModel):
    """Replace the checklist that people see. Name the steps in a few words each; leave findings for the result."""

    done: list[str] = []
    to_do: list[str] = []

    @field_validator("done", "to_do")
    @classmethod
    def _short(cls, items: list[str]) -> list[str]:
        return [one_line(item, LONGEST_ITEM) for item in items if item.strip()]

    def items(self) -> list[Item]:
        to_do = [Item(text=item) for item in self.to_do[:MOST_ITEMS]]
        return [*(Item(text=item, done=True) for item in self.done), *to_do][-MOST_ITEMS:]


class AskPerson(BaseModel):
    """Ask the person a question and wait for the answer. Use it only when you cannot go on without one."""

    question: str = Field(min_length=1, max_length=1500)


OwnCall = SearchChannel | ReadChannel | UpdateChecklist | AskPerson
BY_NAME: dict[str, type[OwnCall]] = {
    "search_channel": SearchChannel,
    "read_channel": ReadChannel,
    "update_checklist": UpdateChecklist,
    "ask_person": AskPerson,
}


def _tool(name: str, arguments: type[OwnCall]) -> Tool:
    schema = arguments.model_json_schema()
    fields = {
        field: {key: value for key, value in described.items() if key in ("type", "items")}
        for field, described in schema["properties"].items()
    }
    plain = {"type": "object", "properties": fields, "required": list(fields)}  # which every provider takes
    return Tool(name, "", name, schema["description"], json.dumps(plain))


TOOLS = [_tool(name, arguments) for name, arguments in BY_NAME.items()]
