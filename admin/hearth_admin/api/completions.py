"""`/v1`: OpenAI's protocol, with each of the caller's projects and channels as a model."""

import asyncio
import json
import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel, FailFast, Field

from hearth.actions import asking
from hearth.actions.asking import Reply, Said
from hearth.actions.caller import Caller
from hearth.concurrency import Bell
from hearth.errors import HearthError
from hearth.memory.text import LONGEST_TEXT
from hearth_admin.api.operations import Name
from hearth_admin.failures import failure_of
from hearth_admin.site import Site

REWRITTEN = "\n\n_That was changed after it began. Here is the whole answer:_\n\n"


class Part(BaseModel):
    type: str
    text: str = ""


class Message(BaseModel):
    role: str
    content: str | Annotated[list[Part], FailFast()] | None = None  # or each wrong part would get a report

    @property
    def text(self) -> str:
        parts = self.content if isinstance(self.content, list) else [Part(type="text", text=self.content or "")]
        return "\n".join(part.text if part.type == "text" else f"[{part.type[:20]}, not shown]" for part in parts)


class StreamOptions(BaseModel):
    include_usage: bool = False


class Chat(BaseModel):
    """OpenAI's other fields are accepted and have no effect."""

    model: Name
    messages: list[Message] = Field(min_length=1, max_length=10_000)
    stream: bool | None = False
    stream_options: StreamOptions | None = None


def _as_model(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "hearth"}


def routes(site: Site) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["chat"])

    @router.get("/models", summary="GET /v1/models")
    async def models(request: Request) -> dict[str, Any]:
        """List the projects and channels that you may ask."""
        channels = [room.channel for room in await request.scope["caller"].every_room()]
        names = Counter((one.name or "").lower() for one in channels)
        ids = [one.name if one.name and names[one.name.lower()] == 1 else one.ref for one in channels]
        return {"object": "list", "data": list(map(_as_model, ids))}

    @router.get("/models/{model:path}", summary="GET /v1/models/{model}")
    async def model(request: Request, model: str) -> dict[str, Any]:
        """Check that you may ask this one."""
        await request.scope["caller"].room(model)
        return _as_model(model)

    @router.post(
        "/chat/completions",
        summary="POST /v1/chat/completions",
        responses={200: {"content": {"text/event-stream": {}}}},
    )
    async def complete(request: Request, chat: Chat) -> Response:
        """Ask hearth, from the memory of the project or channel that `model` names. Nothing is stored there."""
        return await _Completion(site, chat).respond(request.scope["caller"])

    return router


class _Completion:
    def __init__(self, site: Site, chat: Chat) -> None:
        self._site, self._chat = site, chat
        self._about = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": chat.model}
        self._draft, self._bell = "", Bell()

    async def respond(self, caller: Caller) -> Response:
        room, kit = await caller.room(self._chat.model), self._site.kit
        talk = [Said(one.text, one.role == "assistant") for one in self._chat.messages if one.text.strip()]
        if not talk or talk[-1].is_own or len(talk[-1].text) > LONGEST_TEXT:
            raise HearthError(f"The last message should be the user's, with 1 to {LONGEST_TEXT:,} characters.")
        if not self._chat.stream:
            reply = await asking.ask(room, self._site.answerer, kit.conduct, talk, lambda _: None)
            choice = {"index": 0, "message": {"role": "assistant", "content": reply.markdown}, "finish_reason": "stop"}
            return JSONResponse({**self._about, "object": "chat.completion", "choices": [choice], **_usage(reply)})
        answering = self._site.start(asking.ask(room, self._site.answerer, kit.conduct, talk, self._show))
        answering.add_done_callback(lambda _: self._bell.ring())
        await self._bell.wait(None)
        if answering.done():
            answering.result()  # a refusal gets its own status, while nothing has been sent
        return StreamingResponse(self._events(answering), media_type="text/event-stream")

    def _show(self, draft: str) -> None:
        if draft:
            self._draft = draft
            self._bell.ring()

    async def _events(self, answering: asyncio.Task[Reply]) -> AsyncIterator[str]:
        sent = ""
        try:
            yield self._chunk({"role": "assistant", "content": ""})
            while not answering.done():
                if self._draft.startswith(sent) and (more := self._draft[len(sent) :]):
                    sent += more
                    yield self._chunk({"content": more})
                await self._bell.wait(None)
            reply = answering.result()
            rest = reply.markdown[len(sent) :] if reply.markdown.startswith(sent) else REWRITTEN + reply.markdown
            yield self._chunk({"content": rest}) + self._chunk({}, "stop")
            if self._chat.stream_options and self._chat.stream_options.include_usage:
                yield _event({**self._about, "object": "chat.completion.chunk", "choices": [], **_usage(reply)})
        except HearthError as error:
            failure = failure_of(error)
            yield _event({"error": {"code": failure.code, "message": failure.message}})
        finally:
            answering.cancel()  # if the client has gone
        yield "data: [DONE]\n\n"

    def _chunk(self, delta: dict[str, str], finish: str | None = None) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return _event({**self._about, "object": "chat.completion.chunk", "choices": [choice]})


def _event(data: dict[str, Any]) -> str:
    return f"data: {json.dumps(data)}\n\n"


def _usage(reply: Reply) -> dict[str, Any]:
    tokens = {"prompt_tokens": reply.tokens_in, "completion_tokens": reply.tokens_out}
    return {"usage": tokens | {"total_tokens": sum(tokens.values())}}
