"""Sends traces over OTLP."""

from collections.abc import Sequence

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult
from opentelemetry.trace import Status

from hearth.settings import Settings

WORDLESS = (
    *("hearth.", "gen_ai.usage.", "gen_ai.aggregated_usage.", "gen_ai.operation.name", "gen_ai.provider.name"),
    *("gen_ai.request.model", "gen_ai.response.model", "gen_ai.response.finish_reasons", "gen_ai.tool.name"),
)
LANGFUSE = {"x-langfuse-ingestion-version": "4"}  # or it may show a trace ten minutes late


class _WithoutText(OTLPSpanExporter):
    """Only what is known to hold no words goes out. An error's message, for one, may quote the prompt."""

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        return super().export(list(map(_wordless, spans)))


def _wordless(span: ReadableSpan) -> ReadableSpan:
    return ReadableSpan(
        span.name,
        span.context,
        span.parent,
        span.resource,
        {key: value for key, value in (span.attributes or {}).items() if key.startswith(WORDLESS)},
        kind=span.kind,
        status=Status(span.status.status_code),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )


def provider_for(settings: Settings) -> TracerProvider:
    secret, exporter = settings.traces_authorization, OTLPSpanExporter if settings.traces_with_text else _WithoutText
    headers = LANGFUSE | ({"Authorization": secret.get_secret_value()} if secret else {})
    provider = TracerProvider(resource=Resource.create({"service.name": "hearth"}))
    provider.add_span_processor(BatchSpanProcessor(exporter(settings.traces_url, headers=headers, timeout=3)))
    return provider
