"""Polls an HTTP address, with conditional requests and back-off."""

import asyncio
import hashlib
import time
from base64 import b64encode
from urllib.parse import unquote, urlsplit

import aiohttp

from stream_engine.core.errors import EngineError
from stream_engine.core.settings import Settings
from stream_engine.core.settings.base import secret_text
from stream_engine.feeds.live.answers import (
    MAX_ANSWER_BYTES,
    TOO_LARGE,
    AnswerReader,
    BadAnswerError,
)
from stream_engine.feeds.live.settings import SourceSettings
from stream_engine.feeds.live.source import Backoff, Deliver
from stream_engine.network import read_retry_after, request_failure, tls_context

ANSWER_TIMEOUT_S = 60
"""For the whole answer, so that one which never ends does not end the polling."""

_PASSING_REFUSALS = (408, 425, 429)
_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


class _RequestError(Exception):
    def __init__(self, problem: str, *, is_refusal: bool, retry_after_s: float = 0) -> None:
        super().__init__(problem)
        self.is_refusal, self.retry_after_s = is_refusal, retry_after_s


class HttpSource:
    def __init__(self, address: str, every_s: float, settings: Settings) -> None:
        source, parts = settings[SourceSettings], urlsplit(address)
        self.name = parts.netloc.rpartition("@")[2]
        self._address = parts._replace(netloc=self.name).geturl()
        self._every_s = every_s
        self._tls = tls_context(source)
        self._secret_headers = source.request_headers()
        if username := source.username or unquote(parts.username or ""):
            password = secret_text(source.password, source.password_file)
            login = f"{username}:{password or unquote(parts.password or '')}".encode()
            self._secret_headers.setdefault("Authorization", f"Basic {b64encode(login).decode()}")
        self._reader = AnswerReader(settings.input)
        self.findings = self._reader.findings
        self._conditions: dict[str, str] = {}
        self._last_digest = b""
        self._first_request: aiohttp.ClientRequest | None = None
        self._has_left_host = False

    async def run(self, deliver: Deliver, stopping: asyncio.Event) -> None:
        polling = asyncio.create_task(self._keep_polling(deliver))
        stopped = asyncio.create_task(stopping.wait())
        done, pending = await asyncio.wait([polling, stopped], return_when=asyncio.FIRST_COMPLETED)
        for task in pending:
            task.cancel()
        await asyncio.gather(*pending, return_exceptions=True)
        if polling in done:
            polling.result()

    async def _keep_polling(self, deliver: Deliver) -> None:
        backoff = Backoff(self.name, self._every_s)
        async with aiohttp.ClientSession(
            # A server may close an idle connection just as the next poll takes it up.
            connector=aiohttp.TCPConnector(ssl=self._tls, force_close=True),
            timeout=aiohttp.ClientTimeout(total=ANSWER_TIMEOUT_S),
            headers={"User-Agent": "stream-engine"},
            middlewares=[self._add_secrets],
            trust_env=True,
        ) as session:
            while True:
                due_s = time.monotonic() + self._every_s
                try:
                    await self._poll(session, deliver)
                except BadAnswerError as error:
                    await asyncio.sleep(backoff.fail(str(error)))
                except _RequestError as error:
                    if error.is_refusal and not self._last_digest:
                        raise EngineError(f"{self.name}: {error}") from None
                    await asyncio.sleep(backoff.fail(str(error), error.retry_after_s))
                else:
                    backoff.succeed()
                    await asyncio.sleep(due_s - time.monotonic())

    async def _poll(self, session: aiohttp.ClientSession, deliver: Deliver) -> None:
        try:
            async with session.get(self._address, headers=self._conditions) as response:
                if response.status in (204, 304):
                    return
                self._check_status(response)
                body = await _read_body(response)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            is_untrusted = isinstance(error, aiohttp.ClientConnectorCertificateError)
            problem = f"The request failed: {request_failure(error)}."
            problem += " Check source.ca_file." * is_untrusted
            raise _RequestError(problem, is_refusal=is_untrusted) from None
        if (digest := hashlib.sha256(body).digest()) != self._last_digest:
            for decoded in await asyncio.to_thread(self._reader.read, bytes(body), time.time()):
                deliver(decoded)
        # Only now: a bad answer must not come back as "not modified", and so pass for a good one.
        self._last_digest = digest
        self._conditions = {
            condition: value
            for name, condition in _CONDITIONS.items()
            if (value := response.headers.get(name)) and value.isprintable()
        }

    def _check_status(self, response: aiohttp.ClientResponse) -> None:
        if (status := response.status) // 100 == 2:
            return
        advice = " Check the address." if status in (400, 404, 410) else ""
        if status in (401, 403):
            advice = " Check the key, in source.headers or in the address."
            if self._has_left_host and self._secret_headers:
                advice = (
                    " The answer came from another server, after a redirect, and that gets no "
                    "headers or login. If you trust it, publish its address."
                )
        retry_after_s = read_retry_after(response.headers.get("Retry-After", ""), time.time())
        raise _RequestError(
            f"It answers HTTP {status}.{advice}",
            is_refusal=status < 500 and status not in _PASSING_REFUSALS and not retry_after_s,
            retry_after_s=retry_after_s,
        )

    async def _add_secrets(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Runs for each redirect too. aiohttp would hand every header but its own to any host."""
        self._first_request = self._first_request or request
        own, url = self._first_request.url, request.url
        if own.scheme == "https" and url.scheme != "https":
            raise _RequestError(
                "It redirects from https to http, which is unsafe.", is_refusal=True
            )
        is_same_port = (url.scheme, url.port) == (own.scheme, own.port)
        is_upgrade = (own.port, url.scheme, url.port) == (80, "https", 443)
        self._has_left_host = url.host != own.host or not (is_same_port or is_upgrade)
        if not self._has_left_host:
            request.headers.update(self._secret_headers)
        return await send(request)


async def _read_body(response: aiohttp.ClientResponse) -> bytearray:
    body = bytearray()
    async for chunk in response.content.iter_chunked(1 << 16):
        body += chunk
        if len(body) > MAX_ANSWER_BYTES:
            raise BadAnswerError(TOO_LARGE)
    return body
