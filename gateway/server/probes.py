"""The routes that operators and their probes call."""

import asyncio

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response

from muster.fleet.metrics import take_census
from muster.gateway.metrics import tenants as tenant_metrics
from muster.gateway.transport.service import Service
from muster.model.callers import Scope
from muster.model.errors import Fault, FaultCode, Refusal

_TIMEOUT_SECONDS = 2
_LONGEST_TIMEOUT_SECONDS = 30
_STATUSES = {FaultCode.UNAUTHENTICATED: 401, FaultCode.FORBIDDEN: 403}


async def health(_request: Request) -> Response:
    return JSONResponse({"status": "ok"})


async def readiness(service: Service) -> Response:
    store = service.fleet.store
    if service.is_stopping:
        return JSONResponse({"status": "shutting down"}, 503)
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            await store.ping()
    except (Fault, TimeoutError):
        return JSONResponse({"status": "database unavailable"}, 503)
    if store.database.has_just_failed_a_write:
        return JSONResponse({"status": "database not taking writes"}, 503)
    return JSONResponse({"status": "ok"})


async def metrics(service: Service, request: Request, *, is_public: bool) -> Response:
    tenant, shows_gateway = None, True
    if not is_public:
        try:
            credential = await service.authenticator.authenticate(request.headers.get("authorization", ""))
            credential.caller.require(Scope.READ)
        except Fault as fault:
            return PlainTextResponse(
                f"{fault}\n", _STATUSES.get(fault.code, 503), {"WWW-Authenticate": "Bearer"}
            )
        tenant, shows_gateway = credential.caller.tenant, Scope.ADMIN in credential.caller.scopes
    capabilities = request.query_params.getlist("capability")
    try:
        census = await take_census(service.fleet, tenant, capabilities, _timeout_of(request))
    except Refusal as refusal:
        return PlainTextResponse(f"{refusal.error.message}\n", 400)
    counters = service.metrics.commits
    shown = [tenant] if tenant else counters.tenants | census.workers.keys()
    # The series of a thousand tenants would hold the event loop for too long.
    of_tenants = await asyncio.to_thread(lambda: tenant_metrics.render(census) + counters.render(shown))
    of_gateway = service.metrics.render() if shows_gateway else b""
    return Response(of_gateway + of_tenants, media_type=CONTENT_TYPE_LATEST)


def _timeout_of(scrape: Request) -> float:
    """Half of the scraper's timeout, since the gateway's figures matter most when the database is away."""
    try:
        timeout = float(scrape.headers.get("x-prometheus-scrape-timeout-seconds", ""))
    except ValueError:
        return _TIMEOUT_SECONDS
    return min(timeout / 2, _LONGEST_TIMEOUT_SECONDS) if timeout > 0 else _TIMEOUT_SECONDS
