"""The only way that the agent reaches a model: each call is reserved first, and given up on when silent."""

import asyncio
import json
from collections.abc import Callable, Iterator
from typing import NoReturn

import aiohttp
import httpx2
from pydantic_ai import BinaryContent
from pydantic_ai.exceptions import ModelAPIError, UnexpectedModelBehavior, UserError
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ModelResponseStreamEvent,
    PartDeltaEvent,
    PartStartEvent,
    RetryPromptPart,
    TextPart,
    TextPartDelta,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from hearth.agent.failures import caused_by
from hearth.agent.prompt import BYTES_PER_TOKEN
from hearth.governance.limits import Tariff
from hearth.governance.meter import Meter

FRAMING = 24  # tokens that a chat template may put around a part
IMAGE_TOKENS = 40_000  # gpt-4o-mini, the dearest in tokens, takes 37,000 for the largest image that hearth sends
LONGEST_ANSWER = 400_000  # characters, for a server that ignores max_tokens
GATEWAY_TIMEOUTS = (504, 524)
NEVER_CONNECTED = (aiohttp.ClientConnectorError, httpx2.ConnectError, httpx2.ConnectTimeout)


class Watch:
    """Times a run's model calls, and not its waits for a budget or a tool."""

    def __init__(self, timeout: asyncio.Timeout, patience: float) -> None:
        self._timeout, self._patience = timeout, patience
        self._latest: float | None = None

    def start(self) -> None:
        self._latest = asyncio.get_running_loop().time() + 10 * self._patience
        self.heard()

    def heard(self) -> None:
        if not self._timeout.expired():
            now = asyncio.get_running_loop().time()
            self._timeout.reschedule(self._latest and min(self._latest, now + self._patience))

    def stop(self) -> None:
        self._latest = None
        self.heard()


class MeteredModel(WrapperModel):
    """It streams, and hands the agent a whole response. The agent's own streaming costs half as much again."""

    def __init__(self, wrapped: Model, tariff: Tariff, meter: Meter, watch: Watch, show: Callable[[str], None]) -> None:
        super().__init__(wrapped)
        self._tariff, self._meter, self._watch, self._show = tariff, meter, watch, show

    def request_stream(self, *_: object, **__: object) -> NoReturn:
        raise UserError("Only whole requests are metered.")

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        assert model_settings
        most_input = _most_tokens(messages, model_request_parameters)
        charge = await self._meter.reserve(self._tariff, most_input, model_settings["max_tokens"])
        settings, opened = model_settings | {"max_tokens": charge.most_output}, False
        self._watch.start()
        try:
            async with self.wrapped.request_stream(messages, settings, model_request_parameters) as stream:
                opened = True
                await self._follow(stream)
        except ModelAPIError as error:
            if not opened and _was_turned_away(error):
                charge.used(0, 0)
            raise
        self._watch.stop()
        response = stream.get()
        if response.state == "complete":
            usage, written = response.usage, _most_tokens([response]) // BYTES_PER_TOKEN
            charge.used(
                usage.input_tokens or most_input // BYTES_PER_TOKEN,
                usage.output_tokens or min(written, charge.most_output),
                estimated=not (usage.input_tokens and usage.output_tokens),
                answerer=response.model_name or "",
            )
        return response

    async def _follow(self, stream: StreamedResponse) -> None:
        written = ""
        async for event in stream:
            self._watch.heard()
            if added := _text_in(event):
                written += added
                if len(written) > LONGEST_ANSWER:
                    raise UnexpectedModelBehavior("The answer does not end.")
                self._show(written)


def _text_in(event: ModelResponseStreamEvent) -> str:
    match event:
        case PartStartEvent(part=TextPart(content=text)) | PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
            return text
    return ""


def _was_turned_away(error: ModelAPIError) -> bool:
    """Any other call may have been worked on, even if no word of it came."""
    status = getattr(error, "status_code", None) or 0
    return (status >= 400 and status not in GATEWAY_TIMEOUTS) or caused_by(error, *NEVER_CONNECTED)


def _most_tokens(messages: list[ModelMessage], parameters: ModelRequestParameters | None = None) -> int:
    """No token is shorter than a byte, so this is the worst case for any tokeniser."""
    tools = parameters.function_tools if parameters else []
    last = messages[-1]
    pieces: list[object] = [json.dumps([tool.name, tool.description, tool.parameters_json_schema]) for tool in tools]
    pieces += [(isinstance(last, ModelRequest) and last.instructions) or ""]
    pieces += [piece for message in messages for part in message.parts for piece in _pieces(part)]
    sizes = (
        IMAGE_TOKENS if isinstance(one, BinaryContent) else len(str(one).encode(errors="replace")) for one in pieces
    )
    return sum(sizes) + FRAMING * len(pieces)


def _pieces(part: object) -> Iterator[object]:
    match part:
        case ToolCallPart():
            yield f"{part.tool_call_id} {part.tool_name} {part.args_as_json_str()}"
        case ToolReturnPart():
            yield f"{part.tool_call_id} {part.tool_name} {part.model_response_str()}"
        case RetryPromptPart():
            yield part.model_response()
        case _:
            content = getattr(part, "content", "")
            yield from content if isinstance(content, list) else [content]
