"""The HTTP endpoints."""

from collections.abc import Awaitable, Callable

from fastapi import FastAPI
from fastapi.responses import JSONResponse

Readiness = Callable[[], Awaitable[dict[str, bool]]]


def create_app(readiness: Readiness) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.get("/healthz")
    async def alive() -> dict[str, bool]:
        return {"alive": True}

    @app.get("/readyz")
    async def ready() -> JSONResponse:
        parts = await readiness()
        is_ready = all(parts.values())
        return JSONResponse({"ready": is_ready, **parts}, status_code=200 if is_ready else 503)

    return app
