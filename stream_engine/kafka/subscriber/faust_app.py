"""Makes a Faust application from our settings, and stops it in bounded time."""

import asyncio
import logging
import os
import threading
from typing import Any

import faust
from faust.auth import OAuthCredentials

from stream_engine.kafka.client.connection import client_options
from stream_engine.kafka.settings import KafkaSettings

LEAVE_TIMEOUT_S = 3
EXIT_TIMEOUT_S = 5


def new_app(kafka: KafkaSettings, group: str, client_id: str, folder: str) -> Any:
    """Faust writes to the folder, though the application has no tables."""
    for library in ("faust", "mode"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    app = faust.App(
        group,
        env={},  # Variables such as BROKER_URL would overrule our settings.
        broker=[f"kafka://{server}" for server in kafka.servers],
        broker_credentials=_credentials(kafka),
        broker_client_id=client_id,
        broker_session_timeout=kafka.session_timeout_s,
        broker_heartbeat_interval=min(kafka.session_timeout_s / 4, 1),
        broker_rebalance_timeout=kafka.session_timeout_s + 15,
        broker_request_timeout=kafka.session_timeout_s + 30,
        broker_max_poll_interval=1e12,  # A standby has nothing to poll.
        consumer_auto_offset_reset="latest",
        datadir=folder,
        table_standby_replicas=0,
        web_enabled=False,  # It would listen on every interface.
        topic_allow_declare=False,
        topic_disable_leader=True,
        stream_wait_empty=False,
        stream_recovery_delay=0,
        key_serializer="raw",
        value_serializer="raw",
    )
    app.boot_strategy.enable_kafka_producer = False
    return app


async def stop_app(app: Any, exit_status: int) -> None:
    """Faust's consumer thread can wait for ever for a dead broker, and Python would wait for that
    thread. So unless Faust stops in time, the process ends soon after with that status."""
    watchdog = threading.Timer(EXIT_TIMEOUT_S, os._exit, [exit_status])
    watchdog.daemon = True
    watchdog.start()
    threading.excepthook = _ignore_cancellation
    has_stopped, _ = await asyncio.wait([asyncio.create_task(app.stop())], timeout=LEAVE_TIMEOUT_S)
    if has_stopped:
        watchdog.cancel()


def _ignore_cancellation(failure: threading.ExceptHookArgs) -> None:
    """As it stops, aiokafka lets out the cancellation of a fetch that was waiting to retry."""
    if failure.exc_type is not asyncio.CancelledError:
        threading.__excepthook__(failure)


def _credentials(kafka: KafkaSettings) -> Any:
    options = client_options(kafka)
    tls = options.get("ssl_context")
    if kafka.uses_tokens:
        return OAuthCredentials(oauth_cb=options["sasl_oauth_token_provider"], ssl_context=tls)
    if kafka.protocol.startswith("SASL"):
        return faust.SASLCredentials(
            username=kafka.username,
            password=options["sasl_plain_password"],
            mechanism=kafka.sasl_mechanism,
            ssl_context=tls,
        )
    return tls
