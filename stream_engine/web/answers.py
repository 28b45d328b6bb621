"""What the routes' answers share."""

import orjson
from aiohttp import web

HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def json_response(content: object) -> web.Response:
    body = orjson.dumps(content)
    return web.Response(body=body, content_type="application/json", headers=HEADERS)
