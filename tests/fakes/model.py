"""A scripted model behind OpenAI's streaming protocol, and Anthropic's."""

import asyncio
import json
import re
from dataclasses import dataclass, field

from aiohttp import web

from tests.fakes.platform import Server

KEY = "sk-fake-model-secret"


@dataclass
class Call:
    tool: str
    arguments: dict


def Search(query):  # noqa: N802
    return Call("search_channel", {"query": query})


@dataclass
class Fail:
    status: int
    message: str = "failed"
    code: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    body: dict
    headers: dict

    @property
    def text(self):
        """Everything that the model was shown."""
        contents = [message.get("content") or "" for message in self.body["messages"]]
        return "\n".join(c if isinstance(c, str) else "".join(part.get("text", "") for part in c) for c in contents)

    @property
    def question(self):
        return self.text.rpartition(" asks:\n")[2]

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]

    @property
    def results(self):
        return [message["content"] for message in self.body["messages"] if message["role"] == "tool"]

    def line(self, words):
        return next(line for line in self.text.splitlines() if re.match(r"\[m\d+\]", line) and words in line)

    def label(self, words):
        return self.line(words).split()[0]


class FakeModel(Server):
    """`reply` is a step, a list of steps, or a function from a Request to either.

    A step is text to send, seconds or an event to wait for, a Call, a Fail, or ConnectionError to drop the stream.
    """

    def __init__(self):
        self.reply = "PONG"
        self.requests = []
        self.summary = "SUMMARY"  # kept apart, as it is asked for whenever enough has been said
        self.summary_requests = []
        self.served = []  # requests of both kinds that it did not turn away, and that a provider would bill
        self.usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        self.finish_reason = "stop"

    @property
    def env(self):
        return {"HEARTH_MODEL": "openai/fake", "HEARTH_MODEL_BASE_URL": f"{self.url}/v1", "HEARTH_MODEL_API_KEY": KEY}

    @property
    def settings(self):
        return {name.removeprefix("HEARTH_").lower(): value for name, value in self.env.items()}

    def script(self, *replies):
        """One reply for each coming request; the last repeats."""
        first = len(self.requests)

        def reply(request):
            step = replies[min(len(self.requests) - first, len(replies)) - 1]
            return step(request) if callable(step) else step

        self.reply = reply

    def routes(self):
        return [
            web.post("/v1/chat/completions", self._openai),
            web.post("/v1/messages", self._anthropic),
            web.post("/v1/embeddings", self._embeddings),
        ]

    async def _steps(self, request):
        asked = Request(await request.json(), dict(request.headers))
        is_summary = asked.text.startswith("You keep the running summary")
        (self.summary_requests if is_summary else self.requests).append(asked)
        reply = self.summary if is_summary else self.reply
        steps = reply(asked) if callable(reply) else reply
        steps = steps if isinstance(steps, list) else [steps]
        if not isinstance(steps[0], Fail):
            self.served.append(asked)
        return steps

    async def _openai(self, request):
        steps = await self._steps(request)
        usage = self.usage() if callable(self.usage) else self.usage
        if isinstance(failure := steps[0], Fail):
            error = {"message": failure.message, "code": failure.code}
            return web.json_response({"error": error}, status=failure.status, headers=failure.headers)
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await stream.prepare(request)

        async def send(delta, finish_reason=None, **more):
            choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
            chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "fake", "choices": choices}
            await stream.write(f"data: {json.dumps(chunk | more)}\n\n".encode())

        for step in steps:
            if step is ConnectionError:
                request.transport.abort()
                return stream
            if isinstance(step, str):
                await send({"role": "assistant", "content": step})
            elif isinstance(step, Call):
                function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
                call = {
                    "index": steps.index(step),
                    "id": f"call{len(self.requests)}-{steps.index(step)}",
                    "type": "function",
                    "function": function,
                }
                await send({"role": "assistant", "tool_calls": [call]})
            else:
                await (step.wait() if isinstance(step, asyncio.Event) else asyncio.sleep(step))
        await send({}, "tool_calls" if isinstance(steps[-1], Call) else self.finish_reason, usage=usage)
        await stream.write_eof(b"data: [DONE]\n\n")
        return stream

    async def _embeddings(self, request):
        """Three dimensions: fruit, vehicles and all else."""
        topics = ["apple|fruit", "truck|vehicle"]
        vectors = [[*(5 * bool(re.search(t, text)) for t in topics), 1] for text in (await request.json())["input"]]
        data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        return web.json_response({"object": "list", "model": "fake", "data": data, "usage": self.usage})

    async def _anthropic(self, request):
        [text] = await self._steps(request)
        opening = {
            "id": "m",
            "role": "assistant",
            "model": "fake",
            "content": [],
            "usage": {"input_tokens": 100, "output_tokens": 1},
        }
        events = [
            {"type": "message_start", "message": opening},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 10}},
            {"type": "message_stop"},
        ]
        body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return web.Response(text=body, content_type="text/event-stream")
