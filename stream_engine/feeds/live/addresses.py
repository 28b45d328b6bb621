"""Chooses the live source for an address. No message repeats the address: it may hold a key."""

import math
from urllib.parse import urlsplit

from stream_engine.core.errors import InputError
from stream_engine.core.extras import require_extra
from stream_engine.core.settings import Settings
from stream_engine.feeds.live.polling import HttpSource
from stream_engine.feeds.live.source import LiveSource

DEFAULT_EVERY_S = 30


def open_source(address: str, every_s: float | None, settings: Settings) -> LiveSource:
    try:
        parts = urlsplit(address)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        has_host = False
    if not has_host:
        raise InputError(
            "The address has no valid host and port. If it holds a login, set source.username and "
            "source.password instead."
        )
    if parts.scheme in ("http", "https"):
        if every_s is not None and not 0 < every_s < math.inf:
            raise InputError("--every must be above 0.")
        return HttpSource(address, every_s or DEFAULT_EVERY_S, settings)
    if parts.scheme not in ("mqtt", "mqtts"):
        raise InputError("An address must begin with http://, https://, mqtt:// or mqtts://.")
    if every_s is not None:
        raise InputError("--every is for an HTTP address. MQTT sends each message as it comes.")
    require_extra("mqtt", "MQTT", "paho")
    from stream_engine.feeds.live.mqtt import MqttSource

    return MqttSource(address, settings)
