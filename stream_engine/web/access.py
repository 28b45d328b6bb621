"""Who may see positions and object ids, and who may act.

With a token, whoever sends it. Without one, only this machine: the server listens on loopback, and
the request names a loopback host. That name matters, because any web site can point its own at
127.0.0.1 (DNS rebinding), and a browser then lets it read the answers.
"""

import ipaddress

from aiohttp import web

from stream_engine.core.settings import Settings
from stream_engine.web.settings import HttpSettings
from stream_engine.web.tokens import Access, read_token

_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP", "Via")

NEEDS_TOKEN = (
    "Positions are served beyond this machine only behind a token. "
    "Set http.token, or STREAM_ENGINE_HTTP__TOKEN."
)


def check_access(request: web.Request, http: HttpSettings) -> Access:
    """What the caller may do. Raises if that is nothing."""
    if http.secret is None:
        if not (is_loopback(http.host) and _is_local(request)):
            raise web.HTTPForbidden(text=NEEDS_TOKEN)
        return Access()
    scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
    access = read_token(offered, http.secret, http.revoked_tokens)
    if scheme.lower() != "bearer" or access is None:
        raise web.HTTPUnauthorized(
            text="Send http.token as `Authorization: Bearer TOKEN`.",
            headers={"WWW-Authenticate": "Bearer"},
        )
    return access


def check_fleet(request: web.Request, settings: Settings, *, to_act: bool = False) -> str:
    """The fleet that the request is about, if the caller may see it, or act on it.

    A refusal is the same whether another fleet exists or not.
    """
    access, asked = check_access(request, settings[HttpSettings]), request.query.get("fleet", "")
    if to_act and not access.may_act:
        raise web.HTTPForbidden(text="This token is read-only.")
    if access.only_fleet and asked not in ("", access.only_fleet):
        raise web.HTTPForbidden(text="This token is for another fleet.")
    fleet = access.only_fleet or asked or settings.input.only_fleet or ""
    if fleet and not settings.input.fleet:
        raise web.HTTPNotFound(text="This pipeline has no fleets, as input.fleet is not set.")
    if settings.input.fleet and not fleet:
        raise web.HTTPBadRequest(text="Name a fleet with ?fleet=NAME. /fleets.json lists them.")
    return fleet


def check_operator(request: web.Request, settings: Settings) -> None:
    """For monitoring, which tells of all fleets. It is open unless a token can be confined."""
    http = settings[HttpSettings]
    if settings.input.fleet and http.secret and check_access(request, http).only_fleet:
        raise web.HTTPForbidden(text="This needs a token for all fleets.")


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _is_local(request: web.Request) -> bool:
    host = request.headers.get("Host", "")
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return is_loopback(name) and not any(header in request.headers for header in _PROXY_HEADERS)
