"""One request to a hook. Nothing that it returns holds the URL, which is a secret."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import aiohttp
import msgspec

from stream_engine.alerts.hooks import Hook
from stream_engine.alerts.state import Notice
from stream_engine.network import read_retry_after, request_failure


class Answer(NamedTuple):
    problem: str | None
    status: int | None = None
    retry_after_s: float = 0


def open_session() -> aiohttp.ClientSession:
    """It honours HTTPS_PROXY and NO_PROXY."""
    return aiohttp.ClientSession(
        trust_env=True,
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"Content-Type": "application/json", "User-Agent": "stream-engine"},
    )


async def attempt(session: aiohttp.ClientSession, hook: Hook, notices: Sequence[Notice]) -> Answer:
    now_s = time.time()
    body = msgspec.json.encode(hook.payload(notices, now_s))
    try:
        async with session.post(
            hook.url,
            data=body,
            headers=hook.headers(notices, body, now_s),
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(total=hook.settings.timeout_s),
        ) as response:
            status, retry_after = response.status, response.headers.get("Retry-After", "")
    except (aiohttp.ClientError, OSError, ValueError) as error:
        return Answer(request_failure(error))
    if 200 <= status < 300:
        return Answer(None, status)
    return Answer(f"HTTP {status}", status, read_retry_after(retry_after, time.time()))
