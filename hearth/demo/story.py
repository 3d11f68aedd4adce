"""The shape of story.yaml."""

from importlib.resources import files
from typing import Any, Literal

import yaml
from pydantic import BaseModel

Said = tuple[str, str, str]  # a channel, a speaker and their words


class Session(BaseModel):
    ago: int
    by: str
    asks: list[str]
    summary: str
    scores: str
    updates: list[dict[str, str]] = []


class Task(BaseModel):
    channel: str
    by: str
    request: str
    calls: list[tuple[str, dict[str, Any]]]


class Story(BaseModel):
    channels: dict[str, Literal["public", "private"]]
    talk: dict[int, list[Said]]
    questions: list[Said]
    sessions: list[Session]
    unasked: list[tuple[str, str]]
    tasks: list[Task]
    routines: list[Said]


def load() -> Story:
    return Story(**yaml.safe_load(files("hearth.demo").joinpath("story.yaml").read_text()))
