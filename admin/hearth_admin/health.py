"""The three endpoints that answer anyone. They hold no name and no text."""

import asyncio
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from hearth.actions import health
from hearth.storage.database import DatabaseDown
from hearth_admin.site import Site

COUNTING = 3  # seconds; a scrape that times out says that hearth is down, and not which part


def routes(site: Site) -> list[Route]:
    async def alive(_: Request) -> Response:
        return JSONResponse({"alive": True})

    async def ready(_: Request) -> Response:
        parts = await site.kit.readiness()
        is_ready = all(parts.values())
        return JSONResponse({"ready": is_ready, **parts}, status_code=200 if is_ready else 503)

    async def metrics(request: Request) -> Response:
        from prometheus_client import CollectorRegistry, Gauge, ProcessCollector
        from prometheus_client.exposition import choose_encoder

        ProcessCollector(registry=(registry := CollectorRegistry()))
        up = Gauge("hearth_up", "Whether a part is connected", ["part"], registry=registry)
        for part, is_up in (await site.kit.readiness()).items():
            up.labels(part).set(is_up)
        waiting = Gauge("hearth_waiting", "Work that is still to be done", ["queue"], registry=registry)
        answers = Gauge("hearth_answers", "Answers in the last 15 minutes", ["outcome"], registry=registry)
        with suppress(DatabaseDown, TimeoutError):
            async with asyncio.timeout(COUNTING):
                for queue, count in (await health.queues(site.governance.database)).items():
                    waiting.labels(queue).set(count)
                for outcome, count in (await health.answers_lately(site.governance.database)).items():
                    answers.labels(outcome).set(count)
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(registry), media_type=media_type)

    return [Route("/healthz", alive), Route("/readyz", ready), Route("/metrics", metrics)]
