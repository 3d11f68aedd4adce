"""LiteLLM's Router in process, dressed as an OpenAI endpoint so that both routes share one model class."""

import json
import os
import re
from collections.abc import AsyncIterator, Collection
from pathlib import Path
from typing import Any

import httpx2
import openai

from hearth.agent.failures import caused_by
from hearth.errors import HearthError
from hearth.governance.limits import Price, Tariff
from hearth.litellm_setup import listed_price, litellm
from hearth.settings import Settings, parse_yaml, read_text

DEFAULT_CONFIG = Path("config/litellm.yaml")
FALLBACK_KEYS = ("fallbacks", "default_fallbacks", "context_window_fallbacks", "content_policy_fallbacks")


class RouterTransport(httpx2.AsyncBaseTransport):
    def __init__(self, settings: Settings) -> None:
        self._router = _router(settings)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            chunks = await self._router.acompletion(**json.loads(request.content))
        except Exception as error:  # besides API errors, the Router raises ValueError and others
            if caused_by(error, OSError, openai.APIConnectionError):  # LiteLLM reports it as a server error
                raise httpx2.ConnectError("LiteLLM could not connect", request=request) from error
            headers = getattr(error, "litellm_response_headers", None) or {}
            retry_after = {name: value for name, value in headers.items() if name.lower() == "retry-after"}
            status = getattr(error, "status_code", None) or 503
            return httpx2.Response(status, json=_error_body(error), headers=retry_after)
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, stream=_Events(chunks))


class _Events(httpx2.AsyncByteStream):
    def __init__(self, chunks: Any) -> None:
        self._chunks = chunks

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._chunks:
                yield f"data: {chunk.model_dump_json(exclude_none=True)}\n\n".encode()
        except Exception as error:
            yield f"data: {json.dumps(_error_body(error))}\n\n".encode()
        yield b"data: [DONE]\n\n"

    async def aclose(self) -> None:
        await self._chunks.aclose()


def _error_body(error: Exception) -> dict[str, object]:
    too_long = isinstance(error, litellm.exceptions.ContextWindowExceededError)
    return {"error": {"message": str(error), "code": "context_length_exceeded" if too_long else None}}


def tariff_of(settings: Settings) -> Tariff:
    """With fallbacks, any model in the file may be the one that answers."""
    assert settings.model
    _, deployments, options = _configuration(settings)
    has_fallbacks = any(options.get(key) for key in FALLBACK_KEYS)
    prices: dict[str, list[Price | None]] = {}
    for one in (one for one in deployments if has_fallbacks or one["model_name"] == settings.model):
        name = one["litellm_params"]["model"]
        listed = listed_price(name, (one.get("model_info") or {}) | one["litellm_params"])
        prices.setdefault(name.partition("/")[2] or name, []).append(listed and Price(*listed))
    known = {name: _dearest(each) for name, each in prices.items()}
    return Tariff(settings.model, _dearest(known.values()), {name: price for name, price in known.items() if price})


def _dearest(prices: Collection[Price | None]) -> Price | None:
    return None if None in prices else Price(*map(max, zip(*filter(None, prices), strict=True)))


def _configuration(settings: Settings) -> tuple[Path, list[dict[str, Any]], dict[str, Any]]:
    """The file, its deployments, and the Router's options."""
    path = settings.litellm_config or DEFAULT_CONFIG
    config = _read_config(path) if settings.litellm_config or path.exists() else {"model_list": []}
    deployments = config["model_list"]
    if all(deployment["model_name"] != settings.model for deployment in deployments):
        deployments.append(_deployment_by_name(settings, path))
    for parameters in (deployment["litellm_params"] for deployment in deployments):
        # Given a tool, LiteLLM's `ollama/` makes the model answer in JSON whatever it is asked.
        parameters["model"] = re.sub("^ollama/", "ollama_chat/", parameters["model"])
    # The proxy takes fallbacks under either heading. Its other litellm_settings can send prompts to third parties.
    fallbacks = {key: value for key, value in (config.get("litellm_settings") or {}).items() if key in FALLBACK_KEYS}
    return path, deployments, {"num_retries": 0, **fallbacks, **(config.get("router_settings") or {})}


def _router(settings: Settings) -> litellm.router.Router:
    path, deployments, options = _configuration(settings)
    if any(options.get(key) for key in ("fallbacks", "default_fallbacks")):
        # A silent model must time out in the Router, with time left for the next, before hearth gives up on them all.
        options.setdefault("stream_timeout", settings.model_timeout / min(len(deployments), 3))
    # Its tokeniser takes 37 MB, and passes its guesses off as the provider's count. Only these two options need it.
    litellm.disable_token_counter = not (options.get("enable_pre_call_checks") or options.get("routing_strategy"))
    try:
        return litellm.router.Router(model_list=deployments, **options)
    except Exception as error:  # its message may quote a key
        raise HearthError(
            f"LiteLLM does not accept {path} ({type(error).__name__}).",
            "Check each `model` for its provider prefix, and the names under router_settings.",
        ) from error


def _deployment_by_name(settings: Settings, path: Path) -> dict[str, Any]:
    assert settings.model
    try:
        litellm.get_llm_provider(settings.model)
    except litellm.exceptions.BadRequestError as error:
        raise HearthError(
            f"HEARTH_MODEL is neither a model_name in {path} nor a model that LiteLLM knows.",
            "Write it as PROVIDER/MODEL, such as ollama_chat/llama3.2, or set HEARTH_MODEL_BASE_URL too.",
        ) from error
    key = {"api_key": settings.model_api_key.get_secret_value()} if settings.model_api_key else {}
    return {"model_name": settings.model, "litellm_params": {"model": settings.model, **key}}


def _read_config(path: Path) -> dict[str, Any]:
    fix = "config/litellm.yaml in hearth's repository is an example."
    config = parse_yaml(read_text(path), path, fix)
    deployments = config.get("model_list") if isinstance(config, dict) else None
    if not isinstance(deployments, list):
        raise HearthError(f"{path} has no model_list.", fix)
    for number, deployment in enumerate(deployments, 1):
        match deployment:
            case {"model_name": str(), "litellm_params": {"model": str()} as parameters}:
                for name, value in parameters.items():
                    if isinstance(value, str) and value.startswith("os.environ/"):
                        parameters[name] = os.environ.get(value.removeprefix("os.environ/"))
            case _:
                raise HearthError(f"Entry {number} in {path} needs a model_name and litellm_params with a model.", fix)
    for heading in ("litellm_settings", "router_settings"):
        if not isinstance(config.get(heading) or {}, dict):
            raise HearthError(f"{heading} in {path} should hold names and values.", fix)
    return dict(config)
