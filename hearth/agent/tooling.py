"""Granted tools, as Pydantic AI takes them."""

import json
from collections.abc import Callable
from typing import Any

from pydantic_ai import FunctionToolset, Tool
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, ToolCallPart, ToolReturnPart

from hearth.agent.citations import Sources
from hearth.agent.prompt import Question, own_notes, supplied_urls, without_tags
from hearth.tools import catalog
from hearth.tools.toolbox import Step
from hearth.tools.use import ToolUse


def toolset(use: ToolUse, question: Question, shown: Sources) -> FunctionToolset[Any]:
    def runner(tool: catalog.Tool) -> Callable[..., Any]:
        async def run(**arguments: Any) -> str:
            return without_tags(await use.call(tool, arguments, lambda: supplied_urls([question.message, *shown])))

        return run

    return FunctionToolset(
        [
            Tool.from_schema(runner(tool), tool.name, tool.description, json.loads(tool.parameters), sequential=True)
            for tool in use.offered
        ]
    )


def replayed(prompt: str, steps: list[Step]) -> list[ModelMessage]:
    """A run so far. Another try, or the run after an approval, starts from this, so no tool runs twice."""
    history: list[ModelMessage] = [ModelRequest.user_text_prompt(prompt)]
    for number, step in enumerate(steps):
        call_id = f"step{number:05d}"  # Mistral takes only nine letters and digits
        history.append(ModelResponse([ToolCallPart(step.tool, step.arguments, call_id)]))
        history.append(ModelRequest([ToolReturnPart(step.tool, without_tags(step.result), call_id)]))
    return history


def as_notes(steps: list[Step]) -> str:
    """The same, for a request that has no tools."""
    return "".join(own_notes(f"what the tool {step.tool} returned", step.result) for step in steps)
