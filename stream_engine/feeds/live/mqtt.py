"""Subscribes to an MQTT topic, and connects again whenever the connection is lost.

The client and the decoding share one thread. So when decoding is slow, messages wait at the broker
and not in memory.
"""

import asyncio
import logging
import secrets
import socket
import ssl
import time
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client, ConnectFlags, MQTTMessage, topic_matches_sub
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from stream_engine.core.errors import EngineError, InputError
from stream_engine.core.settings import Settings
from stream_engine.core.settings.base import secret_text
from stream_engine.feeds.findings import Findings
from stream_engine.feeds.live.settings import SourceSettings
from stream_engine.feeds.live.source import Backoff, Deliver
from stream_engine.feeds.live.topics import Message, TopicDecoder
from stream_engine.network import tls_context

log = logging.getLogger(__name__)

FIRST_BACKOFF_S = 1
KEEPALIVE_S = 30
SESSION_EXPIRY_S = 600
"""How long the broker keeps messages for us while we are away."""
MAX_BATCH_AGE_S = 0.25
MAX_BATCH_BYTES = 4 << 20

_POLL_S = 0.1
_V5, _V3 = MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311
_REFUSED_LOGINS = ("Not authorized", "Bad user name or password", "Client identifier not valid")


class _ConnectionError(Exception):
    def __init__(
        self, problem: str, *, is_refusal: bool = False, may_be_version: bool = False
    ) -> None:
        super().__init__(problem)
        self.is_refusal = is_refusal
        self.may_be_version = may_be_version
        """A broker that knows only MQTT 3 may say so, or just hang up."""


