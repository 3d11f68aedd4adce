"""How waits are reported."""

import statistics


def percentiles(milliseconds, digits=1):
    p50, p95 = statistics.median(milliseconds), statistics.quantiles(milliseconds, n=20)[-1]
    return {"p50_ms": round(p50, digits), "p95_ms": round(p95, digits)}
