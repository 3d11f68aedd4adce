"""The only way that the agent reaches a model: each call is reserved first."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.exceptions import ModelAPIError, UserError
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from hearth.agent.prompt import BYTES_PER_TOKEN
from hearth.governance.budget import Meter


class MeteredModel(WrapperModel):
    def __init__(self, wrapped: Model, meter: Meter) -> None:
        super().__init__(wrapped)
        self._meter = meter

    async def request(self, *_: Any, **__: Any) -> ModelResponse:
        raise UserError("Only streamed requests are metered.")

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        assert model_settings
        # No token is shorter than a byte, so this is the worst case for any tokeniser.
        request_bytes = _size(messages) + len(repr(model_request_parameters.function_tools))
        reservation = await self._meter.reserve(request_bytes + model_settings["max_tokens"])
        opened = False
        try:
            async with super().request_stream(
                messages, model_settings, model_request_parameters, run_context
            ) as stream:
                opened = True
                yield stream
        except ModelAPIError:
            if not opened:  # turned away at the door; a call that broke off later keeps its reservation
                self._meter.used(reservation, 0)
            raise
        response = stream.get()
        if response.state == "complete":
            estimate = (request_bytes + len(repr(response.parts))) // BYTES_PER_TOKEN
            self._meter.used(reservation, response.usage.total_tokens or min(estimate, reservation.tokens))


def _size(messages: list[ModelMessage]) -> int:
    return len(ModelMessagesTypeAdapter.dump_json(messages, exclude_none=True))
