"""The connection to Kafka, and the pipeline's shape there.

`docs/reference/settings.md` explains each setting, and `docs/guides/hosted-kafka.md` the logins.
"""

import ipaddress
import re
from typing import Literal, Self

from pydantic import Field, HttpUrl, field_validator, model_validator

from stream_engine.core.settings.base import TextList
from stream_engine.core.settings.tls import TlsSection

SecurityProtocol = Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
SaslMechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]


class KafkaSettings(TlsSection):
    section = "kafka"
    bootstrap: str = "127.0.0.1:9092"
    input_topic: str = Field(default="pings", pattern=r"^[A-Za-z0-9._-]+$", max_length=249)
    input_partitions: int = Field(default=4, ge=1, le=1000)
    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = "snappy"
    shards: int = Field(default=1, ge=1, le=64)  # A shard answers for whole buckets of ids.
    lanes: int = Field(default=1, ge=1, le=256)
    forget_fleet_days: float = Field(default=30, gt=0)
    session_timeout_s: float = Field(default=10, ge=1, le=300)
    max_replay_s: float = Field(default=5, ge=0)

    security_protocol: SecurityProtocol | None = None
    sasl_mechanism: SaslMechanism = "PLAIN"
    oauth_token_url: str | None = None
    oauth_scope: str | None = None
    oauth_extensions: TextList = ()
    aws_region: str | None = Field(default=None, pattern=r"^[a-z0-9-]+$")

    @property
    def uses_tokens(self) -> bool:
        return self.sasl_mechanism in ("OAUTHBEARER", "AWS_MSK_IAM")

    @property
    def protocol(self) -> SecurityProtocol:
        """Unless told otherwise, a password or token travels only inside TLS."""
        if self.security_protocol:
            return self.security_protocol
        if self.username or self.uses_tokens:
            return "SASL_SSL"
        return "SSL" if self.ca_file or self.cert_file else "PLAINTEXT"

    @property
    def servers(self) -> list[str]:
        return self.bootstrap.replace(",", " ").split()

    @field_validator("bootstrap")
    @classmethod
    def _check_servers(cls, text: str) -> str:
        for server in text.replace(",", " ").split() or [""]:
            host, _, port = server.rpartition(":")
            if not host or set(host) & set("/@") or not port.isdecimal() or int(port) > 65_535:
                raise ValueError("should be host:port, or several with commas between")
        return text

    @field_validator("security_protocol", "sasl_mechanism", mode="before")
    @classmethod
    def _any_case(cls, value: object) -> object:
        return value.upper() if isinstance(value, str) else value

    @field_validator("oauth_token_url")
    @classmethod
    def _check_token_url(cls, text: str | None) -> str | None:
        if text is None:
            return None
        try:
            url = HttpUrl(text)
            is_safe = url.scheme == "https" or _is_loopback(url.host or "")
        except ValueError:
            is_safe = False
        if not is_safe or url.username or url.password:
            raise ValueError("should be an https URL with no login in it, or http on loopback")
        return str(url)

    @field_validator("oauth_extensions")
    @classmethod
    def _check_extensions(cls, pairs: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"(?!auth=)[A-Za-z]+=[ -~]+", pair) for pair in pairs):
            raise ValueError("should be name=value, or several with commas between")
        return pairs

    @model_validator(mode="after")
    def _check_mechanism(self) -> Self:
        if (self.sasl_mechanism == "OAUTHBEARER") != bool(self.oauth_token_url):
            raise ValueError("sasl_mechanism OAUTHBEARER and oauth_token_url need each other")
        if (self.oauth_scope or self.oauth_extensions) and not self.oauth_token_url:
            raise ValueError("oauth_scope and oauth_extensions need oauth_token_url")
        if (self.sasl_mechanism == "AWS_MSK_IAM") != bool(self.aws_region):
            raise ValueError("sasl_mechanism AWS_MSK_IAM and aws_region need each other")
        if self.uses_tokens and not self.protocol.startswith("SASL"):
            raise ValueError(f"{self.sasl_mechanism} needs a security_protocol with SASL")
        return self

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        passwords = (self.password is not None) + (self.password_file is not None)
        if self.sasl_mechanism == "AWS_MSK_IAM":
            if self.username or passwords:
                raise ValueError("AWS_MSK_IAM takes no username or password")
        elif self.protocol.startswith("SASL"):
            if not self.username or passwords != 1:
                raise ValueError("SASL needs username, and either password or password_file")
        elif self.username or passwords:
            raise ValueError("a password needs username, and a security_protocol with SASL")
        if (self.ca_file or self.cert_file) and not self.protocol.endswith("SSL"):
            raise ValueError("ca_file and cert_file need a security_protocol with SSL")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self


def _is_loopback(host: str) -> bool:
    """Raises `ValueError` for any other name."""
    return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
