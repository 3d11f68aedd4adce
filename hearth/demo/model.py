"""A stand-in for a model, behind OpenAI's protocol. It repeats the line of its prompt that best fits the question."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import web

from hearth.agent import judge, working, writer
from hearth.agent.prompt import INSTRUCTIONS
from hearth.demo.story import Story
from hearth.memory.memories import gist
from hearth.resonance import closing

_LINE = re.compile(r'^\[m(\d+)\] ([^"\n]*): (".*")$', re.MULTILINE)
NOTHING = "I found nothing about that. In this demo I can only repeat what was said, so ask about deploys or the beta."


class ScriptedModel:
    def __init__(self, story: Story) -> None:
        self._story = story
        self.pause = 0.0  # seconds between words

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        """Yields its address."""
        (app := web.Application()).router.add_post("/v1/chat/completions", self._complete)
        await (runner := web.AppRunner(app, access_log=None, shutdown_timeout=1)).setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        finally:
            await runner.cleanup()

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        messages = (await request.json())["messages"]
        prompt = "\n".join(str(message.get("content") or "") for message in messages)
        reply = self._reply(prompt, calls_made=sum(message["role"] == "tool" for message in messages))
        await (stream := web.StreamResponse(headers={"Content-Type": "text/event-stream"})).prepare(request)

        async def send(delta: dict[str, Any], finish: str | None = None, **more: object) -> None:
            chunk = {"id": "demo", "object": "chat.completion.chunk", "created": 0, "model": "scripted", **more}
            choice = {"index": 0, "delta": delta, "finish_reason": finish}
            await stream.write(f"data: {json.dumps(chunk | {'choices': [choice]})}\n\n".encode())

        if isinstance(reply, str):
            for piece in re.findall(r"\s*\S+", reply) if self.pause else [reply]:
                await send({"role": "assistant", "content": piece})
                await asyncio.sleep(self.pause)
        else:
            function = {"name": reply[0], "arguments": json.dumps(reply[1])}
            await send({"tool_calls": [{"index": 0, "id": "call", "type": "function", "function": function}]})
        used = {"prompt_tokens": len(prompt) // 4, "completion_tokens": len(str(reply)) // 4 + 1}
        await send({}, "stop", usage=used | {"total_tokens": sum(used.values())})
        await stream.write_eof(b"data: [DONE]\n\n")
        return stream

    def _reply(self, prompt: str, calls_made: int) -> str | tuple[str, dict[str, Any]]:
        question = prompt.rpartition(" asks:\n")[2]
        if judge.INSTRUCTIONS in prompt:
            evidence, _, message = prompt.partition('<chat part="the message">')
            shared, label, said = _best(evidence, json.loads(_LINE.findall(message)[0][2]))
            return json.dumps({"relevance": min(0.3 + 0.12 * shared, 0.95), "draft": said, "citations": [label]})
        if closing.INSTRUCTIONS in prompt:
            told = next((one for one in self._story.sessions if one.asks[0] in prompt), None)
            usual = {"summary": "I worked from what the channel had said.", "scores": "exploration=-0.5 momentum=0.6"}
            return json.dumps(told.model_dump(include={"summary", "scores", "updates"}) if told else usual)
        if working.INSTRUCTIONS in prompt:
            calls = next((task.calls for task in self._story.tasks if task.request[6:] in question[:500]), [])
            if calls_made < len(calls):
                return calls[calls_made]
        elif prompt.startswith((writer.SUMMARISE, writer.CATCH_UP)):
            return "\n".join(f"- {said} [m{label}]" for label, said in _statements(prompt)[-4:]) or NOTHING
        elif INSTRUCTIONS not in prompt:
            return json.dumps({"memories": [], "text": "It was a quiet stretch."})
        shared, label, said = _best(prompt, question.partition("\n")[0])
        return f"{said} [m{label}]" if shared else NOTHING


def _statements(prompt: str) -> list[tuple[int, str]]:
    lines = ((int(label), who, json.loads(said)) for label, who, said in _LINE.findall(prompt))
    return [
        (label, re.sub(r" #\w+$", ".", said[:1].upper() + said[1:]))
        for label, who, said in lines
        if not ("(you)" in who or "superseded" in who or "?" in said or "@hearth" in said)
    ]


def _best(prompt: str, question: str) -> tuple[int, int, str]:
    """With how many words they share, and its label."""
    words = gist(question)
    return max(((len(words & gist(said)), label, said) for label, said in _statements(prompt)), default=(0, 0, ""))
