"""Connects to Temporal."""

from datetime import timedelta
from functools import cache
from pathlib import Path

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from hearth.errors import HearthError
from hearth.settings import Settings, read_text

PATIENCE = timedelta(seconds=10)  # for one request
REFUSED = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)


@cache
def _runtime() -> Runtime:
    """The SDK's core would write its own log lines, which are not JSON."""
    return Runtime(telemetry=TelemetryConfig(logging=None), worker_heartbeat_interval=None)


def _pem(path: Path | None) -> bytes | None:
    return read_text(path).encode() if path else None


async def connect(address: str, settings: Settings) -> Client:
    key, namespace = settings.temporal_api_key, settings.temporal_namespace
    ca, cert, private = map(_pem, (settings.temporal_tls_ca, settings.temporal_tls_cert, settings.temporal_tls_key))
    tls = TLSConfig(server_root_ca_cert=ca, client_cert=cert, client_private_key=private)
    try:
        client = await Client.connect(
            address,
            namespace=namespace,
            api_key=key.get_secret_value() if key else None,
            tls=tls if settings.temporal_tls or key or ca or cert else False,
            runtime=_runtime(),
        )
        await client.workflow_service.describe_namespace(
            DescribeNamespaceRequest(namespace=namespace), timeout=PATIENCE
        )
    except (RPCError, RuntimeError, ValueError) as error:
        raise explained(error, address) from error
    return client


def explained(error: Exception, address: str) -> HearthError:
    status = error.status if isinstance(error, RPCError) else None
    if status == RPCStatusCode.NOT_FOUND:
        return HearthError(f"Temporal at {address} has no such namespace.", "Check HEARTH_TEMPORAL_NAMESPACE.")
    if status in REFUSED:
        return HearthError(
            f"Temporal at {address} refused hearth.", "Check HEARTH_TEMPORAL_API_KEY, or the certificate."
        )
    return HearthError(
        f"Temporal at {address} could not be reached.",
        "Check that it is running, and HEARTH_TEMPORAL_ADDRESS and the TLS settings if set. Tasks wait meanwhile.",
    )