class MqttSource:
    def __init__(self, address: str, settings: Settings) -> None:
        self._source = source = settings[SourceSettings]
        parts = urlsplit(address, allow_fragments=False)  # `#` is MQTT's wildcard.
        self.name = parts.netloc.rpartition("@")[2]
        self._tls = tls_context(source) if parts.scheme == "mqtts" else None
        if not self._tls and (source.ca_file or source.cert_file):
            raise InputError("source.ca_file and source.cert_file need an address with mqtts://.")
        self._host, self._port = parts.hostname or "", parts.port or (8883 if self._tls else 1883)
        self._username = source.username or unquote(parts.username or "")
        self._password = secret_text(source.password, source.password_file)
        self._password = self._password or unquote(parts.password or "") or None
        self._filters = _topic_filters(unquote(address.partition(f"{parts.netloc}/")[2]))
        self._client_id = source.client_id or f"streamengine{secrets.token_hex(5)}"
        self._decoder = TopicDecoder(settings.input)
        self._backoff = Backoff(self.name, FIRST_BACKOFF_S)
        self._version = _V5
        self._is_accepted = self._has_subscribed = False
        self._messages: list[Message] = []
        self._bytes = 0

    @property
    def findings(self) -> Findings:
        return self._decoder.findings

    async def run(self, deliver: Deliver, stopping: asyncio.Event) -> None:
        loop = asyncio.get_running_loop()

        def deliver_from_thread(decoded: Any) -> None:
            loop.call_soon_threadsafe(deliver, decoded)

        await asyncio.to_thread(self._keep_listening, deliver_from_thread, stopping)

    def _keep_listening(self, deliver: Deliver, stopping: asyncio.Event) -> None:
        while not stopping.is_set():
            try:
                self._listen(deliver, stopping)
            except _ConnectionError as error:
                if error.is_refusal and not self._has_subscribed:
                    raise EngineError(f"{self.name}: {error}") from None
                if error.may_be_version and not self._has_subscribed:
                    self._version = _V3 if self._version == _V5 else _V5
                    if self._version == _V3:
                        continue
                due_s = time.monotonic() + self._backoff.fail(str(error))
                while time.monotonic() < due_s and not stopping.is_set():
                    time.sleep(_POLL_S)

    def _listen(self, deliver: Deliver, stopping: asyncio.Event) -> None:
        client = self._connect()
        try:
            due_s = 0.0
            while not stopping.is_set():
                if client.loop(_POLL_S):
                    raise _ConnectionError(
                        "The connection was lost."
                        if self._is_accepted
                        else "It hangs up at once. Check the port, and whether it needs mqtts:// "
                        "or source.cert_file.",
                        may_be_version=True,
                    )
                if self._bytes >= MAX_BATCH_BYTES or time.monotonic() >= due_s:
                    self._flush(deliver)
                    due_s = time.monotonic() + MAX_BATCH_AGE_S
        finally:
            client.disconnect()
            self._flush(deliver)

    def _connect(self) -> Client:
        # MQTT 3 cannot let a session expire, so it keeps one only under an id that will return.
        is_clean = None if self._version == _V5 else not self._source.client_id
        client = Client(
            CallbackAPIVersion.VERSION2,
            self._client_id,
            clean_session=is_clean,
            protocol=self._version,
            reconnect_on_failure=False,
        )
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message = self._on_message
        if self._username:
            client.username_pw_set(self._username, self._password)
        if self._tls:
            client.tls_set_context(self._tls)
        session: dict[str, Any] = {}
        if self._version == _V5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.SessionExpiryInterval = SESSION_EXPIRY_S
            session = {"clean_start": False, "properties": properties}
        self._is_accepted = False
        try:
            client.connect(self._host, self._port, KEEPALIVE_S, **session)
        except ssl.SSLCertVerificationError as error:
            problem = f"Its certificate is not trusted ({error.verify_message})."
            raise _ConnectionError(f"{problem} Check source.ca_file.", is_refusal=True) from error
        except (OSError, UnicodeError) as error:
            raise _ConnectionError(_connect_failure(error)) from error
        return client

    def _on_connect(
        self, client: Client, _: object, flags: ConnectFlags, reason: ReasonCode, __: object
    ) -> None:
        if str(reason) in _REFUSED_LOGINS:
            advice = "Check source.username, source.password and source.client_id."
            raise _ConnectionError(f"It refuses the login ({reason}). {advice}", is_refusal=True)
        if reason.is_failure:
            raise _ConnectionError(f"It refuses the connection ({reason}).", may_be_version=True)
        if self._has_subscribed and not flags.session_present:
            log.warning("%s kept no session, so messages sent meanwhile are lost.", self.name)
        self._is_accepted = True
        client.subscribe([(each, 1) for each in self._filters])

    def _on_subscribe(
        self, _: Client, __: object, ___: int, reasons: list[ReasonCode], ____: object
    ) -> None:
        if all(reason.is_failure for reason in reasons):
            raise _ConnectionError(f"It refuses the subscription ({reasons[0]}).", is_refusal=True)
        if not self._has_subscribed:
            log.info("Subscribed at %s.", self.name)
        self._has_subscribed = True
        self._backoff.succeed()

    def _on_message(self, _: Client, __: object, message: MQTTMessage) -> None:
        # A session under the user's own id may still have the subscriptions of an earlier run.
        if self._source.client_id and not any(
            each.startswith("$") or topic_matches_sub(each, message.topic) for each in self._filters
        ):
            return
        payload = bytes(message.payload)
        self._messages.append(Message(message.topic, payload, time.time(), message.retain))
        self._bytes += len(payload)

    def _flush(self, deliver: Deliver) -> None:
        messages, self._messages, self._bytes = self._messages, [], 0
        for decoded in self._decoder.decode(messages):
            deliver(decoded)


def _topic_filters(topic: str) -> list[str]:
    *levels, last = topic.split("/")
    named = [level for level in levels if level != "+"] + [last] * (last not in ("+", "#"))
    if not topic or not topic.isprintable() or set("".join(named)) & {"+", "#"}:
        raise InputError(
            "The address needs a topic, as in 'mqtt://HOST/owntracks/#'. A + stands for one whole "
            "level, and a # at the end for all further levels."
        )
    # HFP's topics begin with a slash, which nobody expects to type twice.
    return [topic, f"/{topic}"] if topic.startswith("hfp/") else [topic]


def _connect_failure(error: Exception) -> str:
    if isinstance(error, socket.gaierror | UnicodeError):
        return "Its host name is unknown."
    if isinstance(error, ssl.SSLError | ConnectionResetError):
        return "TLS failed. Check the port, and whether it needs mqtt:// or source.cert_file."
    return "It does not answer." if isinstance(error, TimeoutError) else "Nothing listens there."
