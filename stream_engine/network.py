"""What network clients share. Nothing here repeats an address, which may hold a key."""

import ssl
from datetime import UTC
from email.utils import parsedate_to_datetime
from pathlib import Path

import aiohttp

from stream_engine.core.errors import InputError
from stream_engine.core.settings.tls import TlsSection

MAX_RETRY_AFTER_S = 3600

# aiohttp's own messages repeat the URL.
_CAUSES = (
    (TimeoutError, "no answer in time"),
    (aiohttp.ClientConnectorDNSError, "its host name is unknown"),
    (aiohttp.ClientConnectorCertificateError, "its certificate is not trusted"),
    (aiohttp.ClientSSLError, "TLS failed"),
    (aiohttp.ClientConnectorError, "cannot connect"),
    (aiohttp.TooManyRedirects, "too many redirects"),
    (ValueError, "its URL cannot be used"),
)


def request_failure(error: Exception) -> str:
    causes = (cause for kind, cause in _CAUSES if isinstance(error, kind))
    return next(causes, "the connection broke")


def read_retry_after(text: str, now_s: float) -> float:
    """Seconds or a date. Zero if it is neither."""
    try:
        if text.replace(".", "", 1).isdecimal():
            wait_s = float(text)
        else:
            date = parsedate_to_datetime(text)
            wait_s = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - now_s
    except (ValueError, OverflowError):
        return 0
    return min(max(wait_s, 0), MAX_RETRY_AFTER_S)


def tls_context(tls: TlsSection) -> ssl.SSLContext:
    section = tls.section
    setting = f"{section}.ca_file"
    try:
        context = ssl.create_default_context(cafile=_path(tls.ca_file))
        if certificate := _path(tls.cert_file):
            setting = f"{section}.cert_file, {section}.key_file or {section}.key_password"
            # With no password at all, OpenSSL would prompt for one.
            password = tls.key_password.get_secret_value() if tls.key_password else ""
            context.load_cert_chain(certificate, _path(tls.key_file), password)
    except OSError as error:
        raise InputError(f"Setting {setting}: cannot load it as PEM: {error.strerror}.") from None
    return context


def _path(text: str | None) -> Path | None:
    return Path(text).expanduser() if text else None
