"""The HTTP listener of every command that has one, and the routes for monitoring."""

import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Iterable

from aiohttp import web
from aiohttp.http import HttpProcessingError
from prometheus_client import CollectorRegistry
from prometheus_client.aiohttp import make_aiohttp_handler

from stream_engine.core.errors import EngineError
from stream_engine.core.settings import Settings
from stream_engine.web.access import check_operator

log = logging.getLogger(__name__)
# aiohttp would quote a malformed request, and with it perhaps the token.
log.addFilter(
    lambda line: not (line.exc_info and isinstance(line.exc_info[1], HttpProcessingError))
)


def monitoring_routes(
    settings: Settings, registry: CollectorRegistry, find_problems: Callable[[], list[str]]
) -> list[web.RouteDef]:
    metrics = make_aiohttp_handler(registry)

    async def show_metrics(request: web.Request) -> web.StreamResponse:
        check_operator(request, settings)
        return await metrics(request)

    async def show_state(request: web.Request) -> web.Response:
        lines = find_problems() if request.path == "/readyz" else []
        try:
            check_operator(request, settings)
        except web.HTTPClientError:
            lines = lines and ["Not ready. Send a token for all fleets to learn why."]
        return web.Response(text="\n".join(lines or ["ok"]) + "\n", status=503 if lines else 200)

    return [
        web.get("/metrics", show_metrics),
        web.get("/healthz", show_state),
        web.get("/readyz", show_state),
    ]


@contextlib.asynccontextmanager
async def listen(
    routes: Iterable[web.RouteDef], host: str, port: int, port_setting: str = "http.port"
) -> AsyncIterator[str]:
    """Gives the URL. It logs no request."""
    application = web.Application()
    application.add_routes(routes)
    runner = web.AppRunner(application, access_log=None, logger=log, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise EngineError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Each worker on a machine needs "
                f"its own {port_setting}, and 0 picks a free one."
            ) from None
        url = f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
        log.info("Serving on %s", url)
        yield url
    finally:
        await runner.cleanup()
