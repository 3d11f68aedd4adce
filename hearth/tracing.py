"""OpenTelemetry traces of answers and model calls. Unless they are turned on, nothing of it is imported."""

from collections.abc import Generator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from hearth.errors import HearthError
from hearth.settings import Settings

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

_tracer: Tracer | None = None


def span(name: str, **ids: str) -> AbstractContextManager[object]:
    if _tracer is None:
        return nullcontext()
    return _tracer.start_as_current_span(name, attributes={f"hearth.{key}": value for key, value in ids.items()})


@contextmanager
def traced(settings: Settings) -> Generator[None]:
    """With a provider of its own: a global one would also collect whatever the SDKs choose to record."""
    global _tracer
    if settings.traces_url is None:
        yield
        return
    try:
        from hearth.trace_export import provider_for
    except ModuleNotFoundError:
        raise HearthError(
            "HEARTH_TRACES_URL is set, but OpenTelemetry is not installed.", "Install hearth's extra `traces`."
        ) from None
    from pydantic_ai import Agent, InstrumentationSettings

    provider = provider_for(settings)
    Agent.instrument_all(
        InstrumentationSettings(
            tracer_provider=provider, include_content=settings.traces_with_text, include_binary_content=False
        )
    )
    _tracer = provider.get_tracer("hearth")
    try:
        yield
    finally:
        _tracer = None
        Agent.instrument_all(False)
        provider.shutdown()
