"""Avro and JSON under Confluent Schema Registry framing.

A frame is byte 0 and a 4-byte schema id, or byte 1 and a 16-byte GUID. It precedes the payload, or
is in the header `__value_schema_id`. JSON needs no schema, and so no registry.
"""

import base64
import http.client
import io
import json
import time
import urllib.error
import urllib.request
from contextlib import suppress
from typing import Any
from urllib.parse import quote
from uuid import UUID

from stream_engine.feeds.fields.flattening import parse_json
from stream_engine.feeds.limits import MAX_MESSAGE_BYTES, MAX_NESTING, RecordError
from stream_engine.model.errors import EngineError, InputError
from stream_engine.model.extras import require_extra
from stream_engine.model.rejects import Reason
from stream_engine.model.settings.base import secret_text
from stream_engine.model.settings.input import InputSettings

FRAME_BYTES = {b"\0": 5, b"\1": 17}
"""By a frame's first byte."""

_TIMEOUT_S = 10
_MAX_SCHEMAS = 1024
"""Past it, the oldest is forgotten, and fetched again when needed."""
_UNKNOWN_FOR_S = 5
"""A bad record that repeats must not cost a request each time."""
_SCHEMA_NOT_FOUND = 40403


class RegistryUnavailableError(EngineError):
    """Nothing is known against the records. Decode the same ones again later."""


class SchemaRegistry:
    def __init__(self, settings: InputSettings) -> None:
        self._settings = settings
        self._schemas: dict[bytes, tuple[Any, float]] = {}
        """By frame: the schema or why there is none, and until when that holds."""
        if settings.registry_url:
            require_extra("avro", "input.registry_url", "fastavro")
            import fastavro

            self._avro = fastavro
        elif settings.format == "avro":
            raise InputError("Avro needs its schemas: set input.registry_url.")

    def parse(self, frame: bytes, payload: bytes) -> Any:
        if FRAME_BYTES.get(frame[:1]) != len(frame):
            raise RecordError(Reason.MALFORMED, "The Schema Registry frame is cut short.")
        if payload.lstrip().startswith((b"{", b"[")):
            with suppress(RecordError):
                return parse_json(payload)
        schema = self._schema(frame)
        stream = io.BytesIO(payload)
        with suppress(Exception):  # On bad bytes, fastavro raises whatever it runs into.
            document = self._avro.schemaless_reader(stream, schema)
            if stream.tell() == len(payload):
                return document
        raise RecordError(Reason.MALFORMED, "The records do not fit their Avro schema.")

    def _schema(self, frame: bytes) -> Any:
        if not self._settings.registry_url:
            cause = "The records have Schema Registry framing. Set input.registry_url."
            raise RecordError(Reason.UNKNOWN_SCHEMA, cause)
        schema, until_s = self._schemas.get(frame, (None, -1.0))
        if until_s < time.monotonic():
            try:
                schema, until_s = self._fetch_avro(_address(frame), {}, 0), float("inf")
            except RecordError as error:
                schema, until_s = error, time.monotonic() + _UNKNOWN_FOR_S
            self._schemas[frame] = (schema, until_s)
            if len(self._schemas) > _MAX_SCHEMAS:
                del self._schemas[next(iter(self._schemas))]
        if isinstance(schema, RecordError):
            raise RecordError(schema.reason, str(schema))
        return schema

    def _fetch_avro(self, address: str, named: dict[str, Any], depth: int) -> Any:
        answer = self._get(address)
        if answer.get("schemaType") == "JSON":
            raise RecordError(Reason.MALFORMED, "The records are not JSON, as their schema says.")
        if answer.get("schemaType", "AVRO") != "AVRO" or depth > MAX_NESTING:
            raise RecordError(Reason.UNKNOWN_SCHEMA, "Only Avro and JSON schemas are supported.")
        try:
            for each in answer.get("references") or ():
                if each["name"] not in named:
                    version = f"subjects/{quote(each['subject'], '')}/versions/{each['version']:d}"
                    self._fetch_avro(version, named, depth + 1)
            return self._avro.parse_schema(json.loads(answer["schema"]), named)
        except (EngineError, RecordError):
            raise
        except Exception:
            raise RecordError(Reason.UNKNOWN_SCHEMA, "The Avro schema is not valid.") from None

    def _get(self, address: str) -> dict[str, Any]:
        """Only the registry's own word that it has no such schema is held against a record."""
        settings = self._settings
        request = urllib.request.Request(f"{str(settings.registry_url).rstrip('/')}/{address}")
        if settings.registry_user:
            password = secret_text(settings.registry_password, settings.registry_password_file)
            token = base64.b64encode(f"{settings.registry_user}:{password or ''}".encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        try:
            with urllib.request.urlopen(request, timeout=_TIMEOUT_S) as response:
                answer = json.loads(response.read(MAX_MESSAGE_BYTES))
            if isinstance(answer, dict) and "schema" in answer:
                return answer
            cause = "its answer holds no schema"
        except urllib.error.HTTPError as error:
            # Older registries lack GUIDs, and stray bytes that look like one must not stall.
            is_guid = address.startswith("schemas/guids/")
            if _error_code(error) in (_SCHEMA_NOT_FOUND, *([404] if is_guid else [])):
                cause = "The registry does not know the records' schema. Check input.registry_url."
                raise RecordError(Reason.UNKNOWN_SCHEMA, cause) from None
            cause = f"HTTP {error.code}"
            if error.code in (401, 403):
                cause += "; check input.registry_user and input.registry_password"
        except (OSError, http.client.HTTPException, ValueError) as error:
            cause = str(getattr(error, "reason", type(error).__name__))
        raise RegistryUnavailableError(
            f"The Schema Registry at {settings.registry_url} is unavailable: {cause}."
        )


def _address(frame: bytes) -> str:
    if frame[0] == 0:
        # Ids are signed. Above that range, a registry does not answer "no such schema".
        return f"schemas/ids/{int.from_bytes(frame[1:], signed=True)}"
    return f"schemas/guids/{UUID(bytes=frame[1:])}"


def _error_code(error: urllib.error.HTTPError) -> object:
    with error, suppress(OSError, http.client.HTTPException, ValueError, AttributeError):
        return json.loads(error.read(MAX_MESSAGE_BYTES)).get("error_code")
    return None
