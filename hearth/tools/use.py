"""The tools of one answer. Each call passes policy as the person who asked, and is on the record before it runs."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import regex

from hearth.events import Place
from hearth.governance.access import Access
from hearth.governance.audit import Audit
from hearth.governance.fga.evaluator import Verdict
from hearth.memory.text import storable
from hearth.storage.database import Queries
from hearth.tools import catalog
from hearth.tools.catalog import WEB_READ, Tool
from hearth.tools.toolbox import Step, Toolbox
from hearth.tools.web import as_sent

MOST_CALLS = 8  # for one question
LONGEST_ARGUMENTS = 6000  # characters as they are shown: someone has to read them all
_UNSEEN = regex.compile(r"(?![ \n])[\p{Default_Ignorable_Code_Point}\p{C}\p{Z}\u2800]")


class NeedsApproval(Exception):
    """For the last of the steps."""


def shown(arguments: dict[str, Any]) -> str:
    """Exact JSON, in which nothing is invisible and nothing can end a code block."""
    written = json.dumps(arguments, ensure_ascii=False, indent=2).replace("`", "\\u0060")
    return _UNSEEN.sub(lambda found: json.dumps(found[0])[1:-1], written)


def request_for(step: Step) -> str:
    return f"I would like to run `{step.tool}` with exactly these arguments:\n```json\n{shown(step.arguments)}\n```"


@dataclass
class ToolUse:
    toolbox: Toolbox
    audit: Audit
    access: Access
    place: Place
    question_id: str
    offered: list[Tool]
    steps: list[Step] = field(default_factory=list)

    async def call(self, tool: Tool, arguments: dict[str, Any], supplied: Callable[[], set[str]]) -> str:
        database, step = self.access.policy.database, Step(tool.name, arguments)
        verdict = await self.vet(step, supplied, most_calls=MOST_CALLS)
        self.steps.append(step)
        if verdict:
            if tool.name not in await catalog.safe(database):
                raise NeedsApproval
            await self.record(database, "tool.call", step, verdict, approval="marked safe")
            await self.toolbox.run(tool, step, self.access.home.channel_id)
        return step.result

    async def vet(
        self, step: Step, supplied: Callable[[], set[str]], most_calls: int | None = None, **detail: object
    ) -> Verdict | None:
        """What allows the call, or None once it is refused. `supplied` gives the URLs that people wrote."""
        verdict = await self.access.may_use(step.tool)
        objection = self._objection(step, supplied, most_calls) if verdict else "policy no longer allows this tool here"
        if objection:
            step.outcome, step.result = "refused", f"The tool was not run: {objection}."
            await self.record(self.access.policy.database, "refusal", step, verdict, reason=objection, **detail)
        return None if objection else verdict

    async def record(self, queries: Queries, action: str, step: Step, verdict: Verdict, **detail: object) -> None:
        detail |= {"tool": step.tool, "arguments": self.audit.digest(step.arguments)}
        await self.audit.record(queries, action, self.place, self.access.person_id, self.question_id, verdict, **detail)

    def _objection(self, step: Step, supplied: Callable[[], set[str]], most_calls: int | None) -> str | None:
        if most_calls and len(self.steps) >= most_calls:
            return f"one question may make {most_calls} calls"
        if len(shown(step.arguments)) > LONGEST_ARGUMENTS:
            return f"its arguments are longer than {LONGEST_ARGUMENTS:,} characters"
        if storable(written := json.dumps(step.arguments, ensure_ascii=False)) != written:
            return "its arguments are not text"
        if step.tool == WEB_READ.name:
            url = as_sent(url) if isinstance(url := step.arguments.get("url"), str) else ""
            if not url or url not in supplied() | {found for earlier in self.steps for found in earlier.urls}:
                return "no person and no web search supplied that exact URL"
        return None
