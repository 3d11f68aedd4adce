"""Reaches the model: an OpenAI-compatible endpoint directly, anything else through LiteLLM's Router."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2
from openai import AsyncOpenAI, DefaultAioHttpClient, omit
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai import OpenAIProvider

from hearth.agent.calls import Calls
from hearth.agent.prices import tariff_of
from hearth.governance.limits import Tariff
from hearth.settings import Settings

# OpenAI's reasoning models refuse `max_tokens`, while Ollama and others ignore its successor.
WANT_MAX_COMPLETION_TOKENS = ("api.openai.com", ".openai.azure.com")


@asynccontextmanager
async def open_calls(settings: Settings) -> AsyncIterator[Calls]:
    async with AsyncExitStack() as stack:
        routes = [await stack.enter_async_context(_open_route(one)) for one in settings.for_each_model()]
        yield Calls(routes, settings.model_timeout)


@asynccontextmanager
async def _open_route(settings: Settings) -> AsyncIterator[tuple[Model, Tariff]]:
    assert settings.model
    http: httpx2.AsyncClient
    if settings.model_base_url:
        name, url = settings.model.removeprefix("openai/"), settings.model_base_url
        http = DefaultAioHttpClient()
    else:
        name, url = settings.model, "http://router.invalid"  # the transport never opens it
        http = httpx2.AsyncClient(transport=await asyncio.to_thread(_router_transport, settings))
    # Left to itself, the client sends OPENAI_API_KEY and OPENAI_CUSTOM_HEADERS to any endpoint.
    key = settings.model_api_key.get_secret_value() if settings.model_api_key else "none"
    ambient = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
    headers: dict[str, Any] = dict.fromkeys(ambient, omit) | {"Authorization": f"Bearer {key}"}
    profile = OpenAIModelProfile(
        openai_chat_supports_max_completion_tokens=(urlsplit(url).hostname or "").endswith(WANT_MAX_COMPLETION_TOKENS),
        openai_supports_strict_tool_definition=False,
    )
    # Retries and timeouts belong to the agent, where each attempt is paid for.
    async with AsyncOpenAI(
        base_url=url, api_key=key, default_headers=headers, http_client=http, max_retries=0, timeout=None
    ) as client:
        client.chat.completions  # noqa: B018 - imported on first use, which should not be someone's question
        model = OpenAIChatModel(name, provider=OpenAIProvider(openai_client=client), profile=profile)
        yield model, tariff_of(settings)


def _router_transport(settings: Settings) -> httpx2.AsyncBaseTransport:
    from hearth.agent.router import RouterTransport  # LiteLLM takes seconds and 200 MB to import

    return RouterTransport(settings)
