"""Live feeds on loopback: a scripted HTTP server, a real Mosquitto, and `publish` in a thread."""

import asyncio
import contextlib
import getpass
import json
import os
import shutil
import socket
import ssl
import subprocess
import threading
import time
import warnings
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest
from paho.mqtt.publish import multiple

from scripts.kafka_broker import free_port
from stream_engine.configuration import load_settings
from stream_engine.feeds.live.addresses import open_source
from stream_engine.kafka import relay
from stream_engine.kafka.client.connection import NoConnectionError
from stream_engine.kafka.publisher import ping_messages
from tests.support.kafka import PATIENCE_S, wait_until

START_S = 1_750_000_000


def soon(condition):
    return wait_until(condition, patience_s=60, pause_s=0.01)


def make_certificate(folder):
    """Self-signed, for 127.0.0.1. Gives its path and its key's."""
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = "-keyout key.pem -out cert.pem -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", *request.split(), *files.split()]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem", folder / "key.pem"


@contextlib.contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with server:
        try:
            yield server
        finally:
            server.shutdown()


class Answer(NamedTuple):
    body: object = b""
    """Bytes, or an iterator of them."""
    status: int = 200
    headers: tuple = ()


class Request(NamedTuple):
    path: str
    headers: object
    at_s: float


def feed_server(*answers, certificate=None):
    """Gives the answers in turn, and the last one ever after. It has `url` and `requests`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = answers[min(len(server.requests), len(answers) - 1)]
            answer = answer if isinstance(answer, Answer) else Answer(answer)
            server.requests.append(Request(self.path, self.headers, time.monotonic()))
            self.send_response(answer.status)
            for name, value in dict(answer.headers).items():
                self.send_header(name, value)
            self.end_headers()
            with contextlib.suppress(OSError):
                for chunk in [answer.body] if isinstance(answer.body, bytes) else answer.body:
                    self.wfile.write(chunk)

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*certificate)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    server.url = f"http{'s' * bool(certificate)}://127.0.0.1:{server.server_port}"
    server.requests = []
    return serving(server)


class Mosquitto:
    """`port` is open to all. `tls_port` needs TLS and the login `engine`, with `PASSWORD`."""

    PASSWORD = "correct horse/0123"

    def __init__(self, folder):
        self._program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        if not self._program:
            message = "MQTT TESTS SKIPPED: mosquitto not found."
            if os.environ.get("CI"):
                pytest.fail(message)
            warnings.warn(message, stacklevel=1)
            pytest.skip(message)
        self.port, self.tls_port, self._config = free_port(), free_port(), folder / "mosquitto.conf"
        self.certificate, key = make_certificate(folder)
        logins = folder / "logins"
        subprocess.run(
            ["mosquitto_passwd", "-c", "-b", logins, "engine", self.PASSWORD], check=True
        )
        self._config.write_text(
            f"user {getpass.getuser()}\nper_listener_settings true\nlog_dest none\n"
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\n"
            f"listener {self.tls_port} 127.0.0.1\npassword_file {logins}\n"
            f"certfile {self.certificate}\nkeyfile {key}\n"
        )

    def __enter__(self):
        self._process = subprocess.Popen([self._program, "-c", self._config])
        soon(self._is_listening)
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.tls_port)) == 0

    def send(self, *messages, retain=False):
        """Each is a topic, and bytes or what JSON can hold."""
        bodies = [(t, b if isinstance(b, bytes) else json.dumps(b)) for t, b in messages]
        multiple([(*each, 1, retain) for each in bodies], "127.0.0.1", self.port)


class KafkaStandIn:
    """For the tests that are about the feed. `pings` has the messages that it was sent."""

    def __init__(self, monkeypatch):
        self.pings, self.is_up = [], True
        monkeypatch.setattr(relay, "check_connection", lambda _: asyncio.sleep(0))
        monkeypatch.setattr(relay, "open_producer", lambda _: contextlib.nullcontext(self._send))

    async def _send(self, pings):
        if not self.is_up:
            raise NoConnectionError("It is down.")
        self.pings += [json.loads(value) for _, value in ping_messages(pings)]

    def ids(self, count):
        soon(lambda: len(self.pings) >= count)
        return [ping["id"] for ping in self.pings]


class Publishing:
    """`publish ADDRESS`. Leaving the `with` block stops it, and raises what it raised."""

    def __init__(self, address, *overrides, every_s=None):
        settings = load_settings(None, overrides)
        self._relay = relay.Relay(open_source(address, every_s, settings), settings)
        self._loop, self._error = asyncio.new_event_loop(), None
        self._thread = threading.Thread(target=self._run, daemon=True)

    def _run(self):
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._relay.run())
        except Exception as error:
            self._error = error

    def failure(self):
        self._thread.start()
        return str(soon(lambda: self._error))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._relay.stop)
        self._thread.join(PATIENCE_S)
        assert not self._thread.is_alive()
        if self._error:
            raise self._error
