"""Turns the settings into aiokafka's options, and its failures into clear messages."""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from aiokafka import errors

from stream_engine.core.errors import EngineError
from stream_engine.core.settings.base import secret_text
from stream_engine.kafka.client.aiokafka_internals import ask_for_brokers, is_sender, patch_aiokafka
from stream_engine.kafka.client.tokens import NoTokenError, token_provider
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.network import tls_context

CONNECT_TIMEOUT_S = 10
ANSWER_TIMEOUT_S = 20
CLOSE_TIMEOUT_S = 2

_REFUSALS = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
    errors.ClusterAuthorizationFailedError,
    errors.MessageSizeTooLargeError,
    errors.InvalidTransactionTimeout,
    errors.InvalidSessionTimeoutError,
    errors.InconsistentGroupProtocolError,
)
_closing: set["asyncio.Future[Any]"] = set()


class BrokerTroubleError(EngineError):
    """Kafka failed in a way that may pass. Whether the request took effect is unknown."""


class NoConnectionError(EngineError):
    """No broker lets us in."""


def client_options(kafka: KafkaSettings) -> dict[str, Any]:
    """Keywords for any aiokafka client. They hold the password: never log them."""
    patch_aiokafka()
    return {"bootstrap_servers": kafka.servers, **_security_options(kafka)}


async def check_connection(kafka: KafkaSettings) -> None:
    """Raises unless a broker lets us in. aiokafka's own error never says why one did not.

    It also silences aiokafka's log, which repeats every retry ten times a second.
    """
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    options, failures = _security_options(kafka), []
    for server in kafka.servers:
        host, _, port = server.rpartition(":")
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                # A listener that wants a login hangs up only at the first request.
                brokers = await ask_for_brokers(host.strip("[]"), int(port), options)
            # aiokafka overlooks the refusal of a token. The next answer is then empty.
            if kafka.uses_tokens and not brokers:
                raise errors.SaslAuthenticationFailed
        except (OSError, ValueError, errors.KafkaError) as error:
            failures.append(f"Cannot connect to Kafka at {server}: {_cause(error, kafka)}")
        else:
            return
    raise NoConnectionError("\n".join(failures))


@contextlib.asynccontextmanager
async def with_deadline(purpose: str) -> AsyncIterator[None]:
    """Gives aiokafka calls a deadline, since many retry for ever, and sorts their errors."""
    try:
        async with asyncio.timeout(ANSWER_TIMEOUT_S):
            yield
    except _REFUSALS as error:
        raise EngineError(
            f"Kafka refused to {purpose}: {error}. docs/guides/operations.md lists the "
            "permissions and limits that the engine needs."
        ) from None
    except EngineError:
        raise
    except Exception as error:  # A fenced producer raises anything up to AssertionError.
        cause = "no answer" if isinstance(error, TimeoutError) else type(error).__name__
        raise BrokerTroubleError(f"Kafka failed to {purpose} ({cause}).") from error


async def close_clients(*closings: Coroutine[Any, Any, None]) -> None:
    """Close clients. One that waits for a dead broker is left to finish when the broker is back."""
    closing = asyncio.gather(*closings, return_exceptions=True)
    _closing.add(closing)
    closing.add_done_callback(_closing.discard)
    await asyncio.wait([closing], timeout=CLOSE_TIMEOUT_S)


def ignore_abandoned_sends(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """For the event loop. We give up at the first failed send, and asyncio would log the rest."""
    is_trouble = isinstance(context.get("exception"), errors.KafkaError | BrokerTroubleError)
    if not (is_sender(context.get("future")) or is_trouble):
        loop.default_exception_handler(context)


def _cause(error: Exception, kafka: KafkaSettings) -> str:
    if isinstance(error, NoTokenError):
        return str(error.args[0])
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}). Check kafka.ca_file."
    if isinstance(error, errors.UnsupportedSaslMechanismError):
        return f"it does not offer {kafka.sasl_mechanism}. Check kafka.sasl_mechanism."
    if kafka.uses_tokens and isinstance(error, errors.KafkaError):
        advice = "kafka.oauth_scope, kafka.oauth_extensions"
        if kafka.aws_region:
            advice = "kafka.aws_region, the IAM policy"
        return f"it refused the token or broke off. Check {advice} and kafka.security_protocol."
    if isinstance(error, errors.SaslAuthenticationFailed):
        return "it refused the login. Check kafka.username, the password and kafka.sasl_mechanism."
    if isinstance(error, ssl.SSLError | ConnectionResetError | errors.KafkaError | ValueError):
        return (
            f"it broke off a {kafka.protocol} connection. Check kafka.security_protocol, and "
            "kafka.cert_file if it asks for a client certificate."
        )
    reason = "it does not answer" if isinstance(error, TimeoutError) else "nothing listens there"
    return f"{reason}. Check kafka.bootstrap, or start a local broker with `make kafka`."


def _security_options(kafka: KafkaSettings) -> dict[str, Any]:
    options: dict[str, Any] = {"security_protocol": kafka.protocol}
    if kafka.protocol.endswith("SSL"):
        options["ssl_context"] = tls_context(kafka)
    if kafka.uses_tokens:
        options["sasl_mechanism"] = "OAUTHBEARER"
        options["sasl_oauth_token_provider"] = token_provider(kafka)
    elif kafka.protocol.startswith("SASL"):
        options["sasl_mechanism"] = kafka.sasl_mechanism
        options["sasl_plain_username"] = kafka.username
        options["sasl_plain_password"] = secret_text(kafka.password, kafka.password_file)
    return options
